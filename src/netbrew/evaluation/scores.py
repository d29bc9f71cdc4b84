"""A model's answers on a set of images, and the figures that follow from them."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from netbrew.datasets import Split
from netbrew.models.model import Model
from netbrew.schemas.models import Evaluation, Mistake

MISTAKES_KEPT = 24


def answers(model: Model, split: Split) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batch by batch: the images' indices, and their probabilities."""
    pixels = split.pixels(model.card.preprocessing.image)
    for start in range(0, len(split), model.batch_size):
        indices = np.arange(start, min(start + model.batch_size, len(split)))
        yield indices, model.probabilities(pixels[indices])


def score(model: Model, split: Split) -> Evaluation:
    """Every image once. The split's targets must be in the model's order of labels."""
    truth = split.targets
    predicted, confidence, of_truth = np.zeros(len(split), int), np.zeros(len(split)), np.zeros(len(split))
    for indices, probabilities in answers(model, split):
        predicted[indices], confidence[indices] = probabilities.argmax(axis=1), probabilities.max(axis=1)
        of_truth[indices] = probabilities[np.arange(len(indices)), truth[indices]]
    wrong = np.flatnonzero(predicted != truth)
    worst = wrong[np.lexsort((of_truth[wrong], -confidence[wrong]))][:MISTAKES_KEPT].tolist()
    return Evaluation(
        labels=model.card.labels,
        truth=truth.tolist(),
        predicted=predicted.tolist(),
        loss=float(-np.log(np.maximum(of_truth, np.finfo(np.float32).tiny)).mean()) if len(split) else None,
        mistakes=[
            Mistake(index=i, path=split.path(i), truth=truth[i], predicted=predicted[i], confidence=confidence[i])
            for i in worst
        ],
    )


class Scores:
    """A share of nothing is None."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation, self.labels, self.images = evaluation, evaluation.labels, len(evaluation.truth)
        self._truth, self._predicted = np.array(evaluation.truth, int), np.array(evaluation.predicted, int)
        self.correct = int((self._truth == self._predicted).sum())
        self.accuracy = _share(self.correct, self.images)

    @property
    def metrics(self) -> dict[str, float | None]:
        return {"accuracy": self.accuracy, "loss": self.evaluation.loss}

    @property
    def confusion(self) -> np.ndarray:
        """Rows are the truth."""
        return self.confusion_among(np.arange(len(self.labels)))

    def confusion_among(self, classes: np.ndarray) -> np.ndarray:
        position = np.full(len(self.labels), -1)
        position[classes] = np.arange(len(classes))
        rows, columns = position[self._truth], position[self._predicted]
        cells = (rows * len(classes) + columns)[(rows >= 0) & (columns >= 0)]
        return np.bincount(cells, minlength=len(classes) ** 2).reshape(len(classes), len(classes))

    def most_confused(self, count: int) -> np.ndarray:
        """The classes that take part in the most mistakes, in the order of the labels."""
        wrong = self._truth != self._predicted
        involved = np.bincount(np.r_[self._truth[wrong], self._predicted[wrong]], minlength=len(self.labels))
        return np.sort(np.argsort(-involved, kind="stable")[:count])

    @cached_property
    def per_class(self) -> dict[str, dict[str, Any]]:
        counted = (self._truth[self._truth == self._predicted], self._truth, self._predicted)
        columns = (np.bincount(indices, minlength=len(self.labels)).tolist() for indices in counted)
        return {
            label: {
                "precision": _share(hits, answered),
                "recall": _share(hits, support),
                "f1": _share(2 * hits, support + answered),
                "support": support,
            }
            for label, hits, support, answered in zip(self.labels, *columns, strict=True)
        }

    @property
    def interval(self) -> tuple[float, float] | None:
        """Wilson's 95% interval for the accuracy."""
        if self.accuracy is None:
            return None
        n, p, z = self.images, self.accuracy, 1.959964
        centre, reach = p + z * z / (2 * n), z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        return max(0, (centre - reach) / (1 + z * z / n)), min(1, (centre + reach) / (1 + z * z / n))


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
