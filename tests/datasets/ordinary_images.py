"""Ordinary image files, and the pixels that are right for each."""

import numpy as np
from PIL import Image

from tests.datasets.helpers import photo
from tests.support.images import encode, noise, png

GREY = noise(1, 16, 24, channels=1)
COLOUR = photo(1, 16, 24)
GLYPH = np.zeros((16, 24), bool)
GLYPH[4:12, 8:12] = True
ON_WHITE = np.where(GLYPH, 0, 255).astype(np.uint8)
DEEP = GREY.astype(np.uint16) * 256 + 7


def turned(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


def palette_glyph():
    image = Image.fromarray(GLYPH.astype(np.uint8)).convert("P")
    image.putpalette([0, 0, 0] * 2)
    return encode(image, "PNG", transparency=0)


BEST = {"quality": 100, "subsampling": 0}
# name: the file, the right pixels, and how many levels its compression may cost
ORDINARY = {
    "1.JPG": (encode(COLOUR, "JPEG", **BEST), COLOUR, 4),
    "2.jpeg": (encode(GREY, "JPEG", progressive=True, quality=100), GREY, 2),
    "3.tif": (encode(COLOUR, "TIFF", compression="tiff_lzw"), COLOUR, 0),
    "4.bmp": (encode(COLOUR, "BMP"), COLOUR, 0),
    "5.webp": (encode(COLOUR, "WEBP", lossless=True), COLOUR, 0),
    "6.gif": (encode(GREY, "GIF"), GREY, 0),
    "7.pgm": (encode(GREY, "PPM"), GREY, 0),
    "png.jpg": (png(COLOUR), COLOUR, 0),
    "no suffix": (png(COLOUR), COLOUR, 0),
    "one bit.png": (png(~GLYPH), ON_WHITE, 0),
    "turned.jpg": (encode(np.rot90(COLOUR), "JPEG", exif=turned(6), **BEST), COLOUR, 4),
    "turned.tif": (encode(np.rot90(COLOUR), "TIFF", exif=turned(6)), COLOUR, 0),
    "mirrored.png": (encode(COLOUR[:, ::-1], "PNG", exif=turned(2)), COLOUR, 0),
    "deep.png": (png(DEEP), GREY, 0),
    "deep.tif": (encode(DEEP, "TIFF"), GREY, 0),
    "deep big-endian.tif": (encode(DEEP.astype(">u2"), "TIFF"), GREY, 0),
    "deep.pgm": (encode(DEEP, "PPM"), GREY, 0),
    "float.tif": (encode(GREY.astype(np.float32) / 255, "TIFF"), GREY, 0),
    "cmyk.jpg": (encode(Image.fromarray(COLOUR).convert("CMYK"), "JPEG", **BEST), COLOUR, 4),
    "alpha.png": (png(np.dstack([np.zeros((16, 24, 3), np.uint8), 255 - ON_WHITE])), ON_WHITE, 0),
    "grey alpha.png": (png(np.dstack([np.zeros_like(GREY), 255 - ON_WHITE])), ON_WHITE, 0),
    "palette.png": (palette_glyph(), ON_WHITE, 0),
}
