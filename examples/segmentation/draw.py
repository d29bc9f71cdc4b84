"""Draw a segmentation set: discs, boxes and triangles on noisy ground, with some pixels that have no data.

python examples/segmentation/draw.py shapes
python examples/segmentation/draw.py scenes --bands 6 --size 200 --count 40
"""

import argparse
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image, ImageDraw

CLASSES = ("ground", "disc", "box", "triangle")
NO_DATA = 255
RGB = np.array([(90, 100, 80), (190, 90, 70), (70, 110, 190), (190, 180, 80)])


def draw_mask(random: np.random.Generator, size: int) -> np.ndarray:
    mask = Image.new("L", (size, size))
    pen = ImageDraw.Draw(mask)
    for label in random.permutation(np.resize([1, 2, 3], max(3, size**2 // 1000))).tolist():
        x, y = random.integers(0, size, 2).tolist()
        radius, turn = int(random.integers(7, 15)), int(random.integers(0, 360))
        if label == 1:
            pen.circle((x, y), radius, fill=label)
        else:
            pen.regular_polygon((x, y, radius + 2), 4 if label == 2 else 3, turn, fill=label)
    return np.array(mask)


def draw_scene(random: np.random.Generator, size: int, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values from 0 to 255, and their mask. One scene in four has a strip that nobody labelled."""
    mask = draw_mask(random, size)
    tinted = spectra + random.normal(0, 10, spectra.shape)
    image = tinted[mask] * random.uniform(0.8, 1.2) + random.normal(0, 25, (size, size, spectra.shape[1]))
    if random.random() < 0.25:
        top = random.integers(0, size)
        mask[top : top + size // 8] = NO_DATA
    return image.clip(0, 255), mask


def draw_set(folder: Path, count: int, size: int, bands: int | None, seed: int) -> None:
    random = np.random.default_rng(seed)
    spectra = np.hstack([RGB, np.random.default_rng(0).integers(60, 200, (len(CLASSES), bands or 0))])[:, : bands or 3]
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "labels.txt").write_text("".join(f"{name}\n" for name in CLASSES))
    for number in range(count):
        image, mask = draw_scene(random, size, spectra)
        stem = folder / "images" / f"{number:04}"
        if bands:
            values = (image * 4).astype(np.uint16)  # ten bits, as many sensors give
            planes = {"planarconfig": "contig"} if bands > 1 else {}
            tifffile.imwrite(f"{stem}.tif", values.squeeze(), photometric="minisblack", compression="zlib", **planes)
        else:
            Image.fromarray(image.astype(np.uint8)).save(f"{stem}.png")
        Image.fromarray(mask).save(folder / "masks" / f"{number:04}.png")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=300, help="how many images (300)")
    parser.add_argument("--size", type=int, default=64, help="their side (64)")
    parser.add_argument("--bands", type=int, help="write 16-bit TIFFs of this many bands, and not RGB PNGs")
    parser.add_argument("--seed", type=int, default=0)
    draw_set(**vars(parser.parse_args()))
