"""The emitter for TensorFlow's own tensors, and the ways in which it can do the arithmetic."""

import secrets
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from netbrew.backends.keras import rules, stock  # noqa: F401  rules fills the table
from netbrew.backends.keras.emitter import Emitter, Sliding, Tensor, by_group, is_depthwise
from netbrew.backends.keras.orders import Order, batch_last, channels_last, kernel_order
from netbrew.backends.tensorflow import fourier, gradients, winograd
from netbrew.backends.tensorflow.variables import Variables
from netbrew.graph import Array, Graph, Node, Parameter, Value, ops
from netbrew.graph.types import known

_DATA_FORMATS = {3: "NWC", 4: "NHWC", 5: "NDHWC"}

_PRODUCTS = (ops.Conv, ops.ConvTranspose, ops.Dense)
_IN_ANY_PRECISION = (ops.Add, ops.AveragePool, ops.Concat, ops.MaxPool, ops.Relu, ops.Reshape, ops.Transpose)


@dataclass(frozen=True)
class Arithmetic:
    bfloat16: bool = False
    """For the products, and for the work between them that loses nothing by it."""
    transforms: bool = False
    """Fourier's or Winograd's, for the convolutions where that takes less time on a CPU."""
    for_cpu: bool = False
    """Whether to choose kernels by their speed on a CPU."""
    batch: int = 0
    """The size to choose for, if not the graph's own."""


class TensorFlowEmitter(Emitter):
    def __init__(self, graph: Graph, variables: Variables, seed: Tensor | None, arithmetic: Arithmetic) -> None:
        super().__init__(graph)
        self._arithmetic = arithmetic
        self._in_bfloat16 = False
        self._variables = variables
        self._seed = seed
        self._draws = 0
        self._folded: set[Node] = set()

    def emit_node(self, node: Node) -> None:
        self._in_bfloat16 = self._arithmetic.bfloat16 and self._takes_bfloat16(node)
        if isinstance(node.op, ops.Conv):
            self._emit_conv(node.op, node)
        elif isinstance(node.op, ops.Gelu) and self._arithmetic.for_cpu:
            x, order = self.held(node.inputs[0])
            self.put(node.outputs[0], gradients.gelu(x), order)
        elif node not in self._folded:
            super().emit_node(node)
        self._in_bfloat16 = False

    def _emit_conv(self, op: ops.Conv, node: Node) -> None:
        folded = self._with_normalisation(op, node) if self._arithmetic.for_cpu else None
        # After a normalisation, no ReLU minds that Winograd's way gives not quite 0 for a window of zeros.
        is_normalised, node = folded or self._is_only_batch_normalised(node.outputs[0]), folded or node
        # Winograd's transform has Fourier's conditions, and some more.
        if not (spectral := self._arithmetic.transforms and fourier.plan(op, node, self.graph)):
            super().emit_node(node)
            return
        batch = self._arithmetic.batch or self.graph.batch_size or 1
        channels, filters = (known(op.channels(value.type)) for value in (node.inputs[0], node.outputs[0]))
        if is_normalised and winograd.is_faster(op, node, batch):
            order = (*channels_last(op)[1:3], 0, channels_last(op)[3])
            y = winograd.convolve(self.get(node.inputs[0], order), self._kernel(node), op.window)
            self.put(node.outputs[0], self._with_bias(node, y), order)
        elif fourier.is_faster(spectral, channels, filters, batch):
            self._by_fourier(op, node, spectral)
        else:
            super().emit_node(node)

    def _is_only_batch_normalised(self, value: Value) -> bool:
        kinds = {type(reader.op) for reader in self.graph.readers.get(value, [])}
        return kinds == {ops.BatchNormalize} and value not in self.graph.results

    def _with_normalisation(self, op: ops.Conv, node: Node) -> Node | None:
        """A convolution that also does the normalisation by stored statistics after it, by another kernel and bias.

        That spares eight passes over the images, forwards and backwards.
        """
        result, axis = node.outputs[0], channels_last(op)[-1]
        reader, *others = self.graph.readers.get(result) or [node]
        if others or result in self.graph.results or not isinstance(normalize := reader.op, ops.Normalize):
            return None
        if normalize.axis != axis or not all(isinstance(each, Parameter) for each in reader.inputs[1:]):
            return None
        scale, kernel = self.scale_after(reader, axis), self._kernel(node)
        mean, variance = self.statistics(reader)
        operands = [self.get(operand) for operand in scale.inputs[1:]] if scale else [1.0]
        factor = tf.math.rsqrt(variance + normalize.epsilon) * operands[0]
        bias = factor * (self.get(node.inputs[2]) - mean if node.inputs[2:] else -mean)
        new_kernel, new_bias = Value(node.inputs[1].type), Value(reader.inputs[1].type)
        self.put(new_kernel, kernel * factor, kernel_order(node))
        self.put(new_bias, sum(operands[1:], start=bias))
        self._folded.add(reader)
        return Node(op, (node.inputs[0], new_kernel, new_bias), (scale or reader).outputs[:1], node.origin)

    def as_needed(self, tensor: Tensor) -> Tensor:
        if tensor.dtype in (tf.float32, tf.bfloat16):
            return tf.cast(tensor, tf.bfloat16 if self._in_bfloat16 else tf.float32)
        return tensor

    def _takes_bfloat16(self, node: Node) -> bool:
        if isinstance(node.op, (*_IN_ANY_PRECISION, ops.BatchNormalize)):
            return all(self.stored(value)[0].dtype == tf.bfloat16 for value in node.inputs)
        return isinstance(node.op, _PRODUCTS)

    def _by_fourier(self, op: ops.Conv, node: Node, convolve: fourier.Fourier) -> None:
        x, bias = self.get(node.inputs[0], batch_last(op)), [self.get(value) for value in node.inputs[2:]]
        # Any other bias hides the rounding. Most are 0 for the first step alone.
        lacks_bias = tf.reduce_any(bias[0] == 0) if bias else tf.constant(True)
        y = convolve.with_exact_zeros(convolve(x, self._kernel(node)), x, lacks_bias)
        if bias:  # many times faster than a sum that broadcasts
            flat = tf.reshape(y, (y.shape[0] * y.shape[1], y.shape[2], -1))
            y = tf.reshape(tf.nn.bias_add(flat, bias[0], "NCW"), (*y.shape[:3], -1))
        self.put(node.outputs[0], y, batch_last(op))

    def parameter(self, parameter: Parameter) -> tuple[Tensor, Order]:
        return tf.convert_to_tensor(self._variables.by_name[parameter.name]), self._variables.orders[parameter.name]

    def constant(self, array: Array) -> Tensor:
        return tf.constant(array)

    def random(self, op: ops.Random, node: Node) -> Tensor:
        draw = tf.random.stateless_uniform if op.distribution == "uniform" else tf.random.stateless_normal
        return draw(op.shape, self._seed_for(node), dtype=op.dtype)

    def noise(self, node: Node, like: Tensor) -> Tensor:
        return tf.random.stateless_normal(tf.shape(like), self._seed_for(node), dtype=like.dtype)

    def keras_layer(self, op: ops.KerasLayer, node: Node, inputs: list[Tensor]) -> list[Tensor]:
        weights = [self.get(value) for value in node.inputs[len(inputs) :]]

        def run(*inputs: Tensor) -> list[Tensor]:
            return stock.run(op, node, list(inputs), weights, lambda: self._seed_for(node))

        # A GPU refuses this gradient if it has to be repeatable. The layer may be inside a TimeDistributed.
        if "Resizing" in op.kind + op.arguments and '"nearest"' in op.arguments:
            return [_with_gradient_on_cpu(lambda x: run(x)[0], inputs[0])]
        return run(*inputs)

    def dropout(self, op: ops.Dropout, node: Node, x: Tensor) -> Tensor:
        rate = tf.cast(self.get(node.inputs[1]), x.dtype) if node.inputs[1:] else op.rate
        return tf.nn.experimental.stateless_dropout(x, rate, self._seed_for(node))

    def dense(self, node: Node, x: Tensor) -> Tensor:
        return self._product(node, x, self._kernel(node))

    def _product(self, node: Node, x: Tensor, kernel: Tensor) -> Tensor:
        if x.shape.rank == 2 or not self.graph.losses or not isinstance(x.shape[-1], int):
            return self._with_bias(node, tf.matmul(x, kernel))
        # As one product, or the kernel would get a gradient from each sample before they are added up.
        y = self._with_bias(node, tf.matmul(tf.reshape(x, (-1, x.shape[-1])), kernel))
        y = tf.reshape(y, tf.concat([tf.shape(x)[:-1], tf.shape(kernel)[1:]], 0))
        return tf.ensure_shape(y, (*x.shape[:-1], kernel.shape[1]))

    def conv(self, op: ops.Conv, node: Node, x: Tensor, sliding: Sliding) -> Tensor:
        kernel, strides, padding = self._kernel(node), sliding.strides, sliding.padding.upper()
        if is_depthwise(op, x.shape[-1], sliding):
            kernel = tf.reshape(kernel, (*op.window.kernel, op.groups, -1))
            is_slow = op.window.kernel != (3, 3) or strides[0] > 1
            if is_slow and self._arithmetic.for_cpu and sliding.dilation == (1, 1) and None not in tuple(x.shape[1:]):
                return self._with_bias(node, gradients.depthwise(x, kernel, strides[0], padding))
            y = tf.nn.depthwise_conv2d(x, kernel, (1, *strides, 1), padding, dilations=sliding.dilation)
            return self._with_bias(node, y)
        if self._arithmetic.for_cpu and op.groups == 1 and {*op.window.kernel, *strides} == {1}:
            return self._product(node, x, tf.reshape(kernel, kernel.shape[-2:]))

        def convolve(x: Tensor, kernel: Tensor) -> Tensor:
            return tf.nn.convolution(x, kernel, strides, padding, _DATA_FORMATS[x.shape.rank], sliding.dilation)

        return self._with_bias(node, by_group(convolve, x, kernel, op.groups))

    def conv_transpose(self, op: ops.ConvTranspose, node: Node, x: Tensor, sliding: Sliding) -> Tensor:
        axes = zip(x.shape[1:-1], sliding.strides, op.window.extent, strict=True)
        sizes = [
            ((size or tf.shape(x)[axis]) - 1) * stride + extent for axis, (size, stride, extent) in enumerate(axes, 1)
        ]

        def convolve(x: Tensor, kernel: Tensor) -> Tensor:
            shape = [*sizes, kernel.shape[-2]]
            with_batch = tf.stack([tf.shape(x)[0], *shape])
            y = tf.nn.conv_transpose(x, kernel, with_batch, sliding.strides, "VALID", _DATA_FORMATS[x.shape.rank])
            return tf.ensure_shape(y, [x.shape[0], *(size if isinstance(size, int) else None for size in shape)])

        return self._with_bias(node, by_group(convolve, x, _dilated(self._kernel(node), sliding.dilation), op.groups))

    def batch_normalize(
        self, op: ops.BatchNormalize, node: Node, x: Tensor, scale: Node | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        if x.dtype == tf.float64:
            return super().batch_normalize(op, node, x, scale)
        self._in_bfloat16 = False  # the statistics, the scale and the offset are float32 whatever x is
        channels = x.shape[-1]
        operands = [self.get(operand) for operand in scale.inputs[1:]] if scale else [tf.ones(channels)]
        rows = x if x.shape.rank == 4 else tf.reshape(x, (-1, 1, 1, channels))
        # cuDNN divides the variance by one less than the count. Two copies of a lone value have the same statistics.
        may_be_alone, count = all(size in (None, 1) for size in x.shape[:-1]), tf.shape(rows)[0]
        y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=tf.tile(rows, [1 + tf.cast(tf.size(x) == channels, tf.int32), 1, 1, 1]) if may_be_alone else rows,
            scale=operands[0],
            offset=operands[1] if len(operands) > 1 else tf.zeros(channels),
            mean=[],
            variance=[],
            epsilon=op.epsilon,
        )
        y = y[:count] if may_be_alone else y
        return (
            y if x.shape.rank == 4 and not may_be_alone else tf.reshape(y, tf.shape(x)),
            tf.stop_gradient(mean),
            tf.stop_gradient(variance),
        )

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        with tf.device("CPU:0"):  # which refuses an index out of range, where a GPU gives zeros
            indices = tf.gather(tf.range(tf.shape(table)[0]), indices)
        return tf.gather(_with_dense_gradient(table), indices)

    def _kernel(self, node: Node) -> Tensor:
        return self.get(node.inputs[1], kernel_order(node))

    def _with_bias(self, node: Node, y: Tensor) -> Tensor:
        return tf.nn.bias_add(y, self.get(node.inputs[2])) if len(node.inputs) > 2 else y

    def _seed_for(self, node: Node) -> Tensor:
        if self._seed is None:  # in its deterministic mode, TensorFlow refuses to draw without a seed
            self._seed = tf.random.uniform([2], maxval=tf.int64.max, dtype=tf.int64, seed=secrets.randbits(30))
        self._draws += 1
        stream = zlib.crc32(f"{node.origin.name}/{self._draws}".encode())
        return tf.bitwise.bitwise_xor(self._seed, tf.constant([0, stream << 31], tf.int64))


def _dilated(kernel: Tensor, dilation: tuple[int, ...]) -> Tensor:
    """The kernel with zeros between its values."""
    for axis, gap in enumerate(dilation):
        if gap > 1:
            size = kernel.shape[axis]
            padded = tf.pad(kernel, [(0, int(at == axis)) for at in range(kernel.shape.rank)])
            picks = [at // gap if at % gap == 0 else size for at in range((size - 1) * gap + 1)]
            kernel = tf.gather(_with_dense_gradient(padded), picks, axis=axis)
    return kernel


def _with_gradient_on_cpu(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A tape puts a gradient on the device where it is asked for, wherever the function itself ran."""

    def gradient(upstream: Tensor) -> Tensor:
        with tf.device("CPU:0"):
            with tf.GradientTape() as tape:
                tape.watch(x)
                y = function(x)
            return tape.gradient(y, x, upstream)

    return tf.custom_gradient(lambda x: (function(x), gradient))(x)


def _with_dense_gradient(x: Tensor) -> Tensor:
    """`tf.gather` hands back a sparse gradient, which optimisers would have to know about."""
    return tf.custom_gradient(lambda x: (tf.identity(x), tf.convert_to_tensor))(x)
