"""Multilabel: any number of labels for each image."""

from netbrew.problems.base import Problem
from netbrew.problems.multilabel import gate, head, metrics, predict, report
from netbrew.problems.whole_image import data, presets

MULTILABEL = Problem(
    "multilabel",
    data,
    head,
    presets,
    predict,
    metrics,
    report,
    gate.LabelScorer,
    for_export=predict.for_export,
)
