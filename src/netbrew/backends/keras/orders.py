"""The order in which a tensor's axes are held, which need not be its source's."""

from typing import TypeAlias

from netbrew.graph import Node, ops

Order: TypeAlias = tuple[int, ...]
"""Axis i of the tensor that is held is axis `order[i]` of the graph's value."""


def source_order(rank: int) -> Order:
    return tuple(range(rank))


def axis_last(rank: int, axis: int) -> Order:
    return (*range(axis), *range(axis + 1, rank), axis)


def channels_last(op: ops.Windowed) -> Order:
    rank = len(op.window.kernel) + 2
    return axis_last(rank, 1) if op.layout == "channels_first" else source_order(rank)


def batch_last(op: ops.Windowed) -> Order:
    """The spatial axes, the channels and then the batch."""
    return (*channels_last(op)[1:], 0)


def between(held: Order, wanted: Order) -> Order:
    """The transposition that leads from one order to the other."""
    return tuple(held.index(axis) for axis in wanted)


def kernel_order(node: Node) -> Order:
    """How TensorFlow and Keras want the second input of a convolution or a matrix product."""
    rank = node.inputs[1].rank
    if isinstance(node.op, ops.Windowed) and node.op.layout == "channels_first":
        return (*range(2, rank), 1, 0)
    return (1, 0) if isinstance(node.op, ops.Dense) and node.op.transposed else source_order(rank)
