"""The recipe keys that say how the arithmetic is done."""

from typing import Annotated, Literal

from pydantic import Field

from netbrew.schemas.base import Record, Schema
from netbrew.schemas.values import any_case

Convolution = Literal["fastest", "direct"]


class ComputingKeys(Schema):
    mixed_precision: bool = False
    """Train with bfloat16 products where the processor has them. Weights and losses stay float32."""
    xla: bool = False
    """Compile the step with XLA. It is meant for a GPU, and is slower on a CPU."""
    convolution: Annotated[Convolution, any_case(Convolution)] = "fastest"
    """With `direct`, none goes through the Fourier transform."""
    devices: Annotated[int, Field(gt=0, le=16)] = 1
    """The GPUs of each machine that share a batch."""
    machines: Annotated[int, Field(gt=0, le=64)] = 1


class Member(Record):
    """What one machine of a team tells the others, again and again while it lives."""

    address: str = ""
    gpus: int = 0
    versions: str = ""
    beats: int = 0
    failure: str | None = None
