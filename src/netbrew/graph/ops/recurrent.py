"""Operators that carry a state along the time axis. A sequence is (batch, time, ...)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Generic, Literal, TypeAlias, TypeVar

from netbrew.graph.ops.base import Op
from netbrew.graph.ops.elementwise import Dropout
from netbrew.graph.ops.shaping import Random
from netbrew.graph.types import ShapeError, TensorType, expect, known

if TYPE_CHECKING:
    from netbrew.graph.model import Graph

T = TypeVar("T")

Activation: TypeAlias = Literal[
    "elu", "hard_sigmoid", "linear", "relu", "selu", "sigmoid", "softplus", "softsign", "tanh"
]
"""`hard_sigmoid` is 0.2 * x + 0.5, held between 0 and 1."""


@dataclass(frozen=True)
class Scan(Op, name="scan"):
    """(*first states, *sequences, *constants): run `body` once a step. Gives the last states, then new sequences.

    The body's inputs are the states, one step of each sequence and the constants, among which are its weights. Its
    outputs are the next states, then one step of each new sequence. A first state of one row serves the whole batch.
    With `reverse` the last step comes first, and results still stand at their own steps.
    """

    body: "Graph"
    states: int
    sequences: int
    reverse: bool = False

    def split(self, inputs: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        end = self.states + self.sequences
        return inputs[: self.states], inputs[self.states : end], inputs[end:]

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        first, sequences, constants = self.split(inputs)
        taken, given = ([value.type for value in side.values()] for side in (self.body.inputs, self.body.outputs))
        if self.states < 0 or not sequences or len(taken) != len(inputs) or len(given) < max(self.states, 1):
            raise ShapeError("the loop's body does not match its inputs")
        if self.body.parameters or any(isinstance(node.op, Dropout | Random) for node in self.body.nodes):
            raise ShapeError("a loop over time cannot hold dropout, random numbers or weights of its own")
        batch, time = sequences[0].size(0), sequences[0].size(1)
        states, steps, fixed = self.split(taken)
        for start, state, following in zip(first, states, given, strict=False):
            expect("a first state", start, (1 if start.size(0) == 1 else batch, *state.shape[1:]))
            expect("the next state", following, (batch, *state.shape[1:]))
        for sequence, step in zip(sequences, steps, strict=True):
            expect("a sequence", sequence, (batch, time, *step.shape[1:]))
        for constant, inner in zip(constants, fixed, strict=True):
            expect("a constant of the loop", constant, inner.shape)
        for result in given[self.states :]:
            expect("a step's result", result, (batch, *result.shape[1:]))
        return (*states, *(result.with_axis(0, batch, time) for result in given[self.states :]))


@dataclass(frozen=True)
class Operands(Generic[T]):
    x: T
    weights: Sequence[T]
    """The kernel, the recurrent kernel, and the bias if there is one."""
    mask: T | None
    first_states: Sequence[T]


@dataclass(frozen=True)
class Recurrent(Op):
    """(x, kernel, recurrent kernel[, bias][, mask][, *first states]): gives h at every step, then the last states.

    Kernels are (in, gates * units). States start at 0 unless they are given. Where the mask, (batch, time), is 0, the
    states are kept and the step gives what the one before gave, or 0. `reverse` is as in `Scan`.
    """

    gates: ClassVar[int] = 1
    states: ClassVar[int] = 1

    activation: Activation = "tanh"
    use_bias: bool = True
    masked: bool = False
    reverse: bool = False

    def split(self, inputs: Sequence[T]) -> Operands[T]:
        end = 3 + self.use_bias
        return Operands(inputs[0], inputs[1:end], inputs[end] if self.masked else None, inputs[end + self.masked :])

    def bias_shape(self, units: int) -> tuple[int, ...]:
        return (self.gates * units,)

    def infer(self, *inputs: TensorType) -> tuple[TensorType, ...]:
        if len(inputs) - 3 - self.use_bias - self.masked not in (0, self.states):
            raise ShapeError(f"takes {self.states} first states, or none")
        operands = self.split(inputs)
        x, (kernel, recurrent, *biases) = operands.x, operands.weights
        if x.rank != 3:
            raise ShapeError(f"the input must be batch x steps x features, but is {x}")
        units = known(recurrent.size(0))
        expect("the kernel", kernel, (x.shape[2], self.gates * units))
        expect("the recurrent kernel", recurrent, (units, self.gates * units))
        for bias in biases:
            expect("the bias", bias, self.bias_shape(units))
        if operands.mask:
            expect("the mask", operands.mask, x.shape[:2])
        state = x.with_shape((x.shape[0], units))
        for first in operands.first_states:
            expect("a first state", first, state.shape)
        return (x.with_axis(2, units), *[state] * self.states)


@dataclass(frozen=True)
class SimpleRNN(Recurrent, name="simple_rnn"):
    """h = activation(x @ kernel + h @ recurrent kernel + bias)."""


@dataclass(frozen=True)
class Gated(Recurrent):
    gate_activation: Activation = "sigmoid"


@dataclass(frozen=True)
class LSTM(Gated, name="lstm"):
    """The gates are in the order input, forget, candidate, output. The states are h and c."""

    gates = 4
    states = 2


@dataclass(frozen=True)
class GRU(Gated, name="gru"):
    """The gates are in the order update, reset, candidate.

    With `reset_after`, the reset gate is applied after the recurrent product, whose bias is the second of two rows.
    """

    gates = 3

    reset_after: bool = False

    def bias_shape(self, units: int) -> tuple[int, ...]:
        return (2, 3 * units) if self.reset_after else (3 * units,)
