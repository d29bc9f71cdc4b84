"""Make, measure and run the Keras layer that a `KerasLayer` operator names."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

import keras
import tensorflow as tf

from netbrew.backends.keras.emitter import Tensor
from netbrew.errors import Origin, SpecError
from netbrew.graph import Node, Shape, ops
from netbrew.graph.ops.opaque import SEPARATE_INPUTS, Measured, Weight, refusal


def make(op: ops.KerasLayer, origin: Origin, **options: Any) -> keras.Layer:
    """A stored graph may come from anyone, so what it names is checked here, whoever checked it before."""
    arguments = json.loads(op.arguments)
    if cause := refusal(op.kind, arguments):
        raise SpecError(cause, origin)
    with _blaming(op, origin):
        return getattr(keras.layers, op.kind)(
            **{key: _argument(key, value) for key, value in arguments.items()}, **options
        )


def call(layer: keras.Layer, inputs: list[Tensor]) -> list[Tensor]:
    """Unless they are told, Keras's random image layers take a plain call for training."""
    return list(keras.tree.flatten(layer(*_positional(type(layer).__name__, inputs), training=False)))


def measure(op: ops.KerasLayer, origin: Origin) -> Measured:
    """What the layer gives and which weights it has, without making their arrays. With no inputs, it is only made."""
    with keras.StatelessScope(initialize_variables=False):
        layer = make(op, origin)
        if not op.takes:
            return Measured((), ())
        with _blaming(op, origin):
            outputs = call(layer, _placeholders(op.takes, "float32"))
    if layer.non_trainable_weights:
        raise SpecError(f"{op.kind} keeps a state of its own with these arguments, which is not supported", origin)
    # Deferred like this, a variable has only its initializer.
    weights = [
        Weight(variable.name, tuple(variable.shape), _described(variable._initializer, variable.shape))
        for variable in layer.weights
    ]
    return Measured(tuple(tuple(output.shape) for output in outputs), tuple(weights))


def run(
    op: ops.KerasLayer, node: Node, inputs: list[Tensor], weights: list[Tensor], seed: Callable[[], Tensor]
) -> list[Tensor]:
    """The layer as a function of its weights. Its random numbers follow from the seeds."""
    layer = _built(op, node.inputs[0].type.dtype, node.origin)
    seeds = [tf.cast(seed() % 2**31, state.dtype) for state in layer.non_trainable_variables]
    with _blaming(op, node.origin):
        outputs, _ = layer.stateless_call(weights, seeds, *_positional(op.kind, inputs), training=op.training)
    return list(keras.tree.flatten(outputs))


@lru_cache(1024)
def _built(op: ops.KerasLayer, dtype: str, origin: Origin) -> keras.Layer:
    """Outside any function that is being traced, which may not make variables."""
    with tf.init_scope():
        layer = make(op, origin, dtype=dtype)
        call(layer, _placeholders(op.takes, dtype))
    return layer


def _placeholders(shapes: tuple[Shape, ...], dtype: str) -> list[Tensor]:
    return [keras.KerasTensor([size if isinstance(size, int) else None for size in shape], dtype) for shape in shapes]


def _positional(kind: str, inputs: list[Tensor]) -> list[Any]:
    return inputs if len(inputs) == 1 or kind in SEPARATE_INPUTS else [inputs]


def _argument(key: str, value: Any) -> Any:
    if key in ("layer", "backward_layer") and value:
        settings = {name: _argument(name, each) for name, each in value["config"].items()}
        return getattr(keras.layers, value["class_name"])(**settings)
    return tuple(_argument("", item) for item in value) if isinstance(value, list) else value


def _described(initializer: Any, shape: tuple[int, ...]) -> dict[str, Any]:
    if isinstance(initializer, keras.Initializer):
        return {"class_name": type(initializer).__name__, "config": initializer.get_config()}
    return {"class_name": "Constant", "config": {"value": keras.ops.ravel(initializer(shape)).numpy().tolist()}}


@contextmanager
def _blaming(op: ops.KerasLayer, origin: Origin) -> Iterator[None]:
    """Keras checks few arguments, so a wrong one can raise anything."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        lines = [line for line in str(error).replace("\x1b[1m", "").replace("\x1b[0m", "").splitlines() if line.strip()]
        said = next((line for line in lines if not line.startswith("Exception encountered")), type(error).__name__)
        raise SpecError(f"Keras refuses this {op.kind}: {said[:300]}", origin) from error
