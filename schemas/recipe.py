"""How to train. The keys are those of `--set`, with Caffe's names and defaults where it has them."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, NonNegativeFloat, model_validator

from netbrew.schemas.computing import ComputingKeys
from netbrew.schemas.upkeep import UpkeepKeys
from netbrew.schemas.values import (
    BatchSize,
    Call,
    Calls,
    ClassWeights,
    Count,
    Fraction,
    Numbers,
    Side,
    any_case,
    as_list,
)

SolverType = Literal["SGD", "Nesterov", "AdaGrad", "RMSProp", "AdaDelta", "Adam", "CNTK", "Keras"]
RatePolicy = Literal["fixed", "step", "exp", "inv", "multistep", "poly", "sigmoid", "cosine"]
Regularization = Literal["L1", "L2"]
SolverMode = Literal["CPU", "GPU"]
LastBatch = Literal["wrap", "short", "drop"]


class Recipe(ComputingKeys, UpkeepKeys):
    """Stored plans and models are read through this too, so its rules may loosen and never tighten."""

    model_config = ConfigDict(allow_inf_nan=False)

    type: Annotated[SolverType, any_case(SolverType)] = "SGD"
    momentum: Fraction = 0
    momentum2: Fraction = 0.999
    rms_decay: Fraction = 0.99
    delta: NonNegativeFloat = 1e-8
    weight_decay: NonNegativeFloat = 0
    regularization_type: Annotated[Regularization, any_case(Regularization)] = "L2"
    clip_gradients: float = -1
    iter_size: Annotated[int, Field(gt=0, le=4096)] = 1
    optimizer: Call | None = None
    """With type Keras: one of its optimisers. Its rate is `base_lr`."""

    # With type CNTK, `base_lr` and `weight_decay` are for one sample, as these are.
    momentum_per_sample: Annotated[tuple[Fraction, ...], BeforeValidator(as_list)] = ()
    """For each epoch. In this and the other such lists, the last value lasts."""
    nesterov: bool = False
    l1_per_sample: NonNegativeFloat = 0
    clip_per_sample: NonNegativeFloat | None = None
    clip_by_norm: bool = False

    base_lr: NonNegativeFloat
    lr_policy: Annotated[RatePolicy, any_case(RatePolicy)] = "fixed"
    gamma: float = 0
    power: float = 0
    stepsize: Count = 0
    stepvalue: Annotated[tuple[Count, ...], BeforeValidator(as_list)] = ()
    warmup: Fraction = 0
    """The share of the training over which the rate rises from 0."""
    lr_factors: Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(as_list)] = ()
    """Multiplies the rate, for each epoch."""
    lr_schedule: Call | None = None
    """One of Keras's schedules, in the place of `lr_policy`. It is scaled to begin at `base_lr`."""

    max_iter: Count
    epochs: Annotated[float, Field(ge=0, le=1e6)] | None = None
    """Where it is given, planning works `max_iter` out from it."""
    epoch_size: Count = 0
    """In samples. With 0, the training set."""
    epoch_steps: Count = 0
    """The same in batches."""
    last_batch: Annotated[LastBatch, any_case(LastBatch)] = "wrap"
    """What an epoch's last batch does when too few samples are left: fill up from the next, stay short, or go."""
    batch_sizes: Annotated[tuple[BatchSize, ...], BeforeValidator(as_list)] = ()
    """For each epoch, where `batch_size` is not given."""
    controls: dict[str, Numbers] = Field(default_factory=dict)
    """For each epoch, the scalars that a training graph asks for, such as CNTK's dropout rate."""
    fit_time: bool = True
    """With a time limit, run the whole rate schedule in the time that there is."""
    display: Count = 0
    average_loss: Annotated[int, Field(gt=0, le=1_000_000)] = 1
    test_interval: Count = 0
    test_iter: Count = 0
    test_initialization: bool = True
    snapshot: Count = 0
    random_seed: Annotated[int, Field(ge=0, lt=2**63)] = 0
    solver_mode: Annotated[SolverMode, any_case(SolverMode)] | None = None
    """What was asked for. A GPU is used if there is one, either way."""

    loss: Call | None = None
    """For a net that has none of its own, as are `metrics`."""
    metrics: Calls = ()
    callbacks: Calls = ()
    augmentations: Calls = ()
    class_weights: ClassWeights = None
    """By label; one that is left out has 1."""
    target: Literal["class", "mask", "image"] | None = None
    """With `image`, the net learns to give its input back. None leaves it to the dataset."""
    stride: Count = 0
    """Between the tiles that are cut for a target of pixels. With 0, they abut."""
    freeze: Annotated[tuple[str, ...], BeforeValidator(as_list)] = ()
    """Layers that do not learn. `*` stands for any text."""

    validation_share: Fraction = 0
    """Of the training images, held out to choose by, where the dataset has no validation side."""
    validation_size: Count = 0
    """The same as a number of samples."""
    validation_interval: Count = 0
    """In iterations. With 0, every epoch; without callbacks, also at least ten times."""
    patience: Count = 0
    """Stop after so many validations without a new best, and keep the best. With 0, never."""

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
    mean_value: Annotated[tuple[float, ...], BeforeValidator(as_list)] | None = None

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        # Each message starts with the key at fault, which lets a solver's reader name its line.
        if self.momentum and self.type in ("AdaGrad", "RMSProp", "Keras"):
            raise ValueError(f"momentum must be 0 with {self.type}")
        if self.lr_policy == "step" and not self.stepsize:
            raise ValueError('lr_policy "step" needs a stepsize above 0')
        if self.lr_policy in ("step", "multistep", "exp", "inv") and self.gamma < 0:
            raise ValueError(f'gamma must not be negative with lr_policy "{self.lr_policy}"')
        if self.type == "Keras" and not self.optimizer:
            raise ValueError('type "Keras" needs an optimizer')
        if (self.new_height is None) != (self.new_width is None):
            raise ValueError("new_height and new_width go together")
        return self
