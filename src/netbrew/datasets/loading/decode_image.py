"""Decode an image to 8-bit pixels, and resize it. Training, prediction and the API all do it here."""

import io
import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np
import pi_heif
from PIL import ExifTags, Image, ImageOps, PngImagePlugin, UnidentifiedImageError

from netbrew.datasets.loading.nodata import stretched
from netbrew.datasets.versions.records import Array, Trait
from netbrew.errors import DataError

if TYPE_CHECKING:
    from netbrew.schemas.preprocessing import ImageFormat

# Named one by one, because Pillow would also hand PostScript to Ghostscript.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "AVIF", "JPEG2000", "HEIF")
# After a preamble, which may be a TIFF's header; or, in older files, one of the first tags at once.
_DICOM = re.compile(rb".{128}DICM|\x02\0\0\0UL|\x08\0[\0\x01\x05\x08\x12\x16]\0(?:[A-Z]{2}.\0|.\0\0\0)", re.DOTALL)
_STRIP_PIXELS = 2**22
# 8-bit grey or RGB, with no chunk between the header and the pixels.
_PLAIN_PNG = re.compile(rb"\x89PNG.{8}IHDR(?P<width>.{4})(?P<height>.{4})\x08[\0\2].{11}IDAT", re.DOTALL)
PNG_END = b"IEND\xaeB`\x82"
_MOST_BANDS = 128  # that OpenCV takes at once
_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

# Pillow would print a complaint about each TIFF of many bands, besides raising one.
logging.getLogger("PIL").addHandler(logging.NullHandler())
warnings.filterwarnings("ignore", category=UserWarning, module="PIL.TiffImagePlugin")
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # `check_pixels` has the limit
PngImagePlugin.MAX_TEXT_CHUNK = 32 * 2**20  # a printer's colour profile, or an editor's history, has several MiB
pi_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


class NotAnImage(DataError):
    """The bytes do not even begin as an image does."""


class TooManyPixels(DataError):
    """The image's header promises more than we may unpack."""


class Decoded(NamedTuple):
    pixels: Array
    """(height, width) or (height, width, 3), of uint8."""
    size: tuple[int, int]
    """Height and width of the upright image, which `pixels` has unless it is a draft."""
    traits: int


def with_channels(values: Array, channels: int) -> Array:
    """Grey and colour stand in for each other. No other bands do."""
    present = values.shape[2]
    if present == channels:
        return values
    if {present, channels} != {1, 3}:
        raise DataError(f"the net takes {channels} channels, and the image has {present}")
    values = values if values.dtype == np.uint8 else values.astype(np.float32)
    return np.atleast_3d(cv2.cvtColor(values, cv2.COLOR_RGB2GRAY if channels == 1 else cv2.COLOR_GRAY2RGB))


def conform(pixels: Array, image_format: "ImageFormat") -> Array:
    """Give pixels the format's channels, and then its size, by the format's rule."""
    height, width, channels = image_format.height, image_format.width, image_format.channels
    pixels = with_channels(np.atleast_3d(pixels), channels)
    if image_format.fitting != "fit":
        return _resized(pixels, height, width, image_format)
    inner_height, inner_width = _largest_within((height, width), like=pixels.shape[:2])
    top, left = (height - inner_height) // 2, (width - inner_width) // 2
    margins = (top, height - inner_height - top), (left, width - inner_width - left), (0, 0)
    return np.pad(_resized(pixels, inner_height, inner_width, image_format), margins)


def _largest_within(size: tuple[int, ...], like: tuple[int, ...]) -> tuple[int, int]:
    factor = min(size[0] / like[0], size[1] / like[1])
    return max(1, round(like[0] * factor)), max(1, round(like[1] * factor))


def _resized(pixels: Array, height: int, width: int, image_format: "ImageFormat") -> Array:
    channels, crops = pixels.shape[2], image_format.fitting == "crop"
    if pixels.shape[:2] != (height, width) and image_format.resizing != "bilinear":
        method = Image.Resampling[image_format.resizing.removeprefix("antialiased_").upper()]
        pixels = _antialiased(pixels, height, width, method, crops=crops)
    elif pixels.shape[:2] != (height, width):
        if crops:
            kept_height, kept_width = _largest_within(pixels.shape[:2], like=(height, width))
            top, left = (pixels.shape[0] - kept_height) // 2, (pixels.shape[1] - kept_width) // 2
            pixels = pixels[top : top + kept_height, left : left + kept_width]
        parts = [pixels[..., first : first + _MOST_BANDS] for first in range(0, channels, _MOST_BANDS)]
        resized = [cv2.resize(part, (width, height), interpolation=cv2.INTER_LINEAR) for part in parts]
        pixels = np.dstack(resized) if resized[1:] else resized[0]
    return pixels.reshape(height, width, channels)


def _antialiased(pixels: Array, height: int, width: int, method: Image.Resampling, *, crops: bool) -> Array:
    def resized(part: Array) -> Array:
        if crops:
            return np.asarray(ImageOps.fit(Image.fromarray(part), (width, height), method))
        # In one call, Pillow would choose the order of its passes, and that changes values beside sharp edges.
        narrow = Image.fromarray(part).resize((width, len(part)), method)
        return np.asarray(narrow.resize((width, height), method))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return resized(pixels)
    bands = np.moveaxis(pixels if pixels.dtype == np.uint8 else pixels.astype(np.float32, copy=False), 2, 0)
    return np.dstack([resized(band) for band in bands])


def is_dicom(data: bytes) -> bool:
    """A file that is a whole TIFF as well is read as a TIFF, as stored models have always read it."""
    if not _DICOM.match(data):
        return False
    from netbrew.datasets.loading.decode_raster import first_tiff_page  # not at the top: it imports this module

    page = first_tiff_page(data)
    return not (page and page.height and page.width)


def read_dicom(data: bytes, max_pixels: int | None, *, as_stored: bool = False) -> Array:
    from netbrew.datasets.loading import decode_dicom  # not at the top: most data needs no pydicom

    return decode_dicom.read_dicom(data, max_pixels, as_stored=as_stored)


def decode(data: bytes, max_pixels: int | None = None, draft: int | None = None) -> Decoded:
    """The image as a viewer shows it. With `draft`, a JPEG is read whole but may come out as small as that."""
    if (pixels := _decode_plain_png(data, max_pixels)) is not None:
        return Decoded(pixels, (pixels.shape[0], pixels.shape[1]), 0)
    image: Image.Image = open_image(data, max_pixels)
    width, height = image.size
    with reporting_damage():
        if draft:
            image.draft(None, (draft, draft))
        image.load()
        traits = _format_traits(image)
        orientation = exif_orientation(image)
        if orientation in _UPRIGHT:
            image, traits = image.transpose(_UPRIGHT[orientation]), traits | Trait.TURNED
            if orientation >= 5:
                width, height = height, width
        pixels, mode_traits = _eight_bits(image)
    return Decoded(pixels, (height, width), traits | mode_traits)


def _decode_plain_png(data: bytes, max_pixels: int | None) -> Array | None:
    """OpenCV reads a small PNG three times as fast as Pillow, and to the same pixels where it holds nothing else."""
    header = _PLAIN_PNG.match(data)
    if not header or not data.endswith(PNG_END) or b"eXIf" in data:
        return None
    height, width = int.from_bytes(header["height"]), int.from_bytes(header["width"])
    check_pixels(height, width, max_pixels)
    try:
        return decode_with_opencv(data, cv2.IMREAD_UNCHANGED)
    except cv2.error:  # beyond its own limit of size
        return None


def decode_with_opencv(data: bytes, flags: int) -> Array | None:
    """Grey or RGB pixels. None if OpenCV cannot read the file."""
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    return pixels if pixels is None or pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


@contextmanager
def reporting_damage() -> Iterator[None]:
    try:
        yield
    except (DataError, MemoryError):
        raise
    except Exception as error:  # decoders raise a dozen kinds
        raise DataError(f"the image is damaged or cut off ({error})") from error


def open_image(data: bytes, max_pixels: int | None) -> Image.Image:
    if not data:
        raise NotAnImage("the file is empty")
    if is_dicom(data):
        values = read_dicom(data, max_pixels)
        pixels = values if values.dtype == np.uint8 else stretched(values)
        return Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0])
    with reporting_damage():
        try:
            image = Image.open(io.BytesIO(data), formats=_FORMATS)
        except UnidentifiedImageError as error:
            raise NotAnImage("not an image in a format that netbrew reads") from error
        except Image.DecompressionBombError as error:
            raise TooManyPixels("the image has more pixels than NETBREW_MAX_PIXELS allows") from error
    check_pixels(image.height, image.width, max_pixels)
    return image


def check_pixels(height: int, width: int, max_pixels: int | None) -> None:
    if max_pixels and height * width > max_pixels:
        raise TooManyPixels(f"{width}x{height} is more than the {max_pixels:,} pixels that NETBREW_MAX_PIXELS allows")


def _format_traits(image: Image.Image) -> int:
    if image.format not in ("PNG", "JPEG", "BMP"):
        return Trait.UNCOMMON
    # libpng heeds a gamma when it turns colour into grey.
    has_gamma = image.format == "PNG" and not image.info.keys().isdisjoint(("gamma", "srgb", "icc_profile"))
    return Trait.UNCOMMON if has_gamma and image.mode != "L" else 0


def exif_orientation(image: Image.Image) -> int:
    """EXIF's code. Pillow has turned a TIFF already, and damaged metadata does not spoil a picture."""
    if "exif" in image.info:
        with suppress(Exception):
            return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    return 1


def _eight_bits(image: Image.Image) -> tuple[Array, int]:
    if image.mode[0] in "IF":
        return _from_deep(np.asarray(image), image.info.get("transparency"))
    traits = Trait.CMYK if image.mode == "CMYK" else 0
    if image.has_transparency_data:
        image = image.convert("RGBA")
        if image.getchannel("A").getextrema()[0] != 255:
            image, traits = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image), Trait.TRANSPARENT
    if image.mode not in ("L", "RGB"):
        image = image.convert("L" if image.mode == "1" else "RGB")
    return _as_array(image), traits


def _as_array(image: Image.Image) -> Array:
    """A large image goes in strips, since Pillow would hold two more copies of the whole."""
    rows = max(1, _STRIP_PIXELS // image.width)
    if image.height <= rows:
        return np.asarray(image)
    pixels = np.empty((image.height, image.width, *([3] if image.mode == "RGB" else [])), np.uint8)
    for top in range(0, image.height, rows):
        pixels[top : top + rows] = np.asarray(image.crop((0, top, image.width, min(top + rows, image.height))))
    return pixels


def _from_deep(values: Array, transparent: int | None) -> tuple[Array, int]:
    """For models without a scaling, whose answers must stay as they are.

    16 bits keep their high byte, floats span 0 to 1 or 0 to 255, and any other range is stretched.
    """
    values = np.nan_to_num(values, posinf=0, neginf=0)
    low, high, traits = float(values.min()), float(values.max()), Trait.DEEP
    if values.dtype.kind != "f" and low >= 0 and high < 2**16:
        pixels = values >> 8
    elif low >= 0 and high <= 255:
        pixels = np.rint(values * (255 if high <= 1 else 1))
    else:
        pixels = np.rint((values - low) * (255 / ((high - low) or 1)))
    if transparent is not None:
        pixels[values == transparent] = 255
    return pixels.astype(np.uint8), traits
