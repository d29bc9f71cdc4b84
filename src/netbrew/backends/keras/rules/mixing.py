"""Rules that work along whole axes."""

import keras
import numpy as np
from keras import ops as K

from netbrew.backends.keras.emitter import Emitter, Tensor, rule
from netbrew.backends.keras.orders import Order, axis_last
from netbrew.backends.keras.rules.elementwise import power
from netbrew.backends.keras.rules.shaping import cut, hot
from netbrew.graph import Node, Value, ops
from netbrew.graph.types import known

# Up to here, one product with a band matrix sums neighbouring channels faster than adding shifted copies does.
_MAX_BAND_MATRIX = 512


def _with_last(emitter: Emitter, value: Value, axis: int) -> tuple[Tensor, Order]:
    order = axis_last(value.rank, axis)
    return emitter.get(value, order), order


def _in_any_order_with_last(emitter: Emitter, value: Value, axis: int) -> tuple[Tensor, Order]:
    x, order = emitter.held(value)
    return (x, order) if order[-1] == axis else _with_last(emitter, value, axis)


@rule(ops.Dense)
def dense(emitter: Emitter, op: ops.Dense, node: Node) -> None:
    x = emitter.get(node.inputs[0])
    is_vector = node.inputs[0].rank == 1
    emitter.put(
        node.outputs[0], K.squeeze(emitter.dense(node, K.expand_dims(x, 0)), 0) if is_vector else emitter.dense(node, x)
    )


@rule(ops.Reduce)
def reduce(emitter: Emitter, op: ops.Reduce, node: Node) -> None:
    x, order = emitter.held(node.inputs[0])
    function = {"sum": K.sum, "mean": K.mean, "max": K.max}[op.function]
    kept = [axis for axis in order if axis not in op.axes]
    y = function(x, [order.index(axis) for axis in op.axes]) if op.axes else x
    emitter.put(node.outputs[0], y, tuple(sorted(kept).index(axis) for axis in kept))


@rule(ops.Softmax)
def softmax(emitter: Emitter, op: ops.Softmax, node: Node) -> None:
    x, order = _with_last(emitter, node.inputs[0], op.axis)
    # Keras warns of a softmax over one value, which it takes for a mistake.
    emitter.put(node.outputs[0], x * 0 + 1 if x.shape[-1] == 1 else K.softmax(x), order)


@rule(ops.LogSoftmax)
def log_softmax(emitter: Emitter, op: ops.LogSoftmax, node: Node) -> None:
    x, order = _with_last(emitter, node.inputs[0], op.axis)
    emitter.put(node.outputs[0], K.log_softmax(x), order)


@rule(ops.KerasLayer)
def keras_layer(emitter: Emitter, op: ops.KerasLayer, node: Node) -> None:
    inputs = [emitter.get(value) for value in node.inputs[: len(op.takes)]]
    for value, tensor in zip(node.outputs, emitter.keras_layer(op, node, inputs), strict=True):
        emitter.put(value, tensor)


@rule(ops.SoftmaxCrossEntropy)
def softmax_cross_entropy(emitter: Emitter, op: ops.SoftmaxCrossEntropy, node: Node) -> None:
    scores, labels = node.inputs
    x, _ = _with_last(emitter, scores, op.axis)
    chosen = hot(emitter.get(labels), known(scores.shape[op.axis]), labels.rank)
    losses = -K.sum(chosen * K.log_softmax(x), -1)
    if op.limit is not None:
        frozen = K.stop_gradient(losses)
        losses = K.minimum(frozen, op.limit) + (losses - frozen)
    emitter.put(node.outputs[0], losses)


@rule(ops.TopK)
def top_k(emitter: Emitter, op: ops.TopK, node: Node) -> None:
    x, order = _with_last(emitter, node.inputs[0], op.axis)
    values, indices = K.top_k(x if op.ties == "first" else K.flip(x, -1), op.k)
    indices = K.cast(indices, x.dtype)
    emitter.put(node.outputs[0], values, order)
    emitter.put(node.outputs[1], indices if op.ties == "first" else x.shape[-1] - 1 - indices, order)


@rule(ops.LocalResponseNorm)
def local_response_norm(emitter: Emitter, op: ops.LocalResponseNorm, node: Node) -> None:
    x, order = _with_last(emitter, node.inputs[0], op.axis)
    channels, last = x.shape[-1], len(order) - 1
    reach, weight = min(op.size // 2, channels - 1), op.alpha / op.size
    if channels <= _MAX_BAND_MATRIX:
        distances = np.abs(np.subtract.outer(np.arange(channels), np.arange(channels)))
        band = np.where(distances <= reach, weight, 0).astype(node.inputs[0].type.dtype)
        energy = K.matmul(K.square(x), band)
    else:
        squares = K.pad(K.square(x), [(0, 0)] * last + [(reach, reach)])
        first, *others = (cut(squares, {last: slice(at, at + channels)}) for at in range(2 * reach + 1))
        energy = sum(others, start=first) * weight
    emitter.put(node.outputs[0], x * power(energy + op.bias, -op.beta), order)


@rule(ops.Normalize)
def normalize(emitter: Emitter, op: ops.Normalize, node: Node) -> None:
    x, order = _with_last(emitter, node.inputs[0], op.axis)
    scale = emitter.scale_after(node, op.axis)
    emitter.put((scale or node).outputs[0], emitter.normalize(op, node, x, scale), order)


@rule(ops.BatchNormalize)
def batch_normalize(emitter: Emitter, op: ops.BatchNormalize, node: Node) -> None:
    x, order = _in_any_order_with_last(emitter, node.inputs[0], op.axis)
    scale = emitter.scale_after(node, op.axis)
    y, mean, variance = emitter.batch_normalize(op, node, x, scale)
    emitter.put((scale or node).outputs[0], y, order)
    emitter.put(node.outputs[1], mean)
    emitter.put(node.outputs[2], variance)


@rule(ops.LayerNorm)
def layer_norm(emitter: Emitter, op: ops.LayerNorm, node: Node) -> None:
    x, learned = emitter.get(node.inputs[0]), node.inputs[1:]
    layer = emitter.stock_layer(keras.layers.LayerNormalization, node, learned, np.asarray, x.shape, epsilon=op.epsilon)
    if layer is not None:
        emitter.put(node.outputs[0], layer(x))
        return
    scale, offset = map(emitter.get, learned)
    centred = x - K.mean(x, -1, keepdims=True)
    variance = K.mean(K.square(centred), -1, keepdims=True)
    emitter.put(node.outputs[0], centred * K.rsqrt(variance + op.epsilon) * scale + offset)


@rule(ops.Attention)
def attention(emitter: Emitter, op: ops.Attention, node: Node) -> None:
    tokens, width = map(known, node.outputs[0].shape[1:])
    depth = width // op.heads
    queries, keys, values = (
        K.transpose(K.reshape(emitter.get(value), (-1, value.shape[1], op.heads, depth)), (0, 2, 1, 3))
        for value in node.inputs
    )
    scores = K.matmul(queries * depth**-0.5, K.transpose(keys, (0, 1, 3, 2)))
    mixed = K.matmul(K.softmax(scores), values)
    emitter.put(node.outputs[0], K.reshape(K.transpose(mixed, (0, 2, 1, 3)), (-1, tokens, width)))
