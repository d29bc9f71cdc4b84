"""Fit a net to a dataset: its graphs, how images reach them, and how long it trains."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netbrew.datasets import Dataset, Split
from netbrew.datasets.loading.pixel_cache import pixel_type
from netbrew.errors import InputError
from netbrew.formats.arrays import match_arrays, read_arrays
from netbrew.formats.base import (
    DEFAULT_BATCH_SIZE,
    MAX_BATCH_VALUES,
    DataFacts,
    ImageFacts,
    NativeFiles,
    Phase,
    StartingModel,
    Trainable,
)
from netbrew.gpus import has_gpu
from netbrew.graph import Array
from netbrew.planning.initial_weights import InitialWeights
from netbrew.planning.own_loss import with_own_loss
from netbrew.planning.specs import Specs
from netbrew.planning.statistics import measure_on
from netbrew.planning.value_scaling import choose_scaling, for_pixel_net, with_scaling
from netbrew.problems import PROBLEMS
from netbrew.problems.reconstruction import RECONSTRUCTION
from netbrew.schemas.preprocessing import ImageFormat, Preprocessing, ValueScaling
from netbrew.schemas.probe import ProbePlan
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed, Parent, StoredFile
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.loader.samples import samples_of
from netbrew.training.validation import training_splits


@dataclass
class Draft:
    """A plan in memory. `fit` begins it, and the planner's later steps add to it."""

    net: Trainable
    recipe: Recipe
    train: Phase
    test: Phase
    splits: tuple[Split, Split | None]
    """The images to train on, and those to validate on."""
    start: Checkpoint
    parent: Parent | None
    learnt: Array
    notes: list[str]
    warnings: list[str]
    files: dict[str, bytes]
    """The specs that were made, by name."""
    native: NativeFiles | None = None
    preset: str | None = None
    probe: ProbePlan | None = None
    sources: list[StoredFile] = field(default_factory=list)
    unused_keys: dict[str, str] = field(default_factory=dict)
    """The recipe keys that could change nothing, and why."""


def fit(
    build: Callable[[DataFacts, Recipe], Trainable], specs: Specs, dataset: Dataset, start: InitialWeights
) -> Draft:
    recipe = specs.recipe()
    facts = facts_of(dataset, recipe, start)
    is_sized = recipe.crop_size or recipe.new_height or recipe.is_color is not None
    net = start.with_room(lambda data: build(data, recipe), facts if is_sized else start.as_it_saw(facts))
    net = with_own_loss(net, facts)
    notes, warnings = list(net.notes), list(net.warnings)

    if net.phases:
        feeds = [(phase.feed, phase.mean_image) for phase in net.phases]
        scaling, remarks = choose_scaling(dataset, net.preprocessing.image.channels, start.preprocessing)
        feeds = [(_scaled(feed, scaling), mean) for feed, mean in feeds]
    else:
        steps, mean = _as_the_model_knows_it(net.preprocessing, start.model)
        notes += ["pixels are prepared as for the model that it starts from"] * (steps != net.preprocessing)
        steps = _with_keys(steps, recipe, dataset)
        scaling, remarks = choose_scaling(dataset, steps.image.channels, start.preprocessing)
        steps = with_scaling(steps, scaling)
        # A net of classes has always been fed pixels. Any other has been fed the values that its files hold.
        if _is_tiled(dataset) and specs.net:
            steps = for_pixel_net(steps, dataset, recipe, start.preprocessing, has_weights=bool(start.for_front_end))
        feeds = [(feed, mean) for feed in _feeds(net, steps, recipe, facts)]
    train, test = _phases(net, feeds, dataset.train)

    splits = training_splits(dataset, recipe, train.feed, start.learnt)
    weights = net.weights | measure_on(dataset, net, test, recipe)
    if arrays := start.arrays:
        loaded, missing = match_arrays(train.graph, read_arrays(arrays), arrays.name)
        weights, warnings = weights | loaded, warnings + missing
    keys = {key: value for key, value in net.keys.items() if key not in specs.overrides}
    if pixel_type(dataset.images, train.feed.preprocessing.image.scaling) is not np.uint8:
        # The Fourier transform would spread the rounding of an image's largest values over its smallest.
        keys["convolution"] = "direct"
    samples = len(samples_of(splits[0], train.feed, recipe.stride))
    recipe = specs.recipe(samples, train.feed.batch_size).model_copy(update=keys)
    return Draft(
        net,
        recipe,
        train,
        test,
        splits,
        Checkpoint(weights),
        start.parent,
        start.learnt,
        notes=notes + remarks,
        warnings=warnings,
        files=dict(net.files),
    )


def facts_of(dataset: Dataset, recipe: Recipe, start: InitialWeights) -> DataFacts:
    """The images as the recipe would have the net see them."""
    problem, train = PROBLEMS[recipe.target or dataset.target], dataset.train
    if problem.criterion.activation and problem.target != dataset.target:
        raise InputError(f"target is {problem.target}, but the target of these images is their {dataset.target}")
    size = (recipe.crop_size,) * 2 if recipe.crop_size else _new_size(recipe)
    channels = dataset.channels if recipe.is_color is None else 3 if recipe.is_color else 1
    needs_shuffle = train.ordered and train.has_text_rows
    return DataFacts(
        problem,
        dataset.labels,
        size or _middle_size(dataset),
        bool(size) or dataset.uniform_size,
        channels,
        len(train),
        dataset.file_kind,
        tuple(dataset.mask_values),
        tuple(dataset.class_sizes(train).tolist()),
        images=ImageFacts(dataset.typical_size, dataset.uniform_size, dataset.channels, train.ordered, needs_shuffle),
        test_images=len(dataset.test),
        is_test_ordered=dataset.test.ordered,
        has_gpu=has_gpu(),
        start=start.model,
    )


def _is_tiled(dataset: Dataset) -> bool:
    return PROBLEMS[dataset.target].data.image_targets(dataset.train) is None


def _middle_size(dataset: Dataset) -> tuple[int, int]:
    """Photographs may all differ in size, and then the commonest is only the smallest."""
    if _is_tiled(dataset):
        return dataset.typical_size
    height, width = (int(np.quantile(dataset.images[side], 0.5, method="lower")) for side in ("height", "width"))
    return height, width


def _new_size(recipe: Recipe) -> tuple[int, int] | None:
    return (recipe.new_height, recipe.new_width) if recipe.new_height and recipe.new_width else None


def _feeds(net: Trainable, steps: Preprocessing, recipe: Recipe, facts: DataFacts) -> tuple[Feed, Feed]:
    """Those for training and testing, where the spec has no data layers."""
    batch = recipe.batch_size or next(iter(recipe.batch_sizes), None) or net.train.batch_size or DEFAULT_BATCH_SIZE
    if batch * steps.image.height * steps.image.width * steps.image.channels > MAX_BATCH_VALUES:
        raise InputError(f"batch_size {batch} of images of {steps.image.height}x{steps.image.width} is too large")
    target = RECONSTRUCTION.target if net.reconstructs else facts.problem.target
    fed: dict[str, Any] = {"image_input": net.image_input, "label_input": net.label_input, "target": target}
    plain = steps.model_copy(update={"mirror": False})
    return (
        Feed(batch_size=batch, shuffle=recipe.shuffle is not False, preprocessing=steps, **fed),
        Feed(batch_size=recipe.test_batch_size or max(batch, DEFAULT_BATCH_SIZE), preprocessing=plain, **fed),
    )


def _scaled(feed: Feed, scaling: ValueScaling | None) -> Feed:
    return feed.model_copy(update={"preprocessing": with_scaling(feed.preprocessing, scaling)})


def _phases(net: Trainable, feeds: list[tuple[Feed, Array | None]], training: Split) -> list[Phase]:
    """Join each graph to its feed, and compute the mean image that a feed asks for and lacks."""
    phases, computed = [], dict[ImageFormat, Array]()
    for graph, (feed, mean) in zip((net.train, net.test), feeds, strict=True):
        steps = feed.preprocessing
        if steps.mean_image and mean is None:
            if steps.image not in computed:
                computed[steps.image] = _mean_image(training, steps)
            mean = computed[steps.image]
        phases.append(Phase(graph, feed, mean if steps.mean_image else None))
    return phases


def _mean_image(split: Split, steps: Preprocessing) -> Array:
    """As (channels, height, width), in the net's channel order."""
    image = steps.image
    pixels, total = split.pixels(image), np.zeros((image.height, image.width, image.channels))
    at_once = max(1, 2**24 // total.size)
    for start in range(0, len(split), at_once):
        total += pixels[np.arange(start, min(start + at_once, len(split)))].sum(axis=0, dtype=np.float64)
    mean = (total / len(split)).astype(np.float32).transpose(2, 0, 1)
    return np.ascontiguousarray(mean[::-1] if image.channels == 3 and steps.channel_order == "bgr" else mean)


def _as_the_model_knows_it(own: Preprocessing, model: StartingModel | None) -> tuple[Preprocessing, Array | None]:
    """A model that is trained further goes on with the values that it was fed, and its mean image."""
    if model and model.preprocessing and (seen := model.preprocessing.image).fitting != "stretch":
        image = own.image.model_copy(update={"fitting": seen.fitting, "resizing": seen.resizing})
        own = own.model_copy(update={"image": image})
    if not (model and (known := model.preprocessing)) or known.image.channels != own.image.channels or own.mean_image:
        return own, None
    keys = ["scale", "mean", "deviation", "channel_order"]
    if known.mean_image and known.input_size == own.input_size:
        keys += ["mean_image", "image", "crop"]
    return own.model_copy(update={key: getattr(known, key) for key in keys}), model.mean_image


def _with_keys(steps: Preprocessing, recipe: Recipe, dataset: Dataset) -> Preprocessing:
    changes: dict[str, Any] = {key: getattr(recipe, key) for key in ("scale", "mirror")}
    if (means := recipe.mean_value) is not None:
        if len(means) not in (0, 1, channels := steps.image.channels):
            raise InputError(f"mean_value has {len(means)} values, for images of {channels} channels")
        changes |= {"mean": means * channels if len(means) == 1 else means, "mean_image": False}
    size = _new_size(recipe)
    if crop := recipe.crop_size:
        suits = dataset.uniform_size and crop <= min(dataset.typical_size) and max(dataset.typical_size) <= 2 * crop
        size = size or (dataset.typical_size if suits else (math.ceil(crop * 8 / 7),) * 2)
        changes["crop"] = (crop, crop)
    if size:
        changes["image"] = steps.image.model_copy(update={"height": size[0], "width": size[1]})
    return steps.model_copy(update={key: value for key, value in changes.items() if value is not None})
