"""How a parameter's first values are chosen. Front ends work out rules such as Xavier's, and give the numbers."""

from dataclasses import dataclass
from typing import Literal, TypeAlias


@dataclass(frozen=True)
class Fixed:
    """`values` in C order, or one value for all."""

    values: tuple[float, ...] = (0.0,)
    kind: Literal["fixed"] = "fixed"


@dataclass(frozen=True)
class Uniform:
    low: float
    high: float
    kind: Literal["uniform"] = "uniform"


@dataclass(frozen=True)
class Normal:
    mean: float
    deviation: float
    density: float = 1.0
    """The chance that a value is kept instead of set to 0."""
    kind: Literal["normal"] = "normal"


@dataclass(frozen=True)
class UnitSum:
    """Positive random values that add up to 1 for each position on the first axis."""

    kind: Literal["unit_sum"] = "unit_sum"


@dataclass(frozen=True)
class Bilinear:
    """The last two axes hold the kernel with which a transposed convolution interpolates, by Caffe 1.0's formula."""

    kind: Literal["bilinear"] = "bilinear"


@dataclass(frozen=True)
class TruncatedNormal:
    """Normal, but a value that is more than two deviations from the mean is drawn again."""

    mean: float
    deviation: float
    kind: Literal["truncated_normal"] = "truncated_normal"


@dataclass(frozen=True)
class Orthogonal:
    """A random orthogonal matrix, whose columns are the last axis, times `gain`."""

    gain: float = 1.0
    kind: Literal["orthogonal"] = "orthogonal"


Initializer: TypeAlias = Fixed | Uniform | Normal | TruncatedNormal | Orthogonal | UnitSum | Bilinear
