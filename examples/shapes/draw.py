"""Draw the demo's archive: five kinds of shape, in random colours and poses, on noisy grounds."""

import io
import sys
import tarfile

import numpy as np
from PIL import Image, ImageDraw

SIDE, IMAGES_PER_CLASS, OVERSAMPLING = 32, 800, 3

# The distance of each corner from the centre, going round.
CORNERS = {
    "circle": [1.0] * 24,
    "diamond": [1.2, 0.6] * 2,
    "square": [1.1] * 4,
    "star": [1.2, 0.5] * 5,
    "triangle": [1.2] * 3,
}


def draw(corners: list[float], random: np.random.Generator) -> bytes:
    side = SIDE * OVERSAMPLING
    angles = random.uniform(0, 2 * np.pi) + np.linspace(0, 2 * np.pi, len(corners), endpoint=False)
    radii = np.array(corners) * random.uniform(0.22, 0.36) * side
    x, y = random.uniform(0.42, 0.58, 2) * side
    image = Image.new("RGB", (side, side), tuple(random.integers(0, 100, 3).tolist()))
    outline = list(zip(x + radii * np.cos(angles), y + radii * np.sin(angles), strict=True))
    ImageDraw.Draw(image).polygon(outline, tuple(random.integers(110, 256, 3).tolist()))
    pixels = np.asarray(image.reduce(OVERSAMPLING)) + random.normal(0, 14, (SIDE, SIDE, 3))
    png = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(png, "PNG")
    return png.getvalue()


def main(path: str) -> None:
    random = np.random.default_rng(0)
    with tarfile.open(path, "w:gz") as archive:
        for name, corners in CORNERS.items():
            for number in range(IMAGES_PER_CLASS):
                png = draw(corners, random)
                member = tarfile.TarInfo(f"{name}/{number:03}.png")
                member.size = len(png)
                archive.addfile(member, io.BytesIO(png))


if __name__ == "__main__":
    main(sys.argv[1])
