"""Front ends. Each knows its format and the graph, and nothing else."""

from netbrew.formats.detect import FIRST_INPUT, read_spec
from netbrew.formats.reading import Reading, describe

__all__ = ["FIRST_INPUT", "Reading", "describe", "read_spec"]
