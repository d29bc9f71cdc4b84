"""Read one image file as a model takes it, with whichever decoder suits the file."""

from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from netbrew.datasets.loading.decode_image import (
    NotAnImage,
    conform,
    decode,
    decode_with_opencv,
    is_dicom,
    open_image,
    with_channels,
)
from netbrew.datasets.loading.decode_raster import first_tiff_page, read_deep, read_raster
from netbrew.datasets.loading.nodata import stretched
from netbrew.datasets.loading.value_scaling import to_pixels, without_markers
from netbrew.datasets.versions.records import Array
from netbrew.errors import DataError, Origin

if TYPE_CHECKING:
    from netbrew.schemas.preprocessing import ImageFormat, ValueScaling

_LARGEST_DECODED_WHOLE = 80_000_000  # pixels
_DRAFT_MARGIN = 4  # a draft's sides are at least so many times the net's


def load_image(data: bytes, image_format: "ImageFormat", file: str) -> Array:
    """An image file as (height, width, channels) pixels, RGB or grey: float32 with a scaling, and else uint8."""
    try:
        return read_pixels(data, image_format, pixel_limit())
    except DataError as error:
        raise DataError(error.cause, Origin(file)) from error


def load_raster(data: bytes, channels: int, file: str, scaling: "ValueScaling | None" = None) -> Array:
    """An image file as (height, width, channels) values."""
    try:
        return read_raster(data, pixel_limit(), all_depths=bool(scaling)).for_net(channels, scaling)
    except DataError as error:
        raise DataError(error.cause, Origin(file)) from error


def size_of(data: bytes) -> tuple[int, int]:
    """Height and width, from the header alone."""
    if is_dicom(data):
        from netbrew.datasets.loading.decode_dicom import dicom_size  # not at the top: most data needs no pydicom

        return dicom_size(data)
    if page := first_tiff_page(data):
        return page.height, page.width
    image = open_image(data, None)
    return image.height, image.width


def read_pixels(data: bytes, image_format: "ImageFormat", max_pixels: int | None = None) -> Array:
    if scaling := image_format.scaling:
        values = read_deep(data, max_pixels)
        values = np.atleast_3d(decode(data, max_pixels).pixels) if values is None else values
        values = with_channels(without_markers(values, scaling), image_format.channels)
        return conform(to_pixels(values, scaling), image_format)
    try:
        if image_format.decoding == "caffe" and not is_dicom(data):
            return conform(_decode_as_caffe(data, image_format.channels, max_pixels), image_format)
        return conform(decode(data, max_pixels, _draft_side(data, image_format)).pixels, image_format)
    except NotAnImage:
        if (values := read_deep(data, max_pixels)) is None:  # Pillow opens no colour image of floats, for one
            raise
        return conform(stretched(values), image_format)


def _draft_side(data: bytes, image_format: "ImageFormat") -> int | None:
    """A filter that averages gives nearly the same pixels from a huge JPEG's draft, in a fraction of the memory."""
    if image_format.resizing == "bilinear" or not data.startswith(b"\xff\xd8"):
        return None
    height, width = size_of(data)
    is_huge = height * width > _LARGEST_DECODED_WHOLE
    return _DRAFT_MARGIN * max(image_format.height, image_format.width) if is_huge else None


def needs_scaling(data: bytes, *, keeps_values: bool) -> bool:
    """Whether a model of 8-bit images would misread the file. One of masks or images `keeps_values` as they are."""
    values = read_deep(data, pixel_limit())
    if values is None or not values.any():
        return False
    if not np.isfinite(values).all() or values.min() < 0:
        return True
    highest = float(values.max())
    if keeps_values:
        return not 1 < highest <= 255
    if is_dicom(data):  # it would be stretched
        return True
    try:
        is_float = open_image(data, None).mode == "F"
    except NotAnImage:  # such as colour in floats, which would be stretched
        return True
    # Floats pass as 0 to 1 or 0 to 255. Integers keep their high byte, which leaves next to nothing of 12 bits.
    return highest > 255 if is_float else not 2**12 <= highest < 2**16


def _decode_as_caffe(data: bytes, channels: int, max_pixels: int | None) -> Array:
    open_image(data, max_pixels)
    pixels = decode_with_opencv(data, cv2.IMREAD_GRAYSCALE if channels == 1 else cv2.IMREAD_COLOR)
    if pixels is None:
        # Pillow either says what is wrong with the file, or reads a kind that Caffe has no rule for.
        return decode(data).pixels
    return pixels


@cache
def pixel_limit() -> int:
    from netbrew.datasets.settings import ingest_settings  # not at the top: decoding processes start without Pydantic

    return ingest_settings().max_pixels
