"""The types of recipe keys. Each also reads the text that `--set` gives."""

import json
import re
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field, JsonValue, NonNegativeFloat, TypeAdapter, model_validator

from netbrew.schemas.base import Schema


def _whole(value: Any) -> Any:
    """1e4 serves for 10000."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"[0-9.]+[eE]\+?[0-9]", value) else value


Fraction = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_whole)]
BatchSize = Annotated[int, Field(gt=0, le=65536)]
Side = Annotated[int, Field(gt=0, le=16384)]


def any_case(choices: Any) -> BeforeValidator:
    spellings = {choice.lower(): choice for choice in get_args(choices)}
    return BeforeValidator(lambda value: spellings.get(str(value).lower(), value))


def as_list(value: Any) -> Any:
    """`1000,2000`, `[1000, 2000]` and a lone number all serve for a list."""
    if isinstance(value, str):
        return value.strip("[] ").replace(",", " ").split()
    return value if isinstance(value, list | tuple) else [value]


def as_mapping(value: Any) -> Any:
    """`cat:2,dog:1` and JSON both serve for a mapping."""
    if isinstance(value, str):
        value = json.loads(value) if value.lstrip().startswith("{") else [*filter(str.strip, value.split(","))]
    if isinstance(value, list | tuple):
        pairs = (re.fullmatch(r"\s*(.+?)\s*[:=]([^:=]+)", str(item)) for item in value)
        return {pair[1]: pair[2].strip() for pair in map(_matched, pairs)}
    return value


def _matched(pair: re.Match[str] | None) -> re.Match[str]:
    if pair is None:
        raise ValueError("it should be pairs such as cat:2,dog:1")
    return pair


class Call(Schema):
    """A name in the registry, and its arguments. `name` and `{"name": {arguments}}` both serve."""

    name: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _short_forms(cls, value: Any) -> Any:
        if isinstance(value, str):
            value = json.loads(value) if value.lstrip().startswith("{") else {"name": value.strip()}
        if isinstance(value, dict) and len(value) == 1 and "name" not in value:
            ((name, arguments),) = value.items()
            return {"name": name, "arguments": arguments or {}}
        return value


def _as_calls(value: Any) -> Any:
    return as_list(json.loads(value) if isinstance(value, str) and re.search('[{"]', value) else value)


Calls = Annotated[tuple[Call, ...], BeforeValidator(_as_calls)]
Numbers = Annotated[tuple[float, ...], BeforeValidator(as_list)]
_ByLabel = dict[str, Annotated[NonNegativeFloat, Field(allow_inf_nan=False)]]


def _as_class_weights(value: Any) -> Any:
    """Told apart first, so that an error speaks of the form that was meant."""
    word = value.strip().lower() if isinstance(value, str) else None
    if value is None or word in ("", "none"):
        return None
    if word == "balanced":
        return word
    if word and not re.search("[:=]", word):
        raise ValueError("it should be balanced, or pairs such as cat:2,dog:1")
    return TypeAdapter(_ByLabel).validate_python(as_mapping(value))


ClassWeights = Annotated[Literal["balanced"] | _ByLabel | None, BeforeValidator(_as_class_weights)]
