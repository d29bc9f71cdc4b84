"""Convolution and pooling. Caffe pads both sides alike, and its own rounding decides how many windows there are."""

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from netbrew.backends.caffe.raising import Blob, Raiser, pattern, require, rule, weights_and_bias
from netbrew.backends.caffe.shaping import cut
from netbrew.backends.caffe.terms import Term
from netbrew.graph import ops
from netbrew.graph.types import known

W = TypeVar("W", bound=ops.Windowed)

_UNEVEN = "it cannot pad one side of an image by more than the other"


@rule(ops.Conv, "Convolution, channels first")
def convolution(raiser: Raiser, op: ops.Conv, x: Term, *stored: Term) -> None:
    blobs = raiser.blobs(*stored)
    op, early = _padded_enough(raiser, op, _convolved(op, x))
    settings = _settings(raiser, op, blobs)
    _slide(raiser, "Convolution", x, _convolved(op, x), blobs, early=early, convolution_param=settings)


@rule(ops.ConvTranspose, "Deconvolution, channels first")
def deconvolution(raiser: Raiser, op: ops.ConvTranspose, x: Term, *stored: Term) -> None:
    blobs, pads = raiser.blobs(*stored), [min(pair) for pair in op.window.padding]
    early = [before - pad for (before, _), pad in zip(op.window.padding, pads, strict=True)]
    op = replace(op, window=replace(op.window, padding=tuple((pad, pad) for pad in pads)))
    settings, sizes = _settings(raiser, op, blobs), list(map(known, op.window.span(x.shape[2:])))
    _slide(raiser, "Deconvolution", x, sizes, blobs, early=early, convolution_param=settings)


@pattern("Im2col")
def im2col(raiser: Raiser, term: Term) -> Term | None:
    match term:
        case Term(ops.Conv() as op, [x, Term(ops.Tile(0), [Term(ops.Constant(picks))])]):
            count = prod(op.window.kernel)
            if op.groups == x.shape[1] and term.shape[1] == op.groups * count and picks == tuple(np.eye(count).flat):
                return _slide(raiser, "Im2col", x, _convolved(op, x), convolution_param=_conv_window(op))
    return None


@rule(ops.MaxPool, "Pooling, channels first")
def max_pool(raiser: Raiser, op: ops.MaxPool, x: Term) -> None:
    op, early = _padded_enough(raiser, op, _pooled(op, x))
    _slide(raiser, "Pooling", x, _pooled(op, x), early=early, pooling_param={"pool": "MAX"} | _pool_window(op, x))


@rule(ops.ArgMaxPool, "Pooling's second top")
def arg_max_pool(raiser: Raiser, op: ops.ArgMaxPool, x: Term) -> None:
    counts, settings = _pooled(op, x), {"pool": "MAX"} | _pool_window(op, x)
    largest = raiser.spare((*x.shape[:2], *counts))
    if raiser.term.shape == largest.shape:
        for node in raiser.graph.readers[x.value]:
            if node.origin == x.origin and node.op == ops.MaxPool(op.window, op.layout):
                largest = x.beside(node.outputs[0])
    _slide(raiser, "Pooling", x, counts, before=[largest], pooling_param=settings)


@rule(ops.AveragePool, "Pooling, channels first")
def average_pool(raiser: Raiser, op: ops.AveragePool, x: Term) -> None:
    counts = _pooled(op, x)
    as_caffe = replace(op, counted=tuple((pad, pad) for pad in _pads(op)))
    for axis, size in enumerate(map(known, x.shape[2:])):
        require(op.divisors(axis, size) == as_caffe.divisors(axis, size), "its average counts the padding")
    _slide(raiser, "Pooling", x, counts, pooling_param={"pool": "AVE"} | _pool_window(op, x))


def _slide(
    raiser: Raiser,
    kind: str,
    x: Term,
    counts: list[int],
    blobs: Sequence[Blob] = (),
    before: Sequence[Term] = (),
    early: Sequence[int] = (),
    **fields: Any,
) -> Term:
    """A layer that makes `counts` windows in Caffe. Those that the graph lacks are cut off, `early` ones first."""
    wanted, shape = raiser.term.shape, [*raiser.term.shape[:2], *counts]
    starts = [0, 0, *(early or [0] * len(counts))]
    axes = zip(counts, starts[2:], wanted[2:], strict=True)
    require(all(count >= start + known(size) for count, start, size in axes), _UNEVEN)

    def top() -> Term:
        return raiser.term if tuple(shape) == wanted else raiser.spare(tuple(shape))

    raiser.add(kind, x, tops=[*before, y := top()], blobs=blobs, **fields)
    for axis, size in enumerate(wanted):
        if shape[axis] != size:
            shape[axis] = size
            cut(raiser, y, axis, {(starts[axis], starts[axis] + known(size)): (y := top())})
    return y


def _padded_enough(raiser: Raiser, op: W, counts: list[int]) -> tuple[W, list[int]]:
    """Where Caffe would have too few windows, whole strides of padding; and how many windows they add at the start."""
    early, padding = [], []
    axes = zip(counts, raiser.term.shape[2:], op.window.padding, op.window.strides, strict=True)
    for count, wanted, (before, after), stride in axes:
        early.append(max(known(wanted) - count, 0))
        padding.append((before + early[-1] * stride, after))
    return replace(op, window=replace(op.window, padding=tuple(padding))), early


def _pads(op: ops.Windowed) -> list[int]:
    require(op.layout == "channels_first", "it has the channels before the image's axes, and this has them last")
    require(not op.window.same, "its padding depends on the size of the input")
    require(all(before >= 0 for before, _ in op.window.padding), "it has no negative padding")
    return [before for before, _ in op.window.padding]


def _convolved(op: ops.Conv, x: Term) -> list[int]:
    """Caffe's division rounds towards 0."""
    axes = zip(x.shape[2:], _pads(op), op.window.extent, op.window.strides, strict=True)
    return [int((known(size) + 2 * pad - extent) / stride) + 1 for size, pad, extent, stride in axes]


def _pooled(op: ops.Pool, x: Term) -> list[int]:
    """Caffe rounds up, but where there is padding it drops a window that would start beyond the image."""
    require(x.rank == 4, "it pools over two axes only")
    pads, counts = _pads(op), []
    for size, pad, extent, stride in zip(
        map(known, x.shape[2:]), pads, op.window.kernel, op.window.strides, strict=True
    ):
        require(pad < extent, "a pooling window must be larger than its padding")
        last = -((extent - size - 2 * pad) // stride)
        counts.append(last if any(pads) and last * stride >= size + pad else last + 1)
    return counts


def _settings(raiser: Raiser, op: ops.Conv | ops.ConvTranspose, blobs: list[Blob]) -> dict[str, Any]:
    return {"num_output": raiser.term.shape[1], "group": op.groups} | _conv_window(op) | weights_and_bias(blobs)


def _conv_window(op: ops.Windowed) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for field, pair, sizes, default in [*_window_fields(op), ("dilation", None, op.window.dilation, 1)]:
        if len(set(sizes)) == 1:
            settings[field] = None if sizes[0] == default else sizes[:1]
        else:
            settings |= {f"{pair}_h": sizes[0], f"{pair}_w": sizes[1]} if pair and len(sizes) == 2 else {field: sizes}
    return settings


def _pool_window(op: ops.Pool, x: Term) -> dict[str, Any]:
    if op.window.kernel == x.shape[2:] and not any(_pads(op)):
        return {"global_pooling": True}
    settings: dict[str, Any] = {}
    for field, pair, (height, width), _ in _window_fields(op):
        settings |= {field: height} if height == width else {f"{pair}_h": height, f"{pair}_w": width}
    return settings


def _window_fields(op: ops.Windowed) -> list[tuple[str, str | None, Sequence[int], int]]:
    """A setting's field, the start of its two fields for height and width, its sizes, and its default."""
    return [
        ("kernel_size", "kernel", op.window.kernel, 0),
        ("stride", "stride", op.window.strides, 1),
        ("pad", "pad", _pads(op), 0),
    ]
