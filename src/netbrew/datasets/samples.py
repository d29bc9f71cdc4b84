"""The work done on each stored sample, in batches that suit a decoding process."""

import hashlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from netbrew.datasets import images, rasters
from netbrew.datasets.records import IMAGE, SKETCH, SKETCH_SIDE, Array, Encoding
from netbrew.errors import DataError

if TYPE_CHECKING:
    from netbrew.schemas.preprocessing import ImageFormat

Sample = tuple[bytes, int]
"""Stored bytes and their `Encoding`."""

_DRAFT_SIDE = 8 * SKETCH_SIDE


class Examined(NamedTuple):
    rows: Array
    sketches: Array
    faults: dict[int, DataError]


def examine(samples: Sequence[Sample], max_pixels: int, keep_channels: bool) -> Examined:
    """Decode each sample and describe it. Unless `keep_channels`, a colour file without any colour counts as grey."""
    rows, sketches, faults = np.zeros(len(samples), IMAGE), np.zeros(len(samples), SKETCH), {}
    smalls = np.zeros((len(samples), SKETCH_SIDE, SKETCH_SIDE, 3), np.uint8)
    for index, (data, encoding) in enumerate(samples):
        try:
            pixels, size, traits = _decode(data, encoding, max_pixels, _DRAFT_SIDE)
        except DataError as error:
            faults[index] = error
            continue
        if not keep_channels and pixels.ndim == 3 and _is_grey(pixels):
            pixels = pixels[..., 0]
        channels = pixels.shape[2] if pixels.ndim == 3 else 1
        digest = hashlib.sha256(data).digest()[:16]
        look = int.from_bytes(hashlib.sha256(b"%d %d " % size + pixels.tobytes()).digest()[:8])
        rows[index] = (digest, look, *size, channels, encoding, traits, len(data), 0, 0, 0, 0)
        small = cv2.resize(viewable(pixels, encoding), (SKETCH_SIDE, SKETCH_SIDE), interpolation=cv2.INTER_AREA)
        smalls[index] = small if small.ndim == 3 else cv2.cvtColor(small, cv2.COLOR_GRAY2RGB)
    flat = smalls.reshape(len(samples), -1, 3)
    sketches["grey"] = cv2.cvtColor(flat, cv2.COLOR_RGB2GRAY)
    sketches["colour"] = np.einsum("ijk->ik", flat, dtype=np.uint32) // SKETCH_SIDE**2
    return Examined(rows, sketches, faults)


def load(samples: Sequence[Sample], image_format: "ImageFormat", dtype: type) -> Array:
    """(n, height, width, channels) pixels."""
    batch: Array = np.empty((len(samples), image_format.height, image_format.width, image_format.channels), dtype)
    for index, (data, encoding) in enumerate(samples):
        if encoding == Encoding.FILE:
            batch[index] = images.read_pixels(data, image_format)
        else:
            batch[index] = images.conform(np.asarray(_decode(data, encoding).pixels, dtype), image_format)
    return batch


def picture(sample: Sample) -> Array:
    """A sample at its own size, as 8-bit RGB or grey pixels."""
    return viewable(_decode(*sample).pixels, sample[1])


def raster(sample: Sample) -> rasters.Raster:
    """A sample at its own size, with all its bands."""
    if sample[1] == Encoding.RASTER:
        return rasters.read_raster(sample[0])
    return rasters.Raster(np.atleast_3d(_decode(*sample).pixels))


def viewable(pixels: Array, encoding: int) -> Array:
    """Floats are stretched to 8 bits, and channels that are not RGB are averaged."""
    if encoding == Encoding.RASTER:
        return rasters.shown(pixels)
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        pixels = pixels.mean(axis=2).astype(pixels.dtype)
    if pixels.dtype != np.uint8:
        pixels = ((pixels - pixels.min()) * (255 / (float(np.ptp(pixels)) or 1))).astype(np.uint8)
    return pixels


def _decode(data: bytes, encoding: int, max_pixels: int | None = None, draft: int | None = None) -> images.Decoded:
    if encoding == Encoding.FILE:
        return images.decode(data, max_pixels, draft)
    if encoding == Encoding.RASTER:
        values, traits, _ = rasters.read_raster(data, max_pixels)
        return images.Decoded(values, (values.shape[0], values.shape[1]), traits)
    pixels = _datum_pixels(data)
    images.check_pixels(pixels.shape[0], pixels.shape[1], max_pixels)
    return images.Decoded(pixels, (pixels.shape[0], pixels.shape[1]), 0)


def _datum_pixels(data: bytes) -> Array:
    from netbrew.schemas.caffe_pb2 import Datum  # not at the top: most data needs no protobuf

    datum = Datum.FromString(data)
    values = np.frombuffer(datum.data, np.uint8) if datum.data else np.array(datum.float_data, np.float32)
    shape = datum.channels, datum.height, datum.width
    if min(shape) < 1 or values.size != shape[0] * shape[1] * shape[2]:
        raise DataError(f"the Datum has {values.size} values for a shape of {'x'.join(map(str, shape))}")
    if not datum.data and not np.isfinite(values).all():
        raise DataError("the Datum has values that are not finite")
    planes = values.reshape(shape)
    if datum.channels == 1:
        return np.asarray(planes[0])
    return np.ascontiguousarray((planes[::-1] if datum.channels == 3 else planes).transpose(1, 2, 0))


def _is_grey(pixels: Array) -> bool:
    # The middle row settles it for nearly every colour image.
    return all((part[..., :2] == part[..., 1:]).all() for part in (pixels[len(pixels) // 2], pixels))
