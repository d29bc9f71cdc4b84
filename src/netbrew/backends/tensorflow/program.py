"""Run a graph on TensorFlow's tensors, for training and for prediction."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import tensorflow as tf

from netbrew.backends.devices import use_full_precision
from netbrew.backends.keras.emitter import Tensor
from netbrew.backends.keras.orders import axis_last
from netbrew.backends.tensorflow.emitter import Arithmetic, TensorFlowEmitter
from netbrew.backends.tensorflow.sharing import Share, SharingEmitter
from netbrew.backends.tensorflow.variables import Variables
from netbrew.errors import InputError
from netbrew.graph import Array, Graph, Weights, ops

_PLAIN = Arithmetic()


@dataclass(frozen=True)
class Result:
    outputs: dict[str, Tensor]
    """In the source's axis order."""
    loss: Tensor
    """The weighted total."""
    losses: dict[str, Tensor]
    metrics: dict[str, Tensor]
    updates: dict[str, Tensor]
    """New values for the state variables, which the caller assigns."""


class Program:
    """A graph as a function of tensors. Call it inside a `tf.function`, which drops the results that are not used."""

    def __init__(self, graph: Graph, variables: Variables, arithmetic: Arithmetic = _PLAIN) -> None:
        self.graph = graph
        self._arithmetic = arithmetic
        self.variables = variables

    def __call__(
        self,
        inputs: Mapping[str, Tensor],
        *,
        seed: Tensor | None = None,
        channels_last: Collection[str] = (),
        share: Share | None = None,
    ) -> Result:
        """The same `seed`, two int64, gives the same random numbers. Inputs in `channels_last` have axis 1 last.

        With a `share`, the inputs are one device's part of a batch, and the losses and metrics are those of all of it.
        """
        graph, given = self.graph, (self.graph, self.variables, seed, self._arithmetic)
        emitter = SharingEmitter(*given, share) if share else TensorFlowEmitter(*given)
        for name, value in graph.inputs.items():
            order = axis_last(value.rank, 1) if name in channels_last else tuple(range(value.rank))
            sizes = [value.shape[axis] if isinstance(value.shape[axis], int) else None for axis in order]
            tensor = tf.cast(tf.convert_to_tensor(inputs[name], dtype_hint=value.type.dtype), value.type.dtype)
            tensor.set_shape(sizes)
            emitter.put(value, tensor, order)
        emitter.emit()
        weighted = [emitter.get(loss.value) * loss.weight for loss in graph.losses]
        return Result(
            outputs={name: emitter.get(value) for name, value in graph.outputs.items()},
            loss=tf.add_n(weighted) if weighted else tf.zeros(()),
            losses={loss.name: emitter.get(loss.value) for loss in graph.losses},
            metrics={name: emitter.get(value) for name, value in graph.metrics.items()},
            updates={name: emitter.get(value, self.variables.orders[name]) for name, value in graph.updates.items()},
        )


def sees_gpu() -> bool:
    return bool(tf.config.list_physical_devices("GPU"))


def compile_outputs(graph: Graph, weights: Weights) -> Callable[[Mapping[str, Array]], dict[str, Tensor]]:
    """The graph's outputs as one compiled function of its inputs, traced once for all batch sizes."""
    use_full_precision()
    program = Program(graph, Variables([graph], weights))
    signature = [
        tf.TensorSpec([size if isinstance(size, int) else None for size in value.shape], value.type.dtype)
        for value in graph.inputs.values()
    ]

    def forward(*inputs: Tensor) -> list[Tensor]:
        return list(program(dict(zip(graph.inputs, inputs, strict=True))).outputs.values())

    compiled = tf.function(forward, autograph=False).get_concrete_function(*signature)
    looks_up = [node.origin for node in graph.nodes if isinstance(node.op, ops.Take)]

    def run(inputs: Mapping[str, Array]) -> dict[str, Tensor]:
        try:
            return dict(zip(graph.outputs, compiled(*(inputs[name] for name in graph.inputs)), strict=True))
        except tf.errors.InvalidArgumentError as error:
            if found := re.search(r"= (-?\d+) is not in \[0, (\d+)\)", error.message):
                origin = looks_up[0] if len(looks_up) == 1 else None
                raise InputError(f"an index is {found[1]}, and must be from 0 to {int(found[2]) - 1}", origin) from None
            raise

    return run
