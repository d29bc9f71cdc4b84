"""Build a `Scan` as one builds any graph, and take one apart again."""

from collections.abc import Sequence

from netbrew.errors import Origin, SpecError
from netbrew.graph import ops
from netbrew.graph.builder import GraphBuilder
from netbrew.graph.model import Graph, Node, Parameter, Value
from netbrew.graph.ops.recurrent import Scan
from netbrew.graph.types import known, show


class Loop(GraphBuilder):
    """Builds one step, on values without the time axis. Any other value of `outer`, such as a weight, is a constant.

    Read sequences with `step`, make states with `state` or `delayed`, `feed` each of those, then `close`.
    """

    def __init__(self, outer: GraphBuilder, clock: Value, origin: Origin, *, reverse: bool = False) -> None:
        """`clock` is any sequence that has the loop's batch and steps."""
        super().__init__(batch_size=outer.batch_size)
        if clock.rank < 2:
            raise SpecError(f"the input must be a sequence, batch x steps x ..., but is {clock.type}", origin)
        self.parameters, self.layers = outer.parameters, outer.layers
        self._outer, self._clock, self._origin, self._reverse = outer, clock, origin, reverse
        self._own: set[Value] = set()
        self._first: dict[Value, Value] = {}
        self._next: dict[Value, Value] = {}
        self._queues: dict[Value, Value] = {}
        self._steps: dict[Value, Value] = {}
        self._constants: dict[Value, Value] = {}
        self.step(clock)

    def parameter(self, parameter: Parameter) -> Parameter:
        return self._outer.parameter(parameter)

    def add_node(self, op: ops.Op, *inputs: Value, origin: Origin) -> Node:
        node = super().add_node(op, *map(self._inside, inputs), origin=origin)
        self._own.update(node.outputs)
        return node

    def step(self, sequence: Value) -> Value:
        if sequence not in self._steps:
            self._steps[sequence] = self._new(Value(sequence.type.with_axis(1)))
        return self._steps[sequence]

    def state(self, first: Value | float, shape: Sequence[int] = ()) -> Value:
        """What was fed a step ago. It starts as a value of `outer`, or as a number all over `shape` for each row."""
        if not isinstance(first, Value):
            filled = ops.Constant((first,), (1, *shape), self._clock.type.dtype)
            first = self._outer.add(filled, origin=self._origin)
        state = self._new(Value(first.type.with_axis(0, self._clock.shape[0])))
        self._first[state] = first
        return state

    def delayed(self, shape: Sequence[int], steps: int, fill: float) -> Value:
        """What was fed so many steps ago, and `fill` until then. `shape` has neither the batch nor the time axis."""
        if steps == 1:
            return self.state(fill, shape)
        queue = self.state(fill, (steps, *shape))
        oldest = self._add(ops.Reshape(1, 2, ()), self._add(ops.Slice(1, 0, 1), queue))
        self._queues[oldest] = queue
        return oldest

    def feed(self, state: Value, value: Value) -> None:
        if value.shape != state.shape:
            raise SpecError(f"a step is given {show(state.shape)}, but hands on {show(value.shape)}", self._origin)
        if queue := self._queues.get(state):
            waiting = self._add(ops.Slice(1, 1, known(queue.shape[1])), queue)
            state, value = queue, self._add(ops.Concat(1), waiting, self._add(ops.Reshape(1, 1, (1,)), value))
        self._next[state] = self._inside(value)

    def close(self, *results: Value) -> tuple[tuple[Value, ...], tuple[Value, ...]]:
        """Add the loop to `outer`. Gives the last states, and the sequence of each result."""
        outputs = [*(self._next[state] for state in self._first), *map(self._inside, results)]
        inputs = [*self._first, *self._steps.values(), *self._constants.values()]
        body = Graph("", _numbered(inputs), (), tuple(self.nodes), _numbered(outputs))
        scan = Scan(body, len(self._first), len(self._steps), self._reverse)
        node = self._outer.add_node(scan, *self._first.values(), *self._steps, *self._constants, origin=self._origin)
        return node.outputs[: scan.states], node.outputs[scan.states :]

    def _add(self, op: ops.Op, *inputs: Value) -> Value:
        return self.add(op, *inputs, origin=self._origin)

    def _new(self, value: Value) -> Value:
        self._own.add(value)
        return value

    def _inside(self, value: Value) -> Value:
        if value not in self._own and value not in self._constants:
            self._constants[value] = self._new(Value(value.type))
        return self._constants.get(value, value)


def inline(builder: GraphBuilder, body: Graph, inputs: Sequence[Value]) -> list[Value]:
    """Add one step of a loop to `builder`. Inputs and results are in the body's order."""
    copies = dict(zip(body.inputs.values(), inputs, strict=True))
    for node in body.nodes:
        copy = builder.add_node(node.op, *(copies[value] for value in node.inputs), origin=node.origin)
        copies.update(zip(node.outputs, copy.outputs, strict=True))
    return [copies[value] for value in body.outputs.values()]


def _numbered(values: Sequence[Value]) -> dict[str, Value]:
    return {str(at): value for at, value in enumerate(values)}
