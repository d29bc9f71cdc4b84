"""A net and all its weights, from the files that a user names."""

from collections.abc import Mapping
from dataclasses import dataclass

from netbrew.formats.caffe.weights import match_weights, read_caffemodel
from netbrew.formats.detect import read_spec
from netbrew.graph import Graph, Weights
from netbrew.graph.initializers import initial_value
from netbrew.storage.user_files import read_user_file


@dataclass(frozen=True)
class Loaded:
    graph: Graph
    weights: Weights
    warnings: tuple[str, ...]


def load_net(
    spec: str,
    weights: str | None,
    *,
    phase: str | None = None,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    classes: int | None = None,
    seed: int = 0,
) -> Loaded:
    """Parameters that `weights` lacks are drawn by the net's own rules from `seed`."""
    text = read_user_file(spec)
    layers = None if weights is None else read_caffemodel(read_user_file(weights), weights)
    reading = read_spec(text, spec, phase=phase, shapes=shapes, classes=classes, weights=layers)
    graph, warnings, arrays = reading.graph, reading.warnings, Weights()
    if weights is not None and layers is not None:
        match = match_weights(graph, layers, weights)
        arrays = match.weights
        if match.fresh:
            warnings += (f"{weights} has no weights for {', '.join(match.fresh)}, which are untrained",)
    fresh = {p.name: initial_value(p, seed) for p in graph.parameters if p.name not in arrays}
    return Loaded(graph, arrays | fresh, warnings)
