"""DELTA's files through the commands."""

import keras
import numpy as np
import pytest

from tests.support.commands import refuse, succeed
from tests.support.images import shapes_archive
from tests.support.reference import REFERENCE, needs_reference

pytestmark = pytest.mark.slow

WITH_A_STOCK_LAYER = """
train:
  network:
    layers:
    - Input: {shape: [~, ~, num_bands]}
    - Conv2D: {filters: 6, kernel_size: 3, strides: 2, activation: relu}
    - GroupNormalization: {groups: 2, name: grouped}
    - Flatten:
    - Dense: {units: num_classes, activation: softmax}
  batch_size: 16
  epochs: 12
  optimizer: {Adam: {learning_rate: 1e-2}}
"""


def test_a_net_with_a_stock_layer_learns_and_goes_to_keras_alone(tmp_path):
    spec, out = tmp_path / "net.yaml", tmp_path / "out"
    spec.write_text(WITH_A_STOCK_LAYER)

    result = succeed("train", shapes_archive(tmp_path / "shapes.zip"), "--net", spec, "--out", out)

    assert result["metrics"]["accuracy"] > 0.8
    assert np.any(keras.saving.load_model(out / "model.keras").get_layer("grouped").get_weights()[0] != 1)
    for target in ("onnx", "caffe"):
        error = refuse(
            "convert", spec, "--input", "1x16x16", "--classes", 3, "--to", target, "--out", tmp_path / target
        )
        assert error["line"] == 7
        assert "GroupNormalization" in error["message"]


@needs_reference
def test_a_public_autoencoder_learns_to_give_its_images_back(tmp_path):
    net, out = REFERENCE / "delta/networks/autoencoder_conv.yaml", tmp_path / "out"
    settings = ["--set", "max_iter=30", "--set", "batch_size=8", "--set", "display=1"]

    succeed("train", shapes_archive(tmp_path / "shapes.zip"), "--net", net, *settings, "--out", out)

    rows = [row.split(",") for row in (out / "metrics.csv").read_text().splitlines()]
    losses = [float(row[2]) for row in rows if row[1] == "train"]
    assert losses[-1] < losses[0] / 2
