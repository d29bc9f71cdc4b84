"""A setup's specs, rewritten for a dataset and checked by building their graphs."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from netbrew.datasets import Dataset, Split
from netbrew.errors import SpecError
from netbrew.formats.caffe.feeds import Habits, ImageFacts
from netbrew.formats.caffe.files import fields_of_forks, mean_files
from netbrew.formats.caffe.mean import dump_mean, read_mean
from netbrew.formats.caffe.reader import read_graph
from netbrew.formats.caffe.rewrite import NET_FILE, SOLVER_FILE, RewrittenPhase, rewrite_net, rewrite_solver
from netbrew.formats.caffe.solver import ignored_fields
from netbrew.graph import Graph
from netbrew.graph.passes import class_count, classifier
from netbrew.graph.passes.labels import check_room_for_classes
from netbrew.graph.types import show
from netbrew.schemas.preprocessing import Preprocessing
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed, Setup
from netbrew.storage.blobs import BlobStore
from netbrew.training.rates import learning_rate
from netbrew.training.specs import Specs, read_specs


@dataclass(frozen=True)
class BuiltPhase:
    graph: Graph
    feed: Feed
    mean_image: np.ndarray | None


@dataclass(frozen=True)
class Built:
    recipe: Recipe
    train: BuiltPhase
    test: BuiltPhase
    files: dict[str, bytes]
    """What real Caffe needs beside the images and their TOCs, by file name."""
    notes: list[str]
    warnings: list[str]
    beyond_bvlc: list[str]
    """Warnings for those who would hand `files` to BVLC Caffe 1.0."""


def build(store: BlobStore, setup: Setup, dataset: Dataset, habits: Habits | None = None) -> Built:
    specs = read_specs(setup, lambda file: store.get(file.key))
    found = {name: setup.companions[name] for name in mean_files(specs.nets.spec) if name in setup.companions}
    means = {name: read_mean(store.get(file.key), file.name) for name, file in found.items()}
    facts = ImageFacts(dataset.typical_size, dataset.uniform_size, dataset.channels, dataset.train.ordered)
    net = rewrite_net(specs.nets, specs.recipe(), facts, means, habits or Habits())
    recipe = specs.recipe(len(dataset.train) / net.train.feed.batch_size)
    notes, warnings = _remarks_on_solver(specs, recipe)
    if recipe.base_lr and recipe.max_iter and not learning_rate(recipe, recipe.max_iter - 1):
        warnings.append(f'with lr_policy "{recipe.lr_policy}" and gamma {recipe.gamma:g}, the rate falls to 0')
    notes += [*specs.nets.notes, *net.notes]
    warnings += [*specs.nets.spec.warnings, *net.warnings]

    classes, graphs = len(dataset.labels), []
    for phase in (net.train, net.test):
        steps = phase.feed.preprocessing
        shapes = {phase.feed.image_input: (steps.image.channels, *steps.input_size), phase.feed.label_input: ()}
        reading = read_graph(net.spec, phase.state, shapes=shapes, classes=classes)
        classifier(reading.graph, classes)
        check_room_for_classes(reading.graph, phase.feed.label_input, classes)
        graphs.append(reading.graph)
        warnings += reading.warnings
    _check_shared(graphs[0], graphs[1], classes)
    if (outputs := class_count(graphs[1])) > classes:
        warnings.append(f"the net has {outputs} outputs for {classes} classes; the spare ones are never predicted")

    files: dict[str, bytes] = {}
    train, test = (_with_mean(*pair, dataset.train, files) for pair in zip((net.train, net.test), graphs, strict=True))
    for layer in net.spec.message.layer:
        if layer.type == "InnerProduct" and not layer.inner_product_param.HasField("num_output"):
            layer.inner_product_param.num_output = classes  # DIGITS leaves it out, and Caffe needs it
    solver = rewrite_solver(recipe, net, len(dataset.test), gpu=_has_gpu())
    for name, message in ((SOLVER_FILE, solver), (NET_FILE, net.spec.message)):
        files[name] = text_format.MessageToString(message, as_utf8=True).encode()
    return Built(recipe, train, test, files, notes, list(dict.fromkeys(warnings)), fields_of_forks(net.spec))


def _has_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _remarks_on_solver(specs: Specs, recipe: Recipe) -> tuple[list[str], list[str]]:
    if specs.solver:
        notes, warnings = ignored_fields(specs.solver)
        mode = "GPU" if _has_gpu() else "CPU"
        notes.append(f"the solver now has net: {NET_FILE}, snapshot_prefix: snapshot and solver_mode: {mode}")
        return notes, warnings
    return [f"there is no solver, so {recipe.type} runs for {recipe.max_iter} iterations from {recipe.base_lr}"], []


def _check_shared(train: Graph, test: Graph, classes: int) -> None:
    shapes = {parameter.name: parameter.shape for parameter in train.parameters}
    for parameter in test.parameters:
        if (trained := shapes.get(parameter.name, parameter.shape)) != parameter.shape:
            cause = f"its weights are {show(trained)} in the TRAIN phase and {show(parameter.shape)} in the TEST phase"
            raise SpecError(f"{cause}; give both data layers the same size, crop and colour", parameter.origin)
    for parameter in classifier(test, classes).parameters:
        if parameter.name not in shapes and parameter.lr_mult:
            cause = "would never be trained, since the TRAIN phase has no layer of this name to share its weights"
            raise SpecError(cause, parameter.origin)


def _with_mean(phase: RewrittenPhase, graph: Graph, training: Split, files: dict[str, bytes]) -> BuiltPhase:
    if not phase.mean_file:
        return BuiltPhase(graph, phase.feed, None)
    if phase.mean_file not in files:
        mean = mean_image(training, phase.feed.preprocessing) if phase.mean is None else phase.mean
        files[phase.mean_file] = dump_mean(mean)
    return BuiltPhase(graph, phase.feed, read_mean(files[phase.mean_file], phase.mean_file))


def mean_image(split: Split, steps: Preprocessing) -> np.ndarray:
    """As (channels, height, width), in the net's channel order."""
    image = steps.image
    pixels, total = split.pixels(image), np.zeros((image.height, image.width, image.channels))
    at_once = max(1, 2**24 // total.size)
    for start in range(0, len(split), at_once):
        total += pixels[np.arange(start, min(start + at_once, len(split)))].sum(axis=0, dtype=np.float64)
    mean = (total / len(split)).astype(np.float32).transpose(2, 0, 1)
    return mean[::-1] if image.channels == 3 and steps.channel_order == "bgr" else mean
