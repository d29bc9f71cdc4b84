"""The one typed form of a network, between the formats that are read and the back ends that run or write it."""

from netbrew.graph.builder import GraphBuilder
from netbrew.graph.model import Array, Graph, Head, Loss, Node, Parameter, Value, Weights
from netbrew.graph.ops import Op
from netbrew.graph.types import BATCH, TIME, Shape, ShapeError, Size, Symbol, TensorType

__all__ = [
    "BATCH",
    "TIME",
    "Array",
    "Graph",
    "GraphBuilder",
    "Head",
    "Loss",
    "Node",
    "Op",
    "Parameter",
    "Shape",
    "ShapeError",
    "Size",
    "Symbol",
    "TensorType",
    "Value",
    "Weights",
]
