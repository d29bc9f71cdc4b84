"""Caffe's fillers as the graph's initialisers."""

from math import prod, sqrt

from netbrew.formats.caffe.text import did_you_mean
from netbrew.graph.distributions import Bilinear, Fixed, Initializer, Normal, Uniform, UnitSum
from netbrew.graph.types import ShapeError, show
from netbrew.schemas import caffe_pb2 as pb

_TYPES = ["bilinear", "constant", "gaussian", "msra", "positive_unitball", "uniform", "xavier"]


def initializer(filler: pb.FillerParameter, shape: tuple[int, ...]) -> Initializer:
    if filler.sparse != -1 and (filler.type != "gaussian" or filler.sparse < 0 or not shape):
        raise ShapeError("only a gaussian filler can be sparse, and sparse cannot be negative")
    match filler.type:
        case "constant":
            return Fixed((filler.value,))
        case "uniform":
            if filler.min > filler.max:
                raise ShapeError(f"a uniform filler's min ({filler.min:g}) is above its max ({filler.max:g})")
            return Uniform(filler.min, filler.max)
        case "gaussian":
            if filler.std < 0:
                raise ShapeError("a gaussian filler's std cannot be negative")
            return Normal(filler.mean, filler.std, 1 if filler.sparse == -1 else min(filler.sparse / shape[0], 1))
        case "xavier":
            bound = sqrt(3 / _fan(filler, shape))
            return Uniform(-bound, bound)
        case "msra":
            return Normal(0, sqrt(2 / _fan(filler, shape)))
        case "positive_unitball":
            return UnitSum()
        case "bilinear":
            if len(shape) != 4 or shape[2] != shape[3]:
                raise ShapeError(f"a bilinear filler needs four axes and a square kernel, not {show(shape)}")
            return Bilinear()
    raise ShapeError(f'the filler "{filler.type}" is not one of {", ".join(_TYPES)}{did_you_mean(filler.type, _TYPES)}')


def _fan(filler: pb.FillerParameter, shape: tuple[int, ...]) -> float:
    fan_in, fan_out = prod(shape[1:]), prod(shape[:1] + shape[2:])
    return {filler.FAN_IN: fan_in, filler.FAN_OUT: fan_out, filler.AVERAGE: (fan_in + fan_out) / 2}[
        filler.variance_norm
    ]
