"""Run a graph on TensorFlow, or build a Keras model from it. One set of rules serves both."""

from netbrew.backends.devices import start_tensorflow

start_tensorflow()

# ruff: noqa: E402 (each of these imports TensorFlow)
from netbrew.backends.keras.model import to_keras
from netbrew.backends.keras.program import Program, Result, compile_outputs
from netbrew.backends.keras.tensors import Arithmetic
from netbrew.backends.keras.variables import Variables

__all__ = ["Arithmetic", "Program", "Result", "Variables", "compile_outputs", "to_keras"]
