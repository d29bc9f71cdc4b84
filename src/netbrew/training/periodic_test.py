"""The test net, run now and then during training."""

from collections import Counter
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from netbrew.backends.keras import Program
from netbrew.schemas.recipe import Recipe
from netbrew.training.batches import Batches
from netbrew.training.step import Numbers, reported
from netbrew.training.transforms import net_inputs


class PeriodicTest:
    """Always the same first `test_iter` batches, so that tests compare; and no image twice, where Caffe would wrap."""

    def __init__(self, recipe: Recipe, program: Program, batches: Batches, mean_image: np.ndarray | None) -> None:
        feed = batches.feed
        self._batches = batches
        self._count = min(batches.size, recipe.test_iter * feed.batch_size or batches.size)

        def run(batch: tuple[tf.Tensor, ...], seed: tf.Tensor) -> dict[str, tf.Tensor]:
            return reported(program(net_inputs(feed, mean_image, batch), seed=seed, channels_last=[feed.image_input]))

        self._run = tf.function(run, autograph=False)

    def __call__(self, between_batches: Callable[[], None]) -> Numbers:
        totals: Counter[str] = Counter()
        size = self._batches.feed.batch_size
        for start in range(0, self._count, size):
            stop = min(start + size, self._count)
            values = self._run(self._batches.for_testing(start, stop), np.array([0, start], np.int64))
            totals.update({name: float(value) * (stop - start) for name, value in values.items()})
            between_batches()
        return {name: total / self._count for name, total in totals.items()}
