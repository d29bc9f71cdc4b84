"""How good a model's masks or reconstructions are, over whole images."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from netbrew.datasets import Split, pairs
from netbrew.datasets.pixels import check_channels, pixel_type
from netbrew.datasets.records import NO_DATA
from netbrew.models.model import Model
from netbrew.models.pixel_answers import reconstruct
from netbrew.schemas.pixels import PixelEvaluation

_BEST_PSNR = 100.0  # a perfect copy's is infinite


def score_pixels(model: Model, split: Split) -> PixelEvaluation:
    """Every pixel once. The split's masks must be in the model's order of labels."""
    if model.card.target == "image":
        return _score_reconstructions(model, split)
    classes = len(model.labels)
    confusion, ious, loss = np.zeros((classes, classes), np.int64), [], 0.0
    for counts, image_loss in _confusions(model, split, np.arange(classes), classes):
        confusion += counts
        loss += image_loss
        ious.append(_mean_iou(counts))
    pixels = int(confusion.sum())
    metrics = {"accuracy": _share(confusion.trace(), pixels), "iou": _mean_iou(confusion), "loss": _share(loss, pixels)}
    return PixelEvaluation(labels=model.card.labels, metrics=metrics, confusion=confusion.tolist(), per_image=ious)


def per_image(model: Model, split: Split) -> np.ndarray:
    """Each image's mean IoU or PSNR, or NaN if it has no data. The model's labels are found in the split's by name."""
    if model.card.target == "image":
        return np.array(_score_reconstructions(model, split).per_image, float)
    labels = list(dict.fromkeys([*split.legend.labels, *model.labels]))
    places = np.array([labels.index(label) for label in model.labels])
    return np.array([_mean_iou(counts) for counts, _ in _confusions(model, split, places, len(labels))], float)


def _confusions(model: Model, split: Split, places: np.ndarray, classes: int) -> Iterator[tuple[np.ndarray, float]]:
    """For each image, its pixels by truth and answer, and their summed loss. The model's labels stand at `places`."""
    columns = np.full(classes, -1)
    columns[places] = np.arange(len(places))
    for image, mask in scenes(model, split, range(len(split))):
        assert mask is not None
        counts, loss = np.zeros(classes**2, np.int64), 0.0
        for region, probabilities in model.tiling.answers(image):
            known = mask[region] != NO_DATA
            truth, rows = mask[region][known].astype(np.intp), probabilities[known]
            counts += np.bincount(truth * classes + places[rows.argmax(axis=1)], minlength=classes**2)
            of_truth = np.where(columns[truth] < 0, 0, rows[np.arange(len(rows)), columns[truth]])
            loss -= float(np.log(np.maximum(of_truth, np.finfo(np.float32).tiny)).sum(dtype=np.float64))
        yield counts.reshape(classes, classes), loss


def scenes(model: Model, split: Split, indices: Iterable[int]) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Whole images and their masks, one at a time."""
    channels = model.card.preprocessing.image.channels
    check_channels(split.reader, channels)
    for index in indices:
        (pair,) = split.pairs(np.array([index]))
        yield pairs.load(pair, channels)


def _mean_iou(confusion: np.ndarray) -> float | None:
    """Over the classes that are in the truth or in the answers."""
    hits = confusion.diagonal()
    unions = confusion.sum(axis=0) + confusion.sum(axis=1) - hits
    return float((hits[unions > 0] / unions[unions > 0]).mean()) if unions.any() else None


def per_class(evaluation: PixelEvaluation) -> dict[str, dict[str, Any]]:
    confusion = np.array(evaluation.confusion, np.int64).reshape(len(evaluation.labels), len(evaluation.labels))
    columns = (confusion.diagonal().tolist(), confusion.sum(axis=1).tolist(), confusion.sum(axis=0).tolist())
    return {
        label: {
            "iou": _share(hits, support + answered - hits),
            "precision": _share(hits, answered),
            "recall": _share(hits, support),
            "f1": _share(2 * hits, support + answered),
            "support": support,
        }
        for label, hits, support, answered in zip(evaluation.labels, *columns, strict=True)
    }


def _score_reconstructions(model: Model, split: Split) -> PixelEvaluation:
    """In the images' own units. The peak is 255 for bytes, and otherwise the range of these images."""
    errors, sizes, low, high = [], [], math.inf, -math.inf
    for image, _ in scenes(model, split, range(len(split))):
        errors.append(reconstruct(model.tiling, image)["mse"])
        sizes.append(image.size)
        low, high = min(low, float(image.min())), max(high, float(image.max()))
    peak = 255.0 if pixel_type(split.images) is np.uint8 else (high - low) or 1.0
    mse = float(np.average(errors, weights=sizes)) if errors else None
    metrics = {"accuracy": None, "mse": mse, "psnr": None if mse is None else _psnr(mse, peak)}
    return PixelEvaluation(labels=(), metrics=metrics, confusion=[], per_image=[_psnr(each, peak) for each in errors])


def _psnr(mse: float, peak: float) -> float:
    return min(_BEST_PSNR, 10 * math.log10(peak**2 / mse)) if mse else _BEST_PSNR


def _share(part: float, whole: int) -> float | None:
    return float(part / whole) if whole else None
