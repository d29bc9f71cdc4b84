"""What a sweep varies, as `--vary` gives it."""

import math
import re
from collections.abc import Iterator, Mapping

from netbrew.errors import InputError
from netbrew.schemas.sweeps import Span

Space = dict[str, Span | tuple[str, ...]]

_NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
_FIXED = {
    "random_seed": "--seeds varies it",
    "validation_share": "trials must be scored on the same images",
    "validation_size": "trials must be scored on the same images",
}


def read_space(given: Mapping[str, str]) -> Space:
    """`a,b,c` are choices, as are `a,b|c,d` for a key that takes lists. `low..high` is a span."""
    space: Space = {}
    for key, text in given.items():
        if key in _FIXED:
            raise InputError(f"{key} cannot be varied: {_FIXED[key]}")
        if span := re.fullmatch(rf"\s*({_NUMBER})\s*\.\.\s*({_NUMBER})\s*", text):
            space[key] = _span(key, span[1], span[2])
            continue
        space[key] = choices = tuple(dict.fromkeys(each.strip() for each in text.split("|" if "|" in text else ",")))
        if len(choices) < 2:
            raise InputError(f"--vary {key} needs choices such as 16,32,64 or a span such as 0.001..0.1")
    return space


def _span(key: str, first: str, last: str) -> Span:
    low, high = float(first), float(last)
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--vary {key} must go from a lower number to a higher one")
    is_whole = all(end.lstrip("+-").isdecimal() for end in (first, last))
    return Span(low=low, high=high, whole=is_whole, log=low > 0 and high >= 10 * low)


def combinations(space: Space) -> int | None:
    """None if there is no end of them."""
    if any(isinstance(each, Span) and not each.whole for each in space.values()):
        return None
    return math.prod(int(each.high - each.low) + 1 if isinstance(each, Span) else len(each) for each in space.values())


def extremes(space: Space) -> Iterator[dict[str, str | float]]:
    """Settings among which every choice occurs, and both ends of every span."""
    values = {key: (each.low, each.high) if isinstance(each, Span) else each for key, each in space.items()}
    first: dict[str, str | float] = {key: each[0] for key, each in values.items()}
    yield first
    for key, each in values.items():
        yield from (first | {key: value} for value in each[1:])
