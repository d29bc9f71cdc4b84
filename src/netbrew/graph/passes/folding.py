"""Do once, to the weights, what a graph would do to them in every pass."""

from dataclasses import replace

import numpy as np

from netbrew.graph import ops
from netbrew.graph.builder import GraphBuilder
from netbrew.graph.model import Array, Graph, Parameter, Value, Weights
from netbrew.graph.passes.pruning import prune
from netbrew.graph.types import known


def fold_transposed_weights(graph: Graph, weights: Weights) -> tuple[Graph, Weights]:
    """A graph of the outputs alone, in which each parameter that was transposed is a new one."""
    builder, folded = GraphBuilder(graph.name, graph.batch_size), dict(weights)
    builder.inputs = dict(graph.inputs)
    copies: dict[Value, Value] = {each: builder.parameter(each) for each in graph.parameters}
    stored: dict[Value, tuple[Parameter, Array]] = {each: (each, weights[each.name]) for each in graph.parameters}
    for node in graph.nodes:
        if isinstance(node.op, ops.Affine | ops.Reshape | ops.Transpose) and node.inputs[0] in stored:
            (source, array), (output,) = stored[node.inputs[0]], node.outputs
            if isinstance(node.op, ops.Transpose):
                name = f"{source.name}/{len(folded)}"
                folded[name] = np.ascontiguousarray(array.transpose(node.op.order))
                stored[output] = source, folded[name]
                copies[output] = builder.parameters[name] = replace(source, type=output.type, name=name)
                continue
            if isinstance(node.op, ops.Affine):
                array = np.asarray(array * node.op.scale + node.op.shift, array.dtype)
            stored[output] = source, array.reshape([known(size) for size in output.shape])
        copy = builder.add_node(node.op, *(copies.get(value, value) for value in node.inputs), origin=node.origin)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    builder.tensors = {name: copies.get(value, value) for name, value in graph.tensors.items()}
    result = prune(builder.build(), {name: copies.get(value, value) for name, value in graph.outputs.items()})
    return result, {each.name: folded[each.name] for each in result.parameters}
