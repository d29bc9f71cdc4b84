"""Write a graph as a net that BVLC Caffe 1.0 loads: choose layers for its nodes, name their blobs, and print."""

from netbrew.backends.caffe import arithmetic, losses, normalization, recurrent, shaping, spatial  # noqa: F401
from netbrew.backends.caffe.files import CaffeFiles, to_caffe
from netbrew.backends.caffe.raising import PATTERNS, RULES

__all__ = ["PATTERNS", "RULES", "CaffeFiles", "to_caffe"]
