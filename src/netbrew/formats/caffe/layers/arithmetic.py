"""Matrix products, and sums and products of whole blobs."""

from functools import partial, reduce

from netbrew.formats.caffe.layer import MANY, Layer, register, require
from netbrew.graph import Shape, Value, ops
from netbrew.graph.types import agree


@register("InnerProduct")
def inner_product(layer: Layer, x: Value) -> Value:
    spec = layer.message.inner_product_param
    require(spec.num_output, "num_output is missing. DIGITS leaves it out of the last layer: there, pass --classes")
    rows = layer.flatten(x, layer.axis(x, spec.axis))
    shape = (rows.shape[-1], spec.num_output) if spec.transpose else (spec.num_output, rows.shape[-1])
    weights = layer.blob(shape, spec.weight_filler)
    bias = [layer.blob((spec.num_output,), spec.bias_filler)] if spec.bias_term else []
    return layer.add(ops.Dense(transposed=not spec.transpose), rows, weights, *bias)


@register("Embed")
def embed(layer: Layer, indices: Value) -> Value:
    spec = layer.message.embed_param
    require(spec.num_output and spec.input_dim, "embed_param needs num_output and input_dim")
    y = layer.add(ops.Take(), layer.blob((spec.input_dim, spec.num_output), spec.weight_filler), indices)
    if not spec.bias_term:
        return y
    return layer.add(ops.Shift(indices.rank), y, layer.blob((spec.num_output,), spec.bias_filler))


@register("Scale", bottoms=(1, 2))
def scale(layer: Layer, x: Value, factor: Value | None = None) -> Value:
    spec = layer.message.scale_param
    if factor is None:
        factor = layer.blob(_covered(layer, x, spec.axis, spec.num_axes), spec.filler if spec.HasField("filler") else 1)
    offset = [layer.blob(factor.shape, spec.bias_filler)] if spec.bias_term else []
    return layer.add(ops.Scale(layer.axis(x, spec.axis) if factor.rank else 0), x, factor, *offset)


@register("Bias", bottoms=(1, 2))
def bias(layer: Layer, x: Value, offset: Value | None = None) -> Value:
    spec = layer.message.bias_param
    offset = offset or layer.blob(_covered(layer, x, spec.axis, spec.num_axes), spec.filler)
    return layer.add(ops.Shift(layer.axis(x, spec.axis) if offset.rank else 0), x, offset)


def _covered(layer: Layer, x: Value, axis: int, count: int) -> Shape:
    rest = x.shape[layer.axis(x, axis) :]
    require(-1 <= count <= len(rest), f"an input of {x.type} does not have {count} axes from axis {axis} on")
    return rest if count == -1 else rest[:count]


@register("Eltwise", bottoms=(2, MANY))
def eltwise(layer: Layer, first: Value, second: Value, *more: Value) -> Value:
    spec, inputs = layer.message.eltwise_param, [first, second, *more]
    for name, x in zip(layer.message.bottom, inputs, strict=True):
        cause = f"its bottoms must have one shape, but {layer.message.bottom[0]} is {first.type} and {name} is {x.type}"
        require(agree(first.shape, x.shape), cause)
    require(len(spec.coeff) in (0, len(inputs)), f"has {len(spec.coeff)} coeff for {len(inputs)} bottoms")
    if spec.operation == spec.PROD:
        require(not spec.coeff, "coeff is for SUM only")
        return reduce(partial(layer.add, ops.Multiply()), inputs)
    if spec.operation == spec.MAX:  # of the first two, Caffe gives a tie to the second
        return reduce(partial(layer.add, ops.Maximum()), [second, first, *more])
    terms = [layer.affine(x, coeff) for x, coeff in zip(inputs, spec.coeff or [1.0] * len(inputs), strict=True)]
    return reduce(partial(layer.add, ops.Add()), terms)


@register("Reduction")
def reduction(layer: Layer, x: Value) -> Value:
    spec = layer.message.reduction_param
    axes = tuple(range(layer.axis(x, spec.axis), x.rank))
    if spec.operation in (spec.ASUM, spec.SUMSQ):
        x = layer.add(ops.Abs() if spec.operation == spec.ASUM else ops.Power(2), x)
    return layer.affine(layer.add(ops.Reduce("mean" if spec.operation == spec.MEAN else "sum", axes), x), spec.coeff)


@register("ArgMax")
def argmax(layer: Layer, x: Value) -> Value:
    spec = layer.message.argmax_param
    if spec.HasField("axis"):
        values, indices = layer.add_node(ops.TopK(layer.axis(x, spec.axis), spec.top_k, "last"), x)
        return values if spec.out_max_val else indices
    values, indices = layer.add_node(ops.TopK(1, spec.top_k, "last"), layer.flatten(x, 1))
    rows = ops.Reshape(1, 2, (1, spec.top_k, *(1,) * (x.rank - 3)))
    if not spec.out_max_val:
        return layer.add(rows, indices)
    return layer.add(ops.Concat(1), layer.add(rows, indices), layer.add(rows, values))
