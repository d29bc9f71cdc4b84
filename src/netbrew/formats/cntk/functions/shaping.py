"""Functions that move values: within a sample, and along time."""

from netbrew.formats.cntk.call import Call, Tensor, register
from netbrew.graph import Value, ops


def _vector(call: Call, x: Tensor) -> Value:
    if x.size != x.dims[0]:
        call.fail(f"{call.site.function} takes vectors, and this is {x}; CNTK's versions differ on anything else")
    return call.flat(x)


@register("RowSlice", "start count x")
def row_slice(call: Call) -> Tensor:
    start, count, x = call.numeral(0).whole(), call.numeral(1).whole(1), call.node(2)
    if start + count > x.dims[0]:
        call.fail(f"{x} has no {count} rows from row {start} on")
    return x.holding(call.add(ops.Slice(x.lead, start, start + count), _vector(call, x)), (count,))


@register("RowRepeat", "x times")
def row_repeat(call: Call) -> Tensor:
    x, times = call.node(0), call.numeral(1).whole(1)
    return x.holding(call.add(ops.Tile(x.lead, times), _vector(call, x)), (x.size * times,))


@register("RowStack", "x ...")
def row_stack(call: Call) -> Tensor:
    parts = [call.node(index) for index in range(len(call.site.arguments))]
    data = max(parts, key=lambda part: part.lead)

    def for_each_sample(part: Tensor) -> Value:
        if part.lead == data.lead:
            return _vector(call, part)
        zero = call.add(ops.Affine(0), call.add(ops.Slice(data.lead, 0, 1), _vector(call, data)))
        return call.add(ops.Add(), zero, call.add(ops.Reshape(0, 0, (1,) * data.lead), _vector(call, part)))

    stacked = call.add(ops.Concat(data.lead), *map(for_each_sample, parts))
    return data.holding(stacked, (sum(part.size for part in parts),))


@register("Reshape", "x rows")
def reshape(call: Call) -> Tensor:
    x, rows = call.node(0), call.numeral(1).whole(1)
    if rows != x.size:
        call.fail(f"cannot make {rows} rows of {x}: values would move between samples")
    sizes = [call.option(key, "0").whole() for key in ("imageWidth", "imageHeight", "imageChannels")]
    if not any(sizes):
        return x.holding(x.value, (rows,))
    stated = max(sizes[0], 1) * max(sizes[1], 1) * max(sizes[2], 1)
    width, height, channels = (size or rows // stated for size in sizes)
    if sizes.count(0) > 1 or width * height * channels != rows:
        call.fail(f"imageWidth, imageHeight and imageChannels must make {rows} values, and only one may be left out")
    return x.holding(x.value, (channels, width, height) if call.is_legacy() else (width, height, channels))


@register("Transpose", "x")
def transpose(call: Call) -> Tensor:
    x = call.node(0)
    first, second, *rest = x.dims if len(x.dims) > 1 else (x.size, 1)
    held = call.shaped(x, (first, second, *rest))
    order = (*range(held.rank - 2), held.rank - 1, held.rank - 2)
    return x.holding(call.add(ops.Transpose(order), held), (second, first, *rest))


@register("PastValue Delay", "rows x", "rows columns x")
@register("FutureValue", "rows x", "rows columns x")
def delayed(call: Call) -> Tensor:
    """The loop around it has made its state."""
    return call.operand(call.site, None)
