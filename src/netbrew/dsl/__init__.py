"""Describe a network in Python. The public names are those in `__all__`.

    net = Net(Conv(32, 3) >> ReLU() >> MaxPool(2), Dense(CLASSES), input=(1, 28, 28))

Everything here is an immutable value. One that is used twice makes two layers, each with weights of its own.
"""

from netbrew.dsl.blocks import Block, Concat, Head, Sequential, Sum
from netbrew.dsl.initializers import Constant, Gaussian, He, Initializer, Xavier
from netbrew.dsl.layers import (
    LRN,
    AvgPool,
    BatchNorm,
    Conv,
    Deconv,
    Dense,
    Dropout,
    GlobalAvgPool,
    MaxPool,
    ReLU,
    Sigmoid,
    Tanh,
)
from netbrew.dsl.net import Net
from netbrew.dsl.settings import CLASSES

__all__ = [
    "CLASSES",
    "LRN",
    "AvgPool",
    "BatchNorm",
    "Block",
    "Concat",
    "Constant",
    "Conv",
    "Deconv",
    "Dense",
    "Dropout",
    "Gaussian",
    "GlobalAvgPool",
    "He",
    "Head",
    "Initializer",
    "MaxPool",
    "Net",
    "ReLU",
    "Sequential",
    "Sigmoid",
    "Sum",
    "Tanh",
    "Xavier",
]
