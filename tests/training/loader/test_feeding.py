"""What the net is fed: order, crop, mirror, channel order, mean and scale."""

from types import SimpleNamespace

import numpy as np
import pytest

from netbrew.backends.devices import restoring_switches, use_determinism
from netbrew.schemas.preprocessing import ImageFormat, Preprocessing
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Feed
from netbrew.training.loader.batches import Batches, indices_of
from netbrew.training.loader.prefetch import GROUPS_AHEAD, prefetching
from netbrew.training.loader.samples import samples_of
from netbrew.training.loader.transforms import net_inputs
from tests.support.services import wait_for

PIXELS = np.random.default_rng(0).integers(0, 256, (7, 6, 9, 3), dtype=np.uint8)


class Images(SimpleNamespace):
    def __len__(self):
        return len(self.targets)


def batches_of(batch_size=3, seed=0, pixels=PIXELS, **steps):
    preprocessing = Preprocessing(image=ImageFormat(height=6, width=9, channels=3), channel_order="bgr", **steps)
    feed = Feed(image_input="data", label_input="label", batch_size=batch_size, preprocessing=preprocessing)
    samples = samples_of(Images(targets=np.arange(7), pixels=lambda _: pixels), feed)
    return Batches(samples, feed, Recipe(base_lr=0, max_iter=0, random_seed=seed))


def indices_of_pass(number, batch_size, size, seed):
    return indices_of(range(number * batch_size, (number + 1) * batch_size), size, seed)


def test_a_list_is_read_as_it_stands_and_wraps_within_a_batch():
    assert [indices_of_pass(n, 3, 7, None).tolist() for n in range(3)] == [[0, 1, 2], [3, 4, 5], [6, 0, 1]]
    assert indices_of_pass(1, 5, 2, None).tolist() == [1, 0, 1, 0, 1]


def test_shuffling_gives_every_image_once_an_epoch_in_a_new_order():
    epochs = np.concatenate([indices_of_pass(n, 15, 20, seed=4) for n in range(4)]).reshape(3, 20)
    assert (np.sort(epochs) == np.arange(20)).all()
    assert len({tuple(epoch) for epoch in epochs}) == 3
    assert indices_of_pass(0, 15, 20, seed=5).tolist() != epochs[0, :15].tolist()


def test_a_test_image_is_cropped_at_the_centre_rounding_down():
    batches = batches_of(crop=(3, 4), mean=(1, 2, 3), scale=0.5)
    fed = net_inputs(batches.feed, None, batches.for_testing(2, 5))
    np.testing.assert_array_equal(fed["data"], (PIXELS[2:5, 1:4, 2:6, ::-1] - np.array([1, 2, 3])) * 0.5)
    assert fed["label"].tolist() == [2, 3, 4]


@pytest.mark.parametrize("crop", [None, (3, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64])
def test_a_batch_holds_the_crops_and_flips_that_it_names(dtype, crop):
    batches = batches_of(7, pixels=PIXELS.astype(dtype), crop=crop, mirror=True)
    (height, width), batch = crop or (6, 9), batches.for_training(0)
    assert 0 < batch[4].sum() < 7
    for image, index, top, left, flipped in zip(*batch, strict=True):
        window = PIXELS[int(index), top : top + height, left : left + width, ::-1]
        np.testing.assert_array_equal(image, window[:, ::-1] if flipped else window)


def test_the_mean_image_is_cropped_and_flipped_with_the_picture():
    batches, mean = batches_of(200, crop=(4, 4), mirror=True, mean_image=True), np.float32(np.indices((3, 6, 9)).sum(0))
    batch = _, labels, tops, lefts, flips = batches.for_training(0)
    fed = net_inputs(batches.feed, mean, batch)["data"].numpy()

    assert (set(tops), set(lefts), set(flips)) == (set(range(3)), set(range(6)), {False, True})
    for image, label, top, left, flipped in zip(fed, labels, tops, lefts, flips, strict=True):
        window = (PIXELS[int(label), ..., ::-1] - mean.transpose(1, 2, 0))[top : top + 4, left : left + 4]
        np.testing.assert_array_equal(image, window[:, ::-1] if flipped else window)


def test_random_choices_follow_from_the_seed_and_the_pass_alone():
    def lefts(seed, number):
        return batches_of(50, seed, crop=(4, 4)).for_training(number)[3].tolist()

    assert lefts(1, 5) == lefts(1, 5)
    assert lefts(1, 6) != lefts(1, 5) != lefts(2, 5)


def test_a_failure_to_read_images_keeps_its_type():
    def batch(number):
        if number == 2:
            raise ConnectionError("the store is away")
        return (np.array([number]),)

    with pytest.raises(ConnectionError), prefetching(batch, 0) as passes:
        for _ in range(3):
            passes.get_next()


def test_batches_are_made_ahead_also_when_tensorflow_has_to_be_repeatable():
    made = []

    def batch(number):
        made.append(number)
        return (np.full(2**20, number),)  # so large that each is a group of its own

    with restoring_switches():
        use_determinism(True)
        with prefetching(batch, 7) as passes:
            assert [int(next(passes)[0][0]) for _ in range(2)] == [7, 8]
            wait_for(lambda: 8 + GROUPS_AHEAD in made, "the batches to come", pause=0.01)

    assert max(made) == 8 + GROUPS_AHEAD
