"""Caffe's layer types, each lowered to the graph's operators by a small function. Caffe's quirks end here."""

from netbrew.formats.caffe.layer import LAYER_TYPES, LayerType
from netbrew.formats.caffe.layers import (  # noqa: F401  importing them fills the table
    activations,
    arithmetic,
    convolution,
    losses,
    normalization,
    pooling,
    recurrent,
    shaping,
    sources,
)
from netbrew.formats.caffe.net import DATA_LAYERS
from netbrew.formats.caffe.plugins import GROUP, installed_plugins
from netbrew.formats.caffe.text import did_you_mean
from netbrew.graph import ShapeError
from netbrew.schemas import caffe_pb2 as pb


def layer_type(layer: pb.LayerParameter) -> LayerType:
    """A built-in type, or a plug-in's. The plug-in for a Python layer is named `module.Class`."""
    if layer.type in LAYER_TYPES:
        return LAYER_TYPES[layer.type]
    name = f"{layer.python_param.module}.{layer.python_param.layer}" if layer.type == "Python" else layer.type
    if name not in installed_plugins():
        raise ShapeError(_why_not(layer.type, name))
    found: LayerType = installed_plugins()[name].load()
    return found


def _why_not(kind: str, name: str) -> str:
    remedy = f"A plug-in can add it, in the entry-point group {GROUP}"
    if not kind:
        return "the layer has no type"
    if kind == "Python":
        return f"cannot run the Python layer {name}: netbrew never runs code that a spec names. {remedy}"
    known = sorted({*LAYER_TYPES, *DATA_LAYERS})
    return f'unknown layer type "{kind}"' + (did_you_mean(kind, known) or f". {remedy}. Known: {', '.join(known)}")
