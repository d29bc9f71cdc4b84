from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from netbrew.graph.types import TensorType

OPS: dict[str, type["Op"]] = {}
"""Every operator by its stored name."""


@dataclass(frozen=True)
class Op:
    """Frozen settings and a shape rule. An operator knows no format and no framework.

    Stored graphs hold an operator's `name` and its fields. Neither may ever change its meaning, and a field that is
    added later needs a default that keeps the old one. Axes count from 0 and are never negative.
    """

    name: ClassVar[str]
    infer: ClassVar[Callable[..., TensorType | tuple[TensorType, ...]]]
    """The types of the outputs, from the types of the inputs. Raises `ShapeError`."""

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            cls.name = name
            OPS[name] = cls
