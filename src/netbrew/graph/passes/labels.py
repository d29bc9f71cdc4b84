"""Check that every layer that reads class indices has room for all of them."""

from netbrew.errors import SpecError
from netbrew.graph import ops
from netbrew.graph.model import Graph


def check_room_for_classes(graph: Graph, label_input: str, classes: int) -> None:
    """A side head that is too narrow would otherwise train, in silence, on only some of the classes."""
    labels = {graph.inputs[label_input]}
    for node in graph.nodes:
        if labels.isdisjoint(node.inputs):
            continue
        match node.op:
            case ops.Reshape() | ops.StopGradient():
                labels.update(node.outputs)
                continue
            case ops.SoftmaxCrossEntropy(axis=axis):
                width = node.inputs[0].shape[axis]
            case ops.OneHot(axis=axis):
                width = node.outputs[0].shape[axis]
            case _:
                continue
        if isinstance(width, int) and width < classes:
            raise SpecError(f"reads {width} outputs, but there are {classes} classes", node.origin)
