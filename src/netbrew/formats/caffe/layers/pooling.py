"""Pooling and spatial pyramid pooling."""

from netbrew.formats.caffe.layer import Layer, register, require
from netbrew.formats.caffe.layers.convolution import check_limits
from netbrew.graph import Value, ops
from netbrew.graph.types import known
from netbrew.schemas import caffe_pb2 as pb

MAX_PYRAMID_HEIGHT = 16


@register("Pooling", tops=(1, 2))
def pooling(layer: Layer, x: Value) -> list[Value]:
    spec = layer.message.pooling_param
    require(x.rank == 4, f"needs an input with four axes, not {x.type}")
    with_mask = len(layer.message.top) == 2
    require(not with_mask or spec.pool == spec.MAX, "only MAX pooling has a second top")
    kernel = _pair(spec, "kernel_size", "kernel")
    strides, pads = _pair(spec, "stride", "stride"), _pair(spec, "pad", "pad")
    if spec.global_pooling:
        require(not any(kernel), "global_pooling takes no kernel size")
        require((strides, pads) == ((1, 1), (0, 0)), "global_pooling needs stride 1 and pad 0")
        if None in x.shape[2:] and not with_mask:  # the net is only being described
            return [Value(x.type.with_shape((*x.shape[:2], 1, 1)))]
        kernel = known(x.shape[2]), known(x.shape[3])
    require(all(kernel), "needs a kernel_size of at least 1, or global_pooling")
    require(all(strides), "stride must be at least 1")
    rounds_up = spec.round_mode == spec.CEIL and spec.ceil_mode and not spec.torch_pooling
    op = _pool(layer, x, spec.PoolMethod.Name(spec.pool), kernel, strides, pads, rounds_up)
    return [layer.add(op, x), *([layer.add(ops.ArgMaxPool(op.window, op.layout), x)] if with_mask else [])]


@register("SPP")
def spatial_pyramid(layer: Layer, x: Value) -> Value:
    spec = layer.message.spp_param
    require(x.rank == 4, f"needs an input with four axes, not {x.type}")
    require(1 <= spec.pyramid_height <= MAX_PYRAMID_HEIGHT, f"pyramid_height must be 1 to {MAX_PYRAMID_HEIGHT}")
    sizes = [known(size) for size in x.shape[2:]]
    levels = []
    for bins in (2**level for level in range(spec.pyramid_height)):
        kernel = tuple(-(-size // bins) for size in sizes)
        pads = tuple((extent * bins - size + 1) // 2 for extent, size in zip(kernel, sizes, strict=True))
        levels.append(layer.add(_pool(layer, x, spec.PoolMethod.Name(spec.pool), kernel, kernel, pads, True), x))
    if len(levels) == 1:  # Caffe does not flatten a lone level
        return levels[0]
    return layer.add(ops.Concat(1), *(layer.flatten(level, 1) for level in levels))


def _pair(spec: pb.PoolingParameter, field: str, pair: str) -> tuple[int, int]:
    named = {field.name for field, _ in spec.ListFields()}
    halves = named & {f"{pair}_h", f"{pair}_w"}
    if not halves:
        return (getattr(spec, field),) * 2
    require(len(halves) == 2 and field not in named, f"give {field}, or both {pair}_h and {pair}_w")
    return getattr(spec, f"{pair}_h"), getattr(spec, f"{pair}_w")


def _pool(
    layer: Layer,
    x: Value,
    method: str,
    kernel: tuple[int, ...],
    strides: tuple[int, ...],
    pads: tuple[int, ...],
    rounds_up: bool,
) -> ops.Pool:
    """Caffe's rounding, spelt out as padding."""
    require(method != "STOCHASTIC", "STOCHASTIC pooling is not supported")
    padding = []
    for size, extent, stride, pad in zip(x.shape[2:], kernel, strides, pads, strict=True):
        require(
            pad < extent, f"the padding ({pad}) must be smaller than the kernel ({extent}) for an input of {x.type}"
        )
        if size is None:
            padding.append((pad, pad))
            continue
        room = known(size) + 2 * pad - extent
        last_start = (-(-room // stride) if rounds_up else room // stride) * stride
        if last_start >= known(size) + pad and any(pads):
            last_start -= stride
        if last_start >= known(size) + pad:
            layer.warn("its last window lies wholly outside the input, as in Caffe, and holds no real value")
        padding.append((pad, max(last_start + extent - known(size) - pad, 0)))
    window = ops.Window(kernel, strides, tuple(padding), (1, 1))
    check_limits(layer, x, window)
    if method == "MAX":
        return ops.MaxPool(window, "channels_first")
    # The stated padding counts in the divisor, and the overhang does not.
    return ops.AveragePool(window, "channels_first", tuple((pad, min(pad, after)) for pad, after in padding))
