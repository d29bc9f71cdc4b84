"""The recipe keys that say how a project's model is kept current."""

from contextlib import suppress
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from netbrew.schemas.base import Schema
from netbrew.schemas.values import any_case, as_mapping

Rule = Literal["no_worse", "better", "manual"]
Share = Annotated[float, Field(ge=0, le=1)]
EVERY_CLASS = "*"


def _as_floors(value: Any) -> Any:
    """A lone number is for every class."""
    with suppress(TypeError, ValueError):
        return {EVERY_CLASS: float(value)}
    return as_mapping(value)


class UpkeepKeys(Schema):
    warm_start: bool = True
    """Start a project's run from its serving model."""
    gate: Annotated[Rule, any_case(Rule)] = "no_worse"
    """What a model must be, beside the serving one, to take its place. With `manual`, none does by itself."""
    gate_significance: Annotated[float, Field(gt=0, le=0.5)] = 0.05
    """A difference is beyond chance if two equal models would show it less often than this."""
    gate_margin: Share = 0.1
    """A fall in accuracy that holds a model back even where the images are too few to rule out chance."""
    min_recall: Annotated[dict[str, Share], BeforeValidator(_as_floors)] = Field(default_factory=dict)
    """By label, the recall below which a model is held back."""
    wanted_precision: Annotated[float, Field(gt=0, le=1)] = 0.99
    """The share of right answers for which a confidence threshold is sought."""
