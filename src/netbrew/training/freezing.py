"""Which parameters learn, and the part of a net that therefore never changes."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from netbrew.datasets.labelling import some
from netbrew.errors import InputError
from netbrew.graph import BATCH, Graph, Parameter, Value, ops
from netbrew.graph.passes.pruning import prune
from netbrew.schemas.recipe import Recipe
from netbrew.training.callbacks import callbacks_of

FEATURES = "frozen:features"


@dataclass(frozen=True)
class Learner:
    parameter: Parameter
    lr_mult: float
    thawed_as: str | None = None
    """The layer whose thawing it waits for."""


def learners(recipe: Recipe, graph: Graph) -> list[Learner]:
    layers_of = _layers_of(graph)
    thawed = [callback.thaws[0] for callback in callbacks_of(recipe) if callback.thaws]
    found = []
    for parameter in (each for each in graph.parameters if not each.is_state):
        layers = layers_of[parameter.name]
        is_frozen = not parameter.lr_mult or any(_matches(layers, pattern) for pattern in recipe.freeze)
        if not is_frozen:
            found.append(Learner(parameter, parameter.lr_mult))
        elif layer := next((name for name in thawed if _matches(layers, name)), None):
            found.append(Learner(parameter, parameter.lr_mult or 1, layer))
    return found


def check_freezing(recipe: Recipe, graph: Graph) -> None:
    layers = list(dict.fromkeys(layer for each in _layers_of(graph).values() for layer in each))
    thawed = [("callbacks", callback.thaws[0]) for callback in callbacks_of(recipe) if callback.thaws]
    for key, pattern in [*(("freeze", pattern) for pattern in recipe.freeze), *thawed]:
        if not _matches(layers, pattern):
            raise InputError(f"{key} names {pattern!r}, but the layers with weights are {some(layers, 10)}")
    if recipe.freeze and not learners(recipe, graph):
        raise InputError("freeze leaves no layer to learn")


def _layers_of(graph: Graph) -> dict[str, list[str]]:
    layers: dict[str, list[str]] = {parameter.name: [] for parameter in graph.parameters}
    for layer, parameters in graph.layers.items():
        for parameter in parameters:
            layers.setdefault(parameter.name, []).append(layer)
    return {name: found or [name] for name, found in layers.items()}


def _matches(layers: Collection[str], pattern: str) -> bool:
    return any(fnmatchcase(layer, pattern) or layer.startswith(f"{pattern}/") for layer in layers)


def frozen_features(graph: Graph, image_input: str, learning: Collection[str]) -> Value | None:
    """The one value through which the rest of the net sees the image, if layers that never change make it."""
    changing = {*learning, *graph.updates}
    fixed: set[Value] = {parameter for parameter in graph.parameters if parameter.name not in changing}
    of_image, has_work = {graph.inputs[image_input]}, False
    fixed |= of_image
    read_by_rest = set(graph.results)
    for node in graph.nodes:
        mixes_batch = not of_image.isdisjoint(node.inputs) and node.outputs[0].shape[:1] != (BATCH,)
        if fixed.issuperset(node.inputs) and not mixes_batch and isinstance(node.op, _REPEATABLE):
            fixed.update(node.outputs)
            if not of_image.isdisjoint(node.inputs):
                of_image.update(node.outputs)
                has_work |= isinstance(node.op, ops.Conv | ops.Dense)
        else:
            read_by_rest.update(node.inputs)
    match [*of_image & read_by_rest]:
        case [features] if has_work and all(isinstance(size, int) for size in features.shape[1:]):
            return features
    return None


# Named one by one, so that an operator with chance in it cannot slip in. Any other ends the frozen part.
_REPEATABLE = (
    *(ops.Conv, ops.Dense, ops.Pool, ops.Normalize, ops.LocalResponseNorm, ops.Aligned, ops.Binary, ops.Affine),
    *(ops.Relu, ops.PRelu, ops.Elu, ops.Sigmoid, ops.Tanh, ops.Clip, ops.Reduce),
    *(ops.Concat, ops.Constant, ops.Reshape, ops.Slice, ops.Transpose),
)


def after_features(graph: Graph, features: Value) -> Graph:
    """The graph from `features` on."""
    backbone = prune(graph, {FEATURES: features})
    done = {node for node in backbone.nodes if node.inputs and node.outputs[0].shape[:1] == (BATCH,)}
    inputs = {name: value for name, value in graph.inputs.items() if name not in backbone.inputs}
    nodes = tuple(node for node in graph.nodes if node not in done)
    return replace(graph, inputs={FEATURES: features, **inputs}, nodes=nodes)
