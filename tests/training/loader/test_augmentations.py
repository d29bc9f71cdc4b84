import itertools

import numpy as np
import pytest

from netbrew.schemas.recipe import Recipe
from netbrew.training.loader.augmentations import augmentations_of


def augmented(name, pixels, masks, **arguments):
    (augment,) = augmentations_of(Recipe(base_lr=0, max_iter=0, augmentations=[{name: arguments}]))
    return augment(pixels, masks, np.random.default_rng(0))


@pytest.mark.parametrize("name", ["random_flip_left_right", "random_flip_up_down", "random_translate", "random_rotate"])
def test_a_mask_moves_with_its_image(name):
    masks = np.random.default_rng(1).integers(-1, 3, (40, 3, 4)).repeat(12, 1).repeat(12, 2).astype(np.int16)
    pixels = np.float32(masks[..., None].repeat(6, 3))
    before = pixels.copy()
    moved, moved_masks = augmented(name, pixels, masks)

    assert 10 < sum((a != b).any() for a, b in zip(moved, before, strict=True)) < 30
    assert set(np.unique(moved_masks)) == {-1, 0, 1, 2}
    unblended = np.isin(moved, [-1, 0, 1, 2])
    assert unblended.mean() > 0.8
    assert (moved == moved_masks[..., None])[unblended].mean() > (0.999 if name == "random_rotate" else 1 - 1e-9)
    np.testing.assert_array_equal(pixels, before)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize(("name", "axis"), [("random_flip_up_down", 1), ("random_flip_left_right", 2)])
def test_a_flip_moves_whole_pixels_of_any_size(name, axis, dtype):
    for size, bands in itertools.product([(1, 1), (1, 5), (5, 1), (7, 33), (8, 64)], [*range(1, 34), 200]):
        pixels = np.random.default_rng(bands).integers(0, 256, (2, *size, bands)).astype(dtype)
        flipped, masks = augmented(name, pixels, pixels[..., 0], probability=1)
        np.testing.assert_array_equal(flipped, np.flip(pixels, axis), strict=True)
        np.testing.assert_array_equal(masks, flipped[..., 0], strict=True)


def test_a_shift_reaches_its_limit_each_way_and_no_further():
    pixels = np.zeros((300, 9, 9, 1), np.uint8)
    pixels[:, 4, 4] = 1
    _, rows, columns, _ = np.nonzero(augmented("random_translate", pixels, None, max_pixels=2, probability=1)[0])
    assert set(rows) == set(columns) == {2, 3, 4, 5, 6}


def test_brightness_scales_whole_images_and_leaves_masks():
    masks = np.ones((50, 2, 2))
    pixels, same = augmented("random_brightness", np.full((50, 2, 2, 3), 200, np.uint8), masks, probability=1)
    assert same is masks
    assert (np.ptp(pixels, axis=(1, 2, 3)) == 0).all()
    assert 100 <= pixels.min() < 120 and 280 < pixels.max() <= 300
