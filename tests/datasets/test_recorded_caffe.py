"""The pixels that real Caffe's data layers gave."""

import numpy as np
import pytest
from google.protobuf import text_format
from PIL import Image

from netbrew.datasets.images import load_image
from netbrew.schemas.caffe_pb2 import BlobProto, NetParameter
from tests.datasets.helpers import fmt
from tests.support.reference import recorded


def transformed(rgb, transform, root):
    planes = (rgb[..., ::-1] if rgb.shape[-1] == 3 else rgb).transpose(0, 3, 1, 2).astype(np.float32)
    if transform.mean_file:
        mean = BlobProto.FromString((root / transform.mean_file).read_bytes())
        planes -= np.reshape(mean.data, planes.shape[1:]).astype(np.float32)
    elif getattr(transform, "mean_value", None):
        planes -= np.reshape(transform.mean_value, (-1, 1, 1)).astype(np.float32)
    if crop := transform.crop_size:
        top, left = ((size - crop) // 2 for size in planes.shape[2:])
        planes = planes[..., top : top + crop, left : left + crop]
    return planes * np.float32(transform.scale)


@pytest.mark.parametrize("case", recorded("caffe/data/cases/*"))
def test_pixels_and_labels_match_real_caffe(case, dataset_of):
    root, arrays = case.parents[1], np.load(case / "arrays.npz")
    net = text_format.Parse((case / "net.prototxt").read_text(), NetParameter())
    layer = (net.layer or net.layers)[0]
    transform = layer.transform_param if net.layer else layer.data_param
    if layer.HasField("data_param"):
        dataset = dataset_of(root / f"{layer.data_param.source}.tar.gz", test_share=0)
        forced = net.layer and (1 if transform.force_gray else 3 if transform.force_color else 0)
        pixels = dataset.train.pixels(fmt(*dataset.typical_size, forced or dataset.channels, "caffe"))[:]
        labels = dataset.train.targets
    else:
        spec = layer.image_data_param
        names, labels = zip(
            *(line.rsplit(" ", 1) for line in (root / spec.source).read_text().splitlines()), strict=True
        )
        own_size = Image.open(root / "images" / names[0]).size[::-1]
        size = (spec.new_height, spec.new_width) if spec.new_height else own_size
        image_format = fmt(*size, 3 if spec.is_color else 1, "caffe")
        pixels = np.stack([load_image((root / "images" / name).read_bytes(), image_format, name) for name in names])

    read = np.arange(9) % len(pixels)
    ours, caffes = transformed(pixels[read], transform, root), np.concatenate(arrays["data"])
    assert np.array(labels, int)[read].tolist() == arrays["label"].ravel().tolist()
    if "jpeg" not in case.name:
        np.testing.assert_allclose(ours, caffes, rtol=0, atol=1e-5, strict=True)
        return
    # That Caffe was built with libjpeg 9, which enlarges the colour planes by another rule than libjpeg-turbo.
    # Brightness is not touched by it, except where a channel is clipped.
    unclipped = ((np.minimum(ours, caffes) > 0) & (np.maximum(ours, caffes) < 255)).all(axis=1)
    assert np.abs(np.einsum("nchw,c->nhw", ours - caffes, [0.114, 0.587, 0.299]))[unclipped].max() <= 1
    assert np.abs(ours - caffes).max() <= {"image_jpeg": 11, "lmdb_colour_jpeg": 19}[case.name]
