"""The front end for DELTA's files."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from netbrew.errors import Origin, SpecError
from netbrew.formats.contract import FIRST_INPUT, Asked, DataFacts, Instructions, Source, Trainable
from netbrew.formats.delta.config import Config
from netbrew.formats.delta.dataset import TIFF_DIVISOR, classes_of
from netbrew.formats.delta.network import BANDS, CLASSES, IN_SHAPE, Network, OpenShape, Wiring
from netbrew.formats.delta.recipe import stated_in
from netbrew.formats.delta.weights import saved_weights
from netbrew.formats.keras.extensions import KL_WEIGHT
from netbrew.formats.keras.net import UnsizedError
from netbrew.formats.reading import Reading, describe
from netbrew.graph import ops

if TYPE_CHECKING:
    from netbrew.schemas.recipe import Recipe

_STAND_INS = ((3, 3), (4, 10))
"""Bands and classes to build with where they are not known. What differs between the two depends on them."""


def read(spec: Source, asked: Asked) -> Reading:
    config = Config.of(spec)
    stated_in(config)
    network = config.required_network()
    if network.lacks_input and not asked.shapes:
        cause = f"the first layer is no Input, and params has no {IN_SHAPE}; add either, or give --input CxHxW"
        raise SpecError(cause, network.origin)
    first = next(iter(asked.shapes.values()), ())
    bands, classes = first[0] if first else None, asked.classes or len(classes_of(config.dataset))
    options = {BANDS: None if bands else "--input CxHxW", CLASSES: None if classes else "--classes"}
    missing = {name: option for name, option in options.items() if option and name in network.open_params}
    if not missing:
        reading = _reading(network, bands or 1, classes or 1, asked)
        if asked.weights and not reading.incomplete:
            return replace(reading, weights=reading.weights | saved_weights(reading.draft, asked.weights))
        return reading

    needs = f"the net takes {' and '.join(missing)} from the data; give {' and '.join(missing.values())}"
    readings, errors = _with_stand_ins(network, asked, bands, classes)
    if not readings:
        raise SpecError(
            f"{errors[0].cause}. That is with {_STAND_INS[0][0]} for what is not known: {needs}", errors[0].origin
        )
    one, other = (describe(reading)["tensors"] for reading in (readings[0], readings[-1]))
    shapes = {name: [a if a == b else None for a, b in zip(one[name], other[name], strict=True)] for name in one}
    return replace(readings[0], incomplete=SpecError(needs, network.origin), description={"tensors": shapes})


def keep(spec: Source) -> bytes:
    network = Config.of(spec.net or spec).required_network()
    wiring = network.wired(*_STAND_INS[0])
    _check_one_input(wiring)
    for entry in wiring.entries.values():
        if entry.kind == "Pretrained" and isinstance(name := entry.arguments.get("filename"), str):
            network.saved_models.open(name, replace(entry.origin, name=entry.name))
    _with_stand_ins(network, Asked("train"))
    return spec.data


def instructions(spec: Source) -> Instructions | None:
    config = Config.of(spec)
    stated, network = stated_in(config), (Config.of(spec.net) if spec.net else config).network()
    keys, notes = dict(stated.keys), stated.notes
    if "GaussianSample" in network.kinds if network else keys:
        keys["controls"] = {KL_WEIGHT: (0, 1)}
    if network and None in network.wired(*_STAND_INS[0]).inputs[0].shape():
        keys.pop("stride", None)  # DELTA cuts chunks only for a net of a fixed size
    if network and _reconstructs(network):
        keys["target"], notes = "image", (*notes, "the net gives an image like its input, so that is its target")
    return replace(stated, keys=keys, notes=notes) if keys or stated.nodata is not None else None


def trainable(spec: Source, data: DataFacts, recipe: "Recipe", weights: Source | None) -> Trainable:
    from netbrew.formats.keras import fitting

    config = Config.of(spec)
    holder = Config.of(spec.net) if spec.net else config
    network, classes = holder.required_network(), classes_of(config.dataset) or classes_of(holder.dataset)
    wiring = network.wired(data.channels, len(data.labels) or len(classes) or 1)
    _check_one_input(wiring)
    (entry,) = wiring.inputs
    design = fitting.Design(
        lambda net, x: wiring.lower(net, {entry.name: x}),
        entry.name,
        entry.shape(),
        entry.origin,
        wiring.new_net,
        scale=1 / (TIFF_DIVISOR if data.file_kind == "tiff" else 255),
        class_names={each.name: each.value for each in classes if each.name},
        origins=stated_in(config).origins,
    )
    fitted, warnings = fitting.trainable(design, data, recipe), network.warnings
    if classes and fitted.target != "image" and len(classes) != len(data.labels):
        cause = f"there are {len(classes)} classes here, and {len(data.labels)} in the data, which decides"
        warnings.append(config.dataset.at("classes").describe(cause))
    given = saved_weights(fitted.train, weights) if weights else {}
    return replace(fitted, weights=fitted.weights | given, warnings=(*warnings, *fitted.warnings))


def _reading(network: Network, bands: int, classes: int, asked: Asked) -> Reading:
    wiring = network.wired(bands, classes)
    net, shapes = wiring.new_net(), _input_shapes(wiring, asked.shapes, network.origin)
    net.training = asked.phase == "train"
    inputs = {entry.name: net.input(entry.name, shapes[entry.name], entry.origin) for entry in wiring.inputs}
    try:
        outputs, incomplete = {wiring.output.name: wiring.lower(net, inputs)}, None
    except UnsizedError as error:
        outputs, incomplete = {}, SpecError(f"{error.cause}; give the input's size with --input CxHxW", error.origin)
    return Reading("delta", net.build(outputs), (*network.warnings, *net.warnings), incomplete, net.weights)


def _with_stand_ins(
    network: Network, asked: Asked, bands: int | None = None, classes: int | None = None
) -> tuple[list[Reading], list[SpecError]]:
    """An error that is the same with both does not come from them, and is raised."""
    readings, errors = [], []
    for some_bands, some_classes in _STAND_INS:
        try:
            readings.append(_reading(network, bands or some_bands, classes or some_classes, asked))
        except SpecError as error:
            errors.append(error)
    if not readings and str(errors[0]) == str(errors[1]):
        raise errors[0]
    return readings, errors


def _input_shapes(wiring: Wiring, given: Mapping[str, tuple[int, ...]], origin: Origin) -> dict[str, OpenShape]:
    """Sizes are given with the channels first, as for every format, and are moved last."""
    shapes = {entry.name: entry.shape() for entry in wiring.inputs}
    for name, sizes in given.items():
        name = wiring.inputs[0].name if name == FIRST_INPUT else name
        if name not in shapes:
            raise SpecError(f'the net has no input "{name}"; it has {", ".join(shapes)}', origin)
        shapes[name] = (*sizes[1:], sizes[0]) if len(sizes) > 2 else sizes
    return shapes


def _check_one_input(wiring: Wiring) -> None:
    if len(wiring.inputs) > 1:
        raise wiring.inputs[1].error("a dataset gives one image for each sample, but this is a second Input")


def _reconstructs(network: Network) -> bool:
    """Whether it gives its input's shape, and not scores: those neither end in a ReLU nor follow the bands."""
    with suppress(SpecError):
        graphs = [reading.graph for reading in _with_stand_ins(network, Asked())[0]]
        shapes = [[value.shape for value in (*graph.inputs.values(), *graph.outputs.values())] for graph in graphs]
        if graphs and all(len(pair) == 2 and len(pair[0]) == 4 and pair[0] == pair[1] for pair in shapes):
            last = next((node.op for node in reversed(graphs[0].nodes) if not isinstance(node.op, ops.Reshape)), None)
            return isinstance(last, ops.Relu) or (shapes[0] != shapes[-1] and not isinstance(last, ops.Softmax))
    return False
