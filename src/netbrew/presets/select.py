"""Pick a preset for a dataset, and fit its recipe to the images and the time.

A net never changes with the number of images or the time once there is a model to start from, so that a project's
next run can start from its last model.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import ceil, inf
from typing import Any, Protocol, TypeAlias

from netbrew.dsl import Net
from netbrew.errors import InputError, Origin
from netbrew.formats.base import DataFacts, Source, Trainable
from netbrew.graph import Array, Weights
from netbrew.presets import RESNETS, masks, nets, pretrained, probes
from netbrew.presets.backbones import BACKBONES
from netbrew.schemas.probe import ProbePlan
from netbrew.schemas.recipe import Recipe

Layers: TypeAlias = Mapping[str, Sequence[Array]]

LARGEST_SMALL_SIDE, LARGEST_MASK_SIDE = 64, 256
_PHOTO_SIDES = (128, 224)

# Classes are weighted from this ratio of sizes on. Past the heaviest weight, one sample would swamp its batch.
_UNEVEN, _HEAVIEST = 1.5, 50
_FEATURES = 512  # that a ResNet-18 gives its last layer

# More steps gain little on small grey images, such as glyphs and silhouettes.
_GLYPH_SIDE, _GLYPH_STEPS = 32, 4000
_TEST_BATCH, _BATCHES_A_TEST = 128, 8  # in training. The final score covers all the images.

_SCHEDULE = {"lr_policy": "cosine", "warmup": 0.1, "momentum": 0.9}


@dataclass(frozen=True)
class Preset:
    name: str
    spec: Source | Callable[[DataFacts, Recipe], Trainable]
    """The net, as the DSL's JSON or as a function that builds it."""
    keys: Mapping[str, Any]
    """Recipe keys, which all others override."""
    weights: Weights = field(default_factory=dict)
    started_from: str | None = None
    """Where those weights come from."""
    notes: tuple[str, ...] = ()
    probe: ProbePlan | None = None


class PresetChoice(Protocol):
    def choose(
        self, name: str | None, data: DataFacts, time_limit: float, given: str | None, start: Layers
    ) -> tuple[str, str]:
        """The preset for a problem, and why. Raises InputError if the one that was asked for by `name` does not fit.

        `given` is the architecture of the pretrained weights that the user gave, if any.
        """


def fit(
    choice: PresetChoice,
    name: str | None,
    data: DataFacts,
    time_limit: float,
    weights: Source | None,
    start: Layers,
    fine_tunes: bool | None,
) -> Preset:
    time_limit = 0 if time_limit == inf else time_limit
    backbone = pretrained.architecture(weights) if weights else None
    name, why = choice.choose(name, data, time_limit, backbone, start)
    if name in probes.PROBES:
        if start and probes.preset_of_layers(start) != name:
            raise InputError(f"the model is of another net than the preset {name}, and goes with its own --net")
        preset = _probe(name, data, time_limit, weights, fine_tunes, may_fetch=not start)
    elif name == masks.NAME and backbone in (None, masks.BACKBONE):
        if start and not masks.has_backbone(start):
            raise InputError(f"the model is of another net than the preset {name}, and goes with its own --net")
        preset = _pretrained_unet(data, time_limit, weights if backbone else None, may_fetch=not start)
    elif name in RESNETS:
        # Two ResNets share their first layers. Loading only those would leave a backbone of random weights.
        if start and pretrained.architecture_of(start) != name.removesuffix("-frozen"):
            raise InputError(f"the model is of another net than the preset {name}, and goes with its own --net")
        preset = _resnet(name, data, time_limit, weights if backbone else None, may_fetch=not start)
    elif weights and backbone:
        raise InputError(f"these weights are a {backbone}'s, and do not fit the preset {name}", Origin(weights.name))
    else:
        preset = (_small if name == "small" else _unet)(data, time_limit)
    return replace(preset, notes=(f"the preset is {name}, since {why}", *preset.notes))


def _class_weights(data: DataFacts, power: float = 1) -> dict[str, float] | None:
    """None if the classes are even. With a power of 1 all count alike in the loss. The samples' mean weight is 1."""
    sizes = {label: size for label, size in zip(data.labels, data.class_sizes, strict=False) if size}
    largest = max(sizes.values(), default=0)
    if not sizes or largest < _UNEVEN * min(sizes.values()):
        return None
    weights = {label: min((largest / size) ** power, _HEAVIEST) for label, size in sizes.items()}
    mean = sum(weights[label] * size for label, size in sizes.items()) / sum(sizes.values())
    return {label: float(f"{weight / mean:.3g}") for label, weight in weights.items()}


def _small(data: DataFacts, time_limit: float) -> Preset:
    size = _shrunk(data.size, LARGEST_SMALL_SIDE)
    batch = 64 if data.train_images >= 2000 else 32
    # A time limit ends the schedule by itself, so it may ask for more.
    epochs: float = _epochs(data, batch, 40 if time_limit else 10, steps=(400, 10**6 if time_limit else 10_000))
    if not time_limit and data.channels == 1 and max(size) <= _GLYPH_SIDE:
        epochs = min(epochs, max(2, round(_GLYPH_STEPS * batch / max(data.train_images, 1), 1)))
    keys = {
        "type": "Nesterov",
        "base_lr": 0.05 * batch / 64,
        "weight_decay": 5e-4,
        "batch_size": batch,
        "epochs": epochs,
        "test_batch_size": _TEST_BATCH,
        "test_iter": 0 if data.is_test_ordered else _BATCHES_A_TEST,  # the first batches may be all of one class
        "class_weights": _class_weights(data),
    }
    if shift := min(size) // 16:  # mirroring would confuse a b with a d
        keys["augmentations"] = [{"random_translate": {"max_pixels": shift, "probability": 0.5}}]
    note = f"a few convolutions learn, on images of {size[0]}x{size[1]}"
    return _preset("small", nets.small(data.channels, *size), keys, note)


def _unet(data: DataFacts, time_limit: float) -> Preset:
    step = 2**nets.UNET_LEVELS
    height, width = (max(step, side // step * step) for side in _shrunk(data.size, LARGEST_MASK_SIDE))
    epochs = _epochs(data, 8, 60 if time_limit else 15, steps=(300, 10**6 if time_limit else 5000))
    weights = _class_weights(data, 0.5)  # full weights cost a rare class precision
    keys = {"type": "Adam", "base_lr": 0.005, "batch_size": 8, "epochs": epochs, "class_weights": weights}
    note = f"a small U-Net learns, on {height}x{width} pixels at a time"
    return _preset("unet", nets.unet(data.channels, height, width), keys, note)


def _pretrained_unet(data: DataFacts, time_limit: float, given: Source | None, may_fetch: bool) -> Preset:
    if data.channels not in (1, 3):
        raise InputError(f"the preset {masks.NAME} takes grey or RGB images, not {data.channels} bands; choose unet")
    file = given or (pretrained.fetch(masks.BACKBONE) if may_fetch else None)
    height, width = masks.tile_size(data)
    note = f"a decoder learns on the features of a frozen ResNet-18, on {height}x{width} pixels at a time"
    keys, notes = _SCHEDULE | masks.recipe_keys(data, time_limit), (note, BACKBONES[masks.BACKBONE].licence.note)
    return Preset(
        masks.NAME, partial(masks.trainable, file), keys, started_from=file.name if file else None, notes=notes
    )


def _probe(
    name: str, data: DataFacts, time_limit: float, given: Source | None, fine_tunes: bool | None, may_fetch: bool
) -> Preset:
    if data.channels not in (1, 3):
        raise InputError(f"the preset {name} takes grey or RGB images, not {data.channels} bands; choose small")
    plan = probes.probe_plan(name)
    file = given or (BACKBONES[plan.backbone].fetch() if may_fetch else None)
    fine_tunes = probes.may_fine_tune(name, data, time_limit) if fine_tunes is None else fine_tunes
    keys = _SCHEDULE | probes.recipe_keys(name, data, fine_tunes=fine_tunes) | {"class_weights": _class_weights(data)}
    note = f"a linear head is fitted to the features of {file.name if file else plan.backbone}"
    if fine_tunes:
        note += ", and then the whole net is fine-tuned, and kept if it validates better"
    build = partial(probes.trainable, name, file)
    return Preset(name, build, keys, started_from=file.name if file else None, notes=(note, plan.licence), probe=plan)


def _resnet(name: str, data: DataFacts, time_limit: float, given: Source | None, may_fetch: bool) -> Preset:
    if data.channels not in (1, 3):
        raise InputError(f"the preset {name} takes grey or RGB images, not {data.channels} bands; choose small")
    architecture, _, frozen = name.partition("-")
    side = min(max(ceil(max(data.size) / 32) * 32, _PHOTO_SIDES[0]), _PHOTO_SIDES[1])
    net, file = nets.resnet(architecture, side), given or (pretrained.fetch(architecture) if may_fetch else None)
    keys: dict[str, Any] = {"type": "Adam"}
    if frozen:
        # With few images for its features, a last layer learns a rare class by heart and still misses new images of
        # it. That takes heavier weights, and those take more training to settle.
        weights = _class_weights(data, 1 + _FEATURES / (_FEATURES + data.train_images))
        rate, fewest_steps = (2e-3, 600) if weights else (5e-4, 300)
        epochs = _epochs(data, 64, 30, steps=(fewest_steps, 20_000))
        keys |= {"base_lr": rate, "weight_decay": 1e-3, "batch_size": 64, "epochs": epochs, "freeze": nets.BACKBONE}
    else:
        weights = _class_weights(data)
        epochs = _epochs(data, 16, 20 if time_limit else 5, steps=(60, 10**6))
        keys |= {"base_lr": 1e-3, "batch_size": 16, "epochs": epochs, "mirror": True}
    keys["class_weights"] = weights
    learner = "its last layer" if frozen else "every layer"
    start = f", starting from {file.name}" if file else ""
    preset = _preset(name, net, keys, f"{learner} learns, on images of {side}x{side}{start}")
    preset = replace(preset, notes=(*preset.notes, BACKBONES[architecture].licence.note))
    return replace(preset, weights=pretrained.backbone_weights(net, file), started_from=file.name) if file else preset


def _preset(name: str, net: Net, keys: Mapping[str, Any], note: str) -> Preset:
    return Preset(name, Source(f"{name}.json", net.to_json().encode()), {**_SCHEDULE, **keys}, notes=(note,))


def _shrunk(size: tuple[int, int], largest: int) -> tuple[int, int]:
    factor = min(1, largest / max(size))
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _epochs(data: DataFacts, batch: int, wished: int, steps: tuple[int, int]) -> int:
    """As many as are wished, if that makes a number of steps within the bounds."""
    fewest, most = (ceil(count * batch / max(data.train_images, batch)) for count in steps)
    return min(max(wished, fewest), most)
