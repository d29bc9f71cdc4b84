"""The fused recurrent operators, written out as a `Scan`. This defines them, and serves where a target has no like."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from netbrew.errors import Origin
from netbrew.graph import ops
from netbrew.graph.builder import GraphBuilder
from netbrew.graph.loops import Loop
from netbrew.graph.model import Value
from netbrew.graph.ops.recurrent import GRU, LSTM, Activation, Recurrent
from netbrew.graph.types import known

_Add: TypeAlias = Callable[..., Value]

_CHAINS: dict[Activation, tuple[ops.Op, ...]] = {
    "elu": (ops.Elu(),),
    "hard_sigmoid": (ops.Affine(0.2, 0.5), ops.Clip(0.0, 1.0)),
    "linear": (),
    "relu": (ops.Relu(),),
    "selu": (ops.Elu(1.6732632423543772), ops.Affine(1.0507009873554805)),
    "sigmoid": (ops.Sigmoid(),),
    "softplus": (ops.Softplus(),),
    "tanh": (ops.Tanh(),),
}


def as_scan(builder: GraphBuilder, op: Recurrent, inputs: Sequence[Value], origin: Origin) -> tuple[Value, ...]:
    """Add nodes to `builder` that give the operator's outputs."""
    operands, outside = op.split(inputs), partial(builder.add, origin=origin)
    kernel, recurrent, *biases = operands.weights
    units = known(recurrent.shape[0])
    if biases and biases[0].rank == 2:
        biases = [outside(ops.Reshape(0, 1, ()), outside(ops.Slice(0, row, row + 1), biases[0])) for row in (0, 1)]
    projected = outside(ops.Dense(), operands.x, kernel, *biases[:1])
    loop = Loop(builder, projected, origin, reverse=op.reverse)
    add, x = partial(loop.add, origin=origin), loop.step(projected)
    states = [loop.state(first) for first in operands.first_states]
    states = states or [loop.state(0.0, (units,)) for _ in range(op.states)]
    if isinstance(op, LSTM):
        following = _lstm(add, op, x, states, recurrent)
    elif isinstance(op, GRU) and op.reset_after:
        following = [_gru_reset_after(add, op, x, states[0], [recurrent, *biases[1:]])]
    elif isinstance(op, GRU):
        following = [_gru(add, op, x, states[0], _parts(outside, recurrent, 3))]
    else:
        following = [_activate(add, op.activation, add(ops.Add(), x, add(ops.Dense(), states[0], recurrent)))]
    if operands.mask:
        if operands.first_states:  # what a masked step repeats is then not h from the start
            states, following = [*states, loop.state(0.0, (units,))], [*following, following[0]]
        counts = add(ops.Reshape(1, 1, (1,)), loop.step(operands.mask))
        following = [_mix(add, counts, new, old) for new, old in zip(following, states, strict=True)]
    for state, value in zip(states, following, strict=True):
        loop.feed(state, value)
    last, (sequence,) = loop.close(following[-1 if len(states) > op.states else 0])
    return (sequence, *last[: op.states])


def _lstm(add: _Add, op: LSTM, x: Value, states: Sequence[Value], recurrent: Value) -> list[Value]:
    hidden, cell = states
    admit, retain, candidate, show = _parts(add, add(ops.Add(), x, add(ops.Dense(), hidden, recurrent)), 4)
    admit, retain, show = (_activate(add, op.gate_activation, gate) for gate in (admit, retain, show))
    admitted = add(ops.Multiply(), admit, _activate(add, op.activation, candidate))
    cell = add(ops.Add(), add(ops.Multiply(), retain, cell), admitted)
    return [add(ops.Multiply(), show, _activate(add, op.activation, cell)), cell]


def _gru(add: _Add, op: GRU, x: Value, hidden: Value, kernels: Sequence[Value]) -> Value:
    inputs = _parts(add, x, 3)

    def gate(at: int, activation: Activation, state: Value) -> Value:
        return _activate(add, activation, add(ops.Add(), inputs[at], add(ops.Dense(), state, kernels[at])))

    update, reset = (gate(at, op.gate_activation, hidden) for at in (0, 1))
    return _mix(add, update, hidden, gate(2, op.activation, add(ops.Multiply(), reset, hidden)))


def _gru_reset_after(add: _Add, op: GRU, x: Value, hidden: Value, weights: Sequence[Value]) -> Value:
    inputs, past = _parts(add, x, 3), _parts(add, add(ops.Dense(), hidden, *weights), 3)
    update, reset = (_activate(add, op.gate_activation, add(ops.Add(), inputs[at], past[at])) for at in (0, 1))
    candidate = _activate(add, op.activation, add(ops.Add(), inputs[2], add(ops.Multiply(), reset, past[2])))
    return _mix(add, update, hidden, candidate)


def _parts(add: _Add, x: Value, count: int) -> list[Value]:
    size = known(x.shape[1]) // count
    return [add(ops.Slice(1, at * size, (at + 1) * size), x) for at in range(count)]


def _mix(add: _Add, share: Value, first: Value, second: Value) -> Value:
    rest = add(ops.Affine(-1.0, 1.0), share)
    return add(ops.Add(), add(ops.Multiply(), share, first), add(ops.Multiply(), rest, second))


def _activate(add: _Add, activation: Activation, x: Value) -> Value:
    if activation == "softsign":
        return add(ops.Divide(), x, add(ops.Affine(shift=1.0), add(ops.Abs(), x)))
    for op in _CHAINS[activation]:
        x = add(op, x)
    return x
