"""Layers that make, join, cut and choose."""

from itertools import pairwise

from netbrew.backends.caffe.raising import Raiser, pattern, require, rule
from netbrew.backends.caffe.terms import Term, unflattened, unshaped
from netbrew.graph import Shape, ops
from netbrew.graph.types import known


@rule(ops.Constant, "DummyData, Parameter")
def constant(raiser: Raiser, op: ops.Constant) -> None:
    blobs = raiser.blobs(raiser.term)
    if len(op.values) == 1:
        filler = blobs[0].filler()
        raiser.add("DummyData", dummy_data_param={"shape": [{"dim": op.shape}], "data_filler": filler and [filler]})
    else:
        raiser.add("Parameter", blobs=blobs, parameter_param={"shape": {"dim": op.shape}})


@rule(ops.Reshape, "Flatten, Reshape")
def reshape(raiser: Raiser, op: ops.Reshape, x: Term) -> None:
    is_to_end = op.stop == x.rank
    if op.sizes == (-1,) and op.start < op.stop:
        raiser.add("Flatten", x, flatten_param={"axis": op.start, "end_axis": -1 if is_to_end else op.stop - 1})
    else:
        count = -1 if is_to_end else op.stop - op.start
        raiser.add("Reshape", x, reshape_param={"shape": {"dim": op.sizes}, "axis": op.start, "num_axes": count})


@rule(ops.Concat, "Concat")
def concat(raiser: Raiser, op: ops.Concat, *inputs: Term) -> None:
    raiser.add("Concat", *inputs, concat_param={"axis": op.axis})


@rule(ops.Tile, "Tile")
def tile(raiser: Raiser, op: ops.Tile, x: Term) -> None:
    raiser.add("Tile", x, tile_param={"axis": op.axis, "tiles": op.times})


@rule(ops.Repeat, "Reshape, Tile, Flatten")
def repeat(raiser: Raiser, op: ops.Repeat, x: Term) -> None:
    def widened(size: int) -> Shape:
        return x.value.type.with_axis(op.axis, x.shape[op.axis], size).shape

    inner = op.axis + 1
    y = raiser.step("Reshape", x, shape=widened(1), reshape_param={"shape": {"dim": [1]}, "axis": inner, "num_axes": 0})
    y = raiser.step("Tile", y, shape=widened(op.times), tile_param={"axis": inner, "tiles": op.times})
    raiser.add("Flatten", y, flatten_param={"axis": op.axis, "end_axis": inner})


@rule(ops.Pad, "Slice, Power, Concat")
def pad(raiser: Raiser, op: ops.Pad, x: Term) -> None:
    """Each axis is joined anew from what is kept of it, and from single positions: mirrored ones, or zeros."""
    axes = [axis for axis, pair in enumerate(op.widths) if any(pair)]
    if not axes:
        raiser.add("Power", x)
    for axis in axes:
        (before, after), size = op.widths[axis], known(x.shape[axis])
        start, stop = max(-before, 0), size + min(after, 0)
        if op.mode == "mirror":
            first = [_part(raiser, x, axis, at, at + 1) for at in range(start + before, start, -1)]
            last = [_part(raiser, x, axis, at, at + 1) for at in range(stop - 2, stop - 2 - after, -1)]
        elif max(before, after) > 0:
            zeros = raiser.step("Power", _part(raiser, x, axis, 0, 1), power_param={"scale": 0})
            first, last = [zeros] * before, [zeros] * after
        else:
            first = last = []
        parts = [*first, _part(raiser, x, axis, start, stop), *last]
        top = (
            raiser.term if axis == axes[-1] else raiser.spare(x.value.type.with_axis(axis, size + before + after).shape)
        )
        x = raiser.add("Concat", *parts, tops=[top], concat_param={"axis": axis})


def _part(raiser: Raiser, x: Term, axis: int, start: int, stop: int) -> Term:
    if stop - start == x.shape[axis]:
        return x
    part = raiser.spare(x.value.type.with_axis(axis, stop - start).shape)
    cut(raiser, x, axis, {(start, stop): part})
    return part


@rule(ops.Take, "BatchReindex, Embed")
def take(raiser: Raiser, op: ops.Take, x: Term, indices: Term) -> None:
    require(indices.rank == 1, "BatchReindex takes a vector of indices")
    raiser.add("BatchReindex", x, indices)


@rule(ops.Compress, "Filter")
def compress(raiser: Raiser, op: ops.Compress, x: Term, keep: Term) -> None:
    selector = unshaped(keep)
    raiser.add("Filter", x, selector if selector.shape[:1] == keep.shape else keep)


@rule(ops.Slice, "Slice, Crop")
def slice_(raiser: Raiser, op: ops.Slice, x: Term) -> None:
    """One Slice serves all the parts that the layer takes from x, if they do not overlap."""
    parts = {
        (node.op.start, node.op.stop): x.beside(node.outputs[0])
        for node in raiser.graph.readers[x.value]
        if node.origin == x.origin and isinstance(node.op, ops.Slice) and node.op.axis == op.axis
    }
    own = {(op.start, op.stop): raiser.term}
    is_apart = all(before[1] <= after[0] for before, after in pairwise(sorted(parts)))
    if len(parts) > 1 and is_apart:
        cut(raiser, x, op.axis, parts | own)
    elif not _crop(raiser):
        cut(raiser, x, op.axis, own)


def cut(raiser: Raiser, x: Term, axis: int, parts: dict[tuple[int, int], Term]) -> None:
    """A Slice with these tops, by their bounds, and spare ones for what lies between."""
    bounds = sorted({0, known(x.shape[axis]), *(bound for pair in parts for bound in pair)})
    tops = [
        parts.get((start, stop)) or raiser.spare(x.value.type.with_axis(axis, stop - start).shape)
        for start, stop in pairwise(bounds)
    ]
    raiser.add("Slice", x, tops=tops, slice_param={"axis": axis, "slice_point": bounds[1:-1]})


def _crop(raiser: Raiser) -> Term | None:
    """A Crop, if a blob above has the shape to crop to. The graph does not say which one the source named."""
    x, offsets = raiser.term, dict[int, int]()
    while isinstance(x.op, ops.Slice) and x.op.axis not in offsets:
        offsets[x.op.axis], x = x.op.start, x.inputs[0]
    graph, top, axis = raiser.graph, raiser.term, min(offsets)
    outputs = set(graph.outputs.values())
    for like in reversed(list(graph.tensors.values())):
        fits = like.rank == top.rank and like.shape[axis:] == top.shape[axis:]
        if fits and raiser.order.get(like, -1) < raiser.order[top.value] and like not in outputs:
            starts = [offsets.get(each, 0) for each in range(axis, top.rank)]
            settings = {"axis": axis, "offset": starts if len(set(starts)) > 1 else starts[:1]}
            return raiser.add("Crop", x, x.beside(like), crop_param=settings)
    return None


@rule(ops.TopK, "ArgMax, if ties go to the last")
def top_k(raiser: Raiser, op: ops.TopK, x: Term) -> None:
    require(op.ties == "last", "in a tie ArgMax takes the last index, and this takes the first")
    raiser.add("ArgMax", x, argmax_param={"axis": op.axis, "top_k": op.k, "out_max_val": raiser.term.position == 0})


@pattern("ArgMax")
def argmax_without_axis(raiser: Raiser, term: Term) -> Term | None:
    """For each image, a row of indices and perhaps one of values."""
    rows = term.inputs if term.op == ops.Concat(1) else [term]
    found = list(map(unshaped, rows))
    match found:
        case [Term(ops.TopK(1, k, "last"), [flat]), *_] if flat.rank == 2:
            x = unflattened(flat)
            is_one_node = [(each.node, each.position) for each in found] == [(found[0].node, 1), (found[0].node, 0)][
                : len(found)
            ]
            if is_one_node and all(row.shape[1:] == (1, k, *(1,) * (x.rank - 3)) for row in rows):
                return raiser.add("ArgMax", x, argmax_param={"top_k": k, "out_max_val": len(rows) == 2})
    return None
