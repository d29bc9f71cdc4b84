"""ElasticThought's requests, as its clients spell them, and what is stored of each."""

from enum import StrEnum
from typing import Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, JsonValue

from netbrew.schemas.base import Record
from netbrew.schemas.runs import Setup

Kind = Literal["datafile", "dataset", "solver", "training-job", "classifier", "classify-job"]


class State(StrEnum):
    PENDING = "pending"
    PROCESSING = "processing"
    FINISHED = "finished_successfully"
    FAILED = "failed"


class ElasticRecord(Record):
    fields: dict[str, JsonValue]
    """What the client is shown."""
    needs: tuple[str, ...] = ()
    """The records that must finish before this one can begin."""
    files: dict[str, str] = Field(default_factory=dict)
    """Store keys, by file name."""
    setup: Setup | None = None


class Hyphenated(BaseModel):
    """As in ElasticThought, an unknown key is passed over."""

    model_config = ConfigDict(
        alias_generator=lambda name: name.replace("_", "-"), serialize_by_alias=True, coerce_numbers_to_str=True
    )


class NewUser(Hyphenated):
    username: str
    password: str


class NewDatafile(Hyphenated):
    url: str
    # Sent back, and otherwise unused: an archive's layout is told by its content.
    layers_type: str | None = Field(None, alias="layers_type")
    layers_data_param: dict[str, JsonValue] | None = Field(None, alias="layers_data_param")


class Portion(Hyphenated):
    datafile_id: str
    split_percentage: float = Field(0, ge=0, le=100)


class NewDataset(Hyphenated):
    training: Portion
    testing: Portion = Field(validation_alias=AliasChoices("testing", "test"))


class NewSolver(Hyphenated):
    dataset_id: str
    specification_url: str = Field(min_length=1)
    specification_net_url: str = Field(min_length=1)


class NewTrainingJob(Hyphenated):
    solver_id: str


class NewClassifier(Hyphenated):
    specification_url: str
    training_job_id: str
    # Sent back, and otherwise unused: a model knows its own preprocessing.
    scale: str | None = None
    image_width: str | None = None
    image_height: str | None = None
    color: bool = False
    gpu: bool = False
