"""Decode images to the values that their files hold: more than 8 bits, and in TIFFs any number of bands."""

import io
import logging
import math
import re
import zlib
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from netbrew.datasets.loading import decode_image
from netbrew.datasets.loading.nodata import held_in_range
from netbrew.datasets.loading.value_scaling import without_markers
from netbrew.datasets.versions.records import Array, Trait
from netbrew.errors import DataError

if TYPE_CHECKING:
    from tifffile import TiffPage

    from netbrew.schemas.preprocessing import ValueScaling

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_PNG_START, _PNG_DEPTH, _PNG_HEADER_BYTES = b"\x89PNG", slice(24, 25), 33
_GAP = rb"(?:\s|#[^\r\n]*+)++"
_PNM = re.compile(_GAP.join([rb"P[2356fF]", rb"(\d{1,9})", rb"(\d{1,9})", rb"(\S{1,20})"]))  # width, height, white
_JPEG2000_STARTS, _JPEG2000_SIZES = (b"\0\0\0\x0cjP  ", b"\xffO\xffQ"), b"\xffO\xffQ"
_JPEG2000_DEPTH = 42  # the place of the first band's, counted from the sizes; below 8 means 8 bits or fewer, unsigned
_MIN_IS_WHITE, _PALETTE, _CMYK, _GREY_OR_RGB = 0, 3, 5, (0, 1, 2)  # TIFF's photometric interpretations
_ALPHA = (1, 2)  # its kinds of extra samples
_WHITE = 2**16 - 1
_GDAL_NODATA = 42113
_VALUES_A_PIXEL = 4  # how many values NETBREW_MAX_PIXELS allows for each pixel that it counts

logging.getLogger("tifffile").addHandler(logging.NullHandler())  # what matters of its complaints is raised too


class Raster(NamedTuple):
    values: Array
    """(height, width, bands), of the file's own type."""
    traits: int = 0
    blank: Array | None = None
    """Marks the pixels that the file says hold no data. Their values are 0."""
    missing: Array | None = None
    """The same, band by band."""

    def with_nan(self) -> Array:
        """Deep values as floats, with NaN where they are missing. 8-bit pixels stay as they are."""
        if self.values.dtype == np.uint8:
            return self.values
        values = _as_floats(self.values)
        return values if self.missing is None else np.where(self.missing, np.nan, values)

    def for_net(self, channels: int, scaling: "ValueScaling | None") -> Array:
        """With a scaling, all that marks no data is NaN."""
        return decode_image.with_channels(
            without_markers(self.with_nan(), scaling) if scaling else self.values, channels
        )


class TiffHeader(NamedTuple):
    height: int
    width: int
    dtype: np.dtype | None
    photometric: int
    extrasamples: tuple[int, ...]
    orientation: int


def _as_floats(values: Array) -> Array:
    """Of a type that holds them exactly."""
    return np.asarray(values, np.result_type(values.dtype, np.float32))


def read_raster(data: bytes, max_pixels: int | None = None, *, all_depths: bool = True) -> Raster:
    """Models without a scaling do not ask for `all_depths`: they learnt from PNM and JPEG 2000 files at 8 bits."""
    if decode_image.is_dicom(data):
        scan = decode_image.read_dicom(data, max_pixels)
        return Raster(scan, Trait.UNCOMMON if scan.dtype == np.uint8 else Trait.DEEP)
    if data.startswith(TIFF_STARTS):
        tiff = read_tiff(data, max_pixels)
        if tiff.photometric in (_PALETTE, _CMYK) or tiff.values.dtype == bool:
            return _as_shown(data, max_pixels, Trait.TIFF)
        deep = 0 if tiff.values.dtype == np.uint8 else Trait.DEEP
        return _without_blanks(tiff.values, tiff.nodata)._replace(traits=Trait.TIFF | deep)
    if is_deep_png(data):
        return Raster(without_alpha(read_deep_png(data, max_pixels)), Trait.DEEP)
    if all_depths and (values := _read_deep_pnm_or_jpeg2000(data, max_pixels)) is not None:
        return Raster(without_alpha(values), Trait.DEEP)
    return _as_shown(data, max_pixels)


def read_deep(data: bytes, max_pixels: int | None = None) -> Array | None:
    """An image of more than 8 bits as a viewer shows it: upright and over white. None for any other file.

    The values are (height, width, bands) floats, with NaN where the file says there is no data.
    """
    if decode_image.is_dicom(data):
        scan = decode_image.read_dicom(data, max_pixels)
        return None if scan.dtype == np.uint8 else scan
    if data.startswith(TIFF_STARTS):
        return _deep_tiff(data, max_pixels)
    if is_deep_png(data):
        values, image = read_deep_png(data, max_pixels), decode_image.open_image(data, max_pixels)
        return _upright(_over_white(values), decode_image.exif_orientation(image))
    other = _read_deep_pnm_or_jpeg2000(data, max_pixels)
    return None if other is None else _over_white(other)


def _deep_tiff(data: bytes, max_pixels: int | None) -> Array | None:
    page = first_tiff_page(data)
    if page is None or page.dtype is None or page.dtype in (np.uint8, bool) or page.photometric not in _GREY_OR_RGB:
        return None
    raster = read_raster(data, max_pixels)
    values = raster.with_nan()
    # Some writers call any fourth band alpha. A real one is mostly opaque or clear.
    last = raster.values[..., -1]
    is_alpha = (last == _WHITE).any() and np.isin(last, (0, _WHITE)).mean() >= 0.5
    if is_alpha and page.extrasamples and page.extrasamples[-1] in _ALPHA:
        values = _over_white(values)
    return _upright(values, page.orientation)


def _over_white(values: Array) -> Array:
    values = _as_floats(values)
    if values.shape[2] not in (2, 4):
        return values
    opacity = values[..., -1:] / _WHITE
    return np.asarray(values[..., :-1] * opacity + _WHITE * (1 - opacity))


def _upright(values: Array, orientation: int) -> Array:
    values = values.swapaxes(0, 1) if 5 <= orientation <= 8 else values
    return values[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def shown(values: Array, like: Array | None = None) -> Array:
    """8-bit RGB to look at: the first three bands, or the first. Deeper ones are stretched, as `like` would be."""
    like = values if like is None else like
    bands = [0, 1, 2] if values.shape[2] >= 3 else [0, 0, 0]
    if like.dtype == np.uint8:
        return np.asarray(np.clip(values[..., bands], 0, 255).astype(np.uint8))
    step = max(1, max(like.shape[:2]) // 256)
    low, high = np.percentile(held_in_range(like[::step, ::step, bands])[0], (0.5, 99.5)).tolist()
    held = np.clip(np.nan_to_num(_as_floats(values[..., bands]), nan=low), low, high)
    return np.asarray(((held - low) * (255 / ((high - low) or 1))).astype(np.uint8))


def window(values: Array, top: int, left: int, height: int, width: int) -> Array:
    """A part of an image, which goes on past its edges as in a mirror."""
    if top >= 0 and left >= 0 and top + height <= values.shape[0] and left + width <= values.shape[1]:
        return values[top : top + height, left : left + width]
    return np.asarray(values[np.ix_(_mirrored(top, height, values.shape[0]), _mirrored(left, width, values.shape[1]))])


def _mirrored(start: int, count: int, size: int) -> Array:
    period = max(1, 2 * (size - 1))
    places = np.arange(start, start + count) % period
    return np.asarray(np.minimum(places, period - places))


class Tiff(NamedTuple):
    values: Array
    photometric: int
    nodata: float
    """NaN, which equals nothing, if the file names none."""


def first_tiff_page(data: bytes) -> TiffHeader | None:
    """None for another kind of file, or a damaged one, of which its decoder will say what is wrong."""
    if data.startswith(TIFF_STARTS):
        from tifffile import TiffFile

        with suppress(DataError), decode_image.reporting_damage(), TiffFile(io.BytesIO(data)) as file:
            page = file.pages.first
            turn = int(page.tags.valueof("Orientation", 1))
            return TiffHeader(page.imagelength, page.imagewidth, page.dtype, page.photometric, page.extrasamples, turn)
    return None


def read_tiff(data: bytes, max_pixels: int | None) -> Tiff:
    """Bands may be interleaved, planes or pages. Smaller copies of the image, as GDAL adds them, are passed over."""
    from tifffile import TiffFile  # not at the top: most data has no TIFFs

    with decode_image.reporting_damage(), TiffFile(io.BytesIO(data)) as file:
        series = file.series[0]
        page, shape = series.keyframe, series.shape
        rows, columns = series.axes.index("Y"), series.axes.index("X")
        if _is_sliced_by_rows(page, shape, series.axes):
            rows, columns = 0, 1
        height, width = shape[rows], shape[columns]
        decode_image.check_pixels(height, width, max_pixels)
        if max_pixels and math.prod(shape) > _VALUES_A_PIXEL * max_pixels:
            limit = _VALUES_A_PIXEL * max_pixels
            raise decode_image.TooManyPixels(
                f"its bands have more than the {limit:,} values that NETBREW_MAX_PIXELS allows"
            )
        values = np.moveaxis(series.asarray(maxworkers=1), (rows, columns), (0, 1)).reshape(height, width, -1)
        if not values.size:
            raise DataError("the image has no pixels")
        if values.dtype.kind not in "buif":
            raise DataError(f"its values are of the type {values.dtype}, and only real numbers are read")
        if values.dtype == bool and page.photometric == _MIN_IS_WHITE and not file.is_shaped:
            values = ~values
        tag = page.tags.valueof(_GDAL_NODATA)
        return Tiff(values, page.photometric, float(tag.replace(",", ".")) if tag else math.nan)


def _is_sliced_by_rows(page: "TiffPage", shape: tuple[int, ...], axes: str) -> bool:
    """Unless told otherwise, tifffile writes an array of (height, width, 5) as one narrow page for each row."""
    return axes == "QYX" and page.samplesperpixel == 1 and shape[2] < min(shape[:2])


def _without_blanks(values: Array, nodata: float) -> Raster:
    if math.isnan(nodata) and values.dtype.kind != "f":
        return Raster(values)
    with np.errstate(over="ignore"):
        missing = ~np.isfinite(values) | (values == nodata)
    if not missing.any():
        return Raster(values)
    blank = missing.all(axis=2)
    # Among unsigned numbers, one band at the no-data value is only a dark or a bright one.
    missing = blank[..., None] if values.dtype.kind == "u" else missing
    return Raster(np.where(missing, 0, values), blank=blank, missing=missing)


def _as_shown(data: bytes, max_pixels: int | None, traits: int = 0) -> Raster:
    decoded = decode_image.decode(data, max_pixels)
    return Raster(np.atleast_3d(decoded.pixels), (decoded.traits & ~Trait.DEEP) | traits)


def is_deep_png(data: bytes) -> bool:
    return data.startswith(_PNG_START) and data[_PNG_DEPTH] == b"\x10"


def read_deep_png(data: bytes, max_pixels: int | None) -> Array:
    """Pillow keeps only the high byte of 16-bit colour, and imagecodecs corrupts Python's memory on damaged files."""
    decode_image.open_image(data, max_pixels)
    is_grey = not data[_PNG_DEPTH.stop] & 2
    bare, clear = _bare_png(data, 2 if is_grey else 6)
    values = _read_with_opencv(bare)
    if values.shape[2] > 1:  # blue first, and grey thrice
        return values[..., [0, 3] if is_grey else [2, 1, 0, 3][: values.shape[2]]]
    if clear:
        return np.dstack([values, np.where(values == int.from_bytes(clear), 0, 2**16 - 1).astype(np.uint16)])
    return values


def _bare_png(data: bytes, colour_bytes: int) -> tuple[bytes, bytes]:
    """The file with only the chunks that make its pixels, and its transparent colour if it has one.

    OpenCV refuses large metadata, and any flaw after the pixels.
    """
    kept, start, clear, has_pixels = [data[:_PNG_HEADER_BYTES]], _PNG_HEADER_BYTES, b"", False
    while start < len(data):
        chunk = data[start : start + 12 + int.from_bytes(data[start : start + 4])]
        if chunk[4:8] == b"IDAT" and zlib.crc32(chunk[4:-4]).to_bytes(4) == chunk[-4:]:
            kept.append(chunk)
            has_pixels = True
        elif has_pixels or chunk[4:8] == b"IDAT":
            break
        elif chunk[4:8] == b"tRNS" and len(chunk) == 12 + colour_bytes and not clear:
            kept.append(chunk)
            clear = chunk[8:-4]
        start += len(chunk)
    return b"".join([*kept, bytes(4), decode_image.PNG_END]), clear


def _read_with_opencv(data: bytes) -> Array:
    with decode_image.reporting_damage():
        values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise DataError("the image is damaged or cut off")
    return np.atleast_3d(values)


def _read_deep_pnm_or_jpeg2000(data: bytes, max_pixels: int | None) -> Array | None:
    """None for any other file. Pillow would rescale these values, and cut colour down to 8 bits."""
    if header := _PNM.match(data):
        if data[1:2].isdigit() and not (header[3].isdigit() and int(header[3]) > 255):
            return None
        decode_image.check_pixels(int(header[2]), int(header[1]), max_pixels)
        return _read_with_opencv(data)[..., ::-1]
    if data.startswith(_JPEG2000_STARTS) and (start := data.find(_JPEG2000_SIZES)) >= 0:
        from imagecodecs import jpeg2k_decode

        if data[start + _JPEG2000_DEPTH :][:1] >= b"\x08":
            decode_image.open_image(data, max_pixels)
            with decode_image.reporting_damage():
                return np.atleast_3d(jpeg2k_decode(data, planar=False))
    return None


def without_alpha(values: Array) -> Array:
    return values[..., : 3 if values.shape[2] >= 3 else 1]
