"""The stored forms of graphs (JSON) and weights (safetensors). What any release wrote must load in every later one."""

import json
from dataclasses import asdict, fields
from functools import cache
from types import GenericAlias
from typing import Annotated, Any

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter
from safetensors import SafetensorError

from netbrew.errors import InputError, Origin
from netbrew.graph.builder import GraphBuilder
from netbrew.graph.distributions import Initializer
from netbrew.graph.model import Graph, Head, Loss, Parameter, Value, Weights
from netbrew.graph.ops import OPS, Op
from netbrew.graph.ops.recurrent import Scan
from netbrew.graph.types import DType, TensorType

GRAPH_VERSION = 1
WEIGHTS_VERSION = 1

_WEIGHTS_KEY = "netbrew.weights"
_CONFIG = ConfigDict(extra="forbid", ser_json_inf_nan="strings")

# Values are numbered: the inputs, then the parameters, then each node's outputs.
_Number = NonNegativeInt


class _Record(BaseModel):
    model_config = _CONFIG


class _Parameter(_Record):
    name: str
    shape: tuple[int, ...]
    dtype: DType
    initializer: Annotated[Initializer, Field(discriminator="kind")]
    lr_mult: float
    decay_mult: float
    is_state: bool
    origin: Origin


class _Node(_Record):
    op: str
    settings: dict[str, Any]
    inputs: list[_Number]
    origin: Origin


class _Graph(_Record):
    """Types other than those of inputs and parameters are inferred again on loading, which checks the whole."""

    format: str = "netbrew.graph"
    version: int = GRAPH_VERSION
    name: str
    batch_size: int | None
    inputs: dict[str, TensorType]
    parameters: list[_Parameter]
    nodes: list[_Node]
    outputs: dict[str, _Number]
    losses: list[tuple[str, _Number, float]]
    metrics: dict[str, _Number]
    heads: list[tuple[_Number, float]]
    updates: dict[str, _Number]
    tensors: dict[str, _Number]
    layers: dict[str, list[str]]


class _Scan(_Record):
    body: _Graph
    states: NonNegativeInt
    sequences: NonNegativeInt
    reverse: bool


def dump_graph(graph: Graph) -> bytes:
    return _record(graph).model_dump_json().encode()


def _record(graph: Graph) -> _Graph:
    values = [*graph.inputs.values(), *graph.parameters, *(value for node in graph.nodes for value in node.outputs)]
    number = {value: index for index, value in enumerate(values)}
    return _Graph(
        name=graph.name,
        batch_size=graph.batch_size,
        inputs={name: value.type for name, value in graph.inputs.items()},
        parameters=[
            _Parameter(
                name=p.name,
                shape=p.shape,
                dtype=p.type.dtype,
                initializer=p.initializer,
                lr_mult=p.lr_mult,
                decay_mult=p.decay_mult,
                is_state=p.is_state,
                origin=p.origin,
            )
            for p in graph.parameters
        ],
        nodes=[
            _Node(op=n.op.name, settings=_settings(n.op), inputs=[number[value] for value in n.inputs], origin=n.origin)
            for n in graph.nodes
        ],
        outputs={name: number[value] for name, value in graph.outputs.items()},
        losses=[(loss.name, number[loss.value], loss.weight) for loss in graph.losses],
        metrics={name: number[value] for name, value in graph.metrics.items()},
        heads=[(number[head.scores], head.weight) for head in graph.heads],
        updates={name: number[value] for name, value in graph.updates.items()},
        tensors={name: number[value] for name, value in graph.tensors.items()},
        layers={name: [parameter.name for parameter in blobs] for name, blobs in graph.layers.items()},
    )


def _settings(op: Op) -> dict[str, Any]:
    if isinstance(op, Scan):
        return {field.name: getattr(op, field.name) for field in fields(op)} | {"body": _record(op.body)}
    return asdict(op)


def load_graph(data: bytes) -> Graph:
    try:
        document = json.loads(data)
        if document["format"] != "netbrew.graph":
            raise InputError("this is not a netbrew graph")
        _check_version("graph", document["version"], GRAPH_VERSION)
        return _rebuild(_Graph.model_validate(document))
    except (ValueError, LookupError, TypeError, ArithmeticError, RecursionError) as error:
        raise InputError(f"the stored graph is damaged, or a newer netbrew wrote it: {error}") from error


def dump_weights(weights: Weights) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in weights.items()}
    # One key only: safetensors writes several in a random order.
    return safetensors.numpy.save(arrays, metadata={_WEIGHTS_KEY: str(WEIGHTS_VERSION)})


def load_weights(data: bytes) -> Weights:
    try:
        header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
        _check_version("weights file", int(header["__metadata__"][_WEIGHTS_KEY]), WEIGHTS_VERSION)
        return dict(sorted(safetensors.numpy.load(data).items()))
    except (ValueError, LookupError, TypeError, RecursionError, SafetensorError) as error:
        raise InputError(f"the stored weights are damaged, or are not netbrew's: {error}") from error


def _check_version(what: str, found: int, newest: int) -> None:
    if found > newest:
        raise InputError(f"this {what} has format version {found}, and this netbrew reads up to {newest}: upgrade it")


@cache
def _settings_reader(name: str) -> TypeAdapter[tuple[Op]]:
    if name not in OPS:
        raise InputError(f"the graph has the operator {name}, which this netbrew does not know: upgrade it")
    # In a tuple, as pydantic takes no configuration for a bare dataclass.
    one_op: Any = GenericAlias(tuple, OPS[name])
    return TypeAdapter(one_op, config=_CONFIG)


def _operator(node: _Node) -> Op:
    if node.op == Scan.name:
        scan = _Scan.model_validate(node.settings)
        return Scan(_rebuild(scan.body), scan.states, scan.sequences, scan.reverse)
    (op,) = _settings_reader(node.op).validate_python([node.settings])
    return op


def _rebuild(record: _Graph) -> Graph:
    builder = GraphBuilder(record.name, record.batch_size)
    values: list[Value] = [builder.input(name, tensor, Origin()) for name, tensor in record.inputs.items()]
    for p in record.parameters:
        tensor = TensorType(p.shape, p.dtype)
        values.append(
            builder.parameter(Parameter(tensor, p.name, p.initializer, p.lr_mult, p.decay_mult, p.is_state, p.origin))
        )
    for node in record.nodes:
        inputs = (values[number] for number in node.inputs)
        values += builder.add_node(_operator(node), *inputs, origin=node.origin).outputs
    builder.outputs = {name: values[number] for name, number in record.outputs.items()}
    builder.losses = [Loss(name, values[number], weight) for name, number, weight in record.losses]
    builder.metrics = {name: values[number] for name, number in record.metrics.items()}
    builder.heads = [Head(values[number], weight) for number, weight in record.heads]
    builder.updates = {name: values[number] for name, number in record.updates.items()}
    builder.tensors = {name: values[number] for name, number in record.tensors.items()}
    builder.layers = {layer: tuple(builder.parameters[n] for n in names) for layer, names in record.layers.items()}
    return builder.build()
