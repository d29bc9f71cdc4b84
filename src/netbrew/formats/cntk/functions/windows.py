"""Convolution and pooling."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import TypeVar

from netbrew.formats.cntk.call import Call, Dims, Product, Tensor, register
from netbrew.formats.cntk.functions.leaves import stated_rows
from netbrew.formats.cntk.text import Text
from netbrew.graph import Value, ops
from netbrew.graph.types import known, show

T = TypeVar("T")

MAX_PADDING = 4096


@dataclass(frozen=True)
class _Axis:
    size: int
    kernel: int
    stride: int
    padding: tuple[int, int] = (0, 0)

    @classmethod
    def padded(cls, size: int, kernel: int, stride: int, is_legacy: bool = False) -> "_Axis":
        """With ceil(size / stride) windows: centred for cuDNN's layout, from the first value for the legacy one."""
        before = kernel // 2 if is_legacy else (kernel - 1) // 2 - (size - 1) % stride // 2
        return cls(size, kernel, stride, (before, max(0, (size - 1) // stride * stride + kernel - size - before)))

    @property
    def is_covered(self) -> bool:
        """Whether one window takes it whole, as a convolution does the channels."""
        return self.kernel == self.size and self.padding == (0, 0)


def _window(call: Call, axes: Sequence[_Axis]) -> ops.Window:
    if any(max(axis.padding) > MAX_PADDING for axis in axes):
        call.fail(f"its padding passes the limit of {MAX_PADDING:,}")
    axes = axes[::-1]
    kernel, strides = tuple(axis.kernel for axis in axes), tuple(axis.stride for axis in axes)
    return ops.Window(kernel, strides, tuple(axis.padding for axis in axes), (1,) * len(axes))


def _data(call: Call, index: int) -> Tensor:
    x = call.node(index)
    return x if x.lead else call.fail(f"{call.source(index).name} must depend on an input")


def _image(call: Call, x: Tensor) -> tuple[int, int, int]:
    """Width, height and channels."""
    if len(x.dims) != 3:
        call.fail(f"the input must be an image, such as ImageInput gives, but is {x}")
    first, second, third = x.dims
    return (second, third, first) if call.is_legacy() else (first, second, third)


def _dims(value: Value) -> Dims:
    return tuple(map(known, value.shape[:0:-1]))


def _axes(call: Call, x: Tensor, rest: Callable[[int], int]) -> list[_Axis]:
    """Of the N-dimensional forms. `rest` gives the kernel's size on an axis that it does not mention."""
    if call.is_legacy("cudnn"):
        call.fail('a kernel given as a list needs imageLayout="cudnn"')
    kernel = [text.whole(1) for text in call.texts(call.site.arguments[2])]
    if len(kernel) > len(x.dims):
        call.fail(f"a kernel of {show(kernel)} has more dimensions than its input, {x}")

    def each(key: str, default: str, read: Callable[[Text], T]) -> list[T]:
        values = list(map(read, call.options(key, default)))
        return (values + values[-1:] * len(kernel))[: len(kernel)]

    strides, automatic = each("stride", "1", lambda text: text.whole(1)), each("autoPadding", "true", Text.flag)
    pads = zip(each("lowerPad", "0", Text.whole), each("upperPad", "0", Text.whole), strict=True)
    axes = [
        _Axis.padded(size, extent, stride) if is_automatic else _Axis(size, extent, stride, padding)
        for size, extent, stride, is_automatic, padding in zip(x.dims, kernel, strides, automatic, pads, strict=False)
    ]
    if not all(
        is_shared or axis.is_covered for is_shared, axis in zip(each("sharing", "true", Text.flag), axes, strict=True)
    ):
        call.fail("netbrew has no convolution with sharing=false, whose weights differ from place to place")
    return axes + [_Axis(size, rest(size), 1) for size in x.dims[len(kernel) :]]


def _kernel(call: Call, maps: int, shape: Dims) -> Tensor:
    weights = call.node(0, (maps, prod(shape)))
    if weights.lead or weights.size != maps * prod(shape) or maps not in (weights.dims[0], weights.dims[-1]):
        call.fail(f"the weights must be [{maps}x{prod(shape)}] for {maps} kernels of {show(shape)}, but are {weights}")
    return weights


@register(
    "Convolution Convolve",
    "weights x width height maps horizontalStride verticalStride",
    "weights x kernel",
    per_step=True,
)
def convolution(call: Call) -> Tensor:
    x = _data(call, 1)
    if len(call.site.arguments) == 3:
        return _convolution_of_any_rank(call, x)
    (width, height, channels), is_legacy = _image(call, x), call.is_legacy()
    kernel_width, kernel_height, maps, across, down = call.wholes(2)
    sides = [(width, kernel_width, across), (height, kernel_height, down)]
    is_padded = call.option("zeroPadding", "false").flag()
    window = _window(call, [_Axis.padded(*side, is_legacy) if is_padded else _Axis(*side) for side in sides])
    weights = _kernel(call, maps, (kernel_width, kernel_height, channels))
    if is_legacy:
        kernel = call.shaped(weights, (maps, kernel_width, kernel_height, channels))
        kernel = call.add(ops.Transpose((1, 2, 0, 3)), kernel)
    else:
        kernel = call.shaped(weights, (kernel_width, kernel_height, channels, maps))
    return _convolved(
        call, ops.Conv(window, "channels_last" if is_legacy else "channels_first"), call.shaped(x), kernel
    )


def _convolved(call: Call, op: ops.Conv | ops.ConvTranspose, x: Value, kernel: Value) -> Tensor:
    y = call.add(op, x, kernel)
    bias_dim = 0 if op.layout == "channels_last" else y.rank - 2
    return Tensor(_dims(y), y, 1, product=Product(op, (x, kernel), call.site.origin, bias_dim))


def _convolution_of_any_rank(call: Call, x: Tensor) -> Tensor:
    axes = _axes(call, x, lambda size: size)
    *ones, maps = (text.whole() for text in call.options("mapCount", "0"))
    maps = maps or stated_rows(call)
    if not maps or prod(ones) != 1:
        call.fail("mapCount must be one number, how many kernels there are")
    shape = tuple(axis.kernel for axis in axes)
    kernel = call.shaped(_kernel(call, maps, shape), (*shape, maps))
    if call.option("transpose", "false").flag():
        if any(text.flag() for text in call.options("autoPadding", "true")) or "outputshape" in call.site.options:
            call.fail("a transposed convolution needs autoPadding=false and no outputShape; use lowerPad and upperPad")
        return _convolved(call, ops.ConvTranspose(_window(call, axes[:-1]), "channels_first"), call.shaped(x), kernel)
    if len(axes) > 1 and axes[-1].is_covered:
        return _convolved(call, ops.Conv(_window(call, axes[:-1]), "channels_first"), call.shaped(x), kernel)
    # The window moves along the last dimension too, which then also counts the maps.
    op = ops.Conv(_window(call, axes), "channels_first")
    y = call.add(op, call.shaped(x, (*x.dims, 1)), call.add(ops.Reshape(1, 1, (1,)), kernel))
    *sizes, last, _ = _dims(y)
    return x.holding(y, (*sizes, last * maps))


def _pool(kind: str, window: ops.Window, layout: ops.Layout) -> ops.Pool:
    uncounted = ((0, 0),) * len(window.kernel)
    return ops.MaxPool(window, layout) if kind == "max" else ops.AveragePool(window, layout, uncounted)


@register("MaxPooling", "x width height horizontalStride verticalStride", per_step=True)
@register("AveragePooling", "x width height horizontalStride verticalStride", per_step=True)
def image_pooling(call: Call) -> Tensor:
    x, (kernel_width, kernel_height, across, down) = _data(call, 0), call.wholes(1)
    width, height, _ = _image(call, x)
    window = _window(call, [_Axis(width, kernel_width, across), _Axis(height, kernel_height, down)])
    kind = "max" if call.site.function == "MaxPooling" else "average"
    y = call.add(_pool(kind, window, "channels_last" if call.is_legacy() else "channels_first"), call.shaped(x))
    return x.holding(y, _dims(y))


@register("Pooling", "x kind kernel", per_step=True)
def pooling(call: Call) -> Tensor:
    x, kind = _data(call, 0), call.text(call.site.arguments[1]).choice("the kind of pooling", "max", "average")
    axes = _axes(call, x, lambda size: 1)
    has_channels = len(axes) > 1 and axes[-1] == _Axis(x.dims[-1], 1, 1)
    op = _pool(kind, _window(call, axes[:-1] if has_channels else axes), "channels_first")
    y = call.add(op, call.shaped(x, x.dims if has_channels else (*x.dims, 1)))
    return x.holding(y, _dims(y)[: len(x.dims)])
