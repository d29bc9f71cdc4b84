"""Activations, matrix products, and sums and products of whole blobs."""

from math import exp
from typing import Any

from netbrew.backends.caffe.raising import Raiser, pattern, require, rule, weights_and_bias
from netbrew.backends.caffe.terms import Term, squared, unflattened, unscaled
from netbrew.graph import Op, ops
from netbrew.graph.types import agree
from netbrew.schemas import caffe_pb2 as pb

_ONE_SHAPE = "Eltwise needs bottoms of one shape"


def _register_plain(kind: type[Op], layer_type: str) -> None:
    rule(kind, layer_type)(lambda raiser, op, x: raiser.add(layer_type, x))


_register_plain(ops.Abs, "AbsVal")
_register_plain(ops.Sigmoid, "Sigmoid")
_register_plain(ops.Softplus, "BNLL")
_register_plain(ops.Tanh, "TanH")


@rule(ops.Relu, "ReLU")
def relu(raiser: Raiser, op: ops.Relu, x: Term) -> None:
    raiser.add("ReLU", x, relu_param={"negative_slope": op.slope})


@rule(ops.Elu, "ELU")
def elu(raiser: Raiser, op: ops.Elu, x: Term) -> None:
    raiser.add("ELU", x, elu_param={"alpha": op.alpha})


@rule(ops.Step, "Threshold")
def step(raiser: Raiser, op: ops.Step, x: Term) -> None:
    raiser.add("Threshold", x, threshold_param={"threshold": op.threshold})


@rule(ops.Dropout, "Dropout")
def dropout(raiser: Raiser, op: ops.Dropout, x: Term, *rate: Term) -> None:
    require(not rate, "Dropout's ratio is fixed, and this one changes during training")
    raiser.add("Dropout", x, phase=pb.TRAIN, dropout_param={"dropout_ratio": op.rate})


@rule(ops.StopGradient, "propagate_down")
def stop_gradient(raiser: Raiser, op: ops.StopGradient, x: Term) -> None:
    raiser.add("Power", x, propagate_down=[False])


@rule(ops.Softmax, "Softmax")
def softmax(raiser: Raiser, op: ops.Softmax, x: Term) -> None:
    raiser.add("Softmax", x, softmax_param={"axis": op.axis})


@rule(ops.Affine, "Power")
def affine(raiser: Raiser, op: ops.Affine, x: Term) -> None:
    if isinstance(x.op, ops.Log) and not op.shift and abs(op.scale) > 1 / 80:
        logarithm(raiser, x.op, x.inputs[0], base=exp(1 / op.scale))
    elif isinstance(x.op, ops.Reduce) and not op.shift:
        reduction(raiser, x.op, x.inputs[0], coefficient=op.scale)
    elif isinstance(x.op, ops.Random):
        random(raiser, x.op, op.scale, op.shift)
    else:
        raiser.add("Power", x, power_param={"scale": op.scale, "shift": op.shift})


@rule(ops.Power, "Power")
def power(raiser: Raiser, op: ops.Power, x: Term) -> None:
    x, scale, shift = unscaled(x)
    raiser.add("Power", x, power_param={"power": op.exponent, "scale": scale, "shift": shift})


@rule(ops.Exp, "Exp")
def exponential(raiser: Raiser, op: ops.Exp, x: Term) -> None:
    x, scale, shift = unscaled(x)
    raiser.add("Exp", x, exp_param={"scale": scale, "shift": shift})


@rule(ops.Log, "Log")
def logarithm(raiser: Raiser, op: ops.Log, x: Term, base: float = -1) -> None:
    x, scale, shift = unscaled(x)
    raiser.add("Log", x, log_param={"base": base, "scale": scale, "shift": shift})


@rule(ops.Random, "DummyData")
def random(raiser: Raiser, op: ops.Random, scale: float = 1, shift: float = 0) -> None:
    filler: dict[str, Any] = {"type": "gaussian", "mean": shift, "std": abs(scale)}
    if op.distribution == "uniform":
        filler = {"type": "uniform", "min": min(shift, shift + scale), "max": max(shift, shift + scale)}
    raiser.add("DummyData", dummy_data_param={"shape": [{"dim": op.shape}], "data_filler": [filler]})


@rule(ops.Clip, "Eltwise, Power")
def clip(raiser: Raiser, op: ops.Clip, x: Term) -> None:
    """Caffe 1.0 has no Clip. The upper bound is a lower bound on -x."""

    def at_least(y: Term, bound: float | None) -> Term:
        if bound is None:
            return y
        floor = raiser.step("Power", y, power_param={"scale": 0, "shift": bound})
        return raiser.step("Eltwise", floor, y, eltwise_param={"operation": "MAX"})

    negated = raiser.step("Power", at_least(x, op.low), power_param={"scale": -1})
    raiser.add("Power", at_least(negated, None if op.high is None else -op.high), power_param={"scale": -1})


@rule(ops.Reduce, "Reduction, over the last axes")
def reduction(raiser: Raiser, op: ops.Reduce, x: Term, coefficient: float = 1) -> None:
    if not op.axes:
        raiser.add("Power", x, power_param={"scale": coefficient})
        return
    require(op.function != "max", "Reduction has no maximum")
    axis, operation = x.rank - len(op.axes), op.function.upper()
    require(min(op.axes) == axis, "Reduction works on the last axes only")
    if op.function == "sum" and (squared(x) or isinstance(x.op, ops.Abs)):
        operation, x = "SUMSQ" if squared(x) else "ASUM", x.inputs[0]
    raiser.add("Reduction", x, reduction_param={"operation": operation, "axis": axis, "coeff": coefficient})


@rule(ops.Dense, "InnerProduct")
def inner_product(raiser: Raiser, op: ops.Dense, rows: Term, *stored: Term) -> None:
    blobs = raiser.blobs(*stored)
    settings = {"num_output": raiser.term.shape[-1], "axis": rows.rank - 1, "transpose": not op.transposed}
    raiser.add("InnerProduct", unflattened(rows), blobs=blobs, inner_product_param=settings | weights_and_bias(blobs))


@pattern("Embed")
def embed(raiser: Raiser, term: Term) -> Term | None:
    bias = []
    match term:
        case Term(ops.Shift(axis), [rows, offset]) if (
            axis == term.rank - 1 and offset.rank and raiser.is_stored(offset)
        ):
            term, bias = rows, [offset]
    match term:
        case Term(ops.Take(), [table, indices]) if table.rank == 2 and raiser.is_stored(table):
            blobs = raiser.blobs(table, *bias)
            settings = {"input_dim": table.shape[0], "num_output": table.shape[1]}
            return raiser.add("Embed", indices, blobs=blobs, embed_param=settings | weights_and_bias(blobs))
    return None


@rule(ops.PRelu, "PReLU")
def prelu(raiser: Raiser, op: ops.PRelu, x: Term, slope: Term) -> None:
    require(x.rank > 1 and (not slope.rank or (op.axis, slope.rank) == (1, 1)), "PReLU has one slope, or one a channel")
    blobs = raiser.blobs(slope)
    raiser.add("PReLU", x, blobs=blobs, prelu_param={"channel_shared": not slope.rank, "filler": blobs[0].filler(0.25)})


@rule(ops.Scale, "Scale")
def scale(raiser: Raiser, op: ops.Scale, x: Term, factor: Term, *offset: Term) -> None:
    settings: dict[str, Any] = {"axis": op.axis, "bias_term": bool(offset)}
    blobs = raiser.blobs(*offset)
    if blobs:
        settings["bias_filler"] = blobs[0].filler()
    if raiser.is_stored(factor):
        blobs = raiser.blobs(factor) + blobs
        settings |= {"num_axes": factor.rank, "filler": blobs[0].filler(1)}
        raiser.add("Scale", x, blobs=blobs, scale_param=settings)
    else:
        raiser.add("Scale", x, factor, blobs=blobs, scale_param=settings)


@rule(ops.Shift, "Bias")
def shift(raiser: Raiser, op: ops.Shift, x: Term, offset: Term) -> None:
    if raiser.is_stored(offset):
        blobs = raiser.blobs(offset)
        settings = {"axis": op.axis, "num_axes": offset.rank, "filler": blobs[0].filler()}
        raiser.add("Bias", x, blobs=blobs, bias_param=settings)
    else:
        raiser.add("Bias", x, offset, bias_param={"axis": op.axis})


@rule(ops.Add, "Eltwise, Bias")
def add(raiser: Raiser, op: ops.Add, a: Term, b: Term) -> None:
    if not agree(a.shape, b.shape):
        axis, x, offset = _as_run(raiser, a, b)
        shift(raiser, ops.Shift(axis), x, offset)
        return
    terms = [(term, 1.0, 0.0) if unscaled(term)[2] else unscaled(term) for term in _operands(raiser.term)]
    coefficients = [coefficient for _, coefficient, _ in terms]
    settings = {"coeff": coefficients if set(coefficients) != {1} else None}
    raiser.add("Eltwise", *(term for term, _, _ in terms), eltwise_param=settings)


@rule(ops.Multiply, "Eltwise, Scale")
def multiply(raiser: Raiser, op: ops.Multiply, a: Term, b: Term) -> None:
    if agree(a.shape, b.shape):
        raiser.add("Eltwise", *_operands(raiser.term), eltwise_param={"operation": "PROD"})
    else:
        axis, x, factor = _as_run(raiser, a, b)
        scale(raiser, ops.Scale(axis), x, factor)


@rule(ops.Subtract, "Eltwise, for equal shapes")
def subtract(raiser: Raiser, op: ops.Subtract, a: Term, b: Term) -> None:
    require(agree(a.shape, b.shape), _ONE_SHAPE)
    raiser.add("Eltwise", a, b, eltwise_param={"coeff": [1, -1]})


@rule(ops.Divide, "Power and Eltwise, for equal shapes")
def divide(raiser: Raiser, op: ops.Divide, a: Term, b: Term) -> None:
    require(agree(a.shape, b.shape), _ONE_SHAPE)
    raiser.add("Eltwise", a, raiser.step("Power", b, power_param={"power": -1}), eltwise_param={"operation": "PROD"})


@rule(ops.Maximum, "Eltwise, for equal shapes")
def maximum(raiser: Raiser, op: ops.Maximum, a: Term, b: Term) -> None:
    require(agree(a.shape, b.shape), _ONE_SHAPE)
    first, second, *more = _operands(raiser.term)
    raiser.add("Eltwise", second, first, *more, eltwise_param={"operation": "MAX"})  # a tie goes to Caffe's second


def _operands(term: Term) -> list[Term]:
    """a, b and c, if the term is (a op b) op c."""
    op, later = term.op, []
    while term.op == op and agree(*(operand.shape for operand in term.inputs)):
        term, last = term.inputs
        later.append(last)
    return [term, *reversed(later)]


def _as_run(raiser: Raiser, a: Term, b: Term) -> tuple[int, Term, Term]:
    """An axis, the larger operand, and the other without the axes of size 1 at its ends: what Scale and Bias take."""
    x, other = (a, b) if a.shape == raiser.term.shape else (b, a)
    kept = [axis for axis, size in enumerate(other.shape) if size != 1]
    start, stop = (kept[0], kept[-1] + 1) if kept else (0, 0)
    run = other.shape[start:stop]
    require(
        x.shape == raiser.term.shape and x.shape[start:stop] == run,
        f"no layer combines {a.value.type} with {b.value.type}",
    )
    if other.rank:
        dims = [size if isinstance(size, int) else -1 for size in run]
        other = raiser.step("Reshape", other, shape=run, reshape_param={"shape": {"dim": dims}})
    return start, x, other
