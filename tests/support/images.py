"""Generated images and archives of them."""

import io
import tarfile
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image


def encode(image, format, **options):
    """The bytes of a file that holds an array or a Pillow image."""
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, format, **options)
    return file.getvalue()


def png(array):
    return encode(array, "PNG")


def noise(seed, height=12, width=12, channels=3):
    """Pixels that resemble those of no other seed."""
    shape = (height, width) if channels == 1 else (height, width, channels)
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def write_archive(path, members):
    """Write {name: bytes} as the path's suffix says: .tar, .tar.gz, .tar.bz2, .tar.xz, .zip, or none for a folder."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, data in members.items():
                archive.writestr(name, data)
    elif path.suffix:
        with tarfile.open(path, {".tar": "w", ".bz2": "w:bz2", ".xz": "w:xz"}.get(path.suffix, "w:gz")) as archive:
            for name, data in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    else:
        for name, data in members.items():
            (path / name).parent.mkdir(parents=True, exist_ok=True)
            (path / name).write_bytes(data)
    return path


def shape(name, size, rng, colour=False):
    """A bright figure on a noisy ground, at a random place. The name alone decides the figure."""
    y, x = (np.mgrid[:size, :size] + 0.5 - size / 2 + rng.uniform(-1, 1, (2, 1, 1)) * size / 16) / (size * 0.36)
    x, y = abs(x), abs(y)
    figures = {
        "cross": (np.minimum(x, y) < 0.25) & (np.maximum(x, y) < 1),
        "ring": abs(np.hypot(x, y) - 0.8) < 0.2,
        "square": np.maximum(x, y) < 0.7,
    }
    if name in figures:
        figure = figures[name]
    else:
        cells = np.random.default_rng(list(name.encode())).random((4, 4)) < 0.5
        figure = cells[np.ix_(*[np.arange(size) * 4 // size] * 2)]
    channels = 3 if colour else 1
    pixels = figure[..., None] * rng.uniform(130, 190, channels) + rng.uniform(0, 65, (size, size, channels))
    return pixels.astype(np.uint8) if colour else pixels[..., 0].astype(np.uint8)


def shapes(classes=("cross", "ring", "square"), per_class=40, size=16, seed=0, colour=False):
    """{member name: PNG} of a set that a small net learns in seconds. Each seed gives other images."""
    members = {}
    for name in classes:
        rng = np.random.default_rng([seed, *name.encode()])
        for number in range(per_class):
            members[f"{name}/{seed}-{number}.png"] = png(shape(name, size, rng, colour))
    return members


def shapes_archive(path, classes=("cross", "ring", "square"), per_class=40, size=16, seed=0, colour=False):
    return write_archive(path, shapes(classes, per_class, size, seed, colour))
