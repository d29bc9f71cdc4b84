"""Layers that work on each value alone, and Softmax."""

from math import log

from netbrew.formats.caffe.layer import Layer, register, require
from netbrew.graph import Op, Value, ops


def _register_plain(name: str, op: Op) -> None:
    register(name)(lambda layer, x: layer.add(op, x))


_register_plain("AbsVal", ops.Abs())
_register_plain("BNLL", ops.Softplus())
_register_plain("Sigmoid", ops.Sigmoid())
_register_plain("TanH", ops.Tanh())


@register("ReLU")
def relu(layer: Layer, x: Value) -> Value:
    return layer.add(ops.Relu(layer.message.relu_param.negative_slope), x)


@register("PReLU")
def prelu(layer: Layer, x: Value) -> Value:
    spec = layer.message.prelu_param
    channels = x.type.size(1)
    slope = layer.blob(() if spec.channel_shared else (channels,), spec.filler if spec.HasField("filler") else 0.25)
    return layer.add(ops.PRelu(1), x, slope)


@register("ELU")
def elu(layer: Layer, x: Value) -> Value:
    spec = layer.message.elu_param
    require(getattr(spec, "lambda") == 1, "lambda, from NVIDIA's fork, is not supported")
    return layer.add(ops.Elu(spec.alpha), x)


@register("Swish")
def swish(layer: Layer, x: Value) -> Value:
    gate = layer.add(ops.Sigmoid(), layer.affine(x, layer.message.swish_param.beta))
    return layer.add(ops.Multiply(), x, gate)


@register("Clip")
def clip(layer: Layer, x: Value) -> Value:
    spec = layer.message.clip_param
    require(spec.HasField("min") and spec.HasField("max"), "clip_param needs both min and max")
    require(spec.min <= spec.max, f"min ({spec.min:g}) is above max ({spec.max:g})")
    return layer.add(ops.Clip(spec.min, spec.max), x)


@register("Threshold")
def threshold(layer: Layer, x: Value) -> Value:
    return layer.add(ops.Step(layer.message.threshold_param.threshold), x)


@register("Power")
def power(layer: Layer, x: Value) -> Value:
    spec = layer.message.power_param
    if spec.power == 0:
        return layer.affine(x, 0, 1)
    x = layer.affine(x, spec.scale, spec.shift)
    return x if spec.power == 1 else layer.add(ops.Power(spec.power), x)


@register("Exp")
def exp(layer: Layer, x: Value) -> Value:
    spec = layer.message.exp_param
    log_base = _log_of_base(spec.base)
    return layer.add(ops.Exp(), layer.affine(x, log_base * spec.scale, log_base * spec.shift))


@register("Log")
def logarithm(layer: Layer, x: Value) -> Value:
    spec = layer.message.log_param
    require(spec.base != 1, "a logarithm's base cannot be 1")
    return layer.affine(layer.add(ops.Log(), layer.affine(x, spec.scale, spec.shift)), 1 / _log_of_base(spec.base))


def _log_of_base(base: float) -> float:
    require(base == -1 or base > 0, f"base must be positive, or -1 for e; found {base:g}")
    return 1.0 if base == -1 else log(base)


@register("Dropout")
def dropout(layer: Layer, x: Value) -> Value:
    rate = layer.message.dropout_param.dropout_ratio
    require(0 <= rate < 1, f"dropout_ratio must be at least 0 and below 1; found {rate:g}")
    return layer.add(ops.Dropout(rate), x) if layer.training and rate else x


@register("Softmax")
def softmax(layer: Layer, x: Value) -> Value:
    return layer.add(ops.Softmax(layer.axis(x, layer.message.softmax_param.axis)), x)
