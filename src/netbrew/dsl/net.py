"""A whole net, and its form as JSON."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from netbrew.dsl.blocks import Block, Group, in_a_row
from netbrew.dsl.initializers import Initializer
from netbrew.dsl.settings import NAME, NONE, NUMBER, POSITIVE, Checked, Rule, kind_of, must_be, whole

FORMAT, FORMAT_VERSION = "netbrew-dsl", 1

_SHAPE = whole(1, 16384).several("(channels, height, width)", 3)
_KEYS = Rule("a dict by recipe key", lambda keys: isinstance(keys, Mapping) and all(map(NAME.accepts, keys)))


@dataclass(frozen=True, init=False)
class Net(Group):
    """Blocks in a row, of which the last gives the class scores. netbrew adds the softmax, the labels and the loss.

    `input` is (channels, height, width); without it, the dataset decides. The net is fed (pixel - `mean`) /
    `deviation`, with pixels from 0 to 255, RGB or grey. `recipe` has keys of `--set`, to train it by.
    """

    name: str | None = field(metadata=must_be(NAME | NONE))
    input: tuple[int, int, int] | None = field(metadata=must_be(_SHAPE | NONE))
    mean: float | tuple[float, ...] = field(metadata=must_be(NUMBER | NUMBER.several("one for each channel")))
    deviation: float | tuple[float, ...] = field(metadata=must_be(POSITIVE | POSITIVE.several("one for each channel")))
    recipe: Mapping[str, Any] = field(hash=False, metadata=must_be(_KEYS | NONE))

    def __init__(
        self,
        *blocks: Block,
        name: str | None = None,
        input: tuple[int, int, int] | None = None,
        mean: float | tuple[float, ...] = 0,
        deviation: float | tuple[float, ...] = 255,
        recipe: Mapping[str, Any] | None = None,
    ) -> None:
        self._hold(in_a_row(blocks), name=name, input=input, mean=mean, deviation=deviation, recipe=recipe)
        if not self.blocks:
            raise self._error("needs at least one layer")
        try:
            vars(self)["recipe"] = json.loads(json.dumps(dict(recipe or {}), allow_nan=False, default=_from_numpy))
        except (TypeError, ValueError) as error:
            raise self._error(f"a recipe holds numbers, texts, lists and dicts; {error}") from None

    def to_json(self) -> str:
        """The net as plain data. It serves wherever the Python file does, and as an upload, which never runs code."""
        return json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION} | _as_data(self), indent=1) + "\n"


def _from_numpy(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"not {type(value).__name__}")
    return value.tolist()


def _as_data(value: Checked) -> dict[str, Any]:
    kind = kind_of(value)
    data: dict[str, Any] = {"type": kind.__name__}
    if value._origin.file and not isinstance(value, Initializer):
        data["at"] = f"{os.path.basename(value._origin.file)}:{value._origin.line}"
    for each in fields(kind):
        if "rule" in each.metadata and (setting := getattr(value, each.name)) != each.default:
            data[each.name] = _as_data(setting) if isinstance(setting, Checked) else setting
    if isinstance(value, Group):
        data["blocks"] = [_as_data(block) for block in value.blocks]
    return data
