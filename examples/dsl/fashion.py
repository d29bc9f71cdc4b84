"""A small net for Fashion-MNIST, with its recipe: `netbrew train train.tar.gz --test test.tar.gz --net fashion.py`."""

from netbrew.dsl import CLASSES, BatchNorm, Conv, Dense, MaxPool, Net, ReLU


def stage(width):
    return Conv(width, 3, pad="same", bias=None) >> MaxPool(2) >> BatchNorm() >> ReLU()


net = Net(
    stage(16) >> stage(32),
    Dense(128) >> ReLU() >> Dense(CLASSES),
    name="Fashion",
    input=(1, 28, 28),
    recipe={"type": "Adam", "base_lr": 0.003, "momentum": 0.9, "lr_policy": "cosine", "batch_size": 64, "epochs": 2},
)
