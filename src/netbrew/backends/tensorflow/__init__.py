"""Run a graph on TensorFlow, by the rules of the Keras back end."""

from netbrew.backends.devices import start_tensorflow

start_tensorflow()

# ruff: noqa: E402 (each of these imports TensorFlow)
from netbrew.backends.tensorflow.emitter import Arithmetic
from netbrew.backends.tensorflow.program import Program, Result, compile_outputs, sees_gpu
from netbrew.backends.tensorflow.variables import Variables

__all__ = ["Arithmetic", "Program", "Result", "Variables", "compile_outputs", "sees_gpu"]
