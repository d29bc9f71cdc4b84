"""Layers that make their own values."""

from netbrew.formats.caffe.fillers import initializer
from netbrew.formats.caffe.layer import MANY, Layer, register, require
from netbrew.graph import ShapeError, TensorType, Value, ops
from netbrew.graph.distributions import Fixed, Normal, Uniform
from netbrew.schemas import caffe_pb2 as pb


@register("Parameter", bottoms=0)
def parameter(layer: Layer) -> Value:
    return layer.blob(tuple(layer.message.parameter_param.shape.dim), 0)


@register("DummyData", bottoms=0, tops=(1, MANY))
def dummy_data(layer: Layer) -> list[Value]:
    spec, count = layer.message.dummy_data_param, len(layer.message.top)
    legacy = {"num": spec.num, "channels": spec.channels, "height": spec.height, "width": spec.width}
    is_legacy = any(legacy.values())
    require(not (is_legacy and spec.shape), "give shape, or num, channels, height and width, not both")
    lengths = {name: len(sizes) for name, sizes in legacy.items()} if is_legacy else {"shape": len(spec.shape)}
    for name, length in {**lengths, "data_filler": len(spec.data_filler) or 1}.items():
        require(length in (1, count), f"give {name} once, or once for each of the {count} tops")
    tops = []
    for at in range(count):
        dims = (
            [sizes[at % len(sizes)] for sizes in legacy.values()] if is_legacy else spec.shape[at % len(spec.shape)].dim
        )
        filler = spec.data_filler[at % len(spec.data_filler)] if spec.data_filler else pb.FillerParameter()
        tops.append(_filled(layer, tuple(dims), filler))
    return tops


def _filled(layer: Layer, shape: tuple[int, ...], filler: pb.FillerParameter) -> Value:
    layer.builder.check_size(TensorType(shape), layer.origin)
    match initializer(filler, shape):
        case Fixed(values):
            return layer.add(ops.Constant(values, shape))
        case Uniform(low, high):
            return layer.affine(layer.add(ops.Random("uniform", shape)), high - low, low)
        case Normal(mean, deviation, 1):
            return layer.affine(layer.add(ops.Random("normal", shape)), deviation, mean)
    raise ShapeError("DummyData takes the fillers constant, uniform, gaussian (not sparse), xavier and msra")
