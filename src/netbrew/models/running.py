"""A model's graph as a function from pixels to its answer."""

from collections.abc import Callable

import numpy as np

from netbrew.graph import Graph, Weights


def predictor(graph: Graph, weights: Weights) -> Callable[[np.ndarray], np.ndarray]:
    """The graph has one input and one output."""
    from netbrew.backends.keras import compile_outputs

    run, (image,), (output,) = compile_outputs(graph, weights), graph.inputs, graph.outputs
    return lambda pixels: np.asarray(run({image: pixels})[output])
