"""Which samples each pass takes, and how they are changed, cropped and flipped.

All of it follows from the seed and the number of the pass alone, so a resumed run sees what an unbroken one would.
"""

from functools import lru_cache

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from netbrew.problems import PROBLEMS
from netbrew.problems.base import Samples
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed
from netbrew.training.loader.augmentations import augmentations_of, flip_in_place
from netbrew.training.loader.epoch_sampler import EpochSampler

Batch = tuple[np.ndarray, ...]
"""Pixels (N, H, W, C) in the net's channel order, and labels or masks; then the top and left of the crop that was
taken of each, and whether it was flipped."""

_ORDER, _AUGMENTATION = 0, 1  # separate streams of one seed
_MOST_SHUFFLED = 2**26  # tiles at a small stride can be too many to list, and are then drawn at random


@lru_cache(maxsize=2)
def _shuffled(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(size)


def indices_of(span: range, size: int, seed: int | None) -> np.ndarray:
    """Like Caffe, read the list as it stands and wrap round within a batch. With a seed, shuffle it every epoch."""
    if seed is not None and size > _MOST_SHUFFLED:
        return np.random.default_rng([seed, _ORDER, span.start]).integers(0, size, len(span))
    epochs, indices = np.divmod(np.arange(span.start, span.stop), size)
    if seed is not None:
        for epoch in range(epochs[0], epochs[-1] + 1):
            indices[epochs == epoch] = _shuffled(size, seed, epoch)[indices[epochs == epoch]]
    return np.asarray(indices)


class Batches:
    def __init__(self, samples: Samples, feed: Feed, recipe: Recipe) -> None:
        self._data = PROBLEMS[feed.target].data
        self.feed, self.size = feed, len(samples)
        self.sampler = EpochSampler(recipe, self.size, feed.batch_size)
        self._samples, self._seed, self._augmentations = samples, recipe.random_seed, augmentations_of(recipe)
        image, (height, width) = feed.preprocessing.image, feed.preprocessing.input_size
        self._slack = (image.height - height, image.width - width)

    @property
    def is_varied(self) -> bool:
        """Whether training may see one image in several ways."""
        return bool(self._augmentations or any(self._slack) or self.feed.preprocessing.mirror)

    def indices(self, number: int) -> np.ndarray:
        return indices_of(self.sampler.span(number), self.size, self._seed if self.feed.shuffle else None)

    def for_training(self, number: int) -> Batch:
        pixels, targets = self._samples[self.indices(number)]
        count, random = len(pixels), np.random.default_rng([self._seed, _AUGMENTATION, number])
        top, left = (random.integers(0, slack + 1, count) for slack in self._slack)
        flipped = random.integers(0, 2 if self.feed.preprocessing.mirror else 1, count).astype(bool)
        for augment in self._augmentations:
            pixels, targets = self._data.augmented(augment, pixels, targets, random)
        return self._batch(pixels, targets, top, left, flipped)

    def for_testing(self, start: int, stop: int) -> Batch:
        count, (pixels, targets) = stop - start, self._samples[np.arange(start, stop)]
        top, left = (np.full(count, slack // 2, np.int64) for slack in self._slack)
        return self._batch(pixels, targets, top, left, np.zeros(count, bool))

    def _batch(self, pixels: np.ndarray, targets: np.ndarray | None, *choices: np.ndarray) -> Batch:
        steps = self.feed.preprocessing
        pixels = _cut(pixels, steps.input_size, *choices, as_bgr=steps.channel_order == "bgr" and pixels.shape[3] == 3)
        targets = self._data.cropped_targets(targets, lambda images: _cut(images, steps.input_size, *choices))
        return pixels, np.zeros(len(pixels), np.float32) if targets is None else targets.astype(np.float32), *choices


def _cut(
    images: np.ndarray,
    size: tuple[int, int],
    top: np.ndarray,
    left: np.ndarray,
    flipped: np.ndarray,
    *,
    as_bgr: bool = False,
) -> np.ndarray:
    """Not in the step, since TensorFlow is several times slower at moving pixels."""
    count, channels = len(images), images.shape[3]
    if images.shape[1:3] != size:
        windows = sliding_window_view(images, (*size, channels), axis=(1, 2, 3))
        cut = np.ascontiguousarray(windows[np.arange(count), top, left, 0])
    elif as_bgr or flipped.any():
        cut = images.copy()
    else:
        return images
    flip_in_place(cut, flipped, 2)
    if as_bgr and cut.dtype in (np.uint8, np.float32):
        rows = cut.reshape(-1, size[1], channels)
        return cv2.cvtColor(rows, cv2.COLOR_RGB2BGR).reshape(cut.shape)
    return cut[..., ::-1] if as_bgr else cut
