"""Which images each pass takes, and how they are cropped and flipped.

Both follow from the seed and the number of the pass alone, so a resumed run sees what an unbroken one would.
"""

from functools import lru_cache

import numpy as np

from netbrew.datasets import Split
from netbrew.schemas.runs import Feed

Batch = tuple[np.ndarray, ...]
"""Pixels (N, H, W, C), labels, and the top and left of each image's crop, and whether it is flipped."""

_ORDER, _AUGMENTATION = 0, 1  # separate streams of one seed


@lru_cache(maxsize=2)
def _shuffled(size: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, _ORDER, epoch]).permutation(size)


def indices_of_pass(number: int, batch_size: int, size: int, seed: int | None) -> np.ndarray:
    """Like Caffe, read the list as it stands and wrap round within a batch. With a seed, shuffle it every epoch."""
    epochs, indices = np.divmod(np.arange(number * batch_size, (number + 1) * batch_size), size)
    if seed is not None:
        for epoch in range(epochs[0], epochs[-1] + 1):
            indices[epochs == epoch] = _shuffled(size, seed, epoch)[indices[epochs == epoch]]
    return np.asarray(indices)


class Batches:
    def __init__(self, split: Split, feed: Feed, seed: int) -> None:
        self.feed = feed
        self.size = len(split)
        self._seed = seed
        self._targets = split.targets.astype(np.float32)
        self._pixels = split.pixels(feed.preprocessing.image)
        image, (height, width) = feed.preprocessing.image, feed.preprocessing.input_size
        self._slack = (image.height - height, image.width - width)

    def for_training(self, number: int) -> Batch:
        count = self.feed.batch_size
        indices = indices_of_pass(number, count, self.size, self._seed if self.feed.shuffle else None)
        random = np.random.default_rng([self._seed, _AUGMENTATION, number])
        top, left = (random.integers(0, slack + 1, count) for slack in self._slack)
        flipped = random.integers(0, 2 if self.feed.preprocessing.mirror else 1, count).astype(bool)
        return self._pixels[indices], self._targets[indices], top, left, flipped

    def for_testing(self, start: int, stop: int) -> Batch:
        indices = np.arange(start, stop)
        top, left = (np.full(len(indices), slack // 2, np.int64) for slack in self._slack)
        return self._pixels[indices], self._targets[indices], top, left, np.zeros(len(indices), bool)
