"""A net's layers as operators."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import reduce
from math import prod, sqrt
from typing import Literal

from netbrew import dsl
from netbrew.dsl.layers import Linear, Pool
from netbrew.dsl.settings import Pair
from netbrew.errors import Origin, SpecError
from netbrew.formats.dsl.wiring import Step
from netbrew.graph import GraphBuilder, Op, Parameter, ShapeError, Size, TensorType, Value, ops
from netbrew.graph.distributions import Fixed, Initializer, Normal, Uniform
from netbrew.graph.types import agree, known, product

# Running statistics are sums beside their count, as Caffe's are. This much of a variance of 1 lets an untrained net
# run, and is forgotten with the first batch.
_FIRST_COUNT = 2.0**-16


@dataclass
class Lowering:
    builder: GraphBuilder
    classes: int | None
    training: bool
    freeze: Sequence[str]
    origin: Origin = field(default_factory=Origin)
    """Of the step at hand."""
    unsized: Origin | None = None
    """Of the first layer that needed the number of classes, if that is not known."""

    def add(self, op: Op, *inputs: Value) -> Value:
        return self.builder.add(op, *inputs, origin=self.origin)

    def layer(self, step: Step, *inputs: Value) -> Value:
        self.origin = step.origin
        try:
            return self._layer(step.part, *inputs)
        except ShapeError as error:
            raise SpecError(str(error), self.origin) from error

    def _layer(self, part: object, x: Value, *others: Value) -> Value:
        if isinstance(part, dsl.Conv | dsl.Deconv | Pool | dsl.GlobalAvgPool | dsl.LRN) and x.rank != 4:
            raise ShapeError(f"needs an image, but its input is {x.type}")
        match part:
            case dsl.Dense():
                rows = self.add(ops.Reshape(1, x.rank, (-1,)), x) if x.rank > 2 else x
                shape = (self._outputs(part), rows.shape[1])
                return self.add(ops.Dense(transposed=True), rows, *self._linear(part, shape, rows.shape[1]))
            case dsl.Conv():
                return self._conv(part, x)
            case dsl.Deconv():
                window = _window(part.kernel, part.stride, part.pad)
                reach = prod(-(-size // stride) for size, stride in zip(window.kernel, window.strides, strict=True))
                kernel = (x.shape[1], self._outputs(part), *window.kernel)
                blobs = self._linear(part, kernel, product([x.shape[1], reach]))
                return self.add(ops.ConvTranspose(window, "channels_first"), x, *blobs)
            case Pool():
                return self.add(_pool(part, x), x)
            case dsl.GlobalAvgPool():
                return self.add(ops.Reduce("mean", (2, 3)), x)
            case dsl.ReLU():
                return self.add(ops.Relu(float(part.slope)), x)
            case dsl.Sigmoid():
                return self.add(ops.Sigmoid(), x)
            case dsl.Tanh():
                return self.add(ops.Tanh(), x)
            case dsl.Dropout():
                return self.add(ops.Dropout(float(part.rate)), x) if self.training and part.rate else x
            case dsl.LRN():
                return self.add(ops.LocalResponseNorm(1, part.size, float(part.alpha), float(part.beta), 1.0), x)
            case dsl.BatchNorm():
                return self._batch_norm(part, x)
            case dsl.Concat():
                return self.add(ops.Concat(1), x, *others)
        for other in others:
            if not agree(x.shape, other.shape):
                raise ShapeError(f"cannot add branches of {x.type} and {other.type}: they must have one shape")
        return reduce(lambda total, other: self.add(ops.Add(), total, other), others, x)

    def _conv(self, conv: dsl.Conv, x: Value) -> Value:
        window, outputs, channels = (
            _window(conv.kernel, conv.stride, conv.pad, conv.dilation),
            self._outputs(conv),
            x.shape[1],
        )
        for count, what in ((channels, "input channels"), (outputs, "outputs")):
            if count and known(count) % conv.groups:
                raise ShapeError(f"{count} {what} cannot be shared among {conv.groups} groups")
        shape = (outputs, channels and known(channels) // conv.groups, *window.kernel)
        return self.add(
            ops.Conv(window, "channels_first", conv.groups), x, *self._linear(conv, shape, product(shape[1:]))
        )

    def _batch_norm(self, norm: dsl.BatchNorm, x: Value) -> Value:
        name, channels = str(self.origin.name), x.shape[1:2]
        starts = ((channels, 0.0), (channels, _FIRST_COUNT), ((1,), _FIRST_COUNT))
        sums = [self._blob(name, shape, dsl.Constant(start), is_state=True) for shape, start in starts]
        if self.training and not self._is_frozen:
            y, *batch = self.builder.add_node(ops.BatchNormalize(1, norm.epsilon), x, origin=self.origin).outputs
            kept = float(norm.momentum)
            new = [
                self.add(ops.Add(), self.add(ops.Affine(kept), old), now) for old, now in zip(sums, batch, strict=False)
            ]
            for state, value in zip(sums, [*new, self.add(ops.Affine(kept, 1.0), sums[2])], strict=True):
                if isinstance(state, Parameter):
                    self.builder.updates[state.name] = value
        else:
            y = self.add(ops.Normalize(1, norm.epsilon), x, *sums)
        # In Caffe these two are a layer of their own, and an export gives it this name.
        learned = [self._blob(f"{name}_scale", channels, each, channels[0]) for each in (norm.scale, norm.bias)]
        return self.add(ops.Scale(1), y, *learned)

    @property
    def _is_frozen(self) -> bool:
        return any(fnmatchcase(str(self.origin.name), pattern) for pattern in self.freeze)

    def _outputs(self, layer: Linear) -> int | None:
        if isinstance(layer.outputs, int):
            return layer.outputs
        if self.classes is None:
            self.unsized = self.unsized or self.origin
        return self.classes

    def _linear(self, layer: Linear, shape: Sequence[Size], fan_in: Size) -> list[Value]:
        name = str(self.origin.name)
        weights = self._blob(name, shape, layer.weights, fan_in)
        return [weights, self._blob(name, [self._outputs(layer)], layer.bias, fan_in)] if layer.bias else [weights]

    def _blob(
        self, layer: str, shape: Sequence[Size], start: dsl.Initializer, fan_in: Size = 1, *, is_state: bool = False
    ) -> Value:
        tensor, earlier = TensorType(tuple(shape)), self.builder.layers.get(layer, ())
        if None in shape or fan_in is None:  # the net can then be described, but not run
            return Value(tensor)
        if earlier and earlier[0].origin != self.origin:
            raise ShapeError(f"the name {layer} is needed for a BatchNorm's scale; choose another")
        rates = (0.0, 0.0) if is_state else (0.0 if self._is_frozen else float(start.lr_mult), float(start.decay_mult))
        name, initializer = f"{layer}/{len(earlier)}", _initializer(start, known(fan_in))
        parameter = self.builder.parameter(Parameter(tensor, name, initializer, *rates, is_state, self.origin))
        self.builder.layers[layer] = (*earlier, parameter)
        return parameter


def _initializer(start: dsl.Initializer, fan_in: int) -> Initializer:
    match start:
        case dsl.Constant():
            return Fixed((float(start.value),))
        case dsl.Gaussian():
            return Normal(0.0, float(start.deviation))
        case dsl.He():
            return Normal(0.0, sqrt(2 / fan_in))
    return Uniform(-sqrt(3 / fan_in), sqrt(3 / fan_in))


def _both(size: Pair) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _window(kernel: Pair, stride: Pair, pad: Pair | Literal["same"], dilation: Pair = 1) -> ops.Window:
    window = ops.Window(_both(kernel), _both(stride), (), _both(dilation))
    if pad == "same" and not all(extent % 2 for extent in window.extent):
        raise ShapeError(f'pad="same" needs an odd kernel, and this is {window}')
    pads = [extent // 2 for extent in window.extent] if pad == "same" else _both(pad)
    return replace(window, padding=tuple((each, each) for each in pads))


def _pool(pool: Pool, x: Value) -> ops.Pool:
    window = _window(pool.kernel, pool.stride or pool.kernel, pool.pad)
    padding = []
    for size, extent, stride, (pad, _) in zip(x.shape[2:], window.kernel, window.strides, window.padding, strict=True):
        if pad >= extent:
            raise ShapeError(f"the padding ({pad}) must be smaller than the kernel ({extent})")
        overhang = 0
        if pool.round_up and isinstance(size, int):
            overhang = (extent - size - 2 * pad) % stride
            if pad + overhang >= extent:  # that window would hold nothing of the image
                overhang = 0
        padding.append((pad, pad + overhang))
    padded = replace(window, padding=tuple(padding))
    if isinstance(pool, dsl.MaxPool):
        return ops.MaxPool(padded, "channels_first")
    return ops.AveragePool(padded, "channels_first", window.padding)
