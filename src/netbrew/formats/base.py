"""What a front end is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast

from netbrew.errors import MissingFile, Origin, SpecError
from netbrew.formats.criterion import Criterion
from netbrew.formats.parsed_net import ParsedNet
from netbrew.graph import Array, Graph, Value, Weights

if TYPE_CHECKING:  # describing a net needs no Pydantic, which is slow to import
    from netbrew.schemas.dataset import Target
    from netbrew.schemas.preprocessing import Preprocessing
    from netbrew.schemas.recipe import Recipe
    from netbrew.schemas.runs import Feed

T = TypeVar("T")

FIRST_INPUT = ""
"""In `shapes`, stands for the name of the net's first input."""

CONTROL = "control:"
"""Begins the name of a scalar input of a training graph, which is fed from the recipe's `controls`."""

DUMPS = "dump/"
"""Begins the name of a file that a spec asks for. It is stored with the run, and written nowhere but under `--out`."""

CLASS_WEIGHTS = "classes:weights"
"""Names a constant among the tensors of a training graph whose loss is weighted already. Training fills it in."""

LABEL_LOSSES = "labels:losses"
"""Names the loss of each image and label among the tensors of a graph, for class weights to multiply."""

DEFAULT_BATCH_SIZE = 32
MAX_BATCH_VALUES = 2**31 - 1  # the most that one of Caffe's blobs holds


class TooManyClasses(SpecError):
    """The net was written for fewer classes than the data has."""

    def __init__(self, cause: str, origin: Origin | None = None, most: int = 0) -> None:
        super().__init__(cause, origin)
        self.most = most


@dataclass(frozen=True)
class Source:
    """A user's file. A front end opens no other, except through `beside`."""

    name: str
    data: bytes
    find: Callable[[str], "Source | None"] = lambda name: None
    """The file that this one calls by a name, if there is one."""
    may_run: bool = False
    """Its own user named it, on this machine."""
    is_solver: bool = False
    """It was given as the solver, and not as the net."""
    net: "Source | None" = None
    """A file of the same format, given in the place of the net that this solver names."""
    _parsed: dict[object, object] = field(default_factory=dict, init=False, compare=False)

    def parsed(self, parse: Callable[["Source"], T]) -> T:
        """Call `parse` on this file, or return what it gave before."""
        if parse not in self._parsed:
            self._parsed[parse] = parse(self)
        return cast(T, self._parsed[parse])

    def beside(self, name: str, origin: Origin) -> "Source":
        if found := self.find(name):
            return found
        raise MissingFile(name, "put it there", origin)

    def telling(self, told: Callable[["Source", str, "Source"], None]) -> "Source":
        """`told` hears of each file found through this one, at any depth: who named it, by what name, and the file."""

        def find(name: str) -> Source | None:
            if not (found := self.find(name)):
                return None
            told(self, name, found)
            return found.telling(told)

        return replace(self, find=find)


@dataclass(frozen=True)
class ReadOptions:
    phase: str | None = None
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    """The sizes of inputs, without the batch axis."""
    classes: int | None = None
    weights: Source | None = None
    """A weights file of the format's own. Arrays by parameter name, which any format takes, never come here."""
    arrays: frozenset[str] = frozenset()
    """The names of those arrays."""
    to_run: bool = False
    """The net is to be run as it is, and not described or written."""


@dataclass(frozen=True)
class Instructions:
    """What a file says of training."""

    keys: Mapping[str, Any]
    """Recipe keys."""
    origins: Mapping[str, Origin] = field(default_factory=dict)
    """Where each key stands, to blame it for a wrong value."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    nodata: int | None = None
    """The value in masks of pixels without a label."""
    is_partial: bool = False
    """The keys are laid over the defaults, as those of `--set` are."""
    is_complete: bool = False
    """The update rule and the length are as stated, and get none of netbrew's defaults."""
    net: str = ""
    """The name of the net's file, if that may be of another format."""
    weights: tuple[str, ...] = ()
    """The names of files to start from."""


class Problem(Protocol):
    """What a front end needs to know of the kind of problem."""

    @property
    def criterion(self) -> Criterion: ...

    @property
    def target(self) -> "Target":
        """For messages."""


@dataclass(frozen=True)
class ImageFacts:
    """What a dataset's images are like, whatever the recipe makes of them."""

    typical_size: tuple[int, int]
    uniform_size: bool
    channels: int
    from_database: bool = False
    needs_shuffle: bool = False
    """They stand as their user wrote them, perhaps class by class, and not as they were prepared for Caffe."""


@dataclass(frozen=True)
class StartingModel:
    """What the weights that a run starts from say of their net and its input."""

    layers: Mapping[str, Sequence[Array]] = field(default_factory=dict)
    preprocessing: "Preprocessing | None" = None
    """Only our own models know it."""
    mean_image: Array | None = None


@dataclass(frozen=True)
class DataFacts:
    """What a net is fitted to."""

    problem: Problem
    labels: tuple[str, ...]
    size: tuple[int, int]
    """The median height and width. Of images without a class, the commonest."""
    uniform: bool
    channels: int
    train_images: int
    file_kind: str = ""
    """`tiff` if the images came as TIFF files."""
    mask_values: tuple[int, ...] = ()
    """The value that each label has in the masks."""
    class_sizes: tuple[int, ...] = ()
    """How many training images, or pixels of their masks, each label has."""
    images: ImageFacts | None = None
    test_images: int = 0
    is_test_ordered: bool = False
    """Whether the test images keep a database's or a text file's own order, which may be class by class."""
    has_gpu: bool = False
    start: StartingModel | None = None

    @property
    def label_shape(self) -> tuple[int, ...] | None:
        """That of the label input, for images of this size."""
        return self.problem.criterion.label_shape(len(self.labels), self.size)

    @property
    def answer_size(self) -> tuple[int, ...]:
        return self.problem.criterion.answer_size(self.size)


@dataclass(frozen=True)
class Phase:
    """The graph for training or for testing, and how images reach it."""

    graph: Graph
    feed: "Feed"
    mean_image: Array | None = None
    """A front end that leaves out one which its feed asks for gets the mean of the training images."""


@dataclass(frozen=True)
class Trainable:
    """A net, fitted to a dataset. Both graphs share parameters by name, and their losses are means over the batch."""

    train: Graph
    test: Graph
    image_input: str
    """It takes what `preprocessing` gives."""
    label_input: str
    """Its shape is the criterion's `label_shape`. Empty if the image is its own target."""
    preprocessing: "Preprocessing"
    reconstructs: bool = False
    """The net gives its image back, whatever labels the data has."""
    phases: tuple[Phase, Phase] | None = None
    """`train` and `test` with their feeds, where the spec has data layers. The recipe's keys for images are in them."""
    weights: Weights = field(default_factory=dict)
    """Those that do not start fresh."""
    statistics: Mapping[str, tuple[Literal["mean", "inverse_deviation"], Value]] = field(default_factory=dict)
    """State parameters that are measured over the training set before training, each on a value of `test`."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    keys: Mapping[str, Any] = field(default_factory=dict)
    """Recipe keys that read otherwise with this data."""
    files: Mapping[str, bytes] = field(default_factory=dict)
    """By names that begin with `DUMPS`."""
    rewrite: Callable[["Recipe", Sequence[Phase]], "NativeFiles"] | None = None
    """Writes the spec anew for its own framework, given the run's final recipe and phases."""


@dataclass(frozen=True)
class NativeFiles:
    """All that the spec's own framework needs to train, beside the images and their lists."""

    files: Mapping[str, bytes]
    warnings: Sequence[str]
    """On what that framework would refuse, or do otherwise."""


@dataclass(frozen=True)
class FrontEnd:
    """A format: `FRONT_END` in its module `front`. Beside that, `detect.recognises(data)` imports no library."""

    read: Callable[[Source, ReadOptions], ParsedNet]
    keep: Callable[[Source], bytes]
    """Checks what can be checked without data, and opens every file that training will.

    Returns what a run stores in the spec's place: its own bytes, unless it is a program.
    """
    instructions: Callable[[Source], Instructions | None]
    trainable: Callable[[Source, DataFacts, "Recipe", Source | None], Trainable]
    """Fits the net to a dataset, with a weights file of the format's own if one is given.

    Unless the result has `phases`, the recipe's keys for images (`scale`, `crop_size`...) are laid over it afterwards.
    """
    has_solvers: bool = False
    """One file may say how to train the net of another. Otherwise each file is a whole net."""
    has_snapshots: bool = False
    """Its weights files are those of `formats.snapshots`, which the planner loads."""
    may_be_program: bool = False
    states_loss: bool = True
    """Otherwise the recipe's `loss` and `metrics` apply."""
    channel_order: Literal["rgb", "bgr"] = "rgb"
    decoding: Literal["standard", "caffe"] = "standard"
    has_planar_rows: bool = False
    """An image that is fed as one row has one channel after another, and not one pixel after another."""
    may_label_pixels: bool = True
    """A trained net's output may be taken for a mask."""
    takes_logit: Callable[[Source], tuple[str, bool] | None] | None = None
    """Where a lone output may be a logit: the name of the file's loss if it has one, and whether that reads a logit."""
