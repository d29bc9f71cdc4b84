"""What a kind of problem provides. Each part is a module in the kind's folder, which mypy checks against a protocol."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from netbrew.datasets import Dataset, Split
from netbrew.evaluation.class_scores import Metrics, PerClass
from netbrew.evaluation.gate.eval_sets import Scorer
from netbrew.evaluation.report import ScoredRun, Section
from netbrew.formats.base import DataFacts, Source, Trainable
from netbrew.formats.criterion import Criterion
from netbrew.graph import Array, Graph, Weights
from netbrew.graph.passes.inference_graph import Layout
from netbrew.models.exporters.usage import Usage
from netbrew.models.model import Model
from netbrew.presets.select import PresetChoice
from netbrew.schemas.base import Record
from netbrew.schemas.dataset import PROBLEM_NAMES, Target
from netbrew.schemas.models import Verdict
from netbrew.schemas.options import ProblemName
from netbrew.schemas.preprocessing import ImageFormat, Preprocessing
from netbrew.schemas.recipe import Recipe
from netbrew.storage.blobs import BlobStore
from netbrew.storage.workspace import Workspace

Augment = Callable[[Array, Array | None, np.random.Generator], tuple[Array, Array | None]]
"""Changes pixels (N, H, W, C) at random, and masks (N, H, W) to match if it is given any."""
Prediction = dict[str, Any]
Percent = Callable[[float | None], str]
"""Writes a share as the page or the command does."""
Warn = Callable[[Iterable[str]], None]
E = TypeVar("E", bound=Record)
"""A problem's stored evaluation. Its `seen` lists the test images that the model has learnt from."""


class ImageFile(NamedTuple):
    name: str
    read: Callable[[], bytes]


Answer = Callable[[Sequence[ImageFile]], Iterator[Prediction]]
"""Gives one model's predictions."""


class Figures(NamedTuple):
    metrics: dict[str, float | None]
    per_class: dict[str, dict[str, Any]]


class BalancedScore(NamedTuple):
    """A score in which every class counts alike. Validation adds it where the classes are uneven."""

    name: str
    tally: Callable[[Array, Array], Array]
    """From a batch's targets and the inference graph's output, to counts that add up over the batches."""
    score: Callable[[Array], float]


class Disputed(NamedTuple):
    """Images of a model's dataset to which it would give another target. Each array has an entry for each of them."""

    is_test: Array
    position: Array
    """Within the image's split."""
    answer: Array
    """An index into `answers`."""
    confidence: Array
    """NaN where there is none."""
    answers: Sequence[str]

    @classmethod
    def of_tests(cls, index: Array, answer: Array, answers: Sequence[str]) -> "Disputed":
        return cls(np.ones(len(index), bool), index, answer, np.full(len(index), np.nan), answers)


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


class Preview(NamedTuple):
    """A prediction, as a project's page shows it."""

    title: str
    shares: Sequence[tuple[str, float]] = ()
    """Names, each with a number from 0 to 1. The page draws the largest few as bars."""
    picture: str | None = None
    """A `data:` URL, to show in the place of the image."""
    note: str = ""
    """A phrase below the title."""


class Summary(NamedTuple):
    """A run's scores for Prefect's pages."""

    text: str
    per_class: PerClass
    confusion: Table | None = None
    """Its rows are the true classes, in the order of its header."""


class FitJob(NamedTuple):
    """What a problem that is fitted in its own way is given."""

    graph: Graph
    weights: Weights
    preprocessing: Preprocessing
    """These three are as its `net` made them."""
    images: Split
    groups: Array
    """A number for each image, which its copies and its group share."""
    recipe: Recipe
    seconds: float
    """What the time limit leaves."""
    log: Callable[[str, int], None]
    """Takes a message and its level."""
    alive: Callable[[], None]
    """To be called often. It raises if the run has been cancelled."""


class Fitted(NamedTuple):
    graph: Graph
    """From the preprocessed image to the answer."""
    weights: Weights
    labels: Sequence[str]


class Samples(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, indices: Array) -> tuple[Array, Array | None]:
        """Pixels (N, H, W, C), and their targets if they have any. The problem chooses the targets' shape."""


class Data(Protocol):
    """`data.py`: what its datasets hold, and what training draws from them."""

    def samples(self, split: Split, image_format: ImageFormat, stride: int) -> Samples:
        """Whole images, or tiles that begin every `stride` pixels."""

    def augmented(
        self, augment: Augment, pixels: Array, targets: Array | None, random: np.random.Generator
    ) -> tuple[Array, Array | None]:
        """A batch after one augmentation."""

    def cropped_targets(self, targets: Array | None, crop: Callable[[Array], Array]) -> Array | None:
        """The targets of a batch whose pixels `crop` has cut out and flipped."""

    def image_targets(self, split: Split) -> Array | None:
        """The target of each image as a whole, or None where samples are tiles.

        Validation holds out images of each such target, and a frozen backbone is run once for each such image.
        """


class Head(Protocol):
    """`head.py`: the end of a net for it."""

    CRITERION: Criterion
    """The label input, last activation, loss and metrics that the front ends give a net."""
    BALANCED: BalancedScore | None

    def inference_graph(self, graph: Graph, classes: int, layout: Layout) -> Graph:
        """The part of a net that leads from the image to the answer. Raises SpecError if the net cannot give one."""

    def card_fields(self, dataset: Dataset) -> dict[str, Any]:
        """What a new model's card records of its dataset, beside the labels."""


class Fitting(Protocol):
    """`fitting.py`, in a problem that needs no gradients: it takes the place of the front ends and the trainer."""

    KEYS: frozenset[str]
    """The recipe keys that it reads."""

    def net(self, preset: str, weights: Source | None, data: DataFacts, recipe: Recipe) -> Trainable:
        """What `fit` starts from. `weights` are the user's, for the preset's backbone."""

    def fit(self, job: FitJob) -> Fitted: ...


class Predict(Usage, Protocol):
    """`predict.py`: its predictions, in Python, on the command line, over HTTP and in exports."""

    def predictions(self, model: Model, files: Sequence[ImageFile]) -> Iterator[Prediction]:
        """One for each file, in order, with the file's name as its `path`."""

    def check_depth(self, model: Model, data: bytes, name: str) -> None:
        """Refuse an image file whose values the model has no scale for."""

    def saved(
        self, found: Iterable[Prediction], paths: Sequence[str], out: Path | None, warn: Warn
    ) -> list[Prediction]:
        """The predictions as plain data. Any arrays are written to files in `out`."""

    def table(self, found: Sequence[Prediction], labels: Sequence[str], percent: Percent) -> Table:
        """Saved predictions, as `netbrew predict` prints them."""

    def prepare_serving(self, model: Model) -> None:
        """Make the model ready for the HTTP API."""

    def served(self, found: Prediction, file: ImageFile) -> Prediction:
        """The file's prediction as plain data for the HTTP API. Any array becomes the `data:` URL of an image file."""

    def preview(self, model: Model, found: Prediction, file: ImageFile) -> Preview: ...


class Scoring(Protocol[E]):
    """`metrics.py`: its scores."""

    MAIN: str
    """The metric that sweeps show. No problem before it in `PROBLEMS` may have a metric of this name."""
    RECORD: type[E]

    def evaluate_run(self, model: Model, dataset: Dataset, recipe: Recipe, learnt: Array) -> E:
        """The record to store for a new model. `learnt` has the pixel hashes of the images that it has learnt from."""

    def evaluate(self, model: Model, split: Split, is_seen: Array) -> list[E]:
        """Two records from one pass: of all the images, and of those that the model has not learnt from."""

    def figures(self, evaluation: E) -> Figures: ...

    def confusion(self, evaluation: E) -> list[list[int]]: ...

    def notes(self, metrics: Metrics, per_class: PerClass) -> list[str]:
        """Phrases to show beside the overall score. There are none where it tells the whole story."""

    def needs_classes(self, metrics: Metrics) -> bool:
        """Whether `notes` needs the scores by class: to name a class, or since an older release stored too little."""

    def advice(self, evaluation: E) -> dict[str, Any]:
        """Further fields of a run's `Outcome`."""

    def right_answers(self, evaluation: E) -> Array | None:
        """1 or 0 for each test image, and NaN for one that was learnt from. None if answers are not right or wrong."""

    def disputed(self, evaluation: E) -> dict[str, Disputed]:
        """All its `mistakes` on test images, and all its `suspects`, if the problem has such. The worst come first."""


class Report(Protocol):
    """`report.py`, with `report.html` beside it: how its scores are shown."""

    def section(self, workspace: Workspace, run: ScoredRun, verdict: Verdict) -> Section: ...

    def short_score(self, metrics: Metrics, percent: Percent) -> str:
        """One figure, for lists of runs and models."""

    def long_score(self, metrics: Metrics, percent: Percent) -> str:
        """A phrase, for `netbrew evaluate`."""

    def score_lines(self, metrics: Metrics, percent: Percent) -> dict[str, str]:
        """By name, for `netbrew train`."""

    def class_table(self, per_class: PerClass, percent: Percent) -> Table: ...

    def summary(self, evaluation: Any) -> Summary: ...


@dataclass(frozen=True)
class Problem:
    target: Target
    """As it is stored."""
    data: Data
    head: Head
    presets: PresetChoice
    """`presets.py`."""
    predict: Predict
    metrics: Scoring[Any]
    report: Report
    scorer: type[Scorer]
    """In `gate.py`, with the measure that the gate compares by."""
    fitting: Fitting | None = None
    explainer: Callable[[Model, BlobStore, int], Answer] | None = None
    """In `explain.py`, if the problem has one: predictions that say why, with so many of the nearest images."""
    for_export: Callable[[Model], Model] = lambda model: model
    """Adds outputs for whatever its predictions work out beyond the stored graph."""

    @property
    def name(self) -> ProblemName:
        return PROBLEM_NAMES[self.target]

    @property
    def criterion(self) -> Criterion:
        return self.head.CRITERION
