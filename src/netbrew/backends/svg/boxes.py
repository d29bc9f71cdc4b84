"""One box for each input of a graph, and for each layer of its source."""

from dataclasses import dataclass, field

from netbrew.errors import Origin
from netbrew.graph import Graph, Node, Parameter, Value


@dataclass(eq=False)
class Box:
    name: str
    index: int
    nodes: list[Node] = field(default_factory=list)
    reads: dict[int, None] = field(default_factory=dict)
    """The indices of earlier boxes, in the order of its inputs."""
    gives: list[Value] = field(default_factory=list)
    """What leaves the box."""
    parameters: set[Parameter] = field(default_factory=set)


def gather(graph: Graph) -> list[Box]:
    boxes: list[Box] = []
    homes: dict[Value, Box] = {}
    latest: dict[Origin, Box] = {}
    # Weights, and what is computed from them alone, are part of the layer that reads them.
    stored: dict[Value, set[Parameter]] = {parameter: {parameter} for parameter in graph.parameters}

    def new(name: str) -> Box:
        boxes.append(Box(name, len(boxes)))
        return boxes[-1]

    for name, value in {**graph.inputs, **graph.tensors}.items():
        value = graph.inputs.get(name, value)
        if value not in graph.producers and value not in stored and value not in homes:
            homes[value] = new(name)
    shown = graph.results - set(graph.updates.values())
    for node in graph.nodes:
        used = set[Parameter]().union(*(stored.get(value, ()) for value in node.inputs))
        if node.inputs and all(value in stored for value in node.inputs) and shown.isdisjoint(node.outputs):
            stored |= dict.fromkeys(node.outputs, used)
            continue
        reads = [homes[value].index for value in node.inputs if value in homes]
        box = latest.get(node.origin)
        if not box or any(index > box.index for index in reads):  # no arrow may lead back up
            box = latest[node.origin] = new(node.origin.name or "")
        box.nodes.append(node)
        box.parameters |= used
        box.reads |= dict.fromkeys(index for index in reads if index != box.index)
        homes |= dict.fromkeys(node.outputs, box)
    for value, box in homes.items():
        readers = (homes.get(reader.outputs[0]) for reader in graph.readers.get(value, ()))
        if not box.nodes or value in shown or any(reader is not box for reader in readers):
            box.gives.append(value)
    return boxes
