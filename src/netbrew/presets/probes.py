"""The presets that fit a linear head to a pretrained backbone's features, and fine-tune from it where that may pay."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

from netbrew.errors import InputError
from netbrew.formats.base import DataFacts, Source, Trainable
from netbrew.formats.dsl.wiring import IMAGE, LABEL
from netbrew.graph import Array
from netbrew.presets.backbones import BACKBONES, Backbone, recognize
from netbrew.schemas.probe import ProbePlan
from netbrew.schemas.recipe import Recipe

DEFAULT, LARGE = "dinov2-small", "dinov2-base"
_ENOUGH_A_CLASS, _FEWEST_EPOCHS, _EPOCHS, _BATCH = 100, 3, 6, 16
_SECONDS_FOR_LARGE, _LARGE_SECONDS_AN_IMAGE = 1800, 2


@dataclass(frozen=True)
class ProbePreset:
    backbone: str
    rate: float
    """For fine-tuning with Adam."""
    seconds_an_image: float
    """That fine-tuning may take on a slow CPU."""


PROBES = {
    DEFAULT: ProbePreset("dinov2-small", 1e-5, 1),
    LARGE: ProbePreset("dinov2-base", 5e-6, 4),
    "mobile": ProbePreset("mobilenet-v3", 1e-4, 0.1),
}


def preset_of_file(file: Source) -> str | None:
    """The preset whose backbone's weights the file holds under the hub's names, if any."""
    backbone = recognize(file)
    return next((name for name, preset in PROBES.items() if backbone and preset.backbone == backbone.name), None)


def preset_of_layers(layers: Mapping[str, Sequence[Array]]) -> str | None:
    """The preset whose model has these layers, if any. Its first layer tells, whatever the size of its images."""
    for name, preset in PROBES.items() if layers else ():
        backbone = BACKBONES[preset.backbone]
        needed = backbone.feature_graph(backbone.default_features).layers
        first, (kernel, *_) = next(iter(needed.items()))
        if needed.keys() <= layers.keys() and layers[first][0].shape == kernel.shape:
            return name
    return None


def default_for(data: DataFacts, time_limit: float) -> tuple[str, str]:
    """A preset for photographs, and what made it the larger one."""
    if data.has_gpu and _has_enough_images(data):
        return LARGE, ", and there are a GPU and images enough to fine-tune the larger one"
    has_time = time_limit >= max(_SECONDS_FOR_LARGE, _LARGE_SECONDS_AN_IMAGE * data.train_images)
    if has_time and not may_fine_tune(DEFAULT, data, time_limit):
        return LARGE, ", and the time limit allows for the larger one"
    return DEFAULT, ""


def may_fine_tune(name: str, data: DataFacts, time_limit: float) -> bool:
    has_time = time_limit >= _FEWEST_EPOCHS * data.train_images * PROBES[name].seconds_an_image
    return _has_enough_images(data) and (data.has_gpu or has_time)


def _has_enough_images(data: DataFacts) -> bool:
    return data.train_images >= _ENOUGH_A_CLASS * len(data.labels)


def recipe_keys(name: str, data: DataFacts, *, fine_tunes: bool) -> dict[str, Any]:
    """With no iterations, the head alone is fitted."""
    common = {"type": "Adam", "base_lr": PROBES[name].rate, "batch_size": _BATCH, "test_batch_size": _BATCH}
    if not fine_tunes:
        return common | {"max_iter": 0}
    validation = {"validation_size": min(max(200, ceil(data.train_images / 10)), 2000), "patience": 4}
    return common | validation | {"epochs": _EPOCHS, "mirror": True, "test_interval": 0}


def probe_plan(name: str) -> ProbePlan:
    """The candidates are the backbone's usual features, those with the level before them, and all."""
    backbone = BACKBONES[PROBES[name].backbone]
    features, usual = tuple(backbone.features), backbone.default_features
    return ProbePlan(
        backbone=backbone.name,
        licence=backbone.licence.note,
        features=dict(backbone.features),
        candidates=tuple(dict.fromkeys([usual, features[-2 * len(usual) :], features])),
        embedding=usual,
    )


def trainable(name: str, file: Source | None, data: DataFacts, recipe: Recipe) -> Trainable:
    """The backbone's weights come from `file`, or else from the model that the run starts from."""
    backbone, start = BACKBONES[PROBES[name].backbone], data.start.layers if data.start else {}
    if recipe.crop_size or recipe.new_height:
        backbone = _resized(backbone, data.size)
    elif data.start and data.start.preprocessing:
        backbone = _resized(backbone, data.start.preprocessing.input_size)
    train, test = (
        backbone.classifier(list(backbone.features), len(data.labels), purpose, freeze=recipe.freeze)
        for purpose in ("train", "test")
    )
    # A layer that started fresh would leave a backbone whose features mean nothing.
    for layer, parameters in backbone.feature_graph(list(backbone.features)).layers.items() if start else ():
        if [array.shape for array in start.get(layer, ())] != [each.shape for each in parameters]:
            raise InputError(f"the model's {layer} does not fit the preset {name} on images of {backbone.side} pixels")
    weights = backbone.weights(file) if file else {}
    return Trainable(train, test, IMAGE, LABEL, backbone.preprocessing, weights=weights)


def _resized(backbone: Backbone, size: tuple[int, int]) -> Backbone:
    step = backbone.architecture.side_step
    if size[0] != size[1] or size[0] % step:
        raise InputError(
            f"{backbone.name} takes square images whose side is a multiple of {step}, and not {size[0]}x{size[1]}; "
            "change crop_size, or new_height and new_width"
        )
    return replace(backbone, side=size[0])
