"""A config through the commands, from an archive to Caffe's files."""

import shutil
from pathlib import Path

import pytest
from safetensors.numpy import load_file

from tests.support.commands import succeed
from tests.support.images import noise, png, shapes_archive, write_archive

FIXTURES = Path(__file__).parent / "fixtures"

pytestmark = pytest.mark.slow


def test_a_config_trains_another_net_in_the_legacy_layout_and_exports_it(tmp_path):
    data = shapes_archive(tmp_path / "shapes.tar", size=8, colour=True)
    folder = shutil.copytree(FIXTURES, tmp_path / "specs")
    (folder / "small.cntk").write_text((FIXTURES / "small.cntk").read_text() + "layout = legacy")
    net = (folder / "small.ndl").rename(tmp_path / "other.ndl")

    trained = succeed("train", data, "--solver", folder / "small.cntk", "--net", net)
    exported = succeed("export", trained["model"], "--to", "caffe", "--out", tmp_path / "out")

    assert trained["metrics"]["accuracy"] > 0.8
    assert {"deploy.prototxt", "model.caffemodel"} <= {Path(file).name for file in exported["files"]}


def test_an_image_reader_trains_in_double_precision(tmp_path):
    # Four pixels show no shape, so the classes differ in brightness.
    images = {f"{seed % 2}/{seed}.png": png(noise(seed, 8, 8, 1) // 2 + seed % 2 * 128) for seed in range(60)}
    data = write_archive(tmp_path / "greys.tar", images)
    folder = shutil.copytree(FIXTURES, tmp_path / "specs")
    (folder / "pictures.cntk").write_text((FIXTURES / "pictures.cntk").read_text() + "precision = double")
    options = "--set", "epochs=30", "--out", tmp_path / "out"

    trained = succeed("train", data, "--solver", folder / "pictures.cntk", *options)

    assert trained["metrics"]["accuracy"] > 0.8
    assert {array.dtype.name for array in load_file(tmp_path / "out" / "weights.safetensors").values()} == {"float64"}
