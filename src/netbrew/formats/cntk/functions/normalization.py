"""Statistics of the training set, and batch normalization."""

from math import inf

from netbrew.formats.cntk.call import Call, Tensor, register
from netbrew.formats.cntk.functions.arithmetic import combine
from netbrew.graph import Parameter, TensorType, Value, ops
from netbrew.graph.distributions import Fixed

LEAST_VARIANCE = 1e-10
FOREVER = 1e30
"""Stands for an infinite time constant."""
AS_THE_NODE_SAYS = -1.0
"""In the schedule of a time constant, until it overwrites the nodes' own."""
AVERAGING, BLENDING = "batchNormalizationTimeConstant", "batchNormalizationBlendTimeConstant"


@register("Mean", "x")
@register("InvStdDev", "x")
def statistic(call: Call) -> Tensor:
    x, work, site = call.node(0), call.work, call.site
    if not x.lead:
        call.fail(f"{call.source(0).name} must depend on an input")
    is_mean, samples = site.function == "Mean", call.shaped(x)
    if not work.measures_batch(site.name):
        work.statistics[site.name] = ("mean" if is_mean else "inverse_deviation", samples)
        return Tensor(x.dims, state(call, site.name, x.dims[::-1], 0 if is_mean else 1))
    average = ops.Reduce("mean", (0,))
    result = call.add(average, samples)
    # A second round removes the first's rounding, which 1 / deviation would magnify where a value never varies.
    residue = call.add(average, call.add(ops.Shift(1), samples, call.add(ops.Affine(-1), result)))
    result = call.add(ops.Add(), result, residue)
    if not is_mean:
        centred = call.add(ops.Shift(1), samples, call.add(ops.Affine(-1), result))
        variance = call.add(average, call.add(ops.Power(2), centred))
        result = call.add(ops.Power(-0.5), call.add(ops.Clip(low=LEAST_VARIANCE), variance))
    return Tensor(x.dims, call.add(ops.StopGradient(), result))


def state(call: Call, name: str, shape: tuple[int, ...], value: float) -> Parameter:
    tensor = TensorType(shape, call.work.dtype)
    return call.work.builder.parameter(Parameter(tensor, name, Fixed((value,)), 0, 0, True, call.site.origin))


@register("PerDimMeanVarNormalization PerDimMVNorm", "x mean inverseDeviation")
@register("PerDimMeanVarDeNormalization PerDimMVDeNorm", "x mean inverseDeviation")
def standardize(call: Call) -> Tensor:
    x = call.node(0)
    mean, factor = (
        each.holding(each.value, x.dims) if each.size == x.size else each
        for each in (call.node(1, x.dims), call.node(2, x.dims))
    )
    if call.site.function == "PerDimMeanVarNormalization":
        return combine(call, ops.Multiply(), combine(call, ops.Subtract(), x, mean), factor)
    deviation = factor.holding(call.add(ops.Power(-1), factor.value))
    return combine(call, ops.Add(), combine(call, ops.Multiply(), x, deviation), mean)


@register("BatchNormalization", "x scale bias runMean runVariance", "x scale bias runMean runVariance runCount")
def batch_normalization(call: Call) -> Tensor:
    x, is_spatial = call.node(0), call.option("spatial", "false").flag()
    if is_spatial and call.is_legacy("cudnn"):
        call.fail('spatial=true needs imageLayout="cudnn"')
    channels = x.dims[-1] if is_spatial else x.size
    operands = [call.node(index, (channels, 1)) for index in range(1, 5)]
    for index, operand in enumerate(operands, 1):
        if operand.lead or operand.size != channels or not x.lead:
            what = "channel" if is_spatial else "value"
            call.fail(f"{call.source(index).name} must be {channels} weights, one a {what} of {x}, but is {operand}")
    scale, bias, mean, variance = map(call.flat, operands)
    data, epsilon = call.shaped(x) if is_spatial else call.flat(x), call.option("epsilon", "1e-5").number(0)
    if call.work.training:
        if call.builder is not call.work.builder or not all(isinstance(each.value, Parameter) for each in operands[2:]):
            call.fail("to train, it must stand outside any loop, and its running statistics must be parameters")
        y = _Training(call, data, x.lead, epsilon, x.size // channels).normalized(operands[2:])
    else:
        y = call.add(ops.Normalize(x.lead, epsilon), data, mean, variance)
    return x.holding(call.add(ops.Scale(x.lead), y, scale, bias))


class _Training:
    def __init__(self, call: Call, x: Value, axis: int, epsilon: float, places: int) -> None:
        self._call, self._add, self._x, self._axis, self._epsilon = call, call.add, x, axis, epsilon
        self._places, self._samples = places, call.work.samples(call.site.origin)

    def normalized(self, running: list[Tensor]) -> Value:
        call, add = self._call, self._add
        count = state(call, f"{call.site.name}.run_sample_count", (), 0)
        call.builder.updates[count.name] = add(ops.Add(), count, self._samples)
        is_later = add(ops.Step(), count)
        y, *statistics = call.builder.add_node(
            ops.BatchNormalize(self._axis, self._epsilon), self._x, origin=call.site.origin
        ).outputs
        constant = add(ops.Clip(low=1e-20), self._time_constant("normalizationTimeConstant", AVERAGING))
        decay = add(ops.Exp(), add(ops.Affine(-1), add(ops.Divide(), self._samples, constant)))
        kept = add(ops.Multiply(), decay, is_later)
        updated = [self._mixed(new, call.flat(old), kept) for new, old in zip(statistics, running, strict=True)]
        for old, new in zip(running, updated, strict=True):
            assert isinstance(old.value, Parameter)
            call.builder.updates[old.value.name] = call.shaped(old.holding(new), old.value.shape[::-1])
        if self._own("blendTimeConstant") == 0 and max(call.work.schedules.get(BLENDING, ()), default=0) <= 0:
            return y
        constant = self._time_constant("blendTimeConstant", BLENDING)
        blend = add(ops.Divide(), constant, add(ops.Add(), constant, self._samples))
        return self._blended(statistics, updated, add(ops.Multiply(), blend, is_later))

    def _own(self, key: str) -> float:
        return min(self._call.option(key, "0").number(0, inf), FOREVER)

    def _time_constant(self, key: str, schedule: str) -> Value:
        call, add, own = self._call, self._add, self._own(key)
        values = {own if value < 0 else value for value in call.work.schedules.get(schedule) or [own]}
        if len(values) == 1:
            return add(ops.Constant((values.pop(),), (), call.work.dtype))
        control = call.work.control(schedule, call.site.origin)
        is_own = add(ops.Step(), add(ops.Affine(-1), control))
        return add(ops.Add(), add(ops.Relu(), control), add(ops.Affine(own), is_own))

    def _mixed(self, a: Value, b: Value, share_of_b: Value) -> Value:
        add = self._add
        share_of_a = add(ops.Affine(-1, 1), share_of_b)
        return add(ops.Add(), add(ops.Multiply(), a, share_of_a), add(ops.Multiply(), b, share_of_b))

    def _blended(self, own: list[Value], running: list[Value], blend: Value) -> Value:
        """CNTK's gradient is that of fixed statistics, plus (1 - blend) times what the minibatch's own add."""
        add, axis = self._add, self._axis
        values = add(ops.Affine(self._places), self._samples)
        biased = add(ops.Multiply(), own[1], add(ops.Divide(), add(ops.Affine(1, -1), values), values))
        factors = [add(ops.Power(-0.5), add(ops.Affine(1, self._epsilon), each)) for each in (biased, running[1])]
        factor, mean = self._mixed(factors[0], factors[1], blend), self._mixed(own[0], running[0], blend)
        y = add(ops.Scale(axis), self._x, factor, add(ops.Affine(-1), add(ops.Multiply(), mean, factor)))
        fixed = add(ops.StopGradient(), y)

        def gradient_of_mean(x: Value) -> Value:
            """Its value is 0."""
            average = add(ops.Reduce("mean", tuple(each for each in range(x.rank) if each != axis)), x)
            nothing = add(ops.Subtract(), average, add(ops.StopGradient(), average))
            return add(ops.Multiply(), nothing, add(ops.Affine(1, -1), blend))

        terms = gradient_of_mean(add(ops.Multiply(), y, fixed)), gradient_of_mean(y)
        return add(ops.Add(), y, add(ops.Scale(axis), fixed, *terms))
