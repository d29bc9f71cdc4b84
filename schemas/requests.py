"""What a user asks for. These are flow parameters, so their descriptions are the help text of Prefect's form."""

from pydantic import Field, JsonValue

from netbrew.schemas.base import Schema

PROJECT_NAME = r"[a-z0-9][a-z0-9_-]{0,62}"
SCRATCH = "scratch"


# Empty strings stand for "not given": Prefect's form turns `X | None` into a pair of tabs.
class TrainOptions(Schema):
    """The net, and how to train it."""

    solver: str = ""
    """A Caffe solver or a CNTK or DELTA config, as a path or an s3:// URL. Files that it names lie beside it."""
    net: str = ""
    """A net, as a path or an s3:// URL, or a preset. Leave it empty for the solver's net or a fitting preset."""
    weights: str = ""
    """A weights file, or a model such as pets@3, to fine-tune by layer name."""
    snapshot: str = ""
    """A .solverstate, or the id of a run, to continue from."""
    seed: int = Field(-1, ge=-1, lt=2**53)
    """The seed of every random choice. With -1 it is the solver's random_seed, or else 0."""
    overrides: dict[str, JsonValue] = Field(default_factory=dict)
    """Recipe keys that replace the solver's, such as {"max_iter": 500, "base_lr": 0.001}."""
    time_limit: float = Field(0, ge=0, allow_inf_nan=False)
    """Seconds to which the training is fitted. With 0 there is no limit."""
    group_by: str = ""
    """A regular expression. Files in whose names it finds the same text stay on one side of the split."""
    nodata: str = Field("", pattern="^(-?[0-9]{1,9})?$")
    """The value in masks that marks pixels without data. Leave it empty for the masks' own, or else 255."""


class TrainRequest(Schema):
    """Labelled images, and what to train on them."""

    data: str = Field(min_length=1)
    """An archive or a folder of labelled images, as a path or a URL."""
    test: str = ""
    """Images to test on. Leave it empty to hold out a share of the data."""
    project: str = Field("", pattern=f"^({PROJECT_NAME})?$")
    """The project whose dataset the images extend, and whose recipe applies. Leave it empty for a lone run."""
    options: TrainOptions = TrainOptions()
