"""The files in `stored/` were written by releases. They must never be rewritten."""

import json
from math import inf
from pathlib import Path

import numpy as np
import pytest

from netbrew.errors import InputError
from netbrew.graph import ops
from netbrew.graph.serial import dump_graph, dump_weights, load_graph, load_weights
from tests.support.golden import graph_of, layer

STORED = Path(__file__).parent / "stored"
GRAPH = (STORED / "graph-1.json").read_bytes()
WEIGHTS = (STORED / "weights-1.safetensors").read_bytes()


def assert_holds(now, then):
    """An operator may have gained a setting since."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value)
    elif isinstance(then, list):
        for pair in zip(now, then, strict=True):
            assert_holds(*pair)
    else:
        assert now == then


def test_a_version_1_graph_has_its_types_inferred_again():
    graph = load_graph(GRAPH)

    assert str(graph.tensors["pooled"].type) == "Nx4x2x2"


def test_every_operator_is_in_a_stored_graph_that_loads_whole():
    stored = set()
    for path in STORED.glob("graph-*.json"):
        graph = load_graph(path.read_bytes())
        assert_holds(json.loads(dump_graph(graph)), json.loads(path.read_bytes()))
        stored.update(node.op.name for node in graph.nodes)

    assert stored == ops.OPS.keys(), "add a stored graph that has the new operator"


def test_version_1_weights_load_and_are_written_alike_in_any_order():
    weights = {"b/0": np.float32([[1, 2, 3], [4, 5, 6]]).T, "ä/1": np.array(0.5, np.float64)}

    loaded = load_weights(WEIGHTS)

    assert loaded.keys() == weights.keys()
    for name, array in weights.items():
        np.testing.assert_array_equal(loaded[name], array, strict=True)
    assert dump_weights(weights) == dump_weights(dict(reversed(weights.items()))) == WEIGHTS
    assert load_weights(dump_weights({})) == {}


def test_infinity_is_stored_as_plain_json():
    data = dump_graph(graph_of(layer("Clip", settings="clip_param { min: 0 max: inf }"), x=(1,)))

    json.loads(data, parse_constant=pytest.fail)
    assert load_graph(data).nodes[0].op == ops.Clip(0, inf)


@pytest.mark.parametrize(
    ("load", "data", "message"),
    [
        (load_graph, GRAPH.replace(b'"version":1', b'"version":2'), "format version 2.*upgrade"),
        (load_graph, GRAPH.replace(b'"op":"relu"', b'"op":"fft"'), "operator fft.*upgrade"),
        (load_graph, GRAPH.replace(b'"slope":', b'"ceiling":6,"slope":'), "a newer netbrew"),
        (load_graph, GRAPH[:-9], "damaged"),
        (load_graph, b"[]", "damaged"),
        (load_weights, WEIGHTS.replace(b'weights":"1"', b'weights":"2"'), "format version 2.*upgrade"),
        (load_weights, WEIGHTS[:-1], "damaged"),
        (load_weights, b"", "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_newer_and_damaged_files_are_refused(load, data, message):
    with pytest.raises(InputError, match=message):
        load(data)
