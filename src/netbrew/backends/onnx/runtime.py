"""Run a graph in ONNX Runtime, which starts sooner than TensorFlow and predicts faster on a CPU."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import EncodeError
from onnx import helper
from onnxruntime.capi import onnxruntime_pybind11_state as state

from netbrew.backends.onnx import to_onnx
from netbrew.cores import arithmetic_threads
from netbrew.errors import Origin, SpecError
from netbrew.graph import Array, Graph, Weights

_FATAL_ONLY = 4  # it also raises each error that it logs
# Constants can take a model over protobuf's 2 GB although its weights fit.
_REFUSALS = (
    state.NotImplemented,
    state.Fail,
    state.InvalidArgument,
    state.InvalidGraph,
    state.RuntimeException,
    EncodeError,
)


def compile_outputs(
    graph: Graph, weights: Weights, threads: int = 0, *, spins: bool = False
) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """The graph's outputs as a function of its inputs, which several threads may call at once.

    A call uses so many `threads`, or by default all cores. If it `spins`, they stay awake throughout a call.
    Raises `SpecError` for a graph that ONNX cannot express, or that the runtime refuses.
    """
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads or arithmetic_threads()
    # A thread that waits by spinning would take its core from a web server or a training run.
    options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spins)))
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        model = _serialised(graph, weights, arrays := Weights())
        # The runtime copies these once. Inside the model they would be copied five times on their way to it.
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(each)) for each in arrays.values()]
        options.add_external_initializers(list(arrays), values)
        session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    except _REFUSALS as error:
        raise SpecError(f"ONNX Runtime cannot run this net: {error}", Origin(name=graph.name)) from error
    return lambda inputs: dict(zip(graph.outputs, session.run(None, dict(inputs)), strict=True))


def _serialised(graph: Graph, weights: Weights, apart: Weights) -> bytes:
    model = to_onnx(graph, weights, apart=apart)
    nodes = [step for node in model.graph.node for step in (_by_roots(node) if node.op_type == "LRN" else [node])]
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _by_roots(lrn: onnx.NodeProto) -> Iterator[onnx.NodeProto]:
    """The runtime's LRN calls `pow` for each value, which is 40% of GoogLeNet's time. The usual power is two roots."""
    given = {attribute.name: helper.get_attribute_value(attribute) for attribute in lrn.attribute}
    if given["beta"] != 0.75:
        yield lrn
        return
    x, reach = lrn.input[0], given["size"] // 2

    def step(kind: str, inputs: list[str], output: str, **attributes: object) -> onnx.NodeProto:
        names = [x if name == "x" else f"{lrn.name}::{name}" for name in inputs]
        return helper.make_node(kind, names, [f"{lrn.name}::{output}"], **attributes)  # type: ignore[arg-type]

    for name, value in (("axis", np.array([1])), *((key, np.float32(given[key])) for key in ("alpha", "bias"))):
        yield step("Constant", [], name, value=onnx.numpy_helper.from_array(np.asarray(value)))
    yield step("Mul", ["x", "x"], "squares")
    yield step("Unsqueeze", ["squares", "axis"], "volume")
    window = {"kernel_shape": [given["size"], 1, 1], "pads": [reach, 0, 0] * 2, "count_include_pad": 1}
    yield step("AveragePool", ["volume"], "pooled", **window)
    yield step("Squeeze", ["pooled", "axis"], "means")
    yield step("Mul", ["means", "alpha"], "scaled")
    yield step("Add", ["scaled", "bias"], "base")
    yield step("Sqrt", ["base"], "half")
    yield step("Sqrt", ["half"], "quarter")
    yield step("Mul", ["half", "quarter"], "divisor")
    yield helper.make_node("Div", [x, f"{lrn.name}::divisor"], list(lrn.output))
