"""Reconstruction: an autoencoder gives back the image that it is given."""

from netbrew.problems.base import Problem
from netbrew.problems.reconstruction import data, gate, head, metrics, predict, presets, report

RECONSTRUCTION = Problem("image", data, head, presets, predict, metrics, report, gate.ReconstructionScorer)
