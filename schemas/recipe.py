"""How to train. The keys are those of `--set`, with Caffe's names and defaults where it has them."""

import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeFloat, model_validator

from netbrew.schemas.base import Schema

SolverType = Literal["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam"]
RatePolicy = Literal["fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid"]
Regularization = Literal["L1", "L2"]
SolverMode = Literal["CPU", "GPU"]


def _whole(value: Any) -> Any:
    """1e4 serves for 10000."""
    return float(value) if isinstance(value, str) and re.fullmatch(r"[0-9.]+[eE]\+?[0-9]", value) else value


Fraction = Annotated[float, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_whole)]
BatchSize = Annotated[int, Field(gt=0, le=65536)]
Side = Annotated[int, Field(gt=0, le=16384)]


def _any_case(choices: Any) -> BeforeValidator:
    spellings = {choice.lower(): choice for choice in get_args(choices)}
    return BeforeValidator(lambda value: spellings.get(str(value).lower(), value))


def _as_list(value: Any) -> Any:
    """`1000,2000`, `[1000, 2000]` and a lone number all serve for a list."""
    if isinstance(value, str):
        return value.strip("[] ").replace(",", " ").split()
    return value if isinstance(value, list | tuple) else [value]


class Recipe(Schema):
    """Stored plans and models are read through this too, so its rules may loosen and never tighten."""

    model_config = ConfigDict(allow_inf_nan=False)

    type: Annotated[SolverType, _any_case(SolverType)] = "SGD"
    momentum: Fraction = 0
    momentum2: Fraction = 0.999
    rms_decay: Fraction = 0.99
    delta: NonNegativeFloat = 1e-8
    weight_decay: NonNegativeFloat = 0
    regularization_type: Annotated[Regularization, _any_case(Regularization)] = "L2"
    clip_gradients: float = -1
    iter_size: Annotated[int, Field(gt=0, le=4096)] = 1

    base_lr: NonNegativeFloat
    lr_policy: Annotated[RatePolicy, _any_case(RatePolicy)] = "fixed"
    gamma: float = 0
    power: float = 0
    stepsize: Count = 0
    stepvalue: Annotated[tuple[Count, ...], BeforeValidator(_as_list)] = ()

    max_iter: Count
    display: Count = 0
    average_loss: Annotated[int, Field(gt=0, le=1_000_000)] = 1
    test_interval: Count = 0
    test_iter: Count = 0
    test_initialization: bool = True
    snapshot: Count = 0
    random_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    solver_mode: Annotated[SolverMode, _any_case(SolverMode)] | None = None
    """What was asked for. A GPU is used if there is one, either way."""

    # None leaves each of these as the net's data layer has it.
    batch_size: BatchSize | None = None
    test_batch_size: BatchSize | None = None
    shuffle: bool | None = None
    new_height: Side | None = None
    new_width: Side | None = None
    is_color: bool | None = None
    crop_size: Annotated[int, Field(ge=0, le=16384)] | None = None
    mirror: bool | None = None
    scale: float | None = None
    mean_value: Annotated[tuple[float, ...], BeforeValidator(_as_list)] | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        # Each message starts with the key at fault, which lets a solver's reader name its line.
        if self.momentum and self.type in ("AdaGrad", "RMSProp"):
            raise ValueError(f"momentum must be 0 with {self.type}")
        if self.lr_policy == "step" and not self.stepsize:
            raise ValueError('lr_policy "step" needs a stepsize above 0')
        if self.lr_policy in ("step", "multistep", "exp", "inv") and self.gamma < 0:
            raise ValueError(f'gamma must not be negative with lr_policy "{self.lr_policy}"')
        if (self.new_height is None) != (self.new_width is None):
            raise ValueError("new_height and new_width go together")
        return self
