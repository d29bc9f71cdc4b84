"""Run a graph on TensorFlow's tensors, for training and for prediction."""

import re
import secrets
import zlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

import tensorflow as tf

from netbrew.backends.keras import rules, stock  # noqa: F401  rules fills the table
from netbrew.backends.keras.emitter import Emitter, Sliding, Tensor, by_group, is_depthwise
from netbrew.backends.keras.orders import Order, axis_last, kernel_order
from netbrew.backends.keras.variables import Variables
from netbrew.errors import InputError
from netbrew.graph import Array, Graph, Node, Parameter, Weights, ops

_DATA_FORMATS = {3: "NWC", 4: "NHWC", 5: "NDHWC"}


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

    def __init__(self, graph: Graph, variables: Variables) -> None:
        self.graph = graph
        self.variables = variables

    def __call__(
        self, inputs: Mapping[str, Tensor], *, seed: Tensor | None = None, channels_last: Collection[str] = ()
    ) -> Result:
        """The same `seed`, two int64, gives the same random numbers. Inputs in `channels_last` have axis 1 last."""
        graph, emitter = self.graph, _TensorFlowEmitter(self.graph, self.variables, seed)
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


def compile_outputs(graph: Graph, weights: Weights) -> Callable[[Mapping[str, Array]], dict[str, Tensor]]:
    """The graph's outputs as one compiled function of its inputs, traced once for all batch sizes."""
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


class _TensorFlowEmitter(Emitter):
    def __init__(self, graph: Graph, variables: Variables, seed: Tensor | None) -> None:
        super().__init__(graph)
        self._variables = variables
        self._seed = seed
        self._draws = 0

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
        return stock.run(op, node, inputs, weights, lambda: self._seed_for(node))

    def dropout(self, op: ops.Dropout, node: Node, x: Tensor) -> Tensor:
        rate = tf.cast(self.get(node.inputs[1]), x.dtype) if node.inputs[1:] else op.rate
        return tf.nn.experimental.stateless_dropout(x, rate, self._seed_for(node))

    def dense(self, node: Node, x: Tensor) -> Tensor:
        return self._with_bias(node, tf.matmul(x, self._kernel(node)))

    def conv(self, op: ops.Conv, node: Node, x: Tensor, sliding: Sliding) -> Tensor:
        kernel, strides, padding = self._kernel(node), sliding.strides, sliding.padding.upper()
        if is_depthwise(op, x.shape[-1], sliding):
            kernel = tf.reshape(kernel, (*op.window.kernel, op.groups, -1))
            y = tf.nn.depthwise_conv2d(x, kernel, (1, *strides, 1), padding, dilations=sliding.dilation)
            return self._with_bias(node, y)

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
        if x.dtype != tf.float32:
            return super().batch_normalize(op, node, x, scale)
        channels = x.shape[-1]
        operands = [self.get(operand) for operand in scale.inputs[1:]] if scale else [tf.ones(channels)]
        y, mean, variance, *_ = tf.raw_ops.FusedBatchNormV3(
            x=x if x.shape.rank == 4 else tf.reshape(x, (-1, 1, 1, channels)),
            scale=operands[0],
            offset=operands[1] if len(operands) > 1 else tf.zeros(channels),
            mean=[],
            variance=[],
            epsilon=op.epsilon,
        )
        return (
            y if x.shape.rank == 4 else tf.reshape(y, tf.shape(x)),
            tf.stop_gradient(mean),
            tf.stop_gradient(variance),
        )

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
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


def _with_dense_gradient(x: Tensor) -> Tensor:
    """`tf.gather` hands back a sparse gradient, which optimisers would have to know about."""
    return tf.custom_gradient(lambda x: (tf.identity(x), tf.convert_to_tensor))(x)
