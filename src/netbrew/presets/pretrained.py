"""ResNets' ImageNet weights: where they come from, and their names here."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from netbrew import dsl
from netbrew.errors import InputError, NetbrewError, Origin, SpecError
from netbrew.formats.arrays import holds_arrays, read_arrays
from netbrew.formats.contract import Source
from netbrew.formats.dsl.building import build
from netbrew.graph import Array, Weights
from netbrew.graph.types import show
from netbrew.settings import Settings
from netbrew.storage.user_files import read_user_file

FILE = "model.safetensors"
REPOSITORIES = {"resnet18": "timm/resnet18.a1_in1k", "resnet50": "timm/resnet50.a1_in1k"}

_COUNT = np.float32(1 / (1 - dsl.BatchNorm().momentum))
"""What the count beside running statistics tends to. Starting there, they move as slowly as after long training."""


def architecture(file: Source) -> str | None:
    """Which ResNet's weights the file holds under timm's names, if any."""
    return architecture_of({name.rpartition(".")[0] for name in read_arrays(file)}) if holds_arrays(file) else None


def architecture_of(layers: Collection[str]) -> str | None:
    if "layer4.1.bn2" not in layers:
        return None
    return "resnet50" if "layer1.0.conv3" in layers else "resnet18"


def fetch(name: str) -> Source:
    """From the folder that NETBREW_PRETRAINED names, or else from the hub, by way of its cache."""
    repository = REPOSITORIES[name]
    if folder := Settings().pretrained:
        places = [folder.expanduser() / inner / FILE for inner in (repository, Path(repository).name, "")]
        found = next(filter(Path.is_file, places), None)
        if not found:
            raise InputError(f"NETBREW_PRETRAINED: there is no {places[1]}; put {FILE} of {repository} there")
        return Source(str(found), read_user_file(str(found)))
    return Source(repository, _download(repository).read_bytes())


def _download(repository: str) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read on import
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if isinstance(cached := try_to_load_from_cache(repository, FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, FILE))
    except Exception as error:  # those of the hub, of its HTTP client and of its storage share no other base
        raise NetbrewError(
            f"the pretrained weights {repository} could not be fetched from Hugging Face ({type(error).__name__}). "
            f"Put its {FILE} in a folder and name that with --weights or NETBREW_PRETRAINED, "
            "or train from scratch with --net small"
        ) from error


def backbone_weights(net: dsl.Net, file: Source) -> Weights:
    """For every layer but `fc`, which has other classes to learn."""
    if architecture(file) != net.name:
        raise SpecError(
            f"these are not the weights of a {net.name} as timm or torchvision names them", Origin(file.name)
        )
    arrays, graph = _renamed(read_arrays(file)), build(net, net.input or (), 1, "predict").graph
    wanted = {each.name: each.shape for each in graph.parameters if each.origin.name != "fc"}
    for name in sorted(wanted.keys() | {name for name in arrays if name.startswith("layer")}):
        here, there = wanted.get(name), arrays[name].shape if name in arrays else None
        if here != there:
            found, needed = (show(shape) if shape else "absent" for shape in (there, here))
            raise SpecError(f"{name} is {found} in these weights, and {needed} in a {net.name}", Origin(file.name))
    return {name: arrays[name].astype(np.float32) for name in wanted}


def _renamed(arrays: Mapping[str, Array]) -> Weights:
    weights: Weights = {}
    for key, array in arrays.items():
        layer, _, role = key.rpartition(".")
        owner = f"{layer}_scale" if f"{layer}.running_mean" in arrays else layer
        match role:
            case "weight":
                weights[f"{owner}/0"] = array
            case "bias":
                weights[f"{owner}/1"] = array
            case "running_mean":
                weights |= {f"{layer}/0": array * _COUNT, f"{layer}/2": np.array([_COUNT])}
            case "running_var":
                weights[f"{layer}/1"] = array * _COUNT
    return weights
