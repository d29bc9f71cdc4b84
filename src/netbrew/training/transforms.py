"""Caffe's input transform, on a whole batch inside the compiled step."""

import numpy as np
import tensorflow as tf

from netbrew.schemas.runs import Feed


def net_inputs(feed: Feed, mean_image: np.ndarray | None, batch: tuple[tf.Tensor, ...]) -> dict[str, tf.Tensor]:
    """A `Batch` as the graph's inputs, the image still channels-last."""
    pixels, labels, top, left, flipped = batch
    steps, image = feed.preprocessing, feed.preprocessing.image
    height, width = steps.input_size

    def window(x: tf.Tensor) -> tf.Tensor:
        if height < image.height:
            x = tf.gather(x, top[:, None] + tf.range(height, dtype=tf.int64), axis=1, batch_dims=1)
        if width < image.width:
            x = tf.gather(x, left[:, None] + tf.range(width, dtype=tf.int64), axis=2, batch_dims=1)
        return tf.where(flipped[:, None, None, None], tf.reverse(x, [2]), x) if steps.mirror else x

    x = tf.cast(tf.ensure_shape(pixels, (None, image.height, image.width, image.channels)), tf.float32)
    if steps.channel_order == "bgr" and image.channels == 3:
        x = tf.reverse(x, [3])
    # The mean comes first, since Caffe crops and flips a mean image along with the picture.
    if mean_image is not None:
        x -= mean_image.transpose(1, 2, 0)
    elif steps.mean:
        x -= np.array(steps.mean, np.float32)
    x = window(x)
    if steps.scale != 1 or steps.deviation:
        x *= np.float32(steps.scale / np.array(steps.deviation or 1))
    inputs = {feed.image_input: tf.ensure_shape(x, (None, height, width, image.channels))}
    if feed.label_input:
        inputs[feed.label_input] = window(labels[..., None])[..., 0] if feed.target == "mask" else labels
    return inputs
