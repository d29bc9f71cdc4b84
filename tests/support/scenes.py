"""Images with masks, as files."""

import io

import numpy as np
import tifffile
from PIL import Image

from tests.support.images import encode


def png(array, palette=None):
    image = Image.fromarray(array)
    if palette is not None:
        image.putpalette(bytes(palette))
    return encode(image, "PNG")


def tiff(array, nodata=None, **options):
    file, tags = io.BytesIO(), [] if nodata is None else [(42113, "s", 0, str(nodata))]
    tifffile.imwrite(file, array, extratags=tags, **options)
    return file.getvalue()


def noise(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape or (10, 12, 3), np.uint8)


def mask_of(seed, values=(0, 1, 2), size=(10, 12)):
    return np.random.default_rng(seed).choice(np.array(values, np.uint8), size)


def scenes(seeds=range(6), values=(0, 1, 2), image="images/{}.png", mask="masks/{}.png"):
    """{name: bytes}"""
    images = {image.format(seed): png(noise(seed)) for seed in seeds}
    return images | {mask.format(seed): png(mask_of(seed, values)) for seed in seeds}
