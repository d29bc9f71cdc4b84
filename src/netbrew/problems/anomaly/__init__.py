"""Anomaly detection: learn from good images alone, and say how strange a new image is, and where."""

from netbrew.problems.anomaly import fitting, gate, head, metrics, predict, presets, report
from netbrew.problems.base import Problem
from netbrew.problems.whole_image import data

ANOMALY = Problem(
    "defect",
    data,
    head,
    presets,
    predict,
    metrics,
    report,
    gate.AnomalyScorer,
    fitting=fitting,
)
