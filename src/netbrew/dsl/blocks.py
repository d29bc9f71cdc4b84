"""The ways to put layers together."""

from dataclasses import dataclass, field
from operator import index
from reprlib import repr as brief
from typing import Any

from netbrew.dsl.settings import NAME, NONE, Checked, kind_of, must_be, number

MAX_LAYERS, MAX_DEPTH = 10_000, 50


@dataclass(frozen=True)
class Block(Checked):
    """A layer, or several together. `a >> b` feeds a to b, and `a * 3` is `a >> a >> a`."""

    _count: int = field(default=1, init=False, repr=False, compare=False)
    _depth: int = field(default=0, init=False, repr=False, compare=False)

    def __rshift__(self, following: "Block") -> "Sequential":
        return Sequential(self, following)

    def __mul__(self, times: int) -> "Sequential":
        if not 0 <= index(times) <= MAX_LAYERS // self._count:
            raise Sequential()._error(f"cannot repeat this {times:,} times; a net has 0 to {MAX_LAYERS:,} layers")
        return Sequential(*[self] * times)

    __rmul__ = __mul__


@dataclass(frozen=True, init=False)
class Group(Checked):
    blocks: tuple[Block, ...]

    def _hold(self, blocks: tuple[Block, ...], **settings: Any) -> None:
        vars(self).update(settings)
        self.__post_init__()
        for block in blocks:
            if not isinstance(block, Block) or kind_of(block) is Block:
                raise self._error(f"takes layers and blocks, not {_with_advice(block)}")
        count = 1 + sum(block._count for block in blocks)
        depth = 1 + max((block._depth for block in blocks), default=0)
        if count > MAX_LAYERS or depth > MAX_DEPTH:
            raise self._error(f"passes the limit of {MAX_LAYERS:,} layers, or of {MAX_DEPTH} blocks within each other")
        vars(self).update(blocks=blocks, _count=count, _depth=depth)


@dataclass(frozen=True, init=False)
class Sequential(Group, Block):
    """Each block reads the one before it. With none, the input passes unchanged, as a shortcut needs."""

    def __init__(self, *blocks: Block) -> None:
        self._hold(in_a_row(blocks))


@dataclass(frozen=True, init=False)
class Join(Group, Block):
    name: str | None = field(metadata=must_be(NAME | NONE))

    def __init__(self, *branches: Block, name: str | None = None) -> None:
        self._hold(branches, name=name)
        if len(branches) < 2:
            raise self._error("joins two branches or more; Sequential() is a branch that changes nothing")


class Concat(Join):
    """Every branch reads the same input, and their channels are joined in order."""


class Sum(Join):
    """Every branch reads the same input, and their results are added."""


@dataclass(frozen=True, init=False)
class Head(Group, Block):
    """A side head: its blocks give class scores with a loss of their own, and its input passes on unchanged."""

    weight: float = field(metadata=must_be(number("a number from 0 to 1", lambda weight: 0 <= weight <= 1)))
    name: str | None = field(metadata=must_be(NAME | NONE))

    def __init__(self, *blocks: Block, weight: float, name: str | None = None) -> None:
        self._hold(in_a_row(blocks), weight=weight, name=name)


def in_a_row(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    return tuple(each for block in blocks for each in (block.blocks if isinstance(block, Sequential) else [block]))


def _with_advice(stranger: object) -> str:
    if isinstance(stranger, type) and issubclass(stranger, Block):
        return f"the class {stranger.__name__}; write {stranger.__name__}()"
    if isinstance(stranger, Block):
        return "a Block of your own; write a function that returns layers"
    if isinstance(stranger, Group):
        return "a whole Net"
    if isinstance(stranger, list | tuple) or hasattr(stranger, "__next__"):
        return f"a {type(stranger).__name__}; put * before it"
    return brief(stranger)
