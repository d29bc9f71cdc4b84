"""A setup's specs, rewritten for a dataset and checked by building their graphs."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from google.protobuf import text_format

from netbrew.datasets import Dataset, Split
from netbrew.errors import Origin, SpecError
from netbrew.formats.caffe.feeds import ImageFacts
from netbrew.formats.caffe.files import mean_files
from netbrew.formats.caffe.mean import dump_mean, read_mean
from netbrew.formats.caffe.reader import read_graph
from netbrew.formats.caffe.rewrite import NET_FILE, SOLVER_FILE, RewrittenPhase, rewrite_net, rewrite_solver
from netbrew.formats.caffe.solver import ignored_fields
from netbrew.formats.caffe.weights import adapt_to_weights
from netbrew.graph import Graph
from netbrew.graph.passes import class_count, classifier
from netbrew.graph.passes.labels import check_room_for_classes
from netbrew.schemas.preprocessing import ImageFormat
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed, Setup
from netbrew.storage.blobs import BlobStore
from netbrew.training.specs import Specs, read_specs
from netbrew.training.starting import Layers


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
    wants_gpu: bool


def build(store: BlobStore, setup: Setup, dataset: Dataset, weights: Layers | None = None) -> Built:
    """`weights` are those that will be loaded, which tell some dialects apart."""
    specs = read_specs(setup, lambda file: store.get(file.key))
    found = {name: setup.companions[name] for name in mean_files(specs.nets.spec) if name in setup.companions}
    means = {name: read_mean(store.get(file.key), file.name) for name, file in found.items()}
    facts = ImageFacts(dataset.typical_size, dataset.uniform_size, dataset.channels)
    nets = replace(specs.nets, spec=adapt_to_weights(specs.nets.spec, weights or {}))
    net = rewrite_net(nets, specs.recipe(), facts, means)
    recipe = specs.recipe(len(dataset.train) / net.train.feed.batch_size)
    notes, warnings = _remarks_on_solver(specs, recipe)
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
    _check_shared(graphs[0], graphs[1], Origin(net.spec.file))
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
    stated = specs.solver.message if specs.solver else None
    wants_gpu = bool(stated and stated.HasField("solver_mode") and stated.solver_mode == stated.GPU)
    return Built(recipe, train, test, files, notes, list(dict.fromkeys(warnings)), wants_gpu)


def _has_gpu() -> bool:
    return any(Path("/dev").glob("nvidia[0-9]*"))


def _remarks_on_solver(specs: Specs, recipe: Recipe) -> tuple[list[str], list[str]]:
    if specs.solver:
        notes, warnings = ignored_fields(specs.solver)
        mode = "GPU" if _has_gpu() else "CPU"
        notes.append(f"the solver now has net: {NET_FILE}, snapshot_prefix: snapshot and solver_mode: {mode}")
        return notes, warnings
    return [f"there is no solver, so {recipe.type} runs for {recipe.max_iter} iterations from {recipe.base_lr}"], []


def _check_shared(train: Graph, test: Graph, net: Origin) -> None:
    shapes = {parameter.name: parameter.shape for parameter in train.parameters}
    for parameter in test.parameters:
        if (trained := shapes.get(parameter.name, parameter.shape)) != parameter.shape:
            cause = f"{parameter.name} has shape {trained} in the TRAIN phase and {parameter.shape} in the TEST phase"
            raise SpecError(f"{cause}; give both data layers the same size, crop and colour", net)


def _with_mean(phase: RewrittenPhase, graph: Graph, training: Split, files: dict[str, bytes]) -> BuiltPhase:
    if not phase.mean_file:
        return BuiltPhase(graph, phase.feed, None)
    if phase.mean_file not in files:
        mean = mean_image(training, phase.feed.preprocessing.image) if phase.mean is None else phase.mean
        files[phase.mean_file] = dump_mean(mean)
    return BuiltPhase(graph, phase.feed, read_mean(files[phase.mean_file], phase.mean_file))


def mean_image(split: Split, image: ImageFormat) -> np.ndarray:
    """As Caffe holds it: (channels, height, width), blue first."""
    pixels, total = split.pixels(image), np.zeros((image.height, image.width, image.channels))
    at_once = max(1, 2**24 // total.size)
    for start in range(0, len(split), at_once):
        total += pixels[np.arange(start, min(start + at_once, len(split)))].sum(axis=0, dtype=np.float64)
    mean = (total / len(split)).astype(np.float32).transpose(2, 0, 1)
    return mean[::-1] if image.channels == 3 else mean
