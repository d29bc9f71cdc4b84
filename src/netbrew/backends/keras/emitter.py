"""Walk a graph and emit `keras.ops` for it, on real tensors or on symbolic ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

import numpy as np
from keras import ops as K

from netbrew.backends.keras.orders import Order, between, source_order
from netbrew.graph import Array, Graph, Node, Op, Parameter, Value, ops

Tensor: TypeAlias = Any
Rule: TypeAlias = Callable[["Emitter", Any, Node], None]
R = TypeVar("R", bound=Rule)

RULES: dict[type[Op], Rule] = {}

_MOST_CONVOLUTIONS = 32


def rule(*op_types: type[Op]) -> Callable[[R], R]:
    def decorate(function: R) -> R:
        RULES.update(dict.fromkeys(op_types, function))
        return function

    return decorate


@dataclass(frozen=True)
class Sliding:
    """A window in the terms that TensorFlow has kernels for."""

    strides: tuple[int, ...]
    padding: str
    dilation: tuple[int, ...]


class Emitter(ABC):
    """Holds each value in the order in which it was made, and transposes only for a rule that needs another.

    The abstract methods are the work that has weights or randomness, for which Keras has layers.
    """

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self._held: dict[Value, dict[Order, Tensor]] = {}

    def emit(self) -> None:
        for node in self.graph.nodes:
            if node.outputs[0] not in self._held:  # else it was fused into an earlier node
                self.emit_node(node)

    def emit_node(self, node: Node) -> None:
        RULES[type(node.op)](self, node.op, node)

    def put(self, value: Value, tensor: Tensor, order: Order | None = None) -> None:
        self._held[value] = {source_order(value.rank) if order is None else order: tensor}

    def as_needed(self, tensor: Tensor) -> Tensor:
        """In the precision in which the current node is worked out."""
        return tensor

    def held(self, value: Value) -> tuple[Tensor, Order]:
        tensor, order = self.stored(value)
        return self.as_needed(tensor), order

    def stored(self, value: Value) -> tuple[Tensor, Order]:
        if isinstance(value, Parameter) and value not in self._held:
            self.put(value, *self.parameter(value))
        order, tensor = next(iter(self._held[value].items()))
        return tensor, order

    def get(self, value: Value, order: Order | None = None) -> Tensor:
        """The value in `order`, or else in its source's."""
        order = source_order(value.rank) if order is None else order
        tensor, held = self.stored(value)
        if order not in self._held[value]:
            self._held[value][order] = K.transpose(tensor, between(held, order))
        return self.as_needed(self._held[value][order])

    def scale_after(self, node: Node, axis: int) -> Node | None:
        """The learned scale that alone reads a normalisation, so that the two can be one."""
        value = node.outputs[0]
        match self.graph.readers.get(value, []):
            case [Node(ops.Scale(scale_axis), (_, *operands)) as scale] if value not in self.graph.results:
                learned = all(isinstance(operand, Parameter) and operand.rank == 1 for operand in operands)
                return scale if learned and scale_axis == axis else None
        return None

    @abstractmethod
    def parameter(self, parameter: Parameter) -> tuple[Tensor, Order]: ...

    @abstractmethod
    def constant(self, array: Array) -> Tensor: ...

    @abstractmethod
    def random(self, op: ops.Random, node: Node) -> Tensor: ...

    @abstractmethod
    def noise(self, node: Node, like: Tensor) -> Tensor: ...

    @abstractmethod
    def keras_layer(self, op: ops.KerasLayer, node: Node, inputs: list[Tensor]) -> list[Tensor]: ...

    @abstractmethod
    def dropout(self, op: ops.Dropout, node: Node, x: Tensor) -> Tensor: ...

    @abstractmethod
    def dense(self, node: Node, x: Tensor) -> Tensor: ...

    @abstractmethod
    def conv(self, op: ops.Conv, node: Node, x: Tensor, sliding: Sliding) -> Tensor:
        """x has its channels last. Strides and dilation are never both above 1."""

    @abstractmethod
    def conv_transpose(self, op: ops.ConvTranspose, node: Node, x: Tensor, sliding: Sliding) -> Tensor:
        """As `conv`. Nothing is cut from the result."""

    def normalize(self, op: ops.Normalize, node: Node, x: Tensor, scale: Node | None) -> Tensor:
        """x has the normalised axis last."""
        return self.standardize(x, *self.statistics(node), op.epsilon, scale)

    def statistics(self, node: Node) -> tuple[Tensor, Tensor]:
        """The mean and the variance by which a `Normalize` works."""
        mean, variance, *counts = map(self.get, node.inputs[1:])
        for count in counts:
            share = K.divide_no_nan(K.ones_like(count), count)
            mean, variance = mean * share, variance * share
        return mean, variance

    def batch_normalize(
        self, op: ops.BatchNormalize, node: Node, x: Tensor, scale: Node | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """x has the normalised axis last."""
        axes = list(range(len(x.shape) - 1))
        mean, variance = K.mean(x, axes), K.var(x, axes)
        count = K.sum(K.ones_like(x), axes)
        unbiased = variance * count / K.maximum(count - 1, 1)
        return self.standardize(x, mean, variance, op.epsilon, scale), K.stop_gradient(mean), K.stop_gradient(unbiased)

    def standardize(self, x: Tensor, mean: Tensor, variance: Tensor, epsilon: float, scale: Node | None) -> Tensor:
        factor = K.rsqrt(variance + epsilon)
        operands = [self.get(operand) for operand in scale.inputs[1:]] if scale else []
        y = (x - mean) * (factor * operands[0] if operands else factor)
        return y + operands[1] if len(operands) > 1 else y

    def stock_layer(
        self,
        kind: Callable[..., Any],
        node: Node,
        values: Sequence[Value],
        arrange: Callable[[Array], Array],
        shape: Any,
        **settings: Any,
    ) -> Any:
        """A built Keras layer that holds these values, each through `arrange`; None if no layer can."""
        return None

    def take(self, table: Tensor, indices: Tensor) -> Tensor:
        return K.take(table, indices, axis=0)


def is_depthwise(op: ops.Conv, channels: int, sliding: Sliding) -> bool:
    """Whether TensorFlow's depthwise kernel can do the work."""
    plain = len(sliding.strides) == 2 and len(set(sliding.strides)) == 1
    return plain and 1 < op.groups == channels


def by_group(convolve: Callable[[Tensor, Tensor], Tensor], x: Tensor, kernel: Tensor, groups: int) -> Tensor:
    """A grouped convolution from plain ones: TensorFlow's own has no gradient on a CPU."""
    # Hundreds of small convolutions take seconds to build. Neighbours become one, with zeros between their kernels.
    parts = max(count for count in range(1, _MOST_CONVOLUTIONS + 1) if groups % count == 0)
    if (merged := groups // parts) > 1:
        rows, columns = kernel.shape[-2:]
        own = np.equal.outer(np.arange(merged * rows) // rows, np.arange(columns) // (columns // groups) % merged)
        kernel = K.concatenate([kernel] * merged, -2) * K.cast(own, kernel.dtype)
    if parts == 1:
        return convolve(x, kernel)
    return K.concatenate(list(map(convolve, K.split(x, parts, -1), K.split(kernel, parts, -1))), -1)
