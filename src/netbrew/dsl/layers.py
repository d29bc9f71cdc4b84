"""The layers. Images are channels first, and weights have Caffe's shapes."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from netbrew.dsl.blocks import Block
from netbrew.dsl.initializers import Constant, Initializer, Xavier
from netbrew.dsl.settings import (
    CLASSES,
    FLAG,
    FRACTION,
    NAME,
    NONE,
    NOT_NEGATIVE,
    NUMBER,
    POSITIVE,
    Outputs,
    Pair,
    Rule,
    exactly,
    kind_of,
    must_be,
    whole,
)

_COUNT = whole(1, 10**9)
_OUTPUTS = _COUNT | exactly(CLASSES, "CLASSES")
_SIZE, _PAD = (rule | rule.several("a pair of them", 2) for rule in (whole(1, 4096), whole(0, 4096)))
_PAD_OR_SAME = _PAD | exactly("same", '"same"')
_ODD = Rule("an odd number below 4,096", lambda size: whole(1, 4095).accepts(size) and size % 2 == 1)
_INITIALIZER = Rule(
    "an initialiser such as Xavier() or Constant(0)",
    lambda value: isinstance(value, Initializer) and kind_of(value) is not Initializer,
)


@dataclass(frozen=True, kw_only=True)
class Layer(Block):
    name: str | None = field(default=None, metadata=must_be(NAME | NONE))
    """By default its type and its number in the net, as in `conv_1`."""


@dataclass(frozen=True)
class Linear(Layer):
    outputs: Outputs = field(metadata=must_be(_OUTPUTS))
    _: KW_ONLY
    weights: Initializer = field(default=Xavier(), metadata=must_be(_INITIALIZER))
    bias: Initializer | None = field(default=Constant(0), metadata=must_be(_INITIALIZER | NONE))


@dataclass(frozen=True)
class Dense(Linear):
    """A fully connected layer over all of its input."""


@dataclass(frozen=True)
class Conv(Linear):
    """A convolution. With an odd kernel and a stride of 1, `pad="same"` keeps the size."""

    kernel: Pair = field(metadata=must_be(_SIZE))
    _: KW_ONLY
    stride: Pair = field(default=1, metadata=must_be(_SIZE))
    pad: Pair | Literal["same"] = field(default=0, metadata=must_be(_PAD_OR_SAME))
    dilation: Pair = field(default=1, metadata=must_be(_SIZE))
    groups: int = field(default=1, metadata=must_be(_COUNT))


@dataclass(frozen=True)
class Deconv(Linear):
    """A transposed convolution, which enlarges by its stride."""

    kernel: Pair = field(metadata=must_be(_SIZE))
    _: KW_ONLY
    stride: Pair = field(default=1, metadata=must_be(_SIZE))
    pad: Pair = field(default=0, metadata=must_be(_PAD))


@dataclass(frozen=True)
class Pool(Layer):
    kernel: Pair = field(metadata=must_be(_SIZE))
    _: KW_ONLY
    stride: Pair | None = field(default=None, metadata=must_be(_SIZE | NONE))
    """By default, the kernel's size."""
    pad: Pair | Literal["same"] = field(default=0, metadata=must_be(_PAD_OR_SAME))
    round_up: bool = field(default=False, metadata=must_be(FLAG))
    """Keep a last window that hangs over the edge, as Caffe does."""


@dataclass(frozen=True)
class MaxPool(Pool):
    """The largest value in each window."""


@dataclass(frozen=True)
class AvgPool(Pool):
    """The mean of each window, in which padding counts as zeros."""


@dataclass(frozen=True)
class GlobalAvgPool(Layer):
    """The mean of each channel, as a vector."""


@dataclass(frozen=True)
class ReLU(Layer):
    """x where it is positive, else `slope` * x."""

    slope: float = field(default=0, metadata=must_be(NUMBER))


@dataclass(frozen=True)
class Sigmoid(Layer):
    """1 / (1 + exp(-x))."""


@dataclass(frozen=True)
class Tanh(Layer):
    """The hyperbolic tangent."""


@dataclass(frozen=True)
class Dropout(Layer):
    """In training, zero a random share of the values and scale up the rest."""

    rate: float = field(default=0.5, metadata=must_be(FRACTION))


@dataclass(frozen=True)
class LRN(Layer):
    """Local response normalisation: x / (1 + alpha * m) ** beta, with m the mean square of `size` channels."""

    size: int = field(default=5, metadata=must_be(_ODD))
    _: KW_ONLY
    alpha: float = field(default=1e-4, metadata=must_be(NOT_NEGATIVE))
    beta: float = field(default=0.75, metadata=must_be(NUMBER))


@dataclass(frozen=True, kw_only=True)
class BatchNorm(Layer):
    """Normalise each channel, then scale and shift it. Each batch keeps `momentum` of the running statistics."""

    momentum: float = field(default=0.9, metadata=must_be(FRACTION))
    epsilon: float = field(default=1e-5, metadata=must_be(POSITIVE))
    scale: Initializer = field(default=Constant(1, decay_mult=0), metadata=must_be(_INITIALIZER))
    bias: Initializer = field(default=Constant(0, decay_mult=0), metadata=must_be(_INITIALIZER))
