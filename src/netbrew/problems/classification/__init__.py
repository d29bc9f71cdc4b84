"""Classification: one class for each image."""

from netbrew.problems.base import Problem
from netbrew.problems.classification import explain, gate, head, metrics, predict, report
from netbrew.problems.whole_image import data, presets

CLASSIFICATION = Problem(
    "class",
    data,
    head,
    presets,
    predict,
    metrics,
    report,
    gate.ClassScorer,
    explainer=explain.Explainer,
)
