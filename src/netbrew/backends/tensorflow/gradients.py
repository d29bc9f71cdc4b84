"""Operations whose gradients, as TensorFlow would derive them, take several times as long on a CPU as they need."""

import math
from collections.abc import Callable

import tensorflow as tf

from netbrew.backends.keras.emitter import Tensor


def depthwise(x: Tensor, kernel: Tensor, stride: int, padding: str) -> Tensor:
    """oneDNN's gradient is quick only for 3x3 kernels. Explicit padding gets TensorFlow's, up to 20 times as fast."""
    strides, pads = (1, stride, stride, 1), [0, 0]
    for size, taps in zip(x.shape[1:3], kernel.shape[:2], strict=True):
        lacking = max((math.ceil(size / stride) - 1) * stride + taps - size, 0) if padding == "SAME" else 0
        pads += [lacking // 2, lacking - lacking // 2]

    def forwards(x: Tensor, kernel: Tensor) -> tuple[Tensor, Callable[[Tensor], tuple[Tensor, Tensor]]]:
        def backwards(upstream: Tensor) -> tuple[Tensor, Tensor]:
            shared = {"out_backprop": upstream, "strides": strides}
            of_x = tf.raw_ops.DepthwiseConv2dNativeBackpropInput(
                input_sizes=tf.shape(x), filter=kernel, padding=padding, **shared
            )
            of_kernel = tf.raw_ops.DepthwiseConv2dNativeBackpropFilter(
                input=x, filter_sizes=kernel.shape, padding="EXPLICIT", explicit_paddings=[*pads, 0, 0], **shared
            )
            return of_x, of_kernel

        return tf.nn.depthwise_conv2d(x, kernel, strides, padding), backwards

    return tf.custom_gradient(forwards)(x, kernel)


def gelu(x: Tensor) -> Tensor:
    """With erf, which is vectorised where erfc is not."""

    def forwards(x: Tensor) -> tuple[Tensor, Callable[[Tensor], Tensor]]:
        share = tf.math.erf(x * math.sqrt(0.5)) * 0.5 + 0.5

        def backwards(upstream: Tensor) -> Tensor:
            density = tf.exp(tf.square(x) * -0.5 - math.log(math.tau) / 2)
            return upstream * (density * x + share)

        return x * share, backwards

    return tf.custom_gradient(forwards)(x)
