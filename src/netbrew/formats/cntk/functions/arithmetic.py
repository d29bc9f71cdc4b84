"""Element-wise functions and matrix products."""

from itertools import zip_longest
from math import exp, prod
from typing import TypeAlias

from netbrew.formats.cntk.call import Call, Dims, Product, Tensor, register
from netbrew.formats.cntk.functions.leaves import stated_rows
from netbrew.graph import Op, Value, ops

Combining: TypeAlias = ops.Add | ops.Subtract | ops.Multiply

_LEAST_LOGARITHM = -85.1


def _register_unary(names: str, *steps: Op) -> None:
    @register(names, "x")
    def lower(call: Call) -> Tensor:
        x = call.node(0)
        value = x.value
        for op in steps:
            value = call.add(op, value)
        return x.holding(value)


_register_unary("Abs", ops.Abs())
_register_unary("Exp", ops.Exp())
_register_unary("Negate", ops.Affine(-1))
_register_unary("Reciprocal", ops.Power(-1))
_register_unary("RectifiedLinear ReLU", ops.Relu())
_register_unary("Sigmoid", ops.Sigmoid())
_register_unary("Sqrt", ops.Relu(), ops.Power(0.5))
_register_unary("Tanh", ops.Tanh())


def logarithm(call: Call, x: Value) -> Value:
    return call.add(ops.Log(), call.add(ops.Clip(low=exp(_LEAST_LOGARITHM)), x))


@register("Log", "x")
def log(call: Call) -> Tensor:
    x = call.node(0)
    return x.holding(logarithm(call, x.value))


@register("Softmax", "x")
@register("LogSoftmax", "x")
def softmax(call: Call) -> Tensor:
    x, kind = call.node(0), ops.Softmax if call.site.function == "Softmax" else ops.LogSoftmax
    return x.holding(call.add(kind(x.lead), call.flat(x)))


@register("Dropout", "x")
def dropout(call: Call) -> Tensor:
    x, rates = call.node(0), call.work.schedules.get("dropoutRate", ())
    if not call.work.training or not any(rates):
        return x.holding(x.value)
    if not all(0 <= rate < 1 for rate in rates):
        call.fail(f"dropoutRate must be from 0 up to 1; found {max(rates, key=abs)}")
    changing = [call.work.control("dropoutRate", call.site.origin)] if len(set(rates)) > 1 else []
    return x.holding(call.add(ops.Dropout(max(rates)), x.value, *changing))


def pair(call: Call) -> tuple[Tensor, Tensor]:
    """The first two arguments, of which either may take its sizes from the other."""
    if call.is_open(0):
        b = call.node(1)
        return call.node(0, b.dims), b
    a = call.node(0)
    return a, call.node(1, a.dims)


@register("Plus", "a b")
def plus(call: Call) -> Tensor:
    a, b = pair(call)
    for index, x, bias in ((0, a, b), (1, b, a)):
        if x.product and not bias.lead and call.source(index) in call.work.read_once:
            at, channels = x.product.bias_dim, x.dims[x.product.bias_dim]
            if bias.size == channels and _padded(bias.dims, at + 1)[at] == channels:
                inputs = (*x.product.inputs, call.flat(bias))
                return x.holding(call.builder.add(x.product.op, *inputs, origin=x.product.origin))
    return combine(call, ops.Add(), a, b)


@register("Minus", "a b")
def minus(call: Call) -> Tensor:
    return combine(call, ops.Subtract(), *pair(call))


@register("ElementTimes Scale RowElementTimes ColumnElementTimes DiagTimes", "a b")
def element_times(call: Call) -> Tensor:
    return combine(call, ops.Multiply(), *pair(call))


def combine(call: Call, op: Combining, a: Tensor, b: Tensor) -> Tensor:
    """Broadcasting aligns the first dimensions."""
    sizes = list(zip_longest(a.dims, b.dims, fillvalue=1))
    if any(first != second and 1 not in (first, second) for first, second in sizes):
        call.fail(f"cannot combine {a} with {b}")
    x, other = (b, a) if (a.lead, a.number is None, a.size) < (b.lead, b.number is None, b.size) else (a, b)
    dims = tuple(map(max, sizes))
    while len(dims) > len(x.dims) and dims[-1] == 1:  # [n x 1] weights leave a vector a vector
        dims = dims[:-1]
    signs = (1, 1) if not isinstance(op, ops.Subtract) else (1, -1) if x is a else (-1, 1)
    if other.number is not None:
        is_factor = isinstance(op, ops.Multiply)
        affine = ops.Affine(other.number) if is_factor else ops.Affine(signs[0], signs[1] * other.number)
        return x.holding(call.add(affine, x.value))
    if prod(dims) == 1 and not x.lead:
        return x.holding(call.add(op, call.shaped(a, ()), call.shaped(b, ())))
    varying = [at for at, size in enumerate(other.dims) if size > 1]
    run = slice(varying[0], varying[-1] + 1) if varying else slice(len(dims), len(dims))
    if x.lead > other.lead and dims == x.dims and other.dims[run] == dims[run]:
        operands = [call.shaped(x), call.shaped(other, dims[run])]
        signed = [
            each if sign > 0 else call.add(ops.Affine(-1), each) for each, sign in zip(operands, signs, strict=True)
        ]
        kind = ops.Scale if isinstance(op, ops.Multiply) else ops.Shift
        return x.holding(call.add(kind(x.lead + len(dims) - run.stop), *signed))
    operands = [call.shaped(each, _padded(each.dims, len(dims) + x.lead - each.lead)) for each in (a, b)]
    return x.holding(call.add(op, *operands), dims)


def _padded(dims: Dims, rank: int) -> Dims:
    return (*dims, *[1] * rank)[:rank]


@register("Times LookupTable", "weights x")
@register("TransposeTimes", "weights x")
def times(call: Call) -> Tensor:
    x, is_transposed = call.node(1), call.site.function == "TransposeTimes"
    rows = stated_rows(call)
    weights = call.node(0, (rows, *x.dims) if rows and not is_transposed else None)
    if weights.size == 1 == x.dims[0]:
        return combine(call, ops.Multiply(), weights, x)
    if weights.lead:
        call.fail("the first operand depends on the input; only weights can stand there")
    rows, columns = weights.dims[0], prod(weights.dims[1:])
    outputs, inputs = (columns, rows) if is_transposed else (rows, columns)
    covered = next((count for count in range(len(x.dims), 0, -1) if prod(x.dims[:count]) == inputs), None)
    if covered is None:
        call.fail(f"the weights are {weights}, so they take {inputs} values, but the input is {x}, which is {x.size}")
    op, operands = (
        ops.Dense(is_transposed),
        (call.shaped(x, (inputs, *x.dims[covered:])), call.shaped(weights, (rows, columns))),
    )
    product = Product(op, operands, call.site.origin, 0)
    return Tensor((outputs, *x.dims[covered:]), call.add(op, *operands), x.lead, product=product)
