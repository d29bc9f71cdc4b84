"""Convolution, Deconvolution and Im2col."""

from dataclasses import replace
from math import prod

from netbrew.formats.caffe.layer import MANY, Layer, register, require
from netbrew.graph import Size, Value, ops
from netbrew.graph.types import agree, known, quotient
from netbrew.schemas import caffe_pb2 as pb

MAX_IM2COL_WINDOW = 1024
MAX_STEP = 4096


@register("DepthwiseConvolution", bottoms=(1, MANY), tops=(1, MANY))  # the forks' faster code for the same sums
@register("Convolution", bottoms=(1, MANY), tops=(1, MANY))
def convolution(layer: Layer, *inputs: Value) -> list[Value]:
    spec = layer.message.convolution_param
    window, channels = _window(layer, inputs[0]), _grouped_channels(layer, inputs)
    blobs = _blobs(layer, (spec.num_output, quotient(channels, spec.group), *window.kernel))
    op = ops.Conv(_with_overhang(window, inputs[0]), "channels_first", spec.group)
    return [_apply(layer, op, x, blobs) for x in inputs]


@register("ConvolutionDepthwise")
def depthwise_convolution(layer: Layer, x: Value) -> Value:
    """From the forks for MobileNet: one kernel for each channel, whatever `num_output` and `group` say."""
    require(x.rank == 4, f"needs an input with four axes, not {x.type}")
    message = pb.LayerParameter()
    message.CopyFrom(layer.message)
    message.convolution_param.num_output = message.convolution_param.group = known(x.shape[1])
    layer.message = message
    return convolution(layer, x)[0]


@register("Deconvolution", bottoms=(1, MANY), tops=(1, MANY))
def deconvolution(layer: Layer, *inputs: Value) -> list[Value]:
    spec = layer.message.convolution_param
    window, channels = _window(layer, inputs[0]), _grouped_channels(layer, inputs)
    blobs = _blobs(layer, (channels, spec.num_output // spec.group, *window.kernel))
    return [_apply(layer, ops.ConvTranspose(window, "channels_first", spec.group), x, blobs) for x in inputs]


@register("Im2col")
def im2col(layer: Layer, x: Value) -> Value:
    """A convolution of each channel with kernels that each pick one position."""
    window = _with_overhang(_window(layer, x), x)
    channels, count = known(x.shape[-1 - len(window.kernel)]), prod(window.kernel)
    require(count <= MAX_IM2COL_WINDOW, f"{window} has more than the limit of {MAX_IM2COL_WINDOW} positions")
    identity = tuple(float(row == column) for row in range(count) for column in range(count))
    picks = layer.add(ops.Constant(identity, (count, 1, *window.kernel)))
    return _apply(layer, ops.Conv(window, "channels_first", channels), x, [layer.add(ops.Tile(0, channels), picks)])


def _grouped_channels(layer: Layer, inputs: tuple[Value, ...]) -> Size:
    spec, x = layer.message.convolution_param, inputs[0]
    channels = x.shape[layer.axis(x, spec.axis)]
    require(len(inputs) == len(layer.message.top), "needs one top for each bottom")
    require(all(agree(x.shape, other.shape) for other in inputs), "its bottoms must have one shape")
    require(spec.num_output, "num_output is missing")
    require(spec.group, "group must be at least 1")
    require(spec.num_output % spec.group == 0, f"num_output {spec.num_output} is not a multiple of group {spec.group}")
    cause = f"the input's {channels} channels are not a multiple of group {spec.group}"
    require(channels is None or known(channels) % spec.group == 0, cause)
    return channels


def _blobs(layer: Layer, kernel: tuple[Size, ...]) -> list[Value]:
    spec = layer.message.convolution_param
    weights = layer.blob(kernel, spec.weight_filler)
    return [weights, layer.blob((spec.num_output,), spec.bias_filler)] if spec.bias_term else [weights]


def _apply(layer: Layer, op: ops.Windowed, x: Value, blobs: list[Value]) -> Value:
    """All axes before the channels are the batch."""
    axis = x.rank - 1 - len(op.window.kernel)
    y = layer.add(op, layer.flatten(x, 0, axis), *blobs)
    return layer.reshape(y, (*x.shape[:axis], *y.shape[1:]))


def _window(layer: Layer, x: Value) -> ops.Window:
    spec = layer.message.convolution_param
    axes = x.rank - 1 - layer.axis(x, spec.axis)
    require(1 <= axes <= 3, f"needs one to three axes after the channels, but its input is {x.type}")
    kernel = _per_axis(spec, "kernel_size", "kernel", axes, 0)
    strides = _per_axis(spec, "stride", "stride", axes, 1)
    pads = _per_axis(spec, "pad", "pad", axes, 0)
    dilation = _per_axis(spec, "dilation", None, axes, 1)
    require(all(kernel), "needs a kernel_size of at least 1, or both kernel_h and kernel_w")
    require(all(strides), "needs a stride of at least 1, or both stride_h and stride_w")
    require(all(dilation), "dilation must be at least 1")
    window = ops.Window(kernel, strides, tuple((pad, pad) for pad in pads), dilation)
    check_limits(layer, x, window)
    return window


def check_limits(layer: Layer, x: Value, window: ops.Window) -> None:
    """The limit on outputs sees neither a huge stride, at which TensorFlow aborts, nor the padding that it hides."""
    axes = len(window.kernel)
    for size, *steps in zip(x.shape[-axes:], window.strides, window.dilation, strict=True):
        cause = f"a stride or dilation of {max(steps):,} is larger than the input and than the limit of {MAX_STEP:,}"
        require(size is None or max(steps) <= max(known(size), MAX_STEP), cause)
    sizes = zip(x.shape[-axes:], window.padding, strict=True)
    padded = [None if size is None else known(size) + sum(pads) for size, pads in sizes]
    layer.builder.check_size(x.type.with_shape((*x.shape[:-axes], *padded)), layer.origin)


def _per_axis(spec: pb.ConvolutionParameter, field: str, pair: str | None, axes: int, default: int) -> tuple[int, ...]:
    values: list[int] = list(getattr(spec, field))
    named = [field.name for field, _ in spec.ListFields()]
    if pair and (f"{pair}_h" in named or f"{pair}_w" in named):
        require(not values, f"give {field}, or {pair}_h and {pair}_w, not both")
        require(axes == 2, f"{pair}_h and {pair}_w are for two spatial axes, and the input has {axes}")
        return getattr(spec, f"{pair}_h"), getattr(spec, f"{pair}_w")
    require(len(values) in (0, 1, axes), f"{field} is given {len(values)} times, for {axes} spatial axes")
    return tuple(values) if len(values) == axes else (values[0] if values else default,) * axes


def _with_overhang(window: ops.Window, x: Value) -> ops.Window:
    """Caffe's division rounds towards 0, so a window that is too large by less than a stride fits once."""
    padding = []
    for axis, (before, after) in enumerate(window.padding):
        size = x.shape[axis - len(window.kernel)]
        excess = window.extent[axis] - (size + before + after) if isinstance(size, int) else 0
        padding.append((before, after + excess if 0 < excess < window.strides[axis] else after))
    return replace(window, padding=tuple(padding))
