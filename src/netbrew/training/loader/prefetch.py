"""Batches made ahead of the step that needs them, through `tf.data`."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import cv2
import numpy as np
import tensorflow as tf

from netbrew.training.loader.batches import Batch

GROUPS_AHEAD = 3
_MOST_TOGETHER, _BYTES_TOGETHER = 16, 2 * 2**20


def untuned(dataset: tf.data.Dataset) -> tf.data.Dataset:
    """The tuner's thread sleeps for up to a minute, and dropping an iterator can wait for it to wake."""
    options = tf.data.Options()
    options.autotune.enabled = False
    return dataset.with_options(options)


@contextmanager
def prefetching(
    batch_of_pass: Callable[[int], Batch], first: int, *, even: bool = True, device: str | None = None
) -> Iterator[tf.data.Iterator]:
    """An iterator over the passes from `first` on, for use inside a compiled function. `even` ones have one size."""
    failures: list[Exception] = []
    sample = batch_of_pass(first)
    # Small batches are handed over several at a time, since that costs more than making one.
    together = min(_MOST_TOGETHER, max(1, _BYTES_TOGETHER // sum(part.nbytes for part in sample))) if even else 1

    def group(start: int) -> Batch:
        parts = zip(*map(batch_of_pass, range(start, start + together)), strict=True)
        return tuple(np.stack(each) if each[1:] else each[0][None] for each in parts)

    # In a thread of our own: TensorFlow drops a `prefetch` after Python code when it has to be repeatable.
    def generate() -> Iterator[Batch]:
        try:
            groups = (thread.submit(group, start) for start in itertools.count(first, together))
            ahead = deque(itertools.islice(groups, GROUPS_AHEAD))
            for newest in groups:
                ahead.append(newest)
                yield ahead.popleft().result()
        except Exception as error:  # noqa: BLE001 (raised again below)
            failures.append(error)

    shapes = [(together, len(part) if even else None, *part.shape[1:]) for part in sample]
    signature = tuple(tf.TensorSpec(shape, part.dtype) for shape, part in zip(shapes, sample, strict=True))
    passes = tf.data.Dataset.from_generator(generate, output_signature=signature).unbatch()
    passes, thread = untuned(passes), ThreadPoolExecutor(1, "making batches")
    opencv_threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # its idle threads spin, on the cores that the step needs
    try:
        yield iter(passes.apply(tf.data.experimental.prefetch_to_device(device, 2)) if device else passes)
    except tf.errors.OutOfRangeError:
        # TensorFlow would hide the error's type, which says whether to try again.
        if failures:
            raise failures[0] from None
        raise
    finally:
        thread.shutdown(cancel_futures=True)
        cv2.setNumThreads(opencv_threads)
