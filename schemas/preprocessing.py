"""How an image file becomes a net's input: decode and resize, crop, reorder channels, subtract, scale."""

from typing import Literal

from pydantic import PositiveInt

from netbrew.schemas.base import Schema


class ImageFormat(Schema):
    """How an image file becomes 8-bit RGB or grey pixels of one size."""

    height: PositiveInt
    width: PositiveInt
    channels: PositiveInt
    decoding: Literal["standard", "caffe"] = "standard"
    """`standard` turns photos upright and lays transparency over white. `caffe` reads as Caffe does."""
    resizing: Literal["bilinear"] = "bilinear"
    """`bilinear` is Caffe's rule: stretch to the size, without antialiasing."""


class Preprocessing(Schema):
    """The net is fed (pixel - mean) x scale."""

    image: ImageFormat
    crop: tuple[PositiveInt, PositiveInt] | None = None
    """Height and width. The window is central, except in training, where it is random."""
    mirror: bool = False
    """Flip half of the images left to right. Only ever set for training."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    """The order in which the net takes three channels."""
    mean: tuple[float, ...] = ()
    """One value for each channel, in the net's order."""
    mean_image: bool = False
    """Subtract the array kept beside this record: (channels, height, width) before the crop, in the net's order."""
    scale: float = 1.0
    deviation: tuple[float, ...] = ()
    """One value for each channel, by which the result is then divided."""
    layout: Literal["channels_first", "channels_last"] = "channels_first"
    """Where the net's input has its channels."""

    @property
    def input_size(self) -> tuple[int, int]:
        return self.crop or (self.image.height, self.image.width)
