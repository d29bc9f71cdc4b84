"""A value as an expression, for `match` statements that recognise what one layer was lowered to."""

from dataclasses import dataclass, field
from functools import cached_property

from netbrew.errors import Origin
from netbrew.graph import Graph, Node, Op, Shape, Value, ops


@dataclass(frozen=True)
class Term:
    """`Term(op, inputs)` in a pattern. It opens only where the value was made by the layer at `origin`."""

    __match_args__ = ("op", "inputs")

    value: Value
    graph: Graph = field(compare=False, repr=False)
    origin: Origin = field(compare=False)

    @cached_property
    def node(self) -> Node | None:
        node = self.graph.producers.get(self.value)
        return node if node and node.origin == self.origin else None

    @property
    def op(self) -> Op | None:
        return self.node.op if self.node else None

    @property
    def inputs(self) -> list["Term"]:
        return [self.beside(value) for value in self.node.inputs] if self.node else []

    @property
    def position(self) -> int:
        """Which of its node's outputs this is."""
        return self.node.outputs.index(self.value) if self.node else 0

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.rank

    def beside(self, value: Value) -> "Term":
        return Term(value, self.graph, self.origin)


def unscaled(term: Term) -> tuple[Term, float, float]:
    """x, scale and shift, if the term is scale * x + shift; else the term itself, 1 and 0."""
    match term:
        case Term(ops.Affine(scale, shift), [x]):
            return x, scale, shift
    return term, 1.0, 0.0


def unshaped(term: Term) -> Term:
    return term.inputs[0] if isinstance(term.op, ops.Reshape) else term


def unflattened(term: Term) -> Term:
    """x, if the term is x with its last axes made one; else the term itself."""
    match term:
        case Term(ops.Reshape(start, stop, (-1,)), [x]) if start < stop == x.rank:
            return x
    return term


def reduced(term: Term, function: str) -> Term | None:
    """x, if the term is the `sum` or the `mean` over x's last axes."""
    match term:
        case Term(ops.Reduce(found, axes), [x]) if found == function and axes == tuple(range(term.rank, x.rank)):
            return x
    return None


def squared(term: Term | None) -> Term | None:
    return term.inputs[0] if term and term.op == ops.Power(2) else None
