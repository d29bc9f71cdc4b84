from pathlib import Path

import numpy as np
from PIL import Image

from netbrew.schemas.preprocessing import ImageFormat
from tests.support.images import noise, png

FIXTURES = Path(__file__).parent / "fixtures"


def files(*names, seed=0):
    """{name: PNG}, each unlike the others."""
    return {name: png(noise([seed, number])) for number, name in enumerate(names)}


def classes(*labels, each=3, seed=0, under=""):
    return files(*(f"{under}{label}/{seed}-{number}.png" for label in labels for number in range(each)), seed=seed)


def photo(seed, height=96, width=128):
    """Smooth, as a photograph is, so that it survives JPEG and resizing."""
    return np.asarray(Image.fromarray(noise(seed, 5, 6)).resize((width, height), Image.Resampling.BICUBIC))


def fmt(height=12, width=12, channels=3, decoding="standard"):
    return ImageFormat(height=height, width=width, channels=channels, decoding=decoding)


def paths(split):
    return [split.path(index) for index in range(len(split))]


def labels_by_path(dataset, split=None):
    split = dataset.all if split is None else split
    return {path: dataset.labels[target] for path, target in zip(paths(split), split.targets, strict=True)}


def skipped(dataset):
    return {entry["path"]: entry["reason"] for entry in dataset.summary()["skipped"]}


def files_under(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def written(store):
    """When each blob was written."""
    return {path: path.stat().st_mtime_ns for path in Path(store.url).rglob("*") if path.is_file()}
