"""AlexNet (Krizhevsky, Sutskever and Hinton, 2012): 60,965,224 parameters for 1,000 classes."""

from netbrew.dsl import CLASSES, LRN, Constant, Conv, Dense, Dropout, Gaussian, MaxPool, Net, ReLU


def start(deviation, bias):
    return {"weights": Gaussian(deviation), "bias": Constant(bias, lr_mult=2, decay_mult=0)}


pool = MaxPool(3, stride=2)

net = Net(
    Conv(96, 11, stride=4, **start(0.01, 0)) >> ReLU() >> LRN() >> pool,
    Conv(256, 5, pad=2, groups=2, **start(0.01, 0.1)) >> ReLU() >> LRN() >> pool,
    Conv(384, 3, pad=1, **start(0.01, 0)) >> ReLU(),
    Conv(384, 3, pad=1, groups=2, **start(0.01, 0.1)) >> ReLU(),
    Conv(256, 3, pad=1, groups=2, **start(0.01, 0.1)) >> ReLU() >> pool,
    (Dense(4096, **start(0.005, 0.1)) >> ReLU() >> Dropout(0.5)) * 2,
    Dense(CLASSES, **start(0.01, 0)),
    name="AlexNet",
    input=(3, 227, 227),
    mean=(123, 117, 104),
    deviation=1,
)
