"""Random changes to whole batches of training images, and to their masks."""

from collections.abc import Callable
from typing import Annotated

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat

from netbrew.errors import RecipeError
from netbrew.graph import Array
from netbrew.registry import Registry
from netbrew.schemas.recipe import Recipe
from netbrew.training.calls import build_all

Augment = Callable[[Array, Array | None, np.random.Generator], tuple[Array, Array | None]]
"""Pixels (N, H, W, C) and masks (N, H, W), to new arrays of those shapes."""
Probability = Annotated[float, Field(ge=0, le=1)]

AUGMENTATIONS: Registry[Callable[..., Augment]] = Registry("augmentations")
_MOST_BYTES_A_PIXEL = 32  # for OpenCV to flip; NumPy is slow only where pixels are small


def augmentations_of(recipe: Recipe) -> list[Augment]:
    return build_all(AUGMENTATIONS, recipe.augmentations)


def flip_in_place(batch: Array, chosen: Array, axis: int) -> None:
    """The chosen images of a contiguous batch, upside down along axis 1 or mirrored along axis 2."""
    as_bytes = (batch if batch.ndim == 4 else batch[..., None]).view(np.uint8)
    for index in np.flatnonzero(chosen):
        if as_bytes.shape[3] <= _MOST_BYTES_A_PIXEL:
            cv2.flip(as_bytes[index], axis - 1, as_bytes[index])
        else:
            batch[index] = np.flip(batch[index], axis - 1)


def _flip(axis: int, probability: float) -> Augment:
    def augment(pixels: Array, masks: Array | None, random: np.random.Generator) -> tuple[Array, Array | None]:
        chosen = random.random(len(pixels)) < probability

        def flipped(batch: Array) -> Array:
            batch = batch.copy()
            flip_in_place(batch, chosen, axis)
            return batch

        return flipped(pixels), None if masks is None else flipped(masks)

    return augment


@AUGMENTATIONS.register("random_flip_left_right")
def _left_right(probability: Probability = 0.5) -> Augment:
    return _flip(2, probability)


@AUGMENTATIONS.register("random_flip_up_down")
def _up_down(probability: Probability = 0.5) -> Augment:
    return _flip(1, probability)


@AUGMENTATIONS.register("random_translate")
def _translate(probability: Probability = 0.5, max_pixels: Annotated[int, Field(ge=0)] = 7) -> Augment:
    def augment(pixels: Array, masks: Array | None, random: np.random.Generator) -> tuple[Array, Array | None]:
        count, height, width, _ = pixels.shape
        reach = min(max_pixels, max(height, width))
        top, left = reach + random.integers(-reach, reach + 1, (2, count)) * (random.random(count) < probability)

        def moved(batch: Array) -> Array:
            padded = np.pad(batch, ((0, 0), (reach, reach), (reach, reach), (0, 0)), "symmetric")
            windows = sliding_window_view(padded, batch.shape[1:], axis=(1, 2, 3))
            return np.asarray(windows[np.arange(count), top, left, 0])

        return moved(pixels), None if masks is None else moved(masks[..., None])[..., 0]

    return augment


@AUGMENTATIONS.register("random_rotate")
def _rotate(probability: Probability = 0.5, max_angle: Annotated[float, Field(ge=0, le=360)] = 5) -> Augment:
    def augment(pixels: Array, masks: Array | None, random: np.random.Generator) -> tuple[Array, Array | None]:
        count, height, width, channels = pixels.shape
        pixels, masks = pixels.copy(), None if masks is None else masks.astype(np.float32)

        def turned(image: Array, turn: Array, interpolation: int) -> Array:
            result = cv2.warpAffine(image, turn, (width, height), flags=interpolation, borderMode=cv2.BORDER_REFLECT)
            return result.reshape(image.shape)

        for index in np.flatnonzero(random.random(count) < probability):
            angle = random.uniform(-max_angle, max_angle)
            turn = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), angle, 1)
            for first in range(0, channels, 4):  # OpenCV's limit
                bands = pixels[index, ..., first : first + 4]
                bands[:] = turned(np.ascontiguousarray(bands), turn, cv2.INTER_LINEAR)
            if masks is not None:
                masks[index] = turned(masks[index], turn, cv2.INTER_NEAREST)
        return pixels, masks

    return augment


@AUGMENTATIONS.register("random_brightness")
def _brightness(
    probability: Probability = 0.5, min_factor: NonNegativeFloat = 0.5, max_factor: NonNegativeFloat = 1.5
) -> Augment:
    if min_factor > max_factor:
        raise RecipeError("augmentations", "has random_brightness with a min_factor above its max_factor")

    def augment(pixels: Array, masks: Array | None, random: np.random.Generator) -> tuple[Array, Array | None]:
        count = len(pixels)
        factors = np.where(random.random(count) < probability, random.uniform(min_factor, max_factor, count), 1)
        return pixels * factors.astype(np.float32)[:, None, None, None], masks

    return augment
