"""How a layer's weights begin, and how fast they learn."""

from dataclasses import dataclass, field

from netbrew.dsl.settings import NOT_NEGATIVE, NUMBER, Checked, must_be


@dataclass(frozen=True, kw_only=True)
class Initializer(Checked):
    """The multipliers are on the recipe's learning rate and weight decay. With `lr_mult=0` nothing is learned."""

    lr_mult: float = field(default=1, metadata=must_be(NOT_NEGATIVE))
    decay_mult: float = field(default=1, metadata=must_be(NOT_NEGATIVE))


@dataclass(frozen=True)
class Constant(Initializer):
    """One value for all."""

    value: float = field(default=0, metadata=must_be(NUMBER))


@dataclass(frozen=True)
class Gaussian(Initializer):
    """Normal, around 0."""

    deviation: float = field(metadata=must_be(NOT_NEGATIVE))


@dataclass(frozen=True)
class Xavier(Initializer):
    """Uniform, with a variance of 1 / fan-in."""


@dataclass(frozen=True)
class He(Initializer):
    """Normal, with a variance of 2 / fan-in."""
