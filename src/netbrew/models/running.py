"""A model's graph as a function from pixels to its answer."""

from collections.abc import Callable

import numpy as np

from netbrew.errors import SpecError
from netbrew.graph import Graph, Weights


def predictor(graph: Graph, weights: Weights) -> Callable[[np.ndarray], np.ndarray]:
    """The graph has one input and one output. Several threads may call the function at once.

    TensorFlow is imported only for a graph that ONNX Runtime cannot run.
    """
    from netbrew.backends.onnx import runtime

    ((image, fed),), (output,) = graph.inputs.items(), graph.outputs
    try:
        run = runtime.compile_outputs(graph, weights)
    except SpecError:
        from netbrew.backends.keras import compile_outputs

        run = compile_outputs(graph, weights)
    return lambda pixels: np.asarray(run({image: np.asarray(pixels, fed.type.dtype)})[output])
