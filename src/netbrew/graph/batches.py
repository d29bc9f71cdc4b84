"""Where a graph has its batch, and whether devices can each take a part of that."""

from netbrew.errors import SpecError
from netbrew.graph import ops
from netbrew.graph.model import Graph, Node, Value
from netbrew.graph.ops.recurrent import Scan
from netbrew.graph.types import Symbol


def batch_axes(value: Value) -> dict[int, int]:
    """The axes that grow with the batch, and by how much for each sample."""
    sizes = enumerate(value.shape)
    return {axis: size.times for axis, size in sizes if isinstance(size, Symbol) and size.name == "batch"}


def check_sharing(graph: Graph, *, in_loop: bool = False) -> None:
    """Sums and batch statistics can be put together across devices. Other work across samples cannot."""
    for node in graph.nodes:
        if isinstance(node.op, Scan):
            check_sharing(node.op.body, in_loop=True)
        sums = isinstance(node.op, ops.BatchNormalize) or (
            isinstance(node.op, ops.Reduce) and node.op.function != "max"
        )
        if _mixes_samples(node) and (in_loop or not sums):
            cause = "this layer works across the samples of a batch, so the batch cannot be split"
            raise SpecError(f"{cause}; set devices and machines to 1", node.origin)


def keeps_samples_apart(graph: Graph) -> bool:
    """Whether each output has a row for each sample, which depends on that sample alone."""
    has_rows = all(batch_axes(value) == {0: 1} for value in graph.outputs.values())
    return has_rows and not any(isinstance(node.op, Scan) or _mixes_samples(node) for node in graph.nodes)


def _mixes_samples(node: Node) -> bool:
    op, given = node.op, [batch_axes(value) for value in node.inputs]
    if not any(given):
        return False
    if any(len(batch_axes(value)) != 1 for value in node.outputs):
        return True
    if isinstance(op, ops.Dense | ops.Conv | ops.ConvTranspose):
        return any(given[1:])
    if isinstance(op, ops.Take):
        return bool(given[0])
    return not isinstance(op, ops.Aligned | ops.OneHot) and getattr(op, "axis", None) in given[0]
