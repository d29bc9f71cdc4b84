import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from netbrew.backends.onnx import runtime, writer
from netbrew.backends.tensorflow import compile_outputs
from netbrew.cores import arithmetic_threads, usable_cores
from netbrew.errors import InputError, SpecError
from netbrew.models import runtime as model_runtime
from netbrew.models.runtime import predictor
from tests.support.golden import conv, dense, graph_of, layer, random_weights


def both_answers(graph):
    weights, (name,) = random_weights(graph), graph.inputs
    x = np.random.default_rng(0).normal(0, 9, (3, *graph.inputs[name].shape[1:])).astype(np.float32)
    (expected,) = compile_outputs(graph, weights)({name: x}).values()
    return predictor(graph, weights)(x), expected


@pytest.mark.parametrize(("channels", "size", "beta"), [(7, 5, 0.75), (2, 5, 0.75), (16, 1, 0.75), (7, 3, 0.6)])
def test_local_response_norm_gives_tensorflows_numbers(channels, size, beta):
    settings = f"lrn_param {{ local_size: {size} beta: {beta} alpha: 0.3 k: 2 }}"
    graph = graph_of(layer("LRN", "x", "a", settings), layer("LRN", "a", "y", settings), x=(1, channels, 4, 5))

    np.testing.assert_allclose(*both_answers(graph), rtol=1e-5, atol=1e-6)


def test_tensorflow_runs_what_onnx_cannot_express():
    pooling = "pooling_param { kernel_size: 1 stride: 3 }"
    graph = graph_of(layer("Pooling", "x", "y at", pooling), layer("Silence", "y", ""), x=(1, 2, 5, 5))

    with pytest.raises(SpecError):
        runtime.compile_outputs(graph, {})
    np.testing.assert_array_equal(*both_answers(graph))


def test_tensorflow_runs_what_the_runtime_refuses(monkeypatch):
    monkeypatch.setattr(writer, "OPSET", 999)

    np.testing.assert_array_equal(*both_answers(graph_of(layer("ReLU", "x", "y"), x=(1, 3))))


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_outside_its_table_is_refused_by_name(index):
    graph = graph_of(layer("Embed", "x", "y", "embed_param { num_output: 2 input_dim: 4 }"), x=(1, 1))

    with pytest.raises(InputError, match=f"y: an index is {index}"):
        predictor(graph, random_weights(graph))([[index]])


def test_threads_that_share_a_predictor_get_their_own_answers():
    graph = graph_of(conv("num_output: 8 kernel_size: 3", "x", "y"), x=(1, 3, 16, 16))
    predict, random = predictor(graph, random_weights(graph)), np.random.default_rng(0)
    batches = [random.normal(size=(1 + number % 5, 3, 16, 16)) for number in range(40)]

    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_equal(list(threads.map(predict, batches)), list(map(predict, batches)))


def test_predicting_imports_no_tensorflow(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "x" input_shape { dim: 1 dim: 3 } layer { name: "y" type: "Softmax" bottom: "x" top: "y" }'
    )
    program = """
import sys
from netbrew.formats.loading import load_net
from netbrew.models.runtime import predictor
net = load_net("net.prototxt", None)
print(predictor(net.graph, net.weights)([[1, 1, 1]]).sum().round(3), "tensorflow" in sys.modules)"""

    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "1.0 False\n"


@pytest.mark.parametrize(
    ("asked", "most"), [("1", 1), (" 1,4", 1), ("", None), ("0", None), ("all", None), ("999", None)]
)
def test_omp_num_threads_can_only_lower_the_number_of_threads(monkeypatch, asked, most):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)

    assert arithmetic_threads() == (most or usable_cores()) <= os.cpu_count()


def large_net(*more):
    return graph_of(dense("num_output: 1100", "x", "y"), *more, x=(1, 1000))


def test_a_large_nets_images_take_a_core_each_and_keep_their_order(monkeypatch):
    monkeypatch.setattr(model_runtime, "arithmetic_threads", lambda: 3)
    sizes, compile_in_onnx = [], runtime.compile_outputs

    def noting(graph, weights, threads, **options):
        run = compile_in_onnx(graph, weights, threads, **options)
        return lambda inputs: sizes.append((threads, len(inputs["x"]))) or run(inputs)

    monkeypatch.setattr(runtime, "compile_outputs", noting)
    weights, x = random_weights(graph := large_net()), np.random.default_rng(0).normal(size=(7, 1000))
    predict = predictor(graph, weights)

    for count in (1, 7):
        np.testing.assert_allclose(predict(x[:count]), x[:count] @ weights["y/0"].T + weights["y/1"], atol=1e-3)
    assert sorted(sizes) == [(0, 1), (1, 2), (1, 2), (1, 3)]


@pytest.mark.parametrize(
    "across",
    [
        layer("Softmax", "y", "z", "softmax_param { axis: 0 }"),
        layer("BatchNorm", "y", "z", "batch_norm_param { use_global_stats: false }"),
        layer("Reduction", "y", "z"),
    ],
)
def test_a_batch_stays_whole_if_a_layer_works_across_it(across, monkeypatch):
    monkeypatch.setattr(model_runtime, "arithmetic_threads", lambda: 2)

    found = [model_runtime.gives_a_core_each(net, random_weights(net)) for net in (large_net(), large_net(across))]

    assert found == [True, False]


def test_the_runtime_has_weights_of_its_own():
    graph = graph_of(layer("Bias", "x", "y"), x=(1, 20_000))
    run = runtime.compile_outputs(graph, weights := {"y/0": np.ones(20_000, np.float32)})

    weights["y/0"][:] = 0

    assert run({"x": np.zeros((1, 20_000), np.float32)})["y"].min() == 1


@pytest.mark.parametrize(("gpus", "is_seen"), [([], False), (["0"], False), (["0"], True)])
def test_many_images_go_through_a_backbone_in_order_and_in_tensorflow_if_it_has_a_gpu(gpus, is_seen, monkeypatch):
    monkeypatch.setattr(model_runtime, "visible_gpus", lambda: gpus)
    monkeypatch.setattr("netbrew.backends.tensorflow.sees_gpu", lambda: is_seen)
    monkeypatch.delattr(f"netbrew.backends.{'onnx.runtime' if is_seen else 'tensorflow'}.compile_outputs")
    graph, x = graph_of(layer("AbsVal", "x", "y"), x=(1, 2)), -np.arange(1002.0).reshape(-1, 2)

    rows = model_runtime.backbone_outputs(graph, {}, iter(x), len(x), np.stack)

    np.testing.assert_array_equal(list(rows), -x)


@pytest.mark.parametrize(
    ("cores", "side", "count", "callers", "batch"),
    [(2, 224, 40, 2, 2), (2, 224, 2, 2, 1), (64, 224, 40, 8, 2), (8, 448, 40, 4, 1), (8, 896, 40, 1, 1)],
)
def test_a_backbone_uses_every_core_and_takes_fewer_large_images(cores, side, count, callers, batch, monkeypatch):
    found = {}

    def compiled(graph, weights, threads, **_):
        found["threads"] = threads
        return lambda images: {"y": np.full(len(images), len(images))}

    def in_turn(function, jobs, threads):
        found["callers"] = threads
        yield from map(function, jobs)

    monkeypatch.setattr(model_runtime, "arithmetic_threads", lambda: cores)
    monkeypatch.setattr(model_runtime, "all_outputs", compiled)
    monkeypatch.setattr(model_runtime, "map_in_threads", in_turn)
    graph = graph_of(layer("AbsVal", "x", "y"), x=(1, side, side, 3))

    assert list(model_runtime.backbone_outputs(graph, {}, range(count), count, np.array)) == [batch] * count
    assert found == {"callers": callers, "threads": cores - callers + 1}  # the runtime counts one caller as its own


def test_a_lone_image_keeps_to_one_core_just_after_a_crowd(monkeypatch):
    monkeypatch.setattr(model_runtime, "arithmetic_threads", lambda: 2)
    monkeypatch.setattr(model_runtime.time, "monotonic", lambda: clock)
    clock, ways, image = 100, [], np.zeros((1, 1))

    def together(pixels):
        ways.append("together")
        if len(ways) == 1:
            run(pixels)  # another caller, meanwhile

    run = model_runtime._CoreEach(together, lambda: lambda pixels: ways.append("apart"))
    for clock in (100, 100.1, 101):  # noqa: B007 (the clock reads it)
        run(image)

    assert ways == ["together", "apart", "apart", "together"]
