"""Caffe's six solvers. Keras's optimisers differ from them in decay, momentum and epsilon, so none is used."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from netbrew.backends.keras import Variables
from netbrew.graph import Graph, Weights
from netbrew.schemas.recipe import Recipe
from netbrew.training.checkpoints import history_slots


class Optimiser:
    def __init__(self, recipe: Recipe, graph: Graph, variables: Variables, history: Sequence[Weights]) -> None:
        self._recipe = recipe
        self._variables = variables
        self._parameters = [each for each in graph.parameters if each.lr_mult and not each.is_state]
        self.trainable = [variables.by_name[parameter.name] for parameter in self._parameters]
        # TensorFlow's fused momentum update adds its buffer to the weights, where Caffe subtracts its own.
        self._sign = -1 if recipe.type in ("SGD", "Nesterov") else 1
        self._history = [
            {each.name: self._buffer(each.name, history[slot] if history else {}) for each in self._parameters}
            for slot in range(history_slots(recipe.type))
        ]

    def _buffer(self, name: str, stored: Weights) -> tf.Variable:
        if name in stored:
            return tf.Variable(self._sign * np.asarray(self._variables.from_source(name, stored[name])))
        return tf.Variable(tf.zeros_like(self._variables.by_name[name]))

    def history(self) -> tuple[Weights, ...]:
        return tuple(
            {
                name: np.asarray(self._variables.to_source(name, self._sign * held.numpy()))
                for name, held in slot.items()
            }
            for slot in self._history
        )

    def apply(self, sums: Sequence[tf.Tensor], rate: tf.Tensor, iteration: tf.Tensor) -> None:
        """Update by the gradients summed over `iter_size` passes, in Caffe's order: clip, average, decay."""
        recipe = self._recipe
        factor = 1 / recipe.iter_size
        if recipe.clip_gradients >= 0:
            norm = tf.linalg.global_norm(sums)
            factor *= tf.where(norm > recipe.clip_gradients, recipe.clip_gradients / norm, 1.0)
        for parameter, weights, gradient in zip(self._parameters, self.trainable, sums, strict=True):
            if recipe.clip_gradients >= 0 or recipe.iter_size > 1:
                gradient *= factor
            if decay := recipe.weight_decay * parameter.decay_mult:
                gradient += decay * (weights if recipe.regularization_type == "L2" else tf.sign(weights))
            history = [slot[parameter.name] for slot in self._history]
            self._update(weights, history, gradient, rate * parameter.lr_mult, iteration)

    def _update(
        self, weights: tf.Variable, history: list[tf.Variable], grad: tf.Tensor, lr: tf.Tensor, iteration: tf.Tensor
    ) -> None:
        recipe, ops = self._recipe, tf.raw_ops
        shared = {"var": weights.handle, "grad": grad, "lr": lr}
        first, second = history[0].handle, history[-1].handle
        match recipe.type:
            case "SGD" | "Nesterov":
                nesterov = recipe.type == "Nesterov"
                ops.ResourceApplyKerasMomentum(accum=first, momentum=recipe.momentum, use_nesterov=nesterov, **shared)
            case "AdaGrad":
                ops.ResourceApplyAdagradV2(accum=first, epsilon=recipe.delta, **shared)
            case "RMSProp":
                # TensorFlow's fused form adds epsilon inside the root.
                squares = history[0].assign(recipe.rms_decay * history[0] + (1 - recipe.rms_decay) * tf.square(grad))
                weights.assign_sub(lr * grad / (tf.sqrt(squares) + recipe.delta))
            case "AdaDelta":
                ops.ResourceApplyAdadelta(
                    accum=first, accum_update=second, rho=recipe.momentum, epsilon=recipe.delta, **shared
                )
            case "Adam":
                steps = tf.cast(iteration + 1, tf.float32)
                ops.ResourceApplyAdam(
                    m=first,
                    v=second,
                    beta1=recipe.momentum,
                    beta2=recipe.momentum2,
                    beta1_power=recipe.momentum**steps,
                    beta2_power=recipe.momentum2**steps,
                    epsilon=recipe.delta,
                    **shared,
                )
