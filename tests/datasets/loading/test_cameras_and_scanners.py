"""HEIC, DICOM, and photographs that are very large or carry much besides their pixels."""

import io
import struct
import tracemalloc
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate

from netbrew.datasets.loading.decode_image import TooManyPixels, decode
from netbrew.datasets.loading.decode_mask import read_mask
from netbrew.datasets.loading.decode_raster import read_deep, read_raster
from netbrew.datasets.loading.load_file import load_image, size_of
from netbrew.errors import DataError
from netbrew.schemas.preprocessing import ImageFormat, ValueScaling
from tests.support.commands import succeed
from tests.support.images import encode, noise, write_archive

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = np.random.default_rng(0).integers(0, 4096, (12, 16)).astype(np.uint16)
GREY, COLOUR = noise(1, 12, 16, channels=1), noise(2, 12, 16)


def dicom(values, syntax=uid.ExplicitVRLittleEndian, frame=None, preamble=bytes(128), **tags):
    file = pydicom.Dataset()
    file.SOPClassUID = uid.SecondaryCaptureImageStorage
    file.set_pixel_data(values, "RGB" if values.ndim == 3 else "MONOCHROME2", 8 if values.itemsize == 1 else 12)
    file.SOPInstanceUID = file.file_meta.MediaStorageSOPInstanceUID = "2.25.1"  # a random one varies in length
    file.update(tags)
    file.file_meta.TransferSyntaxUID, file.preamble = syntax, preamble
    if frame:
        file.PixelData = encapsulate([bytes(frame)])
    if not preamble:
        del file.file_meta
    data = io.BytesIO()
    file.save_as(data, enforce_file_format=bool(preamble), **({} if preamble else {"implicit_vr": True}))
    return data.getvalue()


def lossless_jpeg(values, **options):
    return imagecodecs.jpeg8_encode(values, lossless=True, **options)


HOUNSFIELD = {"RescaleSlope": 2, "RescaleIntercept": -1024}
SCANS = {
    "plain": (dicom(STORED), STORED),
    "rescaled": (dicom(STORED, **HOUNSFIELD), STORED * 2.0 - 1024),
    "an empty rescale": (dicom(STORED, RescaleSlope=None, RescaleIntercept=None), STORED),
    "signed": (dicom(STORED.astype(np.int16) - 2048), STORED - 2048.0),
    "white at 0": (dicom(STORED, PhotometricInterpretation="MONOCHROME1"), 4095 - STORED),
    "both": (dicom(STORED, PhotometricInterpretation="MONOCHROME1", **HOUNSFIELD), (4095 - STORED) * 2.0 - 1024),
    "no preamble": (dicom(STORED, preamble=None), STORED),
    "begins as a TIFF": (dicom(STORED, preamble=b"II*\0".ljust(128, b"\0")), STORED),
    "lossless JPEG": (dicom(STORED, uid.JPEGLosslessSV1, lossless_jpeg(STORED, bitspersample=12)), STORED),
    "JPEG-LS": (dicom(STORED, uid.JPEGLSLossless, imagecodecs.jpegls_encode(STORED)), STORED),
}


@pytest.mark.parametrize(("data", "expected"), SCANS.values(), ids=SCANS)
def test_a_deep_scan_has_the_scanners_values(data, expected):
    np.testing.assert_array_equal(read_deep(data)[..., 0], expected)
    np.testing.assert_array_equal(read_raster(data).values[..., 0], expected)
    assert size_of(data) == (12, 16)


@pytest.mark.parametrize("decoding", ["standard", "caffe"])
@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (dicom(GREY), GREY),
        (dicom(GREY, PhotometricInterpretation="MONOCHROME1"), 255 - GREY),
        (dicom(COLOUR), COLOUR),
        (dicom(COLOUR, uid.JPEGLosslessSV1, lossless_jpeg(COLOUR, colorspace="RGB", outcolorspace="RGB")), COLOUR),
    ],
    ids=["grey", "white at 0", "colour", "lossless colour"],
)
def test_an_8_bit_scan_is_an_ordinary_picture(data, expected, decoding):
    image_format = ImageFormat(height=12, width=16, channels=np.atleast_3d(expected).shape[2], decoding=decoding)
    np.testing.assert_array_equal(load_image(data, image_format, "scan").squeeze(), expected)


def test_a_scan_that_is_a_whole_tiff_too_is_read_as_stored_models_read_it():
    def both(directory):
        return dicom(GREY, preamble=struct.pack("<4sI120x", b"II*\0", directory), **HOUNSFIELD)

    end = len(both(0))
    tags = {256: 16, 257: 12, 258: 8, 259: 1, 262: 1, 273: end - GREY.size, 278: 12, 279: GREY.size}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    data = both(end) + struct.pack("<H", len(tags)) + entries + bytes(4)

    np.testing.assert_array_equal(load_image(data, ImageFormat(height=12, width=16, channels=1), "x")[..., 0], GREY)


def test_air_in_a_ct_scan_is_data_and_a_mask_is_not_rescaled():
    image_format = ImageFormat(height=12, width=16, channels=1, scaling=ValueScaling(low=(-1024,), high=(7166,)))
    pixels = load_image(SCANS["rescaled"][0], image_format, "scan")
    np.testing.assert_allclose(pixels[..., 0], STORED / 4095 * 255, atol=1e-3)
    np.testing.assert_array_equal(read_mask(dicom(STORED % 3, **HOUNSFIELD)), STORED % 3)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (dicom(STORED, NumberOfFrames=3), "holds 3 frames"),
        (dicom(STORED, uid.MPEG2MPML, b"film"), "stored as MPEG2"),
        (dicom(STORED, uid.DeflatedExplicitVRLittleEndian), "stored as Deflated"),
        (dicom(STORED, Rows=None), "holds no image"),
        (dicom(STORED)[:-50], "damaged or cut off"),
        (dicom(STORED, uid.JPEGLSLossless, imagecodecs.jpegls_encode(np.tile(STORED, (2, 2)))), "damaged or cut off"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_scan_that_cannot_be_read_says_why(data, cause):
    with pytest.raises(DataError, match=cause):
        read_deep(data)


def test_the_pixel_limit_holds_for_scans_and_heic():
    for data in dicom(STORED), (FIXTURES / "quarters.heic").read_bytes():
        with pytest.raises(TooManyPixels):
            decode(data, max_pixels=100)


@pytest.mark.parametrize("decoding", ["standard", "caffe"])
@pytest.mark.parametrize(("name", "turns"), [("quarters.heic", 0), ("quarters-turned.heic", -1)])
def test_heic_is_turned_upright_once(name, turns, decoding):
    """Both files store red and green above blue and white. One says, as an iPhone does, in two ways, to turn them."""
    quarters = np.rot90([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [255, 255, 255]]], turns)
    data, image_format = (FIXTURES / name).read_bytes(), ImageFormat(height=2, width=2, channels=3, decoding=decoding)
    np.testing.assert_allclose(load_image(data, image_format, name), quarters, atol=6)
    assert size_of(data) == ((96, 64) if turns else (64, 96))


def test_heic_and_scans_without_extensions_are_ingested(tmp_path):
    members = {f"photos/IMG_{n}.HEIC": path.read_bytes() for n, path in enumerate(FIXTURES.glob("*.heic"))}
    members |= {f"scans/IM000{n}": dicom(noise(n)) for n in range(2)} | {"scans/1.2.840.7.dcm": dicom(noise(3))}
    result = succeed("ingest", write_archive(tmp_path / "data", members))
    assert {label: sum(counts.values()) for label, counts in result["per_class"].items()} == {"photos": 2, "scans": 3}
    assert not result["skipped"]


def test_a_png_with_a_large_colour_profile():
    np.testing.assert_array_equal(decode(encode(COLOUR, "PNG", icc_profile=bytes(3 * 2**20))).pixels, COLOUR)


def test_a_large_image_is_whole_although_it_is_copied_in_strips():
    pixels = np.tile(noise(1, 21, 21), (100, 100, 1))
    np.testing.assert_array_equal(decode(encode(pixels, "BMP")).pixels, pixels)


def grey_jpeg(height, width):
    """With tables of one code each, a block of middle grey is two bits of 0."""

    def segment(marker, body):
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    tables = segment(0xDB, b"\0" + b"\1" * 64) + b"".join(segment(0xC4, bytes([n, 1]) + bytes(16)) for n in (0, 16))
    frame = segment(0xC0, struct.pack(">BHHB", 8, height, width, 1) + b"\1\x11\0") + segment(0xDA, b"\1\1\0\0\x3f\0")
    return b"\xff\xd8" + tables + frame + bytes(height * width // 256 + 1) + b"\xff\xd9"


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_108_megapixels_are_read_in_little_memory():
    image_format = ImageFormat(height=224, width=224, channels=3, resizing="antialiased_bicubic")
    tracemalloc.start()
    try:
        pixels = load_image(grey_jpeg(9000, 12000), image_format, "large.jpg")
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert (pixels == 128).all() and peak < 50 * 2**20
