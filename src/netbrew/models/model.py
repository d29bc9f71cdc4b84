from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from netbrew.datasets.loading.load_file import needs_scaling
from netbrew.errors import DataError, NetbrewError, Origin
from netbrew.graph import Graph, Weights
from netbrew.graph.passes import prune, with_preprocessing
from netbrew.models.runtime import all_outputs
from netbrew.schemas.models import ModelCard

if TYPE_CHECKING:
    from netbrew.datasets import Split

MEAN_IMAGE = "preprocessing:mean_image"
"""Where the mean image is kept among the weights. A parameter's name has the form `layer/index`."""

_PIXELS_AT_ONCE, _LARGEST_BATCH = 2**19, 256
_SCALING_VERSION = 3  # of model cards: the first that can hold a scaling


@dataclass(frozen=True, eq=False)
class Model:
    """A stored net with its preprocessing. Its problem turns what it computes into predictions."""

    card: ModelCard
    graph: Graph
    """From the preprocessed image, in the source format's axis order, to the answer."""
    weights: Weights
    stored_features: "Callable[[Model, Split], np.ndarray] | None" = field(default=None, kw_only=True)
    """Gives its backbone's features of a split's images from the store, so that scoring them runs only the head."""
    threads: int = field(default=0, kw_only=True)
    """For one prediction. By default it uses all cores."""

    @property
    def name(self) -> str | None:
        """`project@version`."""
        return self.card.model

    @property
    def labels(self) -> list[str]:
        return list(self.card.labels)

    def check_depth(self, data: bytes, file: str, *, keeps_values: bool) -> None:
        """Refuse values whose scale the model cannot know. Imported models and those of 0.2 keep their answers."""
        card = self.card
        if card.preprocessing.image.scaling or not card.lineage.run or card.format_version < _SCALING_VERSION:
            return
        try:
            if needs_scaling(data, keeps_values=keeps_values):
                raise DataError(
                    "the image has more than 8 bits, and the model, which learnt from 8-bit images, knows no scale "
                    "for its values; save it with 8 bits, or train on images like it"
                )
        except DataError as error:
            raise DataError(error.cause, Origin(file)) from error

    @property
    def mean_image(self) -> np.ndarray | None:
        return self.weights.get(MEAN_IMAGE)

    @property
    def batch_size(self) -> int:
        """How many images to give `probabilities` at once."""
        image = self.card.preprocessing.image
        return min(_LARGEST_BATCH, max(1, _PIXELS_AT_ONCE // (image.height * image.width)))

    def from_pixels(self) -> tuple[Graph, Weights]:
        """The graph with its preprocessing in front, as predictions run it."""
        graph, constants = with_preprocessing(self.graph, self.card.preprocessing, self.mean_image)
        arrays = self.weights | constants
        return graph, {parameter.name: arrays[parameter.name] for parameter in graph.parameters}

    def probabilities(self, pixels: np.ndarray) -> np.ndarray:
        """The first of `outputs`."""
        return next(iter(self.outputs(pixels).values()))

    def outputs(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """`pixels` is (N, H, W, C), RGB or grey, from 0 to 255."""
        outputs = self._compiled(pixels.astype(np.float32))
        if not all(np.isfinite(output).all() for output in outputs.values()):
            raise NetbrewError("the model's scores are not finite numbers, so it has no answer")
        return outputs

    def with_first_output(self) -> "Model":
        """Without `confidence` and `unknown`, for a format whose users expect one output."""
        first, *others = self.graph.outputs.items()
        return replace(self, graph=prune(self.graph, dict([first]))) if others else self

    def run_batches(self, count: int, load: Callable[[slice], np.ndarray]) -> Iterator[tuple[slice, np.ndarray]]:
        """The outputs for `count` images, a batch at a time. `load` gives the pixels of a slice of them."""
        for start in range(0, count, self.batch_size):
            batch = slice(start, start + self.batch_size)
            yield batch, self.probabilities(load(batch))

    @cached_property
    def _compiled(self) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        return all_outputs(*self.from_pixels(), threads=self.threads)
