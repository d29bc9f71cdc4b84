"""Batches made ahead of the step that needs them, through `tf.data`."""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import tensorflow as tf

from netbrew.training.batches import Batch


@contextmanager
def prefetching(
    batch_of_pass: Callable[[int], Batch], first: int, *, even: bool = True, device: str | None = None
) -> Iterator[tf.data.Iterator]:
    """An iterator over the passes from `first` on, for use inside a compiled function. `even` ones have one size."""
    failures: list[Exception] = []

    def generate() -> Iterator[Batch]:
        try:
            yield from map(batch_of_pass, itertools.count(first))
        except Exception as error:  # noqa: BLE001 (raised again below)
            failures.append(error)

    sample = batch_of_pass(first)
    signature = tuple(tf.TensorSpec((len(part) if even else None, *part.shape[1:]), part.dtype) for part in sample)
    passes = tf.data.Dataset.from_generator(generate, output_signature=signature).prefetch(4)
    try:
        yield iter(passes.apply(tf.data.experimental.prefetch_to_device(device, 2)) if device else passes)
    except tf.errors.OutOfRangeError:
        # TensorFlow would hide the error's type, which says whether to try again.
        if failures:
            raise failures[0] from None
        raise
