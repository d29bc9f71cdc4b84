"""`model.json`, and the scores that are stored with a model."""

from pydantic import Field

from netbrew.schemas.base import Record, Schema
from netbrew.schemas.dataset import Target
from netbrew.schemas.preprocessing import Preprocessing
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import StoredFile


class Lineage(Schema):
    """Where a model came from. An imported one has only `sources` and `versions`."""

    run: str | None = None
    dataset: str | None = None
    sources: tuple[StoredFile, ...] = ()
    """The specs and weights as they were given."""
    specs: dict[str, str] = Field(default_factory=dict)
    """The store keys of the rewritten specs, by file name."""
    preset: str | None = None
    recipe: Recipe | None = None
    seed: int | None = None
    iterations: int | None = None
    started_from: str | None = None
    device: str | None = None
    versions: dict[str, str]


class ModelCard(Record):
    format_version: int = 2
    model: str | None = None
    """`project@version`. It is filled in on the way out of the store, since a version is numbered last."""
    labels: tuple[str, ...]
    target: Target = "class"
    mask_values: tuple[int, ...] = ()
    """The value that stands for each label in a mask."""
    preprocessing: Preprocessing
    metrics: dict[str, float | None] = Field(default_factory=dict)
    lineage: Lineage
    graph: str
    weights: str
    """Like `graph`, a store key that ends in the SHA-256 of its content."""


class Mistake(Schema):
    index: int
    path: str
    truth: int
    predicted: int
    confidence: float


class Evaluation(Record):
    """A model's answers on one set of images. Labels are indices into `labels`."""

    labels: tuple[str, ...]
    truth: list[int]
    predicted: list[int]
    loss: float | None
    """The mean negative log of the true label's probability."""
    mistakes: list[Mistake]
    """The most confident ones, in that order."""


class Verdict(Schema):
    promoted: bool
    reason: str
    against: int | None = None
    """The version that was serving when the verdict was reached."""


class Outcome(Schema):
    run: str
    model: str
    labels: tuple[str, ...]
    promoted: bool
    reason: str
    metrics: dict[str, float | None]
