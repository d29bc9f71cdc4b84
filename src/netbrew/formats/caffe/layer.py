"""What a layer's function works with, and the table of those functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from netbrew.errors import Origin
from netbrew.formats.caffe.parameters import Parameters
from netbrew.graph import GraphBuilder, Head, Op, Parameter, Shape, ShapeError, Size, TensorType, Value, ops
from netbrew.graph.types import UnknownSizeError, agree, known, product, show
from netbrew.schemas import caffe_pb2 as pb

MANY = 10**6


@dataclass
class Layer:
    """One layer while it is lowered to operators. A `ShapeError` raised meanwhile gets the layer's file and line."""

    message: pb.LayerParameter
    origin: Origin
    training: bool
    builder: GraphBuilder
    parameters: Parameters
    warnings: list[str]
    blobs: list[Parameter] = field(default_factory=list)
    has_unknown_blob: bool = False

    def add(self, op: Op, *inputs: Value) -> Value:
        return self.builder.add(op, *inputs, origin=self.origin)

    def add_node(self, op: Op, *inputs: Value) -> tuple[Value, ...]:
        return self.builder.add_node(op, *inputs, origin=self.origin).outputs

    def blob(self, shape: Sequence[Size], filler: pb.FillerParameter | float, *, is_state: bool = False) -> Value:
        """The layer's next blob, in the order of a caffemodel. A number stands for a constant filler."""
        if None in shape:  # the net can then be described, but not run
            self.has_unknown_blob = True
            return Value(TensorType(tuple(shape)))
        if not isinstance(filler, pb.FillerParameter):
            filler = pb.FillerParameter(value=filler)
        require(self.origin.name not in self.builder.layers, "a layer above has the same name, and both have weights")
        sizes = tuple(map(known, shape))
        self.blobs.append(self.parameters.get(self.message, self.origin, len(self.blobs), sizes, filler, is_state))
        return self.reshape(self.blobs[-1], sizes)

    def update(self, state: Value, new: Value) -> None:
        """Give a state blob its value after the pass."""
        if isinstance(state, Parameter):
            self.builder.updates[state.name] = new

    def latest(self, state: Value) -> Value:
        """A state blob as the layers above, which may share it, have left it."""
        return self.builder.updates.get(state.name, state) if isinstance(state, Parameter) else state

    def head(self, scores: Value, weight: float) -> None:
        self.builder.heads.append(Head(scores, weight))

    def warn(self, text: str) -> None:
        self.warnings.append(self.origin.describe(text))

    def axis(self, x: Value, axis: int) -> int:
        """Caffe counts a negative axis from the end."""
        if not -x.rank <= axis < x.rank:
            raise ShapeError(f"an input of {x.type} has no axis {axis}")
        return axis % x.rank

    def constant(self, number: float) -> Value:
        return self.add(ops.Constant((number,)))

    def affine(self, x: Value, scale: float = 1.0, shift: float = 0.0) -> Value:
        return x if (scale, shift) == (1, 0) else self.add(ops.Affine(scale, shift), x)

    def sum(self, x: Value, start: int = 0) -> Value:
        """The sum over the axes from `start` on."""
        return self.add(ops.Reduce("sum", tuple(range(start, x.rank))), x) if start < x.rank else x

    def flatten(self, x: Value, start: int, stop: int | None = None) -> Value:
        stop = x.rank if stop is None else stop
        return x if stop == start + 1 else self.add(ops.Reshape(start, stop, (-1,)), x)

    def reshape(self, x: Value, shape: Shape, what: str = "the input") -> Value:
        """The same values in another shape, which may have the batch axis in it."""
        if agree(x.shape, shape):
            return x
        if not agree([product(x.shape)], [product(shape)]):
            raise ShapeError(f"{what} must have as many values as {show(shape)}, but is {x.type}")
        same = [a == b for a, b in zip(x.shape, shape, strict=False)]
        start = [*same, False].index(False)
        sizes = tuple(size if isinstance(size, int) else -1 for size in shape[start:])
        if sizes.count(-1) > 1:
            raise UnknownSizeError(f"cannot reshape {x.type} to {show(shape)}")
        return self.add(ops.Reshape(start, x.rank, sizes), x)


Lowering: TypeAlias = Callable[..., Value | Sequence[Value]]
"""Called with the `Layer` and its bottoms. Returns its tops."""
F = TypeVar("F", bound=Lowering)


@dataclass(frozen=True)
class LayerType:
    lower: Lowering
    bottoms: tuple[int, int] = (0, MANY)
    """The fewest and the most."""
    tops: tuple[int, int] = (0, MANY)
    is_loss: bool = False
    """The first top has a loss weight of 1 unless one is stated, and needs no name."""
    is_view: bool = False
    """In Caffe the tops share the bottom's memory, so work in place on one changes all."""


LAYER_TYPES: dict[str, LayerType] = {}


def register(
    name: str,
    *,
    bottoms: int | tuple[int, int] = 1,
    tops: int | tuple[int, int] = 1,
    is_loss: bool = False,
    is_view: bool = False,
) -> Callable[[F], F]:
    def decorate(lower: F) -> F:
        bottom_range, top_range = ((n, n) if isinstance(n, int) else n for n in (bottoms, tops))
        LAYER_TYPES[name] = LayerType(lower, bottom_range, top_range, is_loss, is_view)
        return lower

    return decorate


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ShapeError(otherwise)
