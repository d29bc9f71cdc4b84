"""GoogLeNet (Szegedy and others, 2014): 13,378,280 parameters for 1,000 classes, its two side heads included."""

from netbrew.dsl import CLASSES, LRN, AvgPool, Concat, Constant, Conv, Dense, Dropout, Head, MaxPool, Net, ReLU

bias = Constant(0.2, lr_mult=2, decay_mult=0)
halve = MaxPool(3, stride=2, round_up=True)


def conv(outputs, kernel, stride=1):
    return Conv(outputs, kernel, stride=stride, pad="same", bias=bias) >> ReLU()


def inception(ones, before_threes, threes, before_fives, fives, after_pool):
    return Concat(
        conv(ones, 1),
        conv(before_threes, 1) >> conv(threes, 3),
        conv(before_fives, 1) >> conv(fives, 5),
        MaxPool(3, stride=1, pad=1) >> conv(after_pool, 1),
    )


side_head = Head(
    AvgPool(5, stride=3) >> conv(128, 1),
    Dense(1024, bias=bias) >> ReLU() >> Dropout(0.7) >> Dense(CLASSES),
    weight=0.3,
)

net = Net(
    conv(64, 7, stride=2) >> halve >> LRN(),
    conv(64, 1) >> conv(192, 3) >> LRN() >> halve,
    inception(64, 96, 128, 16, 32, 32),
    inception(128, 128, 192, 32, 96, 64) >> halve,
    inception(192, 96, 208, 16, 48, 64) >> side_head,
    inception(160, 112, 224, 24, 64, 64),
    inception(128, 128, 256, 24, 64, 64),
    inception(112, 144, 288, 32, 64, 64) >> side_head,
    inception(256, 160, 320, 32, 128, 128) >> halve,
    inception(256, 160, 320, 32, 128, 128),
    inception(384, 192, 384, 48, 128, 128),
    AvgPool(7) >> Dropout(0.4) >> Dense(CLASSES),
    name="GoogLeNet",
    input=(3, 224, 224),
    mean=(123, 117, 104),
    deviation=1,
)
