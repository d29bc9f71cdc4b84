"""LSTM and RNN, unrolled over axis 0 as in Caffe. `cont` multiplies the old state, so 0 starts a new sequence."""

from collections.abc import Iterator

from netbrew.formats.caffe.layer import Layer, register, require
from netbrew.graph import Value, ops
from netbrew.graph.types import expect, known

_TIMES = ops.Dense(transposed=True)


@register("LSTM", bottoms=(2, 5), tops=(1, 3))
def lstm(layer: Layer, x: Value, cont: Value, *more: Value) -> list[Value]:
    spec = layer.message.recurrent_param
    units = spec.num_output
    static, (hidden, cell) = _inputs(layer, x, cont, more, states=2)
    projected = _project(layer, x, static, 4 * units)
    recurrent = layer.blob((4 * units, units), spec.weight_filler)
    outputs = []
    for step, keep in _steps(layer, projected, cont):
        gates = layer.add(ops.Add(), step, layer.add(_TIMES, layer.add(ops.Scale(0), hidden, keep), recurrent))
        admit, retain, show, candidate = (
            layer.add(activation, layer.add(ops.Slice(2, at * units, (at + 1) * units), gates))
            for at, activation in enumerate([ops.Sigmoid(), ops.Sigmoid(), ops.Sigmoid(), ops.Tanh()])
        )
        kept = layer.add(ops.Multiply(), retain, layer.add(ops.Scale(0), cell, keep))
        cell = layer.add(ops.Add(), kept, layer.add(ops.Multiply(), admit, candidate))
        hidden = layer.add(ops.Multiply(), show, layer.add(ops.Tanh(), cell))
        outputs.append(hidden)
    return [layer.add(ops.Concat(0), *outputs), *([hidden, cell] if spec.expose_hidden else [])]


@register("RNN", bottoms=(2, 4), tops=(1, 2))
def rnn(layer: Layer, x: Value, cont: Value, *more: Value) -> list[Value]:
    spec = layer.message.recurrent_param
    units = spec.num_output
    static, (hidden,) = _inputs(layer, x, cont, more, states=1)
    projected = _project(layer, x, static, units)
    recurrent = layer.blob((units, units), spec.weight_filler)
    states = []
    for step, keep in _steps(layer, projected, cont):
        total = layer.add(ops.Add(), step, layer.add(_TIMES, layer.add(ops.Scale(0), hidden, keep), recurrent))
        hidden = layer.add(ops.Tanh(), total)
        states.append(hidden)
    blobs = layer.blob((units, units), spec.weight_filler), layer.blob((units,), spec.bias_filler)
    y = layer.add(ops.Tanh(), layer.add(_TIMES, layer.add(ops.Concat(0), *states), *blobs))
    return [y, hidden] if spec.expose_hidden else [y]


def _inputs(
    layer: Layer, x: Value, cont: Value, more: tuple[Value, ...], states: int
) -> tuple[Value | None, list[Value]]:
    """The static input, if there is one, and the first states."""
    spec = layer.message.recurrent_param
    exposed = states if spec.expose_hidden else 0
    require(spec.num_output, "num_output is missing")
    require(x.rank >= 3, f"the input must be steps x streams x features, but is {x.type}")
    require(len(more) - exposed in (0, 1), f"takes {2 + exposed} bottoms, and one more for a static input")
    require(len(layer.message.top) == 1 + exposed, f"needs {1 + exposed} tops; expose_hidden adds one for each state")
    expect("the second bottom", cont.type, x.shape[:2])
    shape = (1, known(x.shape[1]), spec.num_output)
    first = list(more[-states:]) if exposed else [layer.add(ops.Constant((0.0,), shape))] * states
    for state in first:
        expect("a state", state.type, shape)
    return more[0] if len(more) > exposed else None, first


def _project(layer: Layer, x: Value, static: Value | None, width: int) -> Value:
    """The inputs' part of all steps at once."""
    spec, rows = layer.message.recurrent_param, layer.flatten(x, 2)
    weights = layer.blob((width, rows.shape[2]), spec.weight_filler)
    projected = layer.add(_TIMES, rows, weights, layer.blob((width,), spec.bias_filler))
    if static is None:
        return projected
    static = layer.flatten(static, 1)
    constant_part = layer.add(_TIMES, static, layer.blob((width, static.shape[1]), spec.weight_filler))
    return layer.add(ops.Shift(1), projected, constant_part)


def _steps(layer: Layer, projected: Value, cont: Value) -> Iterator[tuple[Value, Value]]:
    for time in range(known(projected.shape[0])):
        yield layer.add(ops.Slice(0, time, time + 1), projected), layer.add(ops.Slice(0, time, time + 1), cont)
