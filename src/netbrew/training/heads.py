"""Keeping each class with its own row of a loaded last layer, when the labels are numbered anew."""

from collections.abc import Sequence

import numpy as np

from netbrew.datasets.labels import indices_among
from netbrew.graph import Graph, Node, Parameter, Value, Weights, ops


def follow_labels(graph: Graph, weights: Weights, old: Sequence[str], new: Sequence[str]) -> tuple[Weights, list[str]]:
    """The weights, and a warning for each head whose rows could not be moved."""
    moves = {row: source for row, source in enumerate(indices_among(old, new, by_number=False)) if source >= 0}
    if all(row == source for row, source in moves.items()):
        return weights, []
    moved, warnings = dict(weights), []
    for node in dict.fromkeys(filter(None, (_last_with_weights(graph, head.scores) for head in graph.heads))):
        names = [value.name for value in node.inputs if isinstance(value, Parameter)]
        if not weights.keys() >= set(names):
            continue
        if not (isinstance(node.op, ops.Dense) or (isinstance(node.op, ops.Conv) and node.op.groups == 1)):
            warnings.append(node.origin.describe("was loaded for labels in another order, and must learn the new one"))
            continue
        for name in names:
            axis = -1 if isinstance(node.op, ops.Dense) and not node.op.transposed else 0
            unused = iter(sorted(set(range(weights[name].shape[axis])) - set(moves.values())))
            order = [moves[row] if row in moves else next(unused) for row in range(weights[name].shape[axis])]
            moved[name] = np.take(weights[name], order, axis)
    return moved, warnings


def _last_with_weights(graph: Graph, scores: Value) -> Node | None:
    node = graph.producers.get(scores)
    while node and len(node.inputs) == 1:
        node = graph.producers.get(node.inputs[0])
    return node
