"""Images of more than 8 bits keep their values, on one scale for the dataset."""

import gc
import sys
import zlib
from contextlib import closing
from functools import partial

import cv2
import imagecodecs
import numpy as np
import pytest

from netbrew.child_process import Child
from netbrew.datasets import Dataset, build_dataset
from netbrew.datasets.loading.decode_raster import read_deep_png
from netbrew.datasets.loading.image_tasks import examine
from netbrew.datasets.loading.load_file import load_image
from netbrew.datasets.loading.tiles import Tiles
from netbrew.datasets.loading.value_range import measure_scaling
from netbrew.datasets.versions.records import Encoding
from netbrew.schemas.preprocessing import ImageFormat, ValueScaling
from tests.datasets.helpers import paths, photo
from tests.datasets.ordinary_images import GREY, ORDINARY, turned
from tests.support.images import encode
from tests.support.scenes import mask_of, png, tiff

PATTERN = np.random.default_rng(0).integers(0, 20, (10, 12, 5))


def pnm(values):
    return cv2.imencode(".pnm", values[..., ::-1])[1].tobytes()


def j2k(values):
    return imagecodecs.jpeg2k_encode(values, reversible=True)


def chunk(kind, content):
    return len(content).to_bytes(4) + kind + content + zlib.crc32(kind + content).to_bytes(4)


def with_chunk(data, kind, content):
    return bytes(data[:33] + chunk(kind, content) + data[33:])


def scaled(dataset, height=10, width=12):
    scaling = measure_scaling(dataset, dataset.channels)
    return ImageFormat(height=height, width=width, channels=dataset.channels, scaling=scaling)


def by_path(dataset, image_format):
    return dict(zip(paths(dataset.all), dataset.all.pixels(image_format)[:], strict=True))


@pytest.mark.parametrize(
    ("save", "dtype", "bands", "level"),
    [
        (tiff, "f4", 1, 280),
        (partial(tiff, photometric="rgb"), "f8", 3, 280),
        (tiff, ">i2", 1, -500),
        (tiff, "i4", 5, 100_000),
        (tiff, "u2", 4, 2100),
        *((save, "u2", bands, 2100) for save in (imagecodecs.png_encode, pnm, j2k) for bands in (1, 3)),
    ],
)
def test_levels_stay_apart_and_are_no_copies(dataset_of, save, dtype, bands, level):
    values = {"a/1": PATTERN[..., :bands], "b/1": PATTERN[..., :bands] + 40}
    files = {name: save((each + level).astype(dtype)) for name, each in values.items()}

    dataset = dataset_of(files, test_share=0)

    assert (dataset.manifest.findings.duplicates, dataset.manifest.findings.near_duplicates) == (0, 0)
    for name, pixels in by_path(dataset, scaled(dataset)).items():
        np.testing.assert_allclose(pixels, values[name] * 255 / 59, atol=1e-3)
        np.testing.assert_array_equal(load_image(files[name], scaled(dataset), name), pixels, strict=True)


@pytest.mark.parametrize(
    ("marker", "tag", "option"),
    [
        *((each, None, None) for each in (-9999, -1e10, np.finfo("f4").min, 9.97e36, np.nan, np.inf, -np.inf)),
        (250, 250, None),
        (250, None, 250),
    ],
)
def test_markers_are_left_out_of_the_scaling_and_do_not_spread(store, source_of, marker, tag, option):
    values = (PATTERN[..., 0] + 280).astype("f4")
    values[:6] = marker
    files = {
        "a/1.tif": tiff(values, tag),
        "b/1.tif": tiff(values + np.where(np.arange(10) < 6, 0, 40)[:, None].astype("f4"), tag),
    }

    dataset = Dataset.open(store, build_dataset(store, source_of(files, nodata=option), test_share=0))

    image_format = scaled(dataset, 5, 7)
    assert (image_format.scaling.low, image_format.scaling.high) == ((280,), (339,))
    pixels = dataset.all.pixels(image_format)[:]
    np.testing.assert_allclose(pixels[:, :3], 127.5, atol=1e-3)
    assert 0 <= pixels.min() < pixels.max() <= 255.001


def test_a_few_bright_pixels_are_values_and_no_markers(dataset_of):
    def with_spot(brightness):
        return png(np.where(np.arange(120).reshape(10, 12) == 7, brightness, 100 + PATTERN[..., 0] * 4).astype("u2"))

    dataset = dataset_of({"a/1.png": with_spot(3000), "b/1.png": with_spot(4000)}, test_share=0)

    pixels = by_path(dataset, scaled(dataset))
    assert pixels["a/1.png"].max() / pixels["b/1.png"].max() == pytest.approx(0.75, abs=0.01)


def test_bands_in_other_units_get_their_own_ranges(dataset_of):
    dataset = dataset_of({"a/1.tif": tiff((PATTERN * [1e-3, 1, 1, 1, 1e3]).astype("f4"))})

    np.testing.assert_allclose(dataset.all.pixels(scaled(dataset))[[0]][0], PATTERN * 255 / 19, atol=1e-3)


@pytest.mark.parametrize(("factor", "dtype"), [(257, "u2"), (4095 / 255, "u2"), (1 / 255, "f4"), (1, "f4")])
def test_among_8_bit_images_a_deep_one_looks_like_its_twin(dataset_of, factor, dtype):
    dim = GREY // 5 + 10

    dataset = dataset_of({"a/1.png": png(dim), "b/1.tif": tiff((dim * float(factor)).astype(dtype))}, test_share=0)

    np.testing.assert_allclose(dataset.all.pixels(scaled(dataset, 16, 24))[:][..., 0], [dim, dim], atol=0.1)


def test_a_resized_deep_image_is_a_near_copy(dataset_of):
    values = photo(3, 96, 96)[..., 0].astype("f4") / 20 + 300
    smaller = cv2.resize(values, (48, 48), interpolation=cv2.INTER_AREA)

    assert dataset_of({"a/1.tif": tiff(values), "a/2.tif": tiff(smaller)}).manifest.findings.near_duplicates == 1


def test_a_deep_image_is_turned_upright():
    image_format = ImageFormat(height=12, width=10, channels=1, scaling=ValueScaling(low=(0,), high=(255,)))
    file = encode(PATTERN[..., 0].astype("u2"), "TIFF", exif=turned(6))

    np.testing.assert_array_equal(load_image(file, image_format, "x")[..., 0], np.rot90(PATTERN[..., 0], -1))


@pytest.mark.parametrize("name", ["deep.png", "deep.pgm", "float.tif"])
def test_a_model_without_a_scaling_reads_as_it_always_did(name):
    assert np.array_equal(
        load_image(ORDINARY[name][0], ImageFormat(height=16, width=24, channels=1), name)[..., 0], GREY
    )


@pytest.mark.parametrize("save", [tiff, pnm, j2k])
def test_images_with_masks_keep_their_values_too(dataset_of, save):
    files = {f"images/{n}.img": save((PATTERN[..., :1] + 2100 + 40 * n).astype("u2")) for n in (0, 1)}

    dataset = dataset_of(files | {f"masks/{n}.png": png(mask_of(n)) for n in (0, 1)}, test_share=0)

    pixels, _ = Tiles(dataset.all, scaled(dataset))[[0, 1]]
    np.testing.assert_allclose(np.abs(pixels[0] - pixels[1]), 40 * 255 / 59, atol=1e-3)
    assert dataset.manifest.findings.near_duplicates == 0


@pytest.mark.parametrize("marker", [-9999, -1e10, 3.4e38, 1.0])
def test_float_samples_keep_their_units_and_lose_their_markers(dataset_of, marker):
    rows = [(0, [0.5, 1.5, marker, 0.75]), (1, [1.25, 0.5, 1.5, 0.5])]
    lines = [f"|labels {label}:1 |features {' '.join(map(str, values))}\n" for label, values in rows]
    dataset = dataset_of({"train.txt": "".join(lines).encode()}, test_share=0)

    image_format = scaled(dataset, 2, 2)

    assert (image_format.scaling is None) == (marker == 1)
    assert dataset.all.pixels(image_format)[:].reshape(2, 4).tolist() == [[0.5, 1.5, 1, 0.75], rows[1][1]]


@pytest.mark.parametrize("bands", [1, 2, 3, 4])
def test_a_deep_png_keeps_its_bands_in_order(bands):
    values = (PATTERN[..., :bands] * 3001).astype("u2")
    np.testing.assert_array_equal(read_deep_png(imagecodecs.png_encode(values), None), values, strict=True)


@pytest.mark.parametrize("bands", [1, 3])
def test_a_deep_png_s_transparent_value_becomes_alpha(bands):
    values = (PATTERN[..., :bands] * 3001).astype("u2")
    data = with_chunk(imagecodecs.png_encode(values), b"tRNS", values[0, 0].astype(">u2").tobytes())
    alpha = (values != values[0, 0]).any(axis=2) * np.uint16(65535)
    np.testing.assert_array_equal(read_deep_png(data, None), np.dstack([values, alpha]), strict=True)


def test_a_deep_png_is_read_without_its_end_and_beside_large_metadata():
    values = (PATTERN[..., :3] * 3001).astype("u2")
    whole = bytes(imagecodecs.png_encode(values))
    for data in (whole[:-12], whole[:-3], whole + b"more", with_chunk(whole, b"prVt", bytes(9 * 10**6))):
        np.testing.assert_array_equal(read_deep_png(data, None), values, strict=True)


@pytest.mark.parametrize("bands", [1, 3])
def test_stray_chunks_of_a_deep_png_count_as_they_do_in_libpng(bands):
    values = (PATTERN[..., :bands] * 3001).astype("u2")
    whole = bytes(imagecodecs.png_encode(values))
    first, second = (values[0, at].astype(">u2").tobytes() for at in (0, 1))
    for data in (
        whole[:-12] + chunk(b"IDAT", b"")[:-1],
        whole[:-12] + chunk(b"IDAT", b"surplus")[:-4] + bytes(4) + whole[-12:],
        whole[:-12] + whole[8:33] + whole[-12:],
        whole[:-12] + chunk(b"tRNS", first)[:-1],
        with_chunk(with_chunk(whole, b"tRNS", second), b"tRNS", first),
        with_chunk(whole, b"tRNS", first + second),
    ):
        np.testing.assert_array_equal(read_deep_png(data, None), np.atleast_3d(imagecodecs.png_decode(data)))


def faults_and_references_to_none(samples):
    faults = len(examine(samples, 10**6, False).faults)
    gc.collect()
    return faults, sys.getrefcount(None)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
def test_damaged_pngs_are_faults_and_leave_the_interpreter_sound(dtype):
    """Python 3.11 aborts when a decoder has dropped all references to None. Only a quiet process can count them."""
    whole = bytes(imagecodecs.png_encode(PATTERN[..., :3].astype(dtype)))
    changed = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in range(len(whole))]
    samples = [(data, Encoding.FILE) for data in changed]
    with closing(Child()) as child:
        (faults, before), (_, after) = (child.call(faults_and_references_to_none, samples) for _ in range(2))
    assert faults > len(samples) / 2
    assert after > before - 100
