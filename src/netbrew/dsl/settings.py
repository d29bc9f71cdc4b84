"""Values that check their settings as they are made, and remember the line that made them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from reprlib import repr as brief
from typing import Any, Final, Literal, TypeAlias

from netbrew.errors import Origin, SpecError

CLASSES: Final = "classes"
"""As a layer's `outputs`: one for each class of the dataset."""

Outputs: TypeAlias = int | Literal["classes"]
Pair: TypeAlias = int | tuple[int, int]
"""For height and width alike, or for each."""

_LARGEST_FLOAT = 3e38


@dataclass(frozen=True)
class Rule:
    wanted: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(f"{self.wanted}, or {other.wanted}", lambda value: self.accepts(value) or other.accepts(value))

    def several(self, wanted: str, *counts: int) -> "Rule":
        def accepts(value: Any) -> bool:
            return isinstance(value, tuple) and len(value) in (counts or [len(value)]) and all(map(self.accepts, value))

        return Rule(wanted, accepts)


def whole(low: int, high: int) -> Rule:
    return Rule(f"a whole number from {low} to {high:,}", lambda value: type(value) is int and low <= value <= high)


def number(wanted: str, holds: Callable[[float], bool]) -> Rule:
    return Rule(wanted, lambda value: type(value) in (int, float) and abs(value) < _LARGEST_FLOAT and holds(value))


def exactly(constant: object, spelling: str) -> Rule:
    return Rule(spelling, lambda value: type(value) is type(constant) and value == constant)


NONE = exactly(None, "None")
FLAG = Rule("True or False", lambda value: isinstance(value, bool))
NUMBER = number("a number", lambda _: True)
POSITIVE = number("a number above 0", lambda value: value > 1 / _LARGEST_FLOAT)
NOT_NEGATIVE = number("a number, 0 or more", lambda value: value >= 0)
FRACTION = number("a number from 0 up to, but not, 1", lambda value: 0 <= value < 1)
NAME = Rule(
    "a text of 1 to 200 printable characters",
    lambda value: isinstance(value, str) and 0 < len(value) <= 200 and value.isprintable(),
)


@dataclass(frozen=True)
class Checked:
    _origin: Origin = field(default=Origin(), init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_origin", _caller())
        for each in fields(self):
            if rule := each.metadata.get("rule"):
                value = _plain(getattr(self, each.name))
                if not rule.accepts(value):
                    raise self._error(f"{each.name} must be {rule.wanted}, not {brief(value)}")
                object.__setattr__(self, each.name, value)

    def _error(self, cause: str) -> SpecError:
        return SpecError(cause, replace(self._origin, name=type(self).__name__))


def kind_of(value: Checked) -> type[Checked]:
    """The class of ours that it is, should a user have made a subclass."""
    return next(each for each in type(value).__mro__ if each.__module__.startswith("netbrew.dsl."))


def must_be(rule: Rule) -> dict[str, Rule]:
    """A field's metadata."""
    return {"rule": rule}


def _plain(value: Any, outermost: bool = True) -> Any:
    """NumPy's numbers and arrays as Python's, and a list as a tuple."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if outermost and isinstance(value, list | tuple):
        return tuple(_plain(each, False) for each in value)
    return value


def _caller() -> Origin:
    """The user's line that is running. What netbrew makes by itself has none."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith(("netbrew.dsl", "dataclasses", "copy")):
        frame = frame.f_back
    if not frame or frame.f_globals.get("__name__", "").startswith("netbrew."):
        return Origin()
    return Origin(frame.f_code.co_filename, frame.f_lineno)
