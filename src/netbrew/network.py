"""`netbrew.load`: a bare network from its own files, to run or to hand to Keras."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netbrew.errors import InputError, Origin, SpecError
from netbrew.formats import read_spec
from netbrew.formats.caffe.weights import match_weights, read_caffemodel
from netbrew.graph import BATCH, Array, Graph, Weights
from netbrew.graph.initializers import initial_value
from netbrew.graph.types import show

if TYPE_CHECKING:
    import keras


class Network:
    """A net with its weights. Arrays go in and come out in the source format's axis order."""

    def __init__(self, graph: Graph, weights: Weights) -> None:
        self._graph = graph
        self._weights = weights

    def run(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> dict[str, Array]:
        """The outputs by name. A lone array serves for a net with one input. Nothing is kept between calls."""
        return {name: np.asarray(output) for name, output in self._forward(self._checked(inputs)).items()}

    def to_keras(self) -> "keras.Model":
        """A model of stock layers, which loads without netbrew. Several inputs or outputs are a dict, by name."""
        from netbrew.backends.keras import to_keras

        return to_keras(self._graph, self._weights)

    @cached_property
    def _forward(self) -> Callable[[dict[str, Array]], Mapping[str, Any]]:
        from netbrew.backends.keras import compile_outputs

        return compile_outputs(self._graph, self._weights)

    def _checked(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> dict[str, Array]:
        wanted = self._graph.inputs
        if not isinstance(inputs, Mapping):
            if len(wanted) != 1:
                raise InputError(f"the net has the inputs {list(wanted)}: pass a dict of them")
            inputs = dict.fromkeys(wanted, inputs)
        if inputs.keys() != wanted.keys():
            raise InputError(f"the net has the inputs {list(wanted)}, but was given {list(inputs)}")
        arrays: dict[str, Array] = {}
        batches: set[int] = set()
        for name, value in wanted.items():
            try:
                arrays[name] = array = np.asarray(inputs[name], value.type.dtype)
            except (TypeError, ValueError) as error:
                raise InputError(f"{name} is not an array of numbers: {error}") from error
            pairs = list(zip(value.shape, array.shape, strict=False))
            if array.ndim != value.rank or not array.size or any(isinstance(a, int) and a != b for a, b in pairs):
                raise InputError(f"{name} must be {value.type}, but is {show(array.shape)}")
            batches.update(found for size, found in pairs if size == BATCH)
        if len(batches) > 1:
            raise InputError(f"the inputs must have one batch size, but have {sorted(batches)}")
        return arrays


def load(
    path: str | os.PathLike[str],
    weights: str | os.PathLike[str] | None = None,
    *,
    phase: str | None = None,
    shapes: Mapping[str, tuple[int, ...]] | None = None,
    classes: int | None = None,
    seed: int = 0,
) -> Network:
    """Read a network in any supported format.

    `phase` is `train` or `test`; by default the net's own state decides, and else it is `test`. `shapes` gives or
    changes the sizes of inputs, without the batch axis. `classes` is for a last layer that leaves its size open.
    Parameters that `weights` lacks are drawn by the net's own rules from `seed`.
    """
    if phase not in (None, "train", "test"):
        raise InputError(f'phase is "train" or "test", not {phase!r}')
    layers = None if weights is None else read_caffemodel(_read(weights), os.fspath(weights))
    graph = read_spec(_read(path), os.fspath(path), phase=phase, shapes=shapes, classes=classes, weights=layers).graph
    loaded: Weights = {}
    if layers is not None:
        match = match_weights(graph, layers, str(weights))
        loaded = match.weights
        if match.fresh:
            warnings.warn(f"{weights} has no weights for {', '.join(match.fresh)}, which are untrained", stacklevel=2)
    fresh = {p.name: initial_value(p, seed) for p in graph.parameters if p.name not in loaded}
    return Network(graph, loaded | fresh)


def _read(path: str | os.PathLike[str]) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise SpecError(f"cannot read the file: {error.strerror}", Origin(os.fspath(path))) from error
