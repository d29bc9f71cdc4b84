"""The recipe keys that say how the arithmetic is done."""

from typing import Annotated, Literal

from pydantic import Field

from netbrew.schemas.base import Record, Schema
from netbrew.schemas.values import any_case

Convolution = Literal["fastest", "direct"]


class ComputingKeys(Schema):
    mixed_precision: bool = False
    """Train convolutions and dense layers in bfloat16, if the processor has it. Weights and losses stay float32."""
    xla: bool = False
    """Compile the step with XLA. It is meant for a GPU, and is slower on a CPU."""
    convolution: Annotated[Convolution, any_case(Convolution)] = "fastest"
    """With `direct`, no convolution is computed through Fourier's or Winograd's transform."""
    devices: Annotated[int, Field(gt=0, le=16)] = 1
    """The number of GPUs on each machine that share a batch, up to 16."""
    machines: Annotated[int, Field(gt=0, le=64)] = 1
    """The number of machines that share a batch, up to 64."""


class Heartbeat(Record):
    """What each worker of a distributed run tells the others, once a second."""

    address: str = ""
    gpus: int = 0
    versions: str = ""
    beats: int = 0
    failure: str | None = None
