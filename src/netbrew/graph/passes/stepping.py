"""Turn a net over sequences into a net over one step, whose states go in and come out."""

from dataclasses import dataclass

from netbrew.errors import Origin, SpecError
from netbrew.graph import ops
from netbrew.graph.builder import GraphBuilder
from netbrew.graph.cells import as_scan
from netbrew.graph.loops import inline
from netbrew.graph.model import Graph, Node, Value
from netbrew.graph.ops.recurrent import Recurrent, Scan
from netbrew.graph.types import TensorType

STEP, IS_FIRST, RESULT = "step", "is_first", "result"

_FOLD = ops.Reshape(0, 2, (-1,))


@dataclass(frozen=True)
class OneStep:
    graph: Graph
    """It takes `STEP`, the scalar `IS_FIRST` and each state, and gives `RESULT` and each state with `/next` added."""
    states: tuple[str, ...]
    """All are zeros before the first step."""


def one_step(graph: Graph) -> OneStep:
    """The graph has one input and one output. Each step gives what it would give last, for the steps so far."""
    (sequence,), (output,) = graph.inputs.values(), graph.outputs.values()
    if not any(isinstance(node.op, Scan | Recurrent) and node.op.states for node in graph.nodes):
        raise SpecError(
            "this net has no state to keep from step to step; use `run`. "
            "Caffe's LSTM and RNN layers take a state and give it back there, with `expose_hidden`"
        )
    stepping = _Stepping(graph, sequence)
    for node in graph.nodes:
        stepping.copy(node)
    stepping.builder.outputs[RESULT] = stepping.without_time(output, Origin())
    return OneStep(stepping.builder.build(), tuple(stepping.states))


class _Stepping:
    """Copies nodes, with sequences that are one step long."""

    def __init__(self, graph: Graph, sequence: Value) -> None:
        self.builder = builder = GraphBuilder(graph.name)
        self.states: list[str] = []
        step = builder.input(STEP, sequence.type.with_axis(1), Origin())
        self._is_first = builder.input(IS_FIRST, TensorType((), sequence.type.dtype), Origin())
        self._copies: dict[Value, Value] = {p: builder.parameter(p) for p in graph.parameters}
        self._sequences: set[Value] = set()
        self._last_states: set[Value] = set()  # and all that is made of them
        self._folded: set[Value] = set()  # sequences whose steps are rows of the batch
        self._put_step(sequence, step, Origin())

    def copy(self, node: Node) -> None:
        if self._folded.intersection(node.inputs) or (node.op == _FOLD and node.inputs[0] in self._sequences):
            self._copy_folded(node)
        elif isinstance(node.op, Recurrent):
            self._copy_as_scan(node.op, node)
        elif isinstance(node.op, Scan):
            self._copy_scan(node.op, node)
        else:
            if self._sequences.intersection(node.inputs):
                if self._last_states.intersection(node.inputs) or not self._keeps_steps_apart(node):
                    raise _needs_whole_sequence(node)
                self._sequences.update(node.outputs)
            elif self._last_states.intersection(node.inputs):
                self._last_states.update(node.outputs)
            self._copy_plainly(node)

    def without_time(self, value: Value, origin: Origin) -> Value:
        copy = self._copies[value]
        return self.builder.add(ops.Reshape(1, 2, ()), copy, origin=origin) if value in self._sequences else copy

    def _copy_plainly(self, node: Node) -> None:
        copy = self.builder.add_node(node.op, *(self._copies[value] for value in node.inputs), origin=node.origin)
        self._copies.update(zip(node.outputs, copy.outputs, strict=True))

    def _copy_folded(self, node: Node) -> None:
        match node.op:
            case ops.Reshape(0, 1, (-1, _)):
                self._put_step(node.outputs[0], self._copies[node.inputs[0]], node.origin)
            case _:
                self._copy_plainly(node)
                self._folded.update(node.outputs)

    def _put_step(self, sequence: Value, step: Value, origin: Origin) -> None:
        self._copies[sequence] = self.builder.add(ops.Reshape(1, 1, (1,)), step, origin=origin)
        self._sequences.add(sequence)

    def _copy_as_scan(self, op: Recurrent, node: Node) -> None:
        expansion = GraphBuilder()
        results = as_scan(expansion, op, node.inputs, node.origin)
        for part in expansion.nodes:
            self.copy(part)
        self._copies.update(zip(node.outputs, (self._copies[value] for value in results), strict=True))
        self._sequences.add(node.outputs[0])
        self._last_states.update(node.outputs[1:])

    def _copy_scan(self, op: Scan, node: Node) -> None:
        if op.reverse and op.states:
            raise SpecError("this layer reads the sequence backwards, so the net cannot step; use `run`", node.origin)
        first, sequences, constants = op.split(node.inputs)
        if not self._sequences.issuperset(sequences) or {*first, *constants} & (self._sequences | self._last_states):
            raise _needs_whole_sequence(node)
        names = [f"state{len(self.states) + at}" for at in range(op.states)]
        self.states += names
        inputs = []
        for name, start, last in zip(names, first, node.outputs, strict=False):
            fresh = self.builder.add(ops.Multiply(), self._copies[start], self._is_first, origin=node.origin)
            kept = self.builder.input(name, last.type, node.origin)
            inputs.append(self.builder.add(ops.Add(), kept, fresh, origin=node.origin))
        inputs += [self.without_time(value, node.origin) for value in (*sequences, *constants)]
        results = inline(self.builder, op.body, inputs)
        for name, last, result in zip(names, node.outputs, results, strict=False):
            self.builder.outputs[f"{name}/next"] = self._copies[last] = result
            self._last_states.add(last)
        for sequence, result in zip(node.outputs[op.states :], results[op.states :], strict=True):
            self._put_step(sequence, result, node.origin)

    def _keeps_steps_apart(self, node: Node) -> bool:
        """Whether each step of the result stands on axis 1, and depends on that step of the inputs alone."""
        timed = [value in self._sequences for value in node.inputs]
        match node.op:
            case ops.Unary():
                return True
            case ops.Binary():
                return all(value in self._sequences or value.shape[1:2] in ((), (1,)) for value in node.inputs)
            case ops.Concat(axis):
                return axis > 1 and all(timed)
            case ops.Take():
                return not timed[0]
            case _ if any(timed[1:]):
                return False
            case ops.Dense():
                return node.inputs[0].rank > 2
            case ops.Aligned(axis):
                return axis > 1 or not node.inputs[1].rank
            case ops.Reshape(start):
                return start > 1
            case ops.Transpose(order):
                return order[:2] == (0, 1)
            case ops.Reduce(_, axes):
                return all(axis > 1 for axis in axes)
            case ops.BatchNormalize():
                return False
        return bool(getattr(node.op, "axis", 0) > 1)


def _needs_whole_sequence(node: Node) -> SpecError:
    return SpecError("this layer needs several steps at once, so the net cannot step; use `run`", node.origin)
