"""A 3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), written as matrix products.

Each tile of 4x4 results takes 36 multiplications for a pair of channels, where the direct sum takes 144. It rounds to
about 1e-5 of the largest value. One product transforms a whole axis, overlaps and padding included, so this suits small
images with many channels. They are held as (height, width, batch, channels).
"""

from math import ceil, prod

import numpy as np
import tensorflow as tf

from netbrew.backends.keras.emitter import Tensor
from netbrew.graph import Array, Node, ops
from netbrew.graph.types import known

_TILE, _TAPS, _SPAN = 4, 3, 6
_POINTS = (0, 1, -1, 0.5, -2)  # and infinity. These round less than the usual 2 and -2.
_HANDICAP = 1.5  # the products of the transforms are this much slower for each multiplication
_FEWEST_CHANNELS, _MOVING_A_VALUE = 128, 20


def _powers(count: int) -> Array:
    """Evaluates a polynomial with so many coefficients at the points."""
    return np.vstack([np.vander(_POINTS, count, increasing=True), np.eye(count)[-1]])


def _for_axis(size: int, count: int, before: int) -> tuple[Array, Array]:
    """From an axis of `size` inputs to (point, tile), and from that to its `count` results."""
    tiles = ceil(count / _TILE)
    first, last = np.zeros((_SPAN, tiles, _TILE * tiles + _SPAN + size)), np.zeros((tiles * _TILE, _SPAN, tiles))
    for tile, start in enumerate(range(0, count, _TILE)):
        first[:, tile, start : start + _SPAN] = np.linalg.inv(_powers(_SPAN)).T
        last[start : start + _TILE, :, tile] = _powers(_TILE).T
    first = first[..., before : before + size]
    return first.reshape(-1, size).astype(np.float32), last[:count].reshape(count, -1).astype(np.float32)


def convolve(x: Tensor, kernel: Tensor, window: ops.Window) -> Tensor:
    """The kernel is (height, width, in, out)."""
    (height, width), (channels, filters) = x.shape[:2], kernel.shape[2:]
    counts = list(map(known, window.positions((height, width))))
    axes = zip((height, width), counts, window.padding, strict=True)
    (down, back_up), (across, back_across) = (_for_axis(size, count, before) for size, count, (before, _) in axes)
    rows = len(down) // _SPAN

    x = tf.matmul(down, tf.reshape(x, (height, -1)))
    x = tf.matmul(across[None], tf.reshape(x, (len(down), width, -1)))
    x = tf.transpose(tf.reshape(x, (_SPAN, rows, _SPAN, -1)), (0, 2, 1, 3))
    kernel = tf.matmul(np.kron(_powers(_TAPS), _powers(_TAPS)).astype(np.float32), tf.reshape(kernel, (_TAPS**2, -1)))
    y = tf.matmul(tf.reshape(x, (_SPAN**2, -1, channels)), tf.reshape(kernel, (_SPAN**2, channels, filters)))
    y = tf.transpose(tf.reshape(y, (_SPAN, _SPAN, rows, -1)), (0, 2, 1, 3))
    y = tf.matmul(back_across[None], tf.reshape(y, (len(down), len(across), -1)))
    y = tf.matmul(back_up, tf.reshape(y, (len(down), -1)))
    return tf.reshape(y, (*counts, -1, filters))


def is_faster(op: ops.Conv, node: Node, batch: int) -> bool:
    """For a convolution with stride 1 on images of a known size. By counting, as for the Fourier transform."""
    window, types = op.window, (node.inputs[0].type, node.outputs[0].type)
    if window.kernel != (_TAPS, _TAPS) or window.dilation != (1, 1) or not np.isin(window.padding, (0, 1)).all():
        return False
    depths, (height, width) = [known(op.channels(each)) for each in types], map(known, op.spatial(types[1]))
    down, across = (_SPAN * ceil(size / _TILE) for size in (height, width))
    transforms = sum(depths) * down * width * (height + across)
    of_kernel = _SPAN**2 * (2 * _TAPS**2 + _MOVING_A_VALUE) / batch
    ours = _HANDICAP * (prod(depths) * (3 * down * across + of_kernel) + 2 * transforms)
    return min(depths) >= _FEWEST_CHANNELS and ours < 3 * _TAPS**2 * height * width * prod(depths)
