"""The compiled training step."""

from collections.abc import Callable, Collection, Mapping

import numpy as np
import tensorflow as tf

from netbrew.backends.keras import Program, Result, Variables
from netbrew.graph import Graph
from netbrew.schemas.recipe import Recipe
from netbrew.training.callbacks import Numbers
from netbrew.training.optimiser import Optimiser

_RESERVED = ("iteration", "phase", "loss", "learning_rate")


def reported(result: Result) -> dict[str, tf.Tensor]:
    """The weighted loss, each metric, and each loss where there are several, by their names in metrics.csv."""
    named = {**(result.losses if len(result.losses) > 1 else {}), **result.metrics}
    total = {"loss": result.loss} if result.losses else {}
    return total | {f"{name} (blob)" if name in _RESERVED else name: x for name, x in named.items()}


class Step:
    def __init__(
        self,
        recipe: Recipe,
        graph: Graph,
        variables: Variables,
        optimiser: Optimiser,
        next_inputs: Callable[[], Mapping[str, tf.Tensor]],
        channels_last: Collection[str] = (),
    ) -> None:
        self._recipe, self._variables, self._optimiser = recipe, variables, optimiser
        self._program, self._next_inputs, self._channels_last = Program(graph, variables), next_inputs, channels_last
        self._names: list[str] = []
        self._dials: list[str] = []
        self._partial_pass = tf.function(self._pass, autograph=False)
        self._last_pass = tf.function(self._pass_and_update, autograph=False)

    def __call__(self, iteration: int, dials: Numbers) -> Numbers:
        """Update the weights once. Returns the numbers from before the update, averaged over its passes."""
        passes = self._recipe.iter_size
        sums, numbers = None, []
        self._dials, settings = list(dials), np.array(list(dials.values()), np.float64)
        for number in range(iteration * passes, (iteration + 1) * passes - 1):
            sums, values = self._partial_pass(np.int64(number), settings, sums)
            numbers.append(values)
        numbers.append(self._last_pass(np.int64(iteration), settings, sums))
        return dict(zip(self._names, np.mean(numbers, axis=0).tolist(), strict=True))

    def look(self, iteration: int, dials: Numbers) -> Numbers:
        """The numbers on the next batch, changing nothing."""
        result = self._forward(tf.constant(iteration * self._recipe.iter_size, tf.int64), dials)
        return {name: float(value) for name, value in reported(result).items()}

    def _forward(self, number: tf.Tensor, dials: Mapping[str, tf.Tensor]) -> Result:
        seed = tf.stack([tf.constant(self._recipe.random_seed, tf.int64), number])
        return self._program({**dials, **self._next_inputs()}, seed=seed, channels_last=self._channels_last)

    def _by_name(self, settings: tf.Tensor) -> dict[str, tf.Tensor]:
        return dict(zip(self._dials, tf.unstack(settings), strict=True))

    def _pass(
        self, number: tf.Tensor, settings: tf.Tensor, sums: list[tf.Tensor] | None
    ) -> tuple[list[tf.Tensor], tf.Tensor]:
        with tf.GradientTape() as tape:
            result = self._forward(number, self._by_name(settings))
        # As in Caffe, a parameter that no loss reaches has a zero gradient, and still decays.
        found = tape.gradient(result.loss, self._optimiser.trainable, unconnected_gradients="zero")
        gradients = [tf.convert_to_tensor(gradient) for gradient in found]
        for name, value in result.updates.items():
            self._variables.by_name[name].assign(value)
        values = reported(result)
        self._names = list(values)
        if sums is not None:
            gradients = [earlier + gradient for earlier, gradient in zip(sums, gradients, strict=True)]
        return gradients, tf.stack(list(values.values()))

    def _pass_and_update(self, iteration: tf.Tensor, settings: tf.Tensor, sums: list[tf.Tensor] | None) -> tf.Tensor:
        sums, values = self._pass((iteration + 1) * self._recipe.iter_size - 1, settings, sums)
        self._optimiser.apply(sums, self._by_name(settings), iteration)
        return values
