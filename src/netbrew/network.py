"""`netbrew.load`: a bare network from its own files, to run or to hand to Keras."""

import os
import warnings
from collections.abc import Callable, Mapping
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netbrew.errors import InputError
from netbrew.formats.loading import load_net
from netbrew.graph import BATCH, Array, Graph, Weights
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
                advice = "`shapes` in netbrew.load gives an input other sizes"
                raise InputError(f"{name} must be {value.type}, but is {show(array.shape)}; {advice}")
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
    shapes = {name: _sizes(f"the shape of {name}", shape) for name, shape in (shapes or {}).items()}
    if classes is not None:
        (classes,) = _sizes("classes", [classes])
    weights = None if weights is None else os.fspath(weights)
    net = load_net(os.fspath(path), weights, phase=phase, shapes=shapes, classes=classes, seed=seed)
    for warning in net.warnings:
        warnings.warn(warning, stacklevel=2)
    return Network(net.graph, net.weights)


def _sizes(what: str, given: Any) -> tuple[int, ...]:
    """As Python's own integers, which NumPy's are not."""
    sizes = np.asarray(given, object)
    if sizes.ndim != 1 or not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
        raise InputError(f"{what} takes positive whole numbers, not {given!r}")
    return tuple(map(int, sizes))
