"""The layer cases recorded from real Caffe, and small nets written in place."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from netbrew.formats.caffe.front import read_caffe
from netbrew.formats.caffe.weights import match_weights, read_caffemodel
from netbrew.graph.initializers import initial_weights
from tests.support.reference import recorded

LAYER_CASES = recorded("caffe/layers/*/")


@dataclass(frozen=True)
class GoldenCase:
    folder: Path

    @property
    def spec(self):
        return self.folder / "net.prototxt"

    @property
    def weights_file(self):
        path = self.folder / "weights.caffemodel"
        return path if path.exists() else None

    def arrays(self, kind):
        """The recorded arrays whose keys start with `kind/`, by the rest of their keys."""
        with np.load(self.folder / "arrays.npz") as arrays:
            return {key.partition("/")[2]: arrays[key] for key in arrays if key.partition("/")[0] == kind}

    def graph_and_weights(self):
        graph = read_caffe(self.spec.read_bytes(), self.spec.name).graph
        if not self.weights_file:
            return graph, {}
        return graph, match_weights(
            graph, read_caffemodel(self.weights_file.read_bytes(), "weights"), "weights"
        ).weights


def assert_close(found, expected, name=""):
    np.testing.assert_allclose(np.asarray(found), expected, rtol=1e-4, atol=1e-5, strict=True, err_msg=name)


def assert_all_close(found, expected):
    assert found.keys() == expected.keys()
    for name in expected:
        assert_close(found[name], expected[name], name)


def layer(kind, bottoms="x", tops="y", settings="", name=None):
    """One layer on one line. `bottoms` and `tops` are names separated by spaces."""
    blobs = [f'bottom: "{blob}"' for blob in bottoms.split()] + [f'top: "{blob}"' for blob in tops.split()]
    return f'layer {{ name: "{name or (tops or kind).split()[0]}" type: "{kind}" {" ".join(blobs)} {settings} }}\n'


def net_text(*layers, **inputs):
    """A net whose first lines are its inputs, one a line, given by name and shape."""
    declared = [
        layer("Input", "", name, f"input_param {{ shape {{ dim: {list(shape)} }} }}") for name, shape in inputs.items()
    ]
    return "".join([*declared, *layers])


def graph_of(*layers, phase="test", **inputs):
    return read_caffe(net_text(*layers, **inputs).encode(), "net.prototxt", phase=phase).graph


def random_weights(graph, seed=0):
    """Values that are nowhere zero, and positive for running statistics."""
    random = np.random.default_rng(seed)
    weights = initial_weights(graph, seed)
    for p in graph.parameters:
        weights[p.name] = np.asarray(
            random.uniform(1, 2, p.shape) if p.is_state else random.normal(0, 0.5, p.shape), p.type.dtype
        )
    return weights


def conv(settings, bottom="x", top="y", more="", kind="Convolution"):
    return layer(kind, bottom, top, f"convolution_param {{ {settings} }} {more}")


def dense(settings, bottom="x", top="y", more=""):
    return layer("InnerProduct", bottom, top, f"inner_product_param {{ {settings} }} {more}")


def pool(settings, bottom="x", top="y"):
    return layer("Pooling", bottom, top, f"pooling_param {{ {settings} }}")
