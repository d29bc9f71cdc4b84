"""The graph: values that are assigned once, and the nodes that compute them. Arrays live apart, as `Weights`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from netbrew.errors import Origin
from netbrew.graph.distributions import Initializer
from netbrew.graph.ops import Op
from netbrew.graph.types import Shape, TensorType

if TYPE_CHECKING:  # describing a net needs no NumPy, which is slow to import
    from numpy.typing import NDArray

    Array: TypeAlias = NDArray[Any]
else:
    Array = Any

Weights: TypeAlias = dict[str, Array]
"""Arrays by parameter name, in the source format's shapes and axis order."""


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor in a graph. Two values are equal only if they are the same object."""

    type: TensorType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return self.type.rank


@dataclass(frozen=True, eq=False)
class Parameter(Value):
    """A value whose array is kept between passes. Graphs share a parameter by using the same name."""

    name: str
    initializer: Initializer
    lr_mult: float = 1.0
    decay_mult: float = 1.0
    is_state: bool = False
    """Not learned by gradient: a running statistic, or a constant."""
    origin: Origin = field(default_factory=Origin)

    @property
    def shape(self) -> tuple[int, ...]:
        return cast(tuple[int, ...], self.type.shape)


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    origin: Origin
    """Its name is that of the source's layer, which several nodes may share."""


@dataclass(frozen=True)
class Loss:
    """A scalar that is added, times its weight, to what training minimises."""

    name: str
    value: Value
    weight: float


@dataclass(frozen=True)
class Head:
    """Scores that the net compares with a target, and the weight of that comparison in the loss: 0 for a metric."""

    scores: Value
    weight: float


@dataclass(frozen=True, eq=False)
class Graph:
    name: str
    inputs: Mapping[str, Value]
    parameters: tuple[Parameter, ...]
    """In the net's order, shared ones once."""
    nodes: tuple[Node, ...]
    """Each after those that it reads."""
    outputs: Mapping[str, Value]
    losses: tuple[Loss, ...] = ()
    metrics: Mapping[str, Value] = field(default_factory=dict)
    heads: tuple[Head, ...] = ()
    updates: Mapping[str, Value] = field(default_factory=dict)
    """By a state parameter's name, its value after a pass."""
    tensors: Mapping[str, Value] = field(default_factory=dict)
    """Every value that the source names."""
    layers: Mapping[str, tuple[Parameter, ...]] = field(default_factory=dict)
    """The parameters of each source layer that has some, shared ones too, in the order of its weights files."""
    batch_size: int | None = None
    """The size that the source states for the batch axis."""

    @cached_property
    def producers(self) -> Mapping[Value, Node]:
        return {value: node for node in self.nodes for value in node.outputs}

    @cached_property
    def readers(self) -> Mapping[Value, list[Node]]:
        readers: dict[Value, list[Node]] = {}
        for node in self.nodes:
            for value in node.inputs:
                readers.setdefault(value, []).append(node)
        return readers

    @cached_property
    def results(self) -> frozenset[Value]:
        """All that a pass hands back."""
        losses = (loss.value for loss in self.losses)
        return frozenset((*self.outputs.values(), *losses, *self.metrics.values(), *self.updates.values()))
