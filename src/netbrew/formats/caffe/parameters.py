"""Make the layers' parameters, and share those that have the same `param { name }`."""

from collections.abc import Sequence
from math import prod

from netbrew.errors import Origin, SpecError
from netbrew.formats.caffe.fillers import initializer
from netbrew.formats.caffe.net import NetSpec
from netbrew.graph import GraphBuilder, Parameter, ShapeError, TensorType
from netbrew.graph.distributions import Fixed, Initializer
from netbrew.graph.types import show
from netbrew.schemas import caffe_pb2 as pb


class Parameters:
    def __init__(self, builder: GraphBuilder, spec: NetSpec, chosen: Sequence[int]) -> None:
        self._builder = builder
        self._shared: dict[str, Parameter] = {}
        # Owners are sought in every phase, so that the graphs for training and testing agree on the names.
        self._names: dict[str, str] = {}
        for layer, origin in zip(spec.message.layer, spec.origins, strict=True):
            for index, settings in enumerate(layer.param):
                self._names.setdefault(settings.name, f"{layer.name or origin.name}/{index}")
        # Any one of the layers that share a parameter may state its multipliers.
        self._settings: dict[str, pb.ParamSpec] = {}
        for position in chosen:
            for settings in spec.message.layer[position].param:
                if settings.name:
                    self._merge(settings, spec.origins[position])

    def get(
        self,
        layer: pb.LayerParameter,
        origin: Origin,
        index: int,
        shape: tuple[int, ...],
        filler: pb.FillerParameter,
        is_state: bool,
    ) -> Parameter:
        """A layer's blob. A shared one has its owner's shape."""
        settings = layer.param[index] if index < len(layer.param) else pb.ParamSpec()
        if shared := self._shared.get(settings.name):
            permissive = settings.share_mode == pb.ParamSpec.PERMISSIVE
            if shared.shape != shape and not (permissive and prod(shared.shape) == prod(shape)):
                raise ShapeError(
                    f'cannot share "{settings.name}" with {shared.origin.name}: '
                    f"there it is {show(shared.shape)}, and here {show(shape)}"
                )
            return shared
        self._builder.check_size(TensorType(shape), origin)
        name = self._names[settings.name] if settings.name else f"{origin.name}/{index}"
        merged = self._settings.get(settings.name, settings)
        lr_mult, decay_mult = (0.0, 0.0) if is_state else (merged.lr_mult, merged.decay_mult)
        first = _given(layer, index, shape) if layer.blobs else initializer(filler, shape)
        parameter = Parameter(TensorType(shape), name, first, lr_mult, decay_mult, is_state, origin)
        if settings.name:
            self._shared[settings.name] = parameter
        return self._builder.parameter(parameter)

    def _merge(self, settings: pb.ParamSpec, origin: Origin) -> None:
        merged = self._settings.setdefault(settings.name, pb.ParamSpec())
        for field in ("lr_mult", "decay_mult"):
            before, here = getattr(merged, field), getattr(settings, field)
            if merged.HasField(field) and settings.HasField(field) and before != here:
                raise SpecError(f'the shared "{settings.name}" has {field} {here:g} here and {before:g} above', origin)
        merged.MergeFrom(settings)


def _given(layer: pb.LayerParameter, index: int, shape: tuple[int, ...]) -> Initializer:
    """The values that the prototxt itself holds."""
    from netbrew.formats.caffe.weights import blob_array, fits  # brings NumPy

    try:
        values = blob_array(layer.blobs[index]) if index < len(layer.blobs) else None
    except SpecError as error:
        raise ShapeError(error.cause) from error
    if values is None or not fits(values.shape, shape):
        raise ShapeError(f"the layer has blobs written into it, but not one of {show(shape)} at position {index}")
    return Fixed(tuple(values.ravel().tolist()))
