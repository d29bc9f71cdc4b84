"""The rules for operators that carry a state along the time axis."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import ops as K

from netbrew.backends.keras.emitter import RULES, Emitter, Tensor, rule
from netbrew.errors import SpecError
from netbrew.graph import Array, GraphBuilder, Node, Value
from netbrew.graph.cells import as_scan
from netbrew.graph.loops import inline
from netbrew.graph.ops.recurrent import GRU, LSTM, Gated, Recurrent, Scan, SimpleRNN
from netbrew.graph.types import known

_MOST_UNROLLED = 5000
# Today's hard sigmoid has the slope 1/6. On inputs that are this much larger, it is the one with the slope 0.2.
_STEEPER = 1.2


@rule(Scan)
def scan(emitter: Emitter, op: Scan, node: Node) -> None:
    is_symbolic = keras.backend.is_keras_tensor(emitter.get(node.inputs[op.states]))
    for value, tensor in zip(node.outputs, (_unrolled if is_symbolic else _looped)(emitter, op, node), strict=True):
        emitter.put(value, tensor)


@rule(SimpleRNN, LSTM, GRU)
def fused(emitter: Emitter, op: Recurrent, node: Node) -> None:
    operands = op.split(node.inputs)
    if layer := _stock_layer(emitter, op, node):
        given = {"initial_state": list(map(emitter.get, operands.first_states))} if operands.first_states else {}
        mask = {"mask": K.cast(emitter.get(operands.mask), "bool")} if operands.mask else {}
        sequence, *states = layer(emitter.get(operands.x), **given, **mask)
        results = [K.flip(sequence, 1) if op.reverse else sequence, *states]
    else:
        builder = GraphBuilder()
        results = _emit(emitter, builder, as_scan(builder, op, node.inputs, node.origin))
    for value, tensor in zip(node.outputs, results, strict=True):
        emitter.put(value, tensor)


def _stock_layer(emitter: Emitter, op: Recurrent, node: Node) -> Any:
    if isinstance(op, LSTM) and op.activation == "hard_sigmoid":  # it is applied to c, which no weight scales
        return None
    operands = op.split(node.inputs)
    units = known(operands.weights[1].shape[0])
    settings: dict[str, Any] = {"units": units, "activation": op.activation, "use_bias": op.use_bias}
    settings |= {"return_sequences": True, "return_state": True, "go_backwards": op.reverse}
    settings |= {"reset_after": op.reset_after} if isinstance(op, GRU) else {}
    activations = [op.activation]
    if isinstance(op, Gated):
        settings["recurrent_activation"] = op.gate_activation
        activations = [op.activation if at == 2 else op.gate_activation for at in range(op.gates)]
    factors = np.repeat([_STEEPER if name == "hard_sigmoid" else 1 for name in activations], units)

    def steepen(array: Array) -> Array:
        return np.asarray(array * factors, array.dtype)

    kind, shape = getattr(keras.layers, type(op).__name__), (None, None, operands.x.shape[2])
    return emitter.stock_layer(kind, node, operands.weights, steepen, shape, **settings)


def _emit(emitter: Emitter, builder: GraphBuilder, results: Sequence[Value]) -> list[Tensor]:
    for node in builder.nodes:
        RULES[type(node.op)](emitter, node.op, node)
    return [emitter.get(value) for value in results]


def _step(emitter: Emitter, op: Scan, tensors: Sequence[Tensor], constants: Sequence[Value] = ()) -> list[Tensor]:
    """The body, on these tensors and then on these values."""
    inputs = [Value(value.type) for value in list(op.body.inputs.values())[: len(tensors)]]
    for value, tensor in zip(inputs, tensors, strict=True):
        emitter.put(value, tensor)
    builder = GraphBuilder()
    return _emit(emitter, builder, inline(builder, op.body, [*inputs, *constants]))


def _looped(emitter: Emitter, op: Scan, node: Node) -> list[Tensor]:
    first, sequences, constants = op.split([emitter.get(value) for value in node.inputs])
    batch, steps = tf.shape(sequences[0])[0], tf.shape(sequences[0])[1]
    shapes = [_static(value) for value in op.body.outputs.values()]
    dtype = sequences[0].dtype
    sources = [tf.TensorArray(dtype, steps).unstack(K.swapaxes(sequence, 0, 1)) for sequence in sequences]

    def advance(count: Tensor, states: list[Tensor], made: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        time = steps - 1 - count if op.reverse else count
        results = _step(emitter, op, [*states, *(source.read(time) for source in sources), *constants])
        results = list(map(tf.ensure_shape, results, shapes))
        written = [array.write(time, result) for array, result in zip(made, results[op.states :], strict=True)]
        return count + 1, results[: op.states], written

    states = [tf.broadcast_to(state, tf.concat([[batch], tf.shape(state)[1:]], 0)) for state in first]
    made = [tf.TensorArray(dtype, steps, element_shape=shape) for shape in shapes[op.states :]]
    _, states, made = tf.while_loop(
        lambda count, *_: count < steps,
        advance,
        (tf.constant(0), list(map(tf.ensure_shape, states, shapes)), made),
        shape_invariants=(tf.TensorShape([]), shapes[: op.states], [tf.TensorShape(None)] * len(made)),
        maximum_iterations=steps,
    )
    results = [*states, *(K.swapaxes(array.stack(), 0, 1) for array in made)]
    return list(map(tf.ensure_shape, results, map(_static, node.outputs)))


def _unrolled(emitter: Emitter, op: Scan, node: Node) -> list[Tensor]:
    """No stock layer loops over a graph, so each step is written out."""
    first, sequences, constants = op.split(node.inputs)
    steps = sequences[0].shape[1]
    if not isinstance(steps, int):
        cause = "stock Keras layers can hold this loop only for a fixed number of steps, given with the input's shape"
        raise SpecError(f"{cause}; ONNX takes any number", node.origin)
    if steps * max(len(op.body.nodes), 1) > _MOST_UNROLLED:
        raise SpecError(f"{steps} steps of this loop are too many to write out for Keras; ONNX takes them", node.origin)
    sources = list(map(emitter.get, sequences))
    states = [_for_each_row(emitter.get(state), sources[0]) for state in first]
    made: list[list[Tensor]] = []
    for time in range(steps)[:: -1 if op.reverse else 1]:
        results = _step(emitter, op, [*states, *(source[:, time] for source in sources)], constants)
        states = results[: op.states]
        made.insert(0 if op.reverse else time, results[op.states :])
    return [*states, *(K.stack(list(column), 1) for column in zip(*made, strict=True))]


def _for_each_row(state: Tensor, sequence: Tensor) -> Tensor:
    zeros = K.zeros_like(K.sum(sequence, list(range(1, len(sequence.shape)))))
    return state + K.reshape(zeros, (-1, *[1] * (len(state.shape) - 1)))


def _static(value: Value) -> Any:
    return tf.TensorShape([size if isinstance(size, int) else None for size in value.shape])
