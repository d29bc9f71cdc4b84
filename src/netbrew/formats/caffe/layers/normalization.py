"""BatchNorm, LRN and MVN."""

from netbrew.formats.caffe.layer import Layer, register, require
from netbrew.formats.caffe.layers.convolution import check_limits
from netbrew.graph import Value, ops

MAX_LRN_SIZE = 4095


@register("BatchNorm")
def batch_norm(layer: Layer, x: Value) -> Value:
    spec = layer.message.batch_norm_param
    channels = (x.type.size(1),)
    sums = [layer.blob(shape, 0, is_state=True) for shape in (channels, channels, (1,))]
    if spec.use_global_stats if spec.HasField("use_global_stats") else not layer.training:
        y = layer.add(ops.Normalize(1, spec.eps), x, *sums)
    else:
        y, mean, variance = layer.add_node(ops.BatchNormalize(1, spec.eps), x)
        fraction = spec.moving_average_fraction
        for state, statistic in zip(sums, (mean, variance), strict=False):
            layer.update(state, layer.add(ops.Add(), layer.affine(layer.latest(state), fraction), statistic))
        layer.update(sums[2], layer.affine(layer.latest(sums[2]), fraction, 1))
    if spec.scale_bias or spec.HasField("scale_filler") or spec.HasField("bias_filler"):  # NVIDIA's fork
        factor = layer.blob(channels, spec.scale_filler if spec.HasField("scale_filler") else 1)
        y = layer.add(ops.Scale(1), y, factor, layer.blob(channels, spec.bias_filler))
    return y


@register("LRN")
def local_response_norm(layer: Layer, x: Value) -> Value:
    spec = layer.message.lrn_param
    size = spec.local_size
    require(x.rank == 4, f"needs an input with four axes, not {x.type}")
    require(size % 2, f"local_size must be odd; found {size}")
    require(size <= MAX_LRN_SIZE, f"local_size is above the limit of {MAX_LRN_SIZE:,}")
    if spec.norm_region == spec.ACROSS_CHANNELS:
        return layer.add(ops.LocalResponseNorm(1, size, spec.alpha, spec.beta, spec.k), x)
    padding = ((size // 2, size // 2),) * 2
    window = ops.Window((size, size), (1, 1), padding, (1, 1))
    check_limits(layer, x, window)
    mean_square = layer.add(ops.AveragePool(window, "channels_first", padding), layer.add(ops.Power(2), x))
    factor = layer.add(ops.Power(-spec.beta), layer.affine(mean_square, spec.alpha, 1))  # Caffe ignores k here
    return layer.add(ops.Multiply(), x, factor)


@register("MVN")
def mean_variance_norm(layer: Layer, x: Value) -> Value:
    spec = layer.message.mvn_param
    require(2 <= x.rank <= 4, f"needs an input with two to four axes, not {x.type}")
    x = layer.reshape(x, (*x.shape, 1, 1)[:4])
    mean = ops.Reduce("mean", (1, 2, 3) if spec.across_channels else (2, 3))
    centred = layer.add(ops.Shift(0), x, layer.affine(layer.add(mean, x), -1))
    if not spec.normalize_variance:
        return centred
    variance = layer.add(mean, layer.add(ops.Power(2), centred))
    # Caffe divides by deviation + eps, but derives as if a constant had been added to the variance. This is that one.
    deviation = layer.add(ops.Power(0.5), variance)
    constant = layer.add(ops.StopGradient(), layer.affine(deviation, 2 * spec.eps, spec.eps**2))
    return layer.add(ops.Scale(0), centred, layer.add(ops.Power(-0.5), layer.add(ops.Add(), variance, constant)))
