"""How much memory a plan needs, and what to say when there is too little."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import NamedTuple

import numpy as np

from netbrew import memory
from netbrew.datasets import Dataset
from netbrew.errors import InputError
from netbrew.gpus import has_gpu
from netbrew.graph import Graph, Parameter, Value, ops
from netbrew.graph.serial import load_graph
from netbrew.graph.types import Symbol
from netbrew.schemas.runs import Plan
from netbrew.storage.workspace import Workspace
from netbrew.training.freezing import trainables_of
from netbrew.training.loader.epoch_sampler import EpochSampler
from netbrew.training.loader.samples import samples_of
from netbrew.training.start import takes_steps

# For the generous estimate: the libraries, copies of the weights (the optimiser's, and a checkpoint on its way to the
# store), of each layer's output (its gradient, and scratch space) and of a batch (those that are made ahead).
_LIBRARY_BYTES, _WEIGHT_COPIES, _OUTPUT_COPIES, _BATCH_COPIES = 3 * 2**29, 16, 4, 8


class OutOfMemory(InputError):
    """Trying again would only run out again."""


class Needs(NamedTuple):
    """Bytes of the machine's own memory."""

    least: int
    """What is certainly held at one time."""
    generous: int


def check_fits(workspace: Workspace, plan: Plan) -> bool:
    """Refuse a plan that cannot fit on this machine. Returns whether it is in doubt."""
    needs, capacity = _estimate(workspace, plan, on_gpu=has_gpu()), memory.capacity()
    if needs.least > capacity.most:
        cause = f"training needs at least {_gib(needs.least)} of memory, and may use {_gib(capacity.most)} here"
        raise OutOfMemory(f"{cause}; {_advice(plan)}")
    return capacity.is_capped or needs.generous > capacity.free


def ran_out(workspace: Workspace, run_id: str) -> OutOfMemory:
    if key := workspace.runs.get(run_id).plan_key:
        return OutOfMemory(f"the run ran out of memory; {_advice(workspace.load(Plan, key))}")
    return OutOfMemory("reading the images and the net ran out of memory; use smaller ones, or give it more memory")


@contextmanager
def explaining_lack_of_memory(workspace: Workspace, run_id: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        tf = sys.modules.get("tensorflow")
        if isinstance(error, MemoryError) or (tf and isinstance(error, tf.errors.ResourceExhaustedError)):
            raise ran_out(workspace, run_id) from error
        raise


def _advice(plan: Plan) -> str:
    batch, tested = plan.train.feed.batch_size, plan.test.feed.batch_size
    smaller = [f"batch_size (now {batch:,})"] * (batch > 1) + [f"test_batch_size (now {tested:,})"] * (tested > batch)
    height, width = plan.train.feed.preprocessing.input_size
    advice = f"use images smaller than {height}x{width}, a smaller net or a machine with more memory"
    if smaller:
        advice = f"lower {' and '.join(smaller)}, or {advice}"
    return advice + ". With iter_size, several small batches make one update" * (batch > 1)


def _gib(size: float) -> str:
    return f"{size / 2**30:,.1f} GiB"


def _estimate(workspace: Workspace, plan: Plan, *, on_gpu: bool) -> Needs:
    """A GPU holds the layers' outputs, and says so itself when it is full."""
    recipe, dataset, feed = plan.recipe, Dataset.open(workspace.store, plan.dataset), plan.train.feed
    train, test = (load_graph(workspace.store.get(stage.graph)) for stage in (plan.train, plan.test))
    # A short batch ends with the epoch, and validation may take its share of that.
    samples = len(samples_of(dataset.train, feed, recipe.stride))
    surely = max(1, int(samples * (1 - max(recipe.validation_share, 0.5))))
    first_batch = len(EpochSampler(recipe, surely, feed.batch_size).span(0)) // (recipe.devices * recipe.machines)
    largest_batch = max([feed.batch_size, *recipe.batch_sizes])

    weights = sum(_bytes(parameter, 0) for parameter in train.parameters)
    if not (takes_steps(plan) or on_gpu):
        # Without TensorFlow or an optimiser. One image's outputs stand for the few layers in hand of several images.
        return Needs(weights, (_LIBRARY_BYTES + _WEIGHT_COPIES * weights) // 2 + _all_outputs(test, 1))
    batches = _BATCH_COPIES * _bytes(train.inputs[feed.image_input], largest_batch)
    generous = _LIBRARY_BYTES + _WEIGHT_COPIES * weights + batches
    if on_gpu:
        return Needs(weights, generous)

    learning = {trainable.parameter for trainable in trainables_of(recipe, train)} if recipe.max_iter else set()
    kept = sum(_bytes(value, first_batch) for value in _kept_for_gradients(train, learning))
    held = max(kept, _largest_output(train, min(first_batch, surely)))  # frozen layers see each image only once
    outputs = _all_outputs(train, largest_batch) + _all_outputs(test, plan.test.feed.batch_size)
    return Needs(weights + held // (2 if recipe.mixed_precision else 1), generous + _OUTPUT_COPIES * outputs)


def _kept_for_gradients(graph: Graph, learning: set[Parameter]) -> set[Value]:
    """Some of the values that must last until the backward pass. A reshaped value counts as its source."""
    needed, varying, kept = {loss.value for loss in graph.losses if loss.weight}, set[Value](learning), set[Value]()
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) and not isinstance(node.op, ops.StopGradient):
            needed.update(node.inputs)
    sources: dict[Value, Value] = {}
    for node in (node for node in graph.nodes if not needed.isdisjoint(node.outputs)):
        if isinstance(node.op, ops.Reshape | ops.Transpose):
            sources[node.outputs[0]] = sources.get(node.inputs[0], node.inputs[0])
        if varying.isdisjoint(node.inputs) or isinstance(node.op, ops.StopGradient):
            continue
        varying.update(node.outputs)
        if isinstance(node.op, ops.Relu):
            kept.add(node.outputs[0])
        elif isinstance(node.op, ops.BatchNormalize) or (
            isinstance(node.op, ops.Conv | ops.Dense) and node.inputs[1] in varying
        ):
            kept.add(sources.get(node.inputs[0], node.inputs[0]))
    return kept


def _largest_output(graph: Graph, batch: int) -> int:
    return max((_bytes(node.outputs[0], batch) for node in graph.nodes if isinstance(node.op, ops.Conv)), default=0)


def _all_outputs(graph: Graph, batch: int) -> int:
    return sum(_bytes(value, batch) for node in graph.nodes for value in node.outputs)


def _bytes(value: Value, batch: int) -> int:
    """A size that only the data decides counts as 1."""
    sizes = (
        size.times * (batch if size.name == "batch" else 1) if isinstance(size, Symbol) else size or 1
        for size in value.shape
    )
    return prod(sizes) * np.dtype(value.type.dtype).itemsize
