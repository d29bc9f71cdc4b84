"""Walk a graph and collect ONNX nodes. The rules for single operators are in the modules beside this one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, TypeVar

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from netbrew.backends.names import Names, written_names
from netbrew.errors import Origin, SpecError
from netbrew.graph import Array, Graph, Node, Op, ShapeError, Symbol, Value, Weights, ops

# Those of ONNX 1.8 (2020). Opset 13 is the first whose Softmax works along one axis.
OPSET, IR_VERSION = 13, 7
# Those of ONNX 1.13 (2022), only for graphs that need its LayerNormalization or its antialiased Resize.
NEWER_OPSET, NEWER_IR_VERSION = 18, 8
_WORTH_KEEPING_APART = 2**14  # values

Operand = Value | str | Array
"""A value of the graph, the name of an ONNX tensor, or a constant."""
Rule = TypeVar("Rule", bound=Callable[..., Operand | tuple[Operand, ...]])

RULES: dict[type[Op], Callable[..., Operand | tuple[Operand, ...]]] = {}
"""`rule(writer, op, *inputs)` gives the node's outputs. It raises `ShapeError` for what ONNX cannot express."""


def rule(*kinds: type[Op]) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(kinds, function))
        return function

    return register


def integers(*values: int) -> Array:
    return np.array(values, np.int64)


class Writer:
    node: Node
    """The one being written."""

    def __init__(self, graph: Graph, weights: Weights, apart: Weights | None) -> None:
        self._apart = apart
        self.opset = NEWER_OPSET if _needs_newer_opset(graph) else OPSET
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self.arrays: dict[Value, Array] = {p: np.asarray(weights[p.name], p.type.dtype) for p in graph.parameters}
        """The values that are known now. One is stored only if a node reads it as it is."""
        self.written = written_names(graph)
        self.unique = Names([*graph.inputs, *self.written.values()])
        self._names = {value: name for name, value in graph.inputs.items()}
        self._array_names: dict[Value, str] = {parameter: parameter.name for parameter in graph.parameters}

    @property
    def result(self) -> Value:
        return self.node.outputs[0]

    def add(self, kind: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_node(kind, inputs, 1, **attributes)[0]

    def add_node(self, kind: str, inputs: Sequence[Operand], outputs: int, **attributes: Any) -> list[str]:
        names = [self._fresh(kind) for _ in range(outputs)]
        self.nodes.append(helper.make_node(kind, list(map(self.name, inputs)), names, names[0], **attributes))
        return names

    def name(self, operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        if not isinstance(operand, Value):
            return self._store(operand, self._fresh("constant"))
        if operand not in self._names:
            wish = self._array_names.get(operand)
            name = self.unique.fresh(wish) if wish else self._fresh("constant")
            self._names[operand] = self._store(self.arrays[operand], name)
        return self._names[operand]

    def floats(self, values: ArrayLike) -> Array:
        return np.asarray(values, self.result.type.dtype)

    def as_floats(self, x: Operand) -> str:
        return self.add("Cast", x, to=element_type(self.result))

    def as_integers(self, x: Operand) -> str:
        return self.add("Cast", x, to=onnx.TensorProto.INT64)

    def reduced(self, kind: str, x: Operand, axes: Sequence[int], *, keepdims: bool) -> str:
        """The axes were an attribute until opset 13 for a sum, and until 18 for the others."""
        if kind == "ReduceSum" or self.opset >= 18:
            return self.add(kind, x, integers(*axes), keepdims=int(keepdims))
        return self.add(kind, x, axes=list(axes), keepdims=int(keepdims))

    def transposed(self, x: Operand, order: Sequence[int]) -> Operand:
        if list(order) == sorted(order):
            return x
        if isinstance(x, Value) and x in self.arrays:
            return self.arrays[x].transpose(order)
        return self.add("Transpose", x, perm=list(order))

    def aligned(self, operand: Value, axis: int, rank: int) -> Operand:
        """The operand with axes of size 1 after it, so that it broadcasts from `axis` on."""
        added = tuple(range(operand.rank, rank - axis))
        if not operand.rank or not added:
            return operand
        if operand in self.arrays:
            return np.expand_dims(self.arrays[operand], added)
        return self.add("Unsqueeze", operand, integers(*added))

    def declare(self, value: Value) -> str:
        """Name an input of an inner graph."""
        self._names[value] = self._fresh("input")
        return self._names[value]

    @contextmanager
    def collecting(self) -> Iterator[list[onnx.NodeProto]]:
        """Set apart the nodes of an inner graph, which may read all that the outer one has."""
        outer, self.nodes = self.nodes, []
        yield self.nodes
        self.nodes = outer

    def write_all(self, nodes: Iterable[Node]) -> None:
        """Write the nodes that stand for the present one."""
        present = self.node
        for node in nodes:
            self.write(node)
        self.node = present

    def write(self, node: Node) -> None:
        self.node = node
        try:
            if type(node.op) not in RULES:
                raise ShapeError(f"it has no operator for {node.op.name}")
            results = RULES[type(node.op)](self, node.op, *node.inputs)
        except ShapeError as error:
            raise SpecError(f"ONNX cannot express this layer: {error}", node.origin) from error
        for value, result in zip(node.outputs, results if isinstance(results, tuple) else (results,), strict=True):
            if isinstance(result, Value) and result in self.arrays:
                self.arrays[value] = self.arrays[result]
            elif isinstance(result, Value | str):
                self._names[value] = self.name(result)
            else:
                self.arrays[value] = result

    def name_as_in_source(self, graph: Graph) -> None:
        """Rename computed tensors. An output that cannot be renamed, as it has a name already, is copied."""
        computed = {name for node in self.nodes for name in node.output}
        renamed: dict[str, str] = {}
        for name, value in [*graph.outputs.items(), *graph.tensors.items()]:
            own, wanted = self._names.get(value, ""), self.written[name]
            if own in computed and own not in renamed:
                renamed[own] = wanted
            elif name in graph.outputs and wanted not in (own, renamed.get(own)) and wanted not in computed:
                self.nodes.append(helper.make_node("Identity", [self.name(value)], [wanted], wanted))
                computed.add(wanted)
        _rename(self.nodes, renamed)

    def _fresh(self, kind: str) -> str:
        return self.unique.fresh(f"{self.node.origin.name or self.node.op.name}/{kind}")

    def _store(self, array: Array, name: str) -> str:
        array = np.asarray(array)
        if self._apart is None or array.dtype.kind != "f" or array.size < _WORTH_KEEPING_APART:
            self.initializers.append(numpy_helper.from_array(array, name))
            return name
        self._apart[name], kind = array, helper.np_dtype_to_tensor_dtype(array.dtype)
        stored = onnx.TensorProto(name=name, dims=array.shape, data_type=kind, data_location=onnx.TensorProto.EXTERNAL)
        stored.external_data.add(key="location", value="memory")
        self.initializers.append(stored)
        return name


def _needs_newer_opset(graph: Graph) -> bool:
    return any(
        _needs_newer_opset(node.op.body)
        if isinstance(node.op, ops.recurrent.Scan)
        else isinstance(node.op, ops.LayerNorm) or (isinstance(node.op, ops.Resize) and node.op.antialias)
        for node in graph.nodes
    )


def _rename(nodes: Iterable[onnx.NodeProto], renamed: Mapping[str, str]) -> None:
    for node in nodes:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        for attribute in node.attribute:
            _rename(attribute.g.node, renamed)


def element_type(value: Value) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(value.type.dtype))


def to_onnx(
    graph: Graph, weights: Weights, metadata: Mapping[str, str] | None = None, *, apart: Weights | None = None
) -> onnx.ModelProto:
    """With `apart`, the large arrays are put there by name, and the model has them as external data."""
    writer = Writer(graph, weights, apart)
    if sum(array.nbytes for array in writer.arrays.values()) > onnx.checker.MAXIMUM_PROTOBUF:
        raise SpecError("the weights are over the 2 GB that one ONNX file holds", Origin(name=graph.name))
    for node in graph.nodes:
        writer.write(node)
    writer.name_as_in_source(graph)
    body = helper.make_graph(
        writer.nodes,
        graph.name or "net",
        [declaration(name, value) for name, value in graph.inputs.items()],
        [declaration(writer.written[name], value) for name, value in graph.outputs.items()],
        writer.initializers,
    )
    model = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", writer.opset)],
        ir_version=IR_VERSION if writer.opset == OPSET else NEWER_IR_VERSION,
        producer_name="netbrew",
        producer_version=version("netbrew"),
    )
    helper.set_model_props(model, dict(metadata or {}))
    return model


def declaration(name: str, value: Value) -> onnx.ValueInfoProto:
    sizes = [
        (size.name if size.times == 1 else f"{size.name}_x{size.times}") if isinstance(size, Symbol) else size
        for size in value.shape
    ]
    return helper.make_tensor_value_info(name, element_type(value), sizes)
