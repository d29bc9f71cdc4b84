"""The validation images, by which early stopping and sweeps choose. The test images are kept for the gate."""

import numpy as np

from netbrew.datasets import Dataset, Split
from netbrew.errors import InputError
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed
from netbrew.training.callbacks import callbacks_of
from netbrew.training.samples import samples_of

_DEFAULT_SHARE, _LARGEST_SHARE_BY_SIZE = 0.1, 0.2


def training_sides(dataset: Dataset, recipe: Recipe, feed: Feed) -> tuple[Split, Split | None]:
    """The images to train on, and those to validate on if the recipe wants some."""
    is_needed, train = any(callback.watch for callback in callbacks_of(recipe)), dataset.train
    if not (is_needed or recipe.validation_share or recipe.validation_size):
        return train, None
    if len(dataset.validation):
        return train, dataset.validation
    share = recipe.validation_share or _DEFAULT_SHARE
    if recipe.validation_size and not recipe.validation_share:
        share = min(_LARGEST_SHARE_BY_SIZE, recipe.validation_size / len(samples_of(train, feed, recipe.stride)))
    held = _held_out(train, share, by_class=feed.target == "class")
    if held.any():
        return train.subset(~held), train.subset(held)
    if is_needed or recipe.validation_share:
        raise InputError(f"{len(train)} training images are too few to hold some out for validation; add images")
    return train, None


def _held_out(split: Split, share: float, *, by_class: bool) -> np.ndarray:
    """By the images' content, so that copies stay together and an image keeps its side as the dataset grows."""
    digests = np.frombuffer(np.ascontiguousarray(split.digests).tobytes(), "<u4").reshape(len(split), -1)
    lots = digests[:, -1] / 2**32
    groups = split.targets if by_class else np.zeros(len(split), int)
    highest = np.zeros(groups.max() + 1)
    np.maximum.at(highest, groups, lots)
    spare = lots < highest[groups]  # each class keeps an image to train on
    threshold = max(share, lots[spare].min(initial=1))
    return np.asarray(spare & (lots <= threshold))
