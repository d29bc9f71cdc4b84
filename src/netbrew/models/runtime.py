"""A model's graph as a function from pixels to its answer."""

import threading
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import islice
from math import prod
from typing import Any, TypeVar

import numpy as np

from netbrew.cores import arithmetic_threads
from netbrew.datasets.loading.process_pool import map_in_threads
from netbrew.errors import NetbrewError, SpecError
from netbrew.gpus import visible_gpus
from netbrew.graph import Graph, Weights, ops
from netbrew.graph.batches import keeps_samples_apart
from netbrew.graph.types import known

T = TypeVar("T")
Run = Callable[[np.ndarray], dict[str, np.ndarray]]

SMALL_BYTES = 4 * 2**20
"""Of weights. A small net has answered before a second thread would wake."""
_MOST_COPIED_BYTES = 128 * 2**20
_CROWDED_SECONDS = 0.25
_MOST_CALLERS, _CPU_BATCH, _GPU_BATCH = 8, 2, 16
_VALUES_AT_ONCE = 16 * 224 * 224 * 3  # attention's memory grows with the square of an image's area
_WORTH_A_GPU = 500  # images. A CPU is done with fewer before TensorFlow has started.


def predictor(graph: Graph, weights: Weights) -> Callable[[np.ndarray], np.ndarray]:
    """The graph's first output."""
    run, first = all_outputs(graph, weights), next(iter(graph.outputs))
    return lambda pixels: run(pixels)[first]


def all_outputs(graph: Graph, weights: Weights, *, threads: int = 0, in_tensorflow: bool = False) -> Run:
    """The graph has one input. Several threads may call the function at once. A call uses `threads`, or all cores.

    Unless it is asked for, TensorFlow is imported only for a graph that ONNX Runtime cannot run.
    """
    from netbrew.backends.onnx import runtime

    # ONNX would count a negative index from the end, where TensorFlow names the layer that got it.
    if not in_tensorflow and not any(isinstance(node.op, ops.Take) for node in graph.nodes):
        with suppress(SpecError):
            divides = not threads and gives_a_core_each(graph, weights)
            run = _of_pixels(graph, runtime.compile_outputs(graph, weights, threads, spins=divides))
            return _CoreEach(run, partial(all_outputs, graph, weights, threads=1)) if divides else run
    from netbrew.backends.tensorflow import compile_outputs

    return _of_pixels(graph, compile_outputs(graph, weights))


def _of_pixels(graph: Graph, run: Callable[[Mapping[str, np.ndarray]], Mapping[str, Any]]) -> Run:
    ((image, fed),) = graph.inputs.items()
    return lambda pixels: {name: np.asarray(x) for name, x in run({image: np.asarray(pixels, fed.type.dtype)}).items()}


def gives_a_core_each(graph: Graph, weights: Weights) -> bool:
    """Whether the net's images may go separate ways, and are worth the second copy of its weights that this takes."""
    return (
        arithmetic_threads() > 1
        and SMALL_BYTES <= sum(array.nbytes for array in weights.values()) <= _MOST_COPIED_BYTES
        and keeps_samples_apart(graph)
    )


class _CoreEach:
    """All cores work on a lone image. Given images enough, each core takes its own, which is a fifth faster."""

    def __init__(self, on_all_cores: Run, for_one_core: Callable[[], Run]) -> None:
        self._together, self._apart = on_all_cores, cache(for_one_core)
        self._cores, self._in_hand, self._lock = arithmetic_threads(), 0, threading.Lock()
        self._crowded_until = 0.0

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        with self._lock:
            # A busy server's other callers may only be between two images.
            is_crowded = self._in_hand + len(pixels) >= self._cores or time.monotonic() < self._crowded_until
            apart = self._apart() if is_crowded else None
            self._in_hand += len(pixels)
        try:
            if not apart or len(pixels) < 2:
                return (apart or self._together)(pixels)
            shares = np.array_split(pixels, min(self._cores, len(pixels)))
            parts = list(map_in_threads(apart, shares, len(shares)))
            return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        finally:
            with self._lock:
                self._in_hand -= len(pixels)
                if self._in_hand and self._in_hand + len(pixels) >= self._cores:
                    self._crowded_until = time.monotonic() + _CROWDED_SECONDS


def backbone_outputs(
    graph: Graph, weights: Weights, images: Iterable[T], count: int, load: Callable[[Sequence[T]], np.ndarray]
) -> Generator[np.ndarray, None, None]:
    """A backbone's first output for each of `count` images in turn. `load` gives the pixels of a few of them.

    Each core decodes and runs its own images, unless they are too large for that.
    """
    (fed,), first, cores = graph.inputs.values(), next(iter(graph.outputs)), arithmetic_threads()
    at_once = max(1, min(count, _VALUES_AT_ONCE // prod(map(known, fed.shape[1:]))))
    callers, on_gpu = min(cores, _MOST_CALLERS, at_once), count >= _WORTH_A_GPU and _can_use_gpu()
    # A caller computes too, and all of them share the runtime's other threads.
    run = all_outputs(graph, weights, threads=cores - callers + 1, in_tensorflow=on_gpu)
    rest, size = iter(images), min(_GPU_BATCH, at_once) if on_gpu else min(_CPU_BATCH, at_once // callers)
    batches = iter(lambda: list(islice(rest, size)), [])
    with closing(map_in_threads(lambda batch: run(load(batch))[first], batches, callers)) as results:
        for rows in results:
            if not np.isfinite(rows).all():
                raise NetbrewError("the backbone's features are not finite numbers; check its weights")
            yield from rows


def _can_use_gpu() -> bool:
    """The driver may have one for which TensorFlow lacks the libraries."""
    if not visible_gpus():
        return False
    from netbrew.backends.tensorflow import sees_gpu

    return sees_gpu()
