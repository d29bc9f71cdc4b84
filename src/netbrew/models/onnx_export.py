"""A net as an ONNX file, checked in ONNX Runtime."""

from collections.abc import Mapping

import onnx
import onnxruntime

from netbrew.backends.names import written_names
from netbrew.backends.onnx import to_onnx
from netbrew.graph import Array, Value
from netbrew.models.checking import Check, Reference

_ERRORS_ONLY = 3


def checked_onnx(reference: Reference, metadata: Mapping[str, str] | None = None) -> tuple[bytes, Check]:
    graph, names = reference.graph, written_names(reference.graph)
    model = to_onnx(graph, reference.weights, metadata)
    data = model.SerializeToString()
    onnx.checker.check_model(data, full_check=True)
    found = _run(data, reference, {names[name]: value for name, value in graph.outputs.items()})

    # A second run shows the inner tensors. The first stays, since the runtime fuses only what it need not show.
    computed = {name for node in model.graph.node for name in node.output}
    inner = {names[name]: value for name, value in graph.tensors.items() if name not in graph.outputs}
    if inner := {name: value for name, value in inner.items() if name in computed}:
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        found += _run(model.SerializeToString(), reference, inner)
    return data, reference.check(f"ONNX Runtime {onnxruntime.__version__}", found)


def _run(data: bytes, reference: Reference, wanted: dict[str, Value]) -> list[tuple[Value, Array]]:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    session = onnxruntime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    return list(zip(wanted.values(), session.run(list(wanted), dict(reference.inputs)), strict=True))
