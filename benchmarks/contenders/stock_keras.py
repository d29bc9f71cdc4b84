"""Keras's `fit` as it is installed, on arrays that lie ready in memory. Arguments: net, images."""

import sys
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from benchmarks.contenders import report
from benchmarks.nets import DECAY, MOMENTUM, NETS, RATE, Layer


def chain(x: Any, described: tuple[Layer, ...]) -> Any:
    for layer in described:
        match layer.kind:
            case "conv":
                padding = "same" if layer.pad else "valid"
                x = layers.Conv2D(layer.width, layer.kernel, layer.stride, padding, use_bias=layer.bias)(x)
            case "dense":
                x = layers.Dense(layer.width)(layers.Flatten()(x))
            case "max" | "mean":
                pooling = layers.MaxPooling2D if layer.kind == "max" else layers.AveragePooling2D
                x = pooling(layer.kernel, layer.stride, "same" if layer.stride > 1 else "valid")(x)
            case "norm":
                x = layers.BatchNormalization()(x)
            case "relu":
                x = layers.ReLU()(x)
            case "sum":
                x = layers.Add()([chain(x, branch) for branch in layer.branches])
    return x


def main(name: str, images: str) -> None:
    net, data = NETS[name], np.load(images)
    image = keras.Input((net.side, net.side, net.channels))
    model = keras.Model(image, chain(image, net.layers))
    print("Weights", sum(int(np.prod(weight.shape)) for weight in model.trainable_weights))
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.SGD(RATE, MOMENTUM, weight_decay=DECAY), loss)
    batches = tf.data.Dataset.from_tensor_slices((data["pixels"], data["labels"]))
    counting = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: report(step))
    endless = batches.batch(net.batch, drop_remainder=True).cache().repeat().prefetch(2)
    model.fit(endless, steps_per_epoch=10**9, shuffle=False, verbose=0, callbacks=[counting])


if __name__ == "__main__":
    main(*sys.argv[1:])
