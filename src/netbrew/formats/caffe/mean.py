"""Mean images in `.binaryproto` files."""

import numpy as np
from google.protobuf.message import DecodeError

from netbrew.errors import Origin, SpecError
from netbrew.formats.caffe.weights import blob_array
from netbrew.schemas.caffe_pb2 import BlobProto


def read_mean(data: bytes, file: str) -> np.ndarray:
    """The mean as (channels, height, width)."""
    wrong = SpecError("this is not a mean image in Caffe's .binaryproto format", Origin(file))
    try:
        mean = blob_array(BlobProto.FromString(data))
    except (DecodeError, SpecError, ValueError):
        raise wrong from None
    if mean.ndim not in (3, 4) or mean.size != np.prod(mean.shape[-3:]) or not mean.size or not np.isfinite(mean).all():
        raise wrong
    return mean.reshape(mean.shape[-3:]).astype(np.float32)


def dump_mean(mean: np.ndarray) -> bytes:
    channels, height, width = mean.shape
    blob = BlobProto(num=1, channels=channels, height=height, width=width, data=mean.ravel().tolist())
    return blob.SerializeToString()
