"""Layers that join, cut and rearrange blobs."""

from itertools import pairwise

from netbrew.formats.caffe.layer import MANY, Layer, register, require
from netbrew.graph import BATCH, ShapeError, Size, Symbol, Value, ops
from netbrew.graph.types import known, product, show


@register("Split", tops=(1, MANY), is_view=True)
def split(layer: Layer, x: Value) -> list[Value]:
    return [x] * len(layer.message.top)


@register("Silence", bottoms=(1, MANY), tops=0)
def silence(layer: Layer, *inputs: Value) -> list[Value]:
    return []


@register("HDF5Output", bottoms=2, tops=0)
def hdf5_output(layer: Layer, *inputs: Value) -> list[Value]:
    layer.warn("ignored: netbrew writes no files that a spec names")
    return []


@register("Concat", bottoms=(1, MANY))
def concat(layer: Layer, *inputs: Value) -> Value:
    spec = layer.message.concat_param
    require(not (spec.HasField("axis") and spec.HasField("concat_dim")), "give axis or concat_dim, not both")
    axis = layer.axis(inputs[0], spec.concat_dim if spec.HasField("concat_dim") else spec.axis)
    return layer.add(ops.Concat(axis), *inputs) if len(inputs) > 1 else inputs[0]


@register("Slice", tops=(1, MANY))
def slices(layer: Layer, x: Value) -> list[Value]:
    spec, count = layer.message.slice_param, len(layer.message.top)
    require(not (spec.HasField("axis") and spec.HasField("slice_dim")), "give axis or slice_dim, not both")
    axis = layer.axis(x, spec.slice_dim if spec.HasField("slice_dim") else spec.axis)
    size, points = known(x.shape[axis]), list(spec.slice_point)
    if points:
        require(len(points) == count - 1, f"{count} tops need {count - 1} slice_point; found {len(points)}")
    else:
        require(size % count == 0, f"axis {axis} of {x.type} does not divide into {count} equal tops")
        points = list(range(size // count, size, size // count))
    bounds = list(pairwise([0, *points, size]))
    require(all(start < stop for start, stop in bounds), f"each slice_point must rise, and lie between 0 and {size}")
    return [layer.add(ops.Slice(axis, start, stop), x) for start, stop in bounds]


@register("Crop", bottoms=2)
def crop(layer: Layer, x: Value, like: Value) -> Value:
    spec = layer.message.crop_param
    require(x.rank == like.rank, f"cannot crop {x.type} to {like.type}")
    axes = range(layer.axis(x, spec.axis), x.rank)
    require(len(spec.offset) in (0, 1, len(axes)), f"has {len(spec.offset)} offsets for {len(axes)} axes")
    offsets = list(spec.offset) if len(spec.offset) > 1 else [next(iter(spec.offset), 0)] * len(axes)
    for axis, offset in zip(axes, offsets, strict=True):
        if offset or like.shape[axis] != x.shape[axis]:
            x = layer.add(ops.Slice(axis, offset, offset + known(like.shape[axis])), x)
    return x


@register("Flatten", is_view=True)
def flatten(layer: Layer, x: Value) -> Value:
    spec = layer.message.flatten_param
    return layer.flatten(x, layer.axis(x, spec.axis), layer.axis(x, spec.end_axis) + 1)


@register("Reshape", is_view=True)
def reshape(layer: Layer, x: Value) -> Value:
    spec = layer.message.reshape_param
    start = spec.axis if spec.axis >= 0 else x.rank + spec.axis + 1
    stop = x.rank if spec.num_axes == -1 else start + spec.num_axes
    require(0 <= start <= stop <= x.rank, f"axis {spec.axis} and num_axes {spec.num_axes} do not fit in {x.type}")
    dims = list(spec.shape.dim)
    require(min(dims, default=0) >= -1 and dims.count(-1) <= 1, "no dim may be negative, but for a single -1")
    require(0 not in dims[x.rank - start :], f"a dim of 0 copies an axis that the input of {x.type} does not have")
    # A net that spells out its own batch size means the batch, and then serves any other.
    if start == 0 < stop and x.shape[0] == BATCH and dims[:1] == [layer.builder.batch_size]:
        dims[0] = 0
    sizes: list[Size] = [x.shape[start + at] if dim == 0 else dim for at, dim in enumerate(dims)]
    while sizes and start < stop and (dims[0] == 0 or sizes[0] == x.shape[start]):
        start, dims, sizes = start + 1, dims[1:], sizes[1:]
    if -1 not in sizes and isinstance(product(sizes), Symbol):
        return layer.reshape(x, (*x.shape[:start], *sizes, *x.shape[stop:]))
    return layer.add(ops.Reshape(start, stop, tuple(map(known, sizes))), x) if sizes or start < stop else x


@register("Tile")
def tile(layer: Layer, x: Value) -> Value:
    spec = layer.message.tile_param
    require(spec.tiles > 0, "tiles must be given, and at least 1")
    return layer.add(ops.Tile(layer.axis(x, spec.axis), spec.tiles), x)


@register("BatchReindex", bottoms=2)
def batch_reindex(layer: Layer, x: Value, indices: Value) -> Value:
    require(indices.rank == 1, f"the indices must have one axis, but are {indices.type}")
    return layer.add(ops.Take(), x, indices)


@register("Filter", bottoms=(2, MANY), tops=(1, MANY))
def filter_rows(layer: Layer, *inputs: Value) -> list[Value]:
    *filtered, selector = inputs
    require(len(filtered) == len(layer.message.top), "needs one top for each bottom but the last")
    if not selector.rank or set(selector.shape[1:]) - {1}:
        raise ShapeError(f"the last bottom must have one value for each row, but is {show(selector.shape)}")
    keep = layer.flatten(selector, 0)
    return [layer.add(ops.Compress(), x, keep) for x in filtered]
