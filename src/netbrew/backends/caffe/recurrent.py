"""LSTM and RNN, which are unrolled in the graph."""

from dataclasses import dataclass
from itertools import pairwise

from netbrew.backends.caffe.raising import Raiser, pattern
from netbrew.backends.caffe.terms import Term, unflattened
from netbrew.graph import ops


@dataclass(frozen=True)
class _Step:
    shared: tuple[Term, Term, Term]
    """The same in every step: the projected inputs, `cont`, and the recurrent weights."""
    before: list[Term]
    after: list[Term]
    """The states."""


@pattern("LSTM")
def lstm(raiser: Raiser, term: Term) -> Term | None:
    if term.op != ops.Concat(0):
        return None
    return _layer(raiser, "LSTM", [_lstm_step(hidden, time) for time, hidden in enumerate(term.inputs)])


@pattern("RNN")
def rnn(raiser: Raiser, term: Term) -> Term | None:
    match term:
        case Term(ops.Tanh(), [Term(ops.Dense(True), [Term(ops.Concat(0), states), weights, bias])]):
            steps = [
                _step(hidden.inputs[0], time, [], [hidden]) if hidden.op == ops.Tanh() else None
                for time, hidden in enumerate(states)
            ]
            return _layer(raiser, "RNN", steps, weights, bias)
    return None


def _lstm_step(hidden: Term, time: int) -> _Step | None:
    match hidden:
        case Term(ops.Multiply(), [show, Term(ops.Tanh(), [Term(ops.Add(), [kept, added]) as cell])]):
            match kept, added:
                case Term(ops.Multiply(), [retain, Term(ops.Scale(0), [old, _])]), Term(ops.Multiply(), [admit, new]):
                    sums = {_gate(gate, at) for at, gate in enumerate([admit, retain, show, new])}
                    if len(sums) == 1 and (total := sums.pop()):
                        return _step(total, time, [old], [hidden, cell])
    return None


def _gate(gate: Term, position: int) -> Term | None:
    """The sums of all four gates, if this is the one at that position in them."""
    match gate:
        case Term(activation, [Term(ops.Slice(2, start, stop), [total])]) if start == position * (stop - start):
            return total if activation == (ops.Tanh() if position == 3 else ops.Sigmoid()) else None
    return None


def _step(total: Term, time: int, more_before: list[Term], after: list[Term]) -> _Step | None:
    match total:
        case Term(ops.Add(), [now, Term(ops.Dense(True), [Term(ops.Scale(0), [hidden, keep]), weights])]):
            if now.op == keep.op == ops.Slice(0, time, time + 1):
                return _Step((now.inputs[0], keep.inputs[0], weights), [hidden, *more_before], after)
    return None


def _layer(raiser: Raiser, kind: str, found: list[_Step | None], *last_blobs: Term) -> Term | None:
    steps = [step for step in found if step]
    if len(steps) < len(found) or any((a.shared, a.after) != (b.shared, b.before) for a, b in pairwise(steps)):
        return None
    (projected, cont, recurrent), first, last = steps[0].shared, steps[0].before, steps[-1].after
    static, static_weights = [], []
    match projected:
        case Term(ops.Shift(1), [rest, Term(ops.Dense(True), [rows, weights])]):
            projected, static, static_weights = rest, [unflattened(rows)], [weights]
    match projected:
        case Term(ops.Dense(True), [rows, weights, bias]) if rows.shape[0] == len(steps):
            is_exposed = not all(isinstance(state.op, ops.Constant) and not any(state.op.values) for state in first)
            blobs = raiser.blobs(weights, bias, *static_weights, recurrent, *last_blobs)
            fillers = {"weight_filler": blobs[0].filler(), "bias_filler": blobs[1].filler()}
            return raiser.add(
                kind,
                unflattened(rows),
                cont,
                *static,
                *(first if is_exposed else []),
                tops=[raiser.term, *(last if is_exposed else [])],
                blobs=blobs,
                recurrent_param={"num_output": recurrent.shape[1], "expose_hidden": is_exposed} | fillers,
            )
    return None
