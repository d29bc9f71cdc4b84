"""Choose Caffe layers for a graph's nodes.

The graph is walked backwards. For each value that is needed, a pattern may recognise a whole layer that ends in it;
failing that, its operator's rule writes the one node. Either way the bottoms are needed next.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from netbrew.backends.caffe.terms import Term, reduced
from netbrew.errors import Origin, SpecError
from netbrew.graph import Graph, Op, Parameter, Shape, ShapeError, TensorType, Value, ops
from netbrew.graph.distributions import Bilinear, Fixed, Normal, Uniform, UnitSum
from netbrew.graph.types import known
from netbrew.schemas import caffe_pb2 as pb

F = TypeVar("F", bound=Callable[..., Any])

RULES: dict[type[Op], tuple[str, Callable[..., Any]]] = {}
"""The layers that an operator becomes, in words, and `rule(raiser, op, *inputs)`, which adds them."""
PATTERNS: dict[str, Callable[["Raiser", Term], object]] = {}
"""By layer type, `pattern(raiser, term)`, which adds that layer if the term is one."""


def rule(kind: type[Op], layers: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        RULES[kind] = layers, function
        return function

    return register


def pattern(layer_type: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        PATTERNS[layer_type] = function
        return function

    return register


@dataclass(frozen=True)
class Blob:
    """A layer's stored array: a parameter, perhaps shared under another shape, or a constant."""

    source: Parameter | ops.Constant
    shape: tuple[int, ...]

    def filler(self, default: float = 0) -> dict[str, Any] | None:
        match self.source.initializer if isinstance(self.source, Parameter) else Fixed(self.source.values):
            case Fixed([value]) if value != default:
                return {"type": "constant", "value": value}
            case Uniform(low, high):
                return {"type": "uniform", "min": low, "max": high}
            case Normal(mean, deviation, density):
                sparse = round(density * self.shape[0]) if density < 1 else None
                return {"type": "gaussian", "mean": mean or None, "std": deviation, "sparse": sparse}
            case UnitSum():
                return {"type": "positive_unitball"}
            case Bilinear():
                return {"type": "bilinear"}
        return None


def weights_and_bias(blobs: Sequence[Blob]) -> dict[str, Any]:
    """The settings that all layers with weights and an optional bias have."""
    weights, *bias = blobs
    return {
        "bias_term": bool(bias),
        "weight_filler": weights.filler(),
        "bias_filler": bias[0].filler() if bias else None,
    }


@dataclass(eq=False)
class Layer:
    """A layer before it and its blobs have names."""

    message: pb.LayerParameter
    bottoms: list[Value]
    tops: list[Value]
    blobs: Sequence[Blob]
    origin: Origin


class Raiser:
    term: Term
    """The value that is being written."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.named = {*graph.tensors.values(), *graph.outputs.values()}
        self.loss_weights: dict[Value, float] = {}
        for loss in graph.losses:
            top = self._summed(loss.value)
            self.loss_weights[top] = self.loss_weights.get(top, 0) + loss.weight
        self.needed = {*self.named, *self.loss_weights}
        self.order = {value: at for at, node in enumerate(graph.nodes) for value in node.outputs}
        self._added: list[Layer] = []

    def layers(self) -> list[Layer]:
        """In the order in which they run."""
        made: set[Value] = set()
        groups = []
        places = [(value, node.origin) for node in self.graph.nodes for value in node.outputs]
        for value, origin in reversed(
            [*((parameter, parameter.origin) for parameter in self.graph.parameters), *places]
        ):
            if value in self.needed and value not in made:
                groups.append(self._write(Term(value, self.graph, origin)))
                made.update(top for layer in groups[-1] for top in layer.tops)
        return [layer for group in reversed(groups) for layer in group]

    def add(
        self,
        kind: str,
        *bottoms: Term,
        tops: Sequence[Term] = (),
        blobs: Sequence[Blob] = (),
        **fields: Any,
    ) -> Term:
        """Add a layer, whose top is the value being written unless `tops` are given. Returns its first top."""
        blocked = [isinstance(term.op, ops.StopGradient) and term.value not in self.named for term in bottoms]
        values = [(term.inputs[0] if stop else term).value for term, stop in zip(bottoms, blocked, strict=True)]
        if any(blocked):
            fields["propagate_down"] = [not stop for stop in blocked]
        tops = tops or [self.term]
        message = pb.LayerParameter(type=kind, **fields)
        self._added.append(Layer(message, values, [top.value for top in tops], blobs, self.term.origin))
        self.needed.update(values)
        return tops[0]

    def step(self, kind: str, *bottoms: Term, shape: Shape | None = None, **fields: Any) -> Term:
        """Add a layer on the way to the value being written. Its top has the first bottom's shape, or `shape`."""
        return self.add(kind, *bottoms, tops=[self.spare(bottoms[0].shape if shape is None else shape)], **fields)

    def spare(self, shape: Shape) -> Term:
        """A top that is no value of the graph."""
        return self.term.beside(Value(TensorType(shape)))

    def is_stored(self, term: Term) -> bool:
        """Whether the term can be a layer's own blob. One that has a name is a top of another layer."""
        return term.value not in self.named and _source(term) is not None

    def blobs(self, *terms: Term) -> list[Blob]:
        sources = [_source(term) for term in terms]
        require(None not in sources, "its weights are computed, and a Caffe layer's are stored")
        return [Blob(source, _sizes(term)) for source, term in zip(sources, terms, strict=True) if source]

    def _write(self, term: Term) -> list[Layer]:
        self.term, self._added = term, []
        try:
            require(term.value.type.dtype == "float32", "it computes in float64")
            if term.op is None:
                self.add("Parameter", blobs=self.blobs(term), parameter_param={"shape": {"dim": term.shape}})
            elif not any(recognise(self, term) for recognise in PATTERNS.values()):
                kind = f"Keras's {term.op.kind}" if isinstance(term.op, ops.KerasLayer) else term.op.name
                require(type(term.op) in RULES, f"it has no layer for {kind}")
                RULES[type(term.op)][1](self, term.op, *term.inputs)
        except ShapeError as error:
            raise SpecError(f"Caffe cannot express this layer: {error}", term.origin) from error
        return self._added

    def _summed(self, loss: Value) -> Value:
        """Caffe itself adds up a top that has a loss weight."""
        node = self.graph.producers.get(loss)
        whole = reduced(Term(loss, self.graph, node.origin), "sum") if node and loss not in self.named else None
        return whole.value if whole and whole.value in self.named else loss


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ShapeError(otherwise)


def _source(term: Term) -> Parameter | ops.Constant | None:
    value = term.value
    while (node := term.graph.producers.get(value)) and isinstance(node.op, ops.Reshape):
        value = node.inputs[0]
    if isinstance(value, Parameter):
        return value
    return node.op if node and isinstance(node.op, ops.Constant) else None


def _sizes(term: Term) -> tuple[int, ...]:
    return tuple(map(known, term.shape))
