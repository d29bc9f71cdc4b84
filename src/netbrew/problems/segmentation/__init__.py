"""Segmentation: one class for each pixel."""

from netbrew.problems.base import Problem
from netbrew.problems.segmentation import data, gate, head, metrics, predict, presets, report

SEGMENTATION = Problem("mask", data, head, presets, predict, metrics, report, gate.MaskScorer)
