"""The test net, run now and then during training."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import tensorflow as tf

from netbrew.backends.tensorflow import Arithmetic, Program, Variables
from netbrew.problems import PROBLEMS
from netbrew.training.callbacks import Numbers
from netbrew.training.loader.feeds import Loader
from netbrew.training.step import reported


class PeriodicTest:
    """Always the same first `most_batches`, so that tests compare; and no image twice, where Caffe would wrap."""

    def __init__(self, loader: Loader, variables: Variables, arithmetic: Arithmetic, most_batches: int = 0) -> None:
        arithmetic = replace(arithmetic, batch=loader.batches.feed.batch_size)
        self._loader, program, batches = loader, Program(loader.graph, variables, arithmetic), loader.batches
        self._count = min(batches.size, most_batches * batches.feed.batch_size or batches.size)

        feed, answering = batches.feed, None
        problem = PROBLEMS[feed.target]
        self._balanced = problem.head.BALANCED if loader.uneven_classes else None
        if self._balanced:
            graph = problem.head.inference_graph(loader.graph, loader.uneven_classes, feed.preprocessing.layout)
            answering = Program(graph, variables, arithmetic)

        def run(batch: tuple[tf.Tensor, ...], seed: tf.Tensor) -> tuple[dict[str, tf.Tensor], tf.Tensor | None]:
            inputs = loader.inputs(batch)
            numbers = reported(program(inputs, seed=seed, channels_last=loader.channels_last))
            if not answering:
                return numbers, None
            (probabilities,) = answering(inputs, seed=seed, channels_last=loader.channels_last).outputs.values()
            return numbers, probabilities

        self._run = tf.function(run, autograph=False)

    def __call__(self, between_batches: Callable[[], None]) -> Numbers:
        totals: Counter[str] = Counter()
        size, balanced, counts = self._loader.batches.feed.batch_size, self._balanced, np.zeros((), np.int64)
        for start in range(0, self._count, size):
            stop = min(start + size, self._count)
            batch = self._loader.for_testing(start, stop)
            values, answers = self._run(batch, np.array([0, start], np.int64))
            if balanced:
                counts = counts + balanced.tally(batch[1], answers.numpy())
            totals.update({name: float(value) * (stop - start) for name, value in values.items()})
            between_batches()
        numbers = {name: total / self._count for name, total in totals.items()}
        return {balanced.name: balanced.score(counts)} | numbers if balanced and counts.any() else numbers
