"""The rules for operators that carry a state along the time axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from netbrew.backends.onnx.shaping import sliced
from netbrew.backends.onnx.writer import Operand, Writer, declaration, integers, rule
from netbrew.graph import Array, GraphBuilder, Value
from netbrew.graph.cells import as_scan
from netbrew.graph.loops import inline
from netbrew.graph.ops.recurrent import GRU, LSTM, Gated, Recurrent, Scan, SimpleRNN

_ACTIVATIONS = {"hard_sigmoid": "HardSigmoid", "relu": "Relu", "sigmoid": "Sigmoid", "tanh": "Tanh"}
"""ONNX's hard sigmoid has the slope 0.2 too."""


@rule(Scan)
def scan(writer: Writer, op: Scan, *inputs: Value) -> tuple[Operand, ...]:
    first, sequences, constants = op.split(inputs)
    builder = GraphBuilder()
    varying = [Value(value.type) for value in op.body.inputs.values()][: op.states + op.sequences]
    results = inline(builder, op.body, [*varying, *constants])
    with writer.collecting() as nodes:
        taken = [declaration(writer.declare(value), value) for value in varying]
        writer.write_all(builder.nodes)
        given = [declaration(writer.add("Identity", value), value) for value in results]
    batch = sliced(writer, writer.add("Shape", sequences[0]), 0, 0, 1)
    states = [
        writer.add("Expand", state, writer.add("Concat", batch, integers(*[1] * (state.rank - 1)), axis=0))
        for state in first
    ]
    settings: dict[str, Any] = {"body": helper.make_graph(nodes, "step", taken, given), "num_scan_inputs": op.sequences}
    for side, count in {"input": op.sequences, "output": len(results) - op.states}.items():
        if count:
            settings |= {f"scan_{side}_axes": [1] * count, f"scan_{side}_directions": [int(op.reverse)] * count}
    return tuple(writer.add_node("Scan", [*states, *sequences], len(results), **settings))


@rule(SimpleRNN, LSTM, GRU)
def fused(writer: Writer, op: Recurrent, *inputs: Value) -> tuple[Operand, ...]:
    operands = op.split(inputs)
    # ONNX's own operators have no mask, and runtimes have them for float32 alone.
    is_plain = not op.masked and operands.x.type.dtype == "float32" and set(operands.weights) <= writer.arrays.keys()
    if is_plain and isinstance(op, Gated) and {op.activation, op.gate_activation} <= _ACTIVATIONS.keys():
        return _namesake(writer, op, inputs)
    builder = GraphBuilder()
    results = as_scan(builder, op, inputs, writer.node.origin)
    writer.write_all(builder.nodes)
    return results


def _namesake(writer: Writer, op: Gated, inputs: Sequence[Value]) -> tuple[Operand, ...]:
    operands = op.split(inputs)
    kernel, recurrent, *biases = (_in_gate_order(op, writer.arrays[value]) for value in operands.weights)
    bias = np.zeros((2, kernel.shape[1]), kernel.dtype)
    for given in map(np.atleast_2d, biases):
        bias[: len(given)] = given
    activations = [op.gate_activation, *[op.activation] * op.states]
    sequence, *states = writer.add_node(
        type(op).__name__,
        [
            writer.transposed(operands.x, (1, 0, 2)),
            kernel.T[None],
            recurrent.T[None],
            bias.reshape(1, -1),
            "",
            *(writer.add("Unsqueeze", state, integers(0)) for state in operands.first_states),
        ],
        1 + op.states,
        hidden_size=len(recurrent),
        direction="reverse" if op.reverse else "forward",
        activations=[_ACTIVATIONS[name] for name in activations],
        **({"linear_before_reset": int(op.reset_after)} if isinstance(op, GRU) else {}),
    )
    by_row = writer.transposed(writer.add("Squeeze", sequence, integers(1)), (1, 0, 2))
    return (by_row, *(writer.add("Squeeze", state, integers(0)) for state in states))


def _in_gate_order(op: Gated, array: Array) -> Array:
    """ONNX's LSTM has input, output, forget, candidate."""
    gates = np.split(array, op.gates, -1)
    return np.concatenate([gates[at] for at in (0, 3, 1, 2)], -1) if isinstance(op, LSTM) else array
