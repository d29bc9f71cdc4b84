"""The faster ways to do a step's arithmetic give the plain way's numbers."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from netbrew.backends.tensorflow import Arithmetic, Program, Variables, fourier, gradients, winograd
from netbrew.backends.tensorflow.emitter import TensorFlowEmitter
from netbrew.graph import ops
from tests.support.golden import assert_close, conv, dense, graph_of, layer, pool, random_weights


def with_gradients(function, *inputs):
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = function(*inputs)
    return [y, *tape.gradient(y, inputs, tf.cast(np.random.default_rng(1).normal(size=y.shape), y.dtype))]


@pytest.mark.parametrize("seed", range(40))
def test_fourier_convolution_is_the_direct_one_for_any_window(seed):
    random = np.random.default_rng(seed)
    kernel, dilation = random.integers(1, 6, 2).tolist(), random.choice([1, 1, 2], 2).tolist()
    window = ops.Window(kernel, (1, 1), random.integers(-1, 7, (2, 2)).tolist(), dilation)
    sizes = [
        max(extent - sum(padding), 3) + int(random.integers(5))
        for extent, padding in zip(window.extent, window.padding, strict=True)
    ]
    x, weights = tf.constant(random.normal(size=(*sizes, 3, 2))), tf.constant(random.normal(0, 0.2, (*kernel, 3, 4)))

    def directly(x, weights):
        (top, bottom), (left, right) = (np.array(window.padding) + 1).tolist()
        x = tf.pad(tf.transpose(x, (3, 0, 1, 2)), [(0, 0), (top, bottom), (left, right), (0, 0)])[:, 1:-1, 1:-1]
        height, width = window.positions(sizes)
        taps = itertools.product(*(enumerate(range(0, k * d, d)) for k, d in zip(kernel, dilation, strict=True)))
        y = sum(x[:, row : row + height, at : at + width] @ weights[i, j] for (i, row), (j, at) in taps)
        return tf.transpose(y, (1, 2, 3, 0))

    convolve = fourier.Fourier(tuple(sizes), window.positions(sizes), window)
    x *= random.random((*sizes, 1, 2)) < (1 if seed % 2 else 0.2)

    def cleared(x, weights):
        return convolve.with_exact_zeros(convolve(x, weights), x, tf.constant(True))

    found = with_gradients(cleared, tf.cast(x, tf.float32), tf.cast(weights, tf.float32))

    expected = with_gradients(directly, x, weights)
    for ours, exact in zip(found, expected, strict=True):
        assert_close(ours, exact.numpy().astype(np.float32))
    np.testing.assert_array_equal(found[0] == 0, expected[0] == 0)


def wide_net(*middle):
    return graph_of(
        conv("num_output: 32 kernel_size: 5 pad: 2", "x", "a"),
        *middle,
        pool("kernel_size: 3 stride: 2", "a", "b"),
        layer("ReLU", "b", "b"),
        conv("num_output: 32 kernel_size: 5 pad: 2 bias_term: false", "b", "c"),
        pool("pool: AVE kernel_size: 3 stride: 2 pad: 1", "c", "d"),
        dense("num_output: 3", "d", "e"),
        layer("SoftmaxWithLoss", "e label", "loss"),
        phase="train",
        x=(128, 32, 12, 12),
        label=(128,),
    )


def traced(graph, arithmetic, batch=3, bias=1, margin=0):
    """The loss and its gradients, and the types that each kind of operation gives."""
    weights = {name: array * (0.05 if array.ndim > 1 else bias) for name, array in random_weights(graph).items()}
    variables = Variables([graph], weights)
    learning = [variable for variable in variables.by_name.values() if variable.trainable]

    @tf.function(input_signature=[tf.TensorSpec((batch, 32, 12, 12))], autograph=False)
    def run(x):
        with tf.GradientTape() as tape:
            loss = Program(graph, variables, arithmetic)({"x": x, "label": [0.0, 2, 1]}).loss
        return [loss, *tape.gradient(loss, learning)]

    kinds = {(op.type, op.outputs[0].dtype.name) for op in run.get_concrete_function().graph.operations if op.outputs}
    images = np.random.default_rng(0).normal(size=(3, 32, 12, 12)).astype(np.float32)
    images[..., :margin] = 0
    return run(images), kinds


@pytest.mark.parametrize("batch", [3, None])
def test_a_net_of_wide_convolutions_goes_through_the_fourier_transform(batch):
    expected, plain = traced(wide_net(), Arithmetic())

    found, kinds = traced(wide_net(), Arithmetic(transforms=True), batch)

    assert ("Conv2D", "float32") in plain - kinds
    for ours, direct in zip(found, expected, strict=True):
        assert_close(ours, direct.numpy())


def test_a_black_background_gives_a_bias_of_zero_no_gradient():
    graph = wide_net(layer("ReLU", "a", "a", name="first"))

    found, expected = (traced(graph, Arithmetic(transforms=on), bias=0, margin=8)[0] for on in (True, False))

    for ours, direct in zip(found, expected, strict=True):
        assert_close(ours, direct.numpy())


def test_a_root_never_sees_the_fourier_transforms_rounding():
    graph = wide_net(layer("Power", "a", "a", "power_param { power: 0.5 shift: 1e-9 }", name="root"))

    plans = [fourier.plan(node.op, node, graph) for node in graph.nodes if isinstance(node.op, ops.Conv)]

    assert list(map(bool, plans)) == [False, True]


@pytest.mark.parametrize(("kind", "settings"), [("Exp", ""), ("Power", "power_param { power: -1 }")])
def test_values_of_unbounded_range_never_enter_the_fourier_transform(kind, settings):
    graph = wide_net(layer("ReLU", "a", "a", name="first") + layer(kind, "a", "a", settings, name="wild"))

    plans = [fourier.plan(node.op, node, graph) for node in graph.nodes if isinstance(node.op, ops.Conv)]

    assert list(map(bool, plans)) == [True, False]


def test_a_large_kernel_on_large_images_needs_no_table_of_gigabytes():
    window = ops.Window((65, 65), (1, 1), ((32, 32),) * 2, (1, 1))

    assert not fourier.is_faster(fourier.Fourier((512, 512), (512, 512), window), channels=1, filters=4, batch=16)


@pytest.mark.parametrize(
    ("settings", "channels"), [("kernel_size: 3", 32), ("kernel_size: 5 stride: 2", 32), ("kernel_size: 5", 3)]
)
def test_other_convolutions_stay_direct(settings, channels):
    graph = graph_of(conv(f"num_output: 32 {settings}"), x=(64, channels, 16, 16))
    program = Program(graph, Variables([graph], random_weights(graph)), Arithmetic(transforms=True))

    run = tf.function(lambda x: program({"x": x}).outputs, autograph=False).get_concrete_function(
        tf.zeros((2, channels, 16, 16))
    )

    assert "Conv2D" in {op.type for op in run.graph.operations}


def test_bfloat16_is_for_the_products_and_not_for_the_loss_or_the_gradients():
    graph = wide_net(*(layer(kind, "a", "a", name=kind) for kind in ("BatchNorm", "Scale", "TanH")))
    expected, _ = traced(graph, Arithmetic())

    found, kinds = traced(graph, Arithmetic(bfloat16=True))

    assert {dtype for kind, dtype in kinds if kind in ("Conv2D", "MatMul", "FusedBatchNormV3")} == {"bfloat16"}
    assert {dtype for kind, dtype in kinds if kind in ("Tanh", "LogSoftmax")} == {"float32"}
    assert {each.dtype for each in found} == {tf.float32}
    np.testing.assert_allclose(found[0], expected[0], rtol=0.02)
    ours, exact = (np.concatenate([np.ravel(gradient) for gradient in each[1:]]) for each in (found, expected))
    assert np.corrcoef(ours, exact)[0, 1] > 0.99


@pytest.mark.parametrize("seed", range(12))
def test_winograds_convolution_is_the_direct_one_for_any_size_and_padding(seed):
    random = np.random.default_rng(seed)
    sizes, padding = random.integers(3, 15, 2).tolist(), random.integers(0, 2, (2, 2)).tolist()
    window = ops.Window((3, 3), (1, 1), padding, (1, 1))
    x, weights = (tf.constant(random.normal(0, 0.4, shape), tf.float32) for shape in ((*sizes, 2, 3), (3, 3, 3, 4)))

    def directly(x, weights):
        y = tf.nn.conv2d(tf.pad(tf.transpose(x, (2, 0, 1, 3)), [(0, 0), *padding, (0, 0)]), weights, 1, "VALID")
        return tf.transpose(y, (1, 2, 0, 3))

    found = with_gradients(lambda x, weights: winograd.convolve(x, weights, window), x, weights)

    for ours, direct in zip(found, with_gradients(directly, x, weights), strict=True):
        assert_close(ours, direct.numpy())


def on_a_cpu(*layers):
    """Checks a CPU's way against the plain one, and returns the kinds of operation that it leaves out."""
    ending = pool("pool: AVE global_pooling: true", "b", "c"), dense("num_output: 3", "c", "d")
    graph = graph_of(
        *layers, *ending, layer("SoftmaxWithLoss", "d label", "loss"), phase="train", x=(3, 32, 12, 12), label=(3,)
    )
    expected, plain = traced(graph, Arithmetic(), None)
    found, kinds = traced(graph, Arithmetic(transforms=True, for_cpu=True, batch=64), None)
    for ours, direct in zip(found, expected, strict=True):
        assert_close(ours, direct.numpy())
    return {kind for kind, _ in plain} - {kind for kind, _ in kinds}


def normalised(stored, blob="b", scale="scale_param { bias_term: true }"):
    norm = layer("BatchNorm", blob, blob, f"batch_norm_param {{ use_global_stats: {stored} }}", name=f"norm {blob}")
    return norm + (layer("Scale", blob, blob, scale, name=f"scale {blob}") if scale is not None else "")


@pytest.mark.parametrize("stored", ["true", "false"])
def test_a_wide_normalised_convolution_goes_through_winograds_transform(stored):
    wide = conv("num_output: 128 kernel_size: 1", "x", "a"), conv("num_output: 128 kernel_size: 3 pad: 1", "a", "b")

    assert "Conv2D" in on_a_cpu(*wide, normalised(stored), layer("TanH", "b", "b", name="last"))
    assert "Conv2D" not in on_a_cpu(*wide, layer("TanH", "b", "b", name="last"))


@pytest.mark.parametrize("scale", ["scale_param { bias_term: true }", "", None])
@pytest.mark.parametrize("settings", ["kernel_size: 3", "kernel_size: 5 stride: 2 pad: 2 group: 32 bias_term: false"])
def test_stored_statistics_are_folded_into_their_convolution(settings, scale, monkeypatch):
    standardized, standardize = [], TensorFlowEmitter.standardize
    monkeypatch.setattr(TensorFlowEmitter, "standardize", lambda *given: standardized.append(1) or standardize(*given))

    on_a_cpu(conv(f"num_output: 32 {settings}", "x", "b"), normalised("true", scale=scale))

    assert len(standardized) == 1  # by the plain way alone


def test_a_convolution_that_another_layer_reads_too_keeps_its_own_result():
    norm = layer("BatchNorm", "a", "n", "batch_norm_param { use_global_stats: true }")

    on_a_cpu(conv("num_output: 8 kernel_size: 3", "x", "a"), norm, layer("Eltwise", "a n", "b"))


@pytest.mark.parametrize(
    ("taps", "stride", "padding"), [(5, 1, "SAME"), (3, 2, "SAME"), (4, 3, "SAME"), (5, 2, "VALID")]
)
def test_the_depthwise_gradient_is_tensorflows(taps, stride, padding):
    random = np.random.default_rng(0)
    x, kernel = (tf.constant(random.normal(size=shape), tf.float32) for shape in ((2, 9, 12, 3), (taps, taps, 3, 2)))

    found = with_gradients(lambda x, kernel: gradients.depthwise(x, kernel, stride, padding), x, kernel)

    expected = with_gradients(lambda *both: tf.nn.depthwise_conv2d(*both, (1, stride, stride, 1), padding), x, kernel)
    for ours, usual in zip(found, expected, strict=True):
        assert_close(ours, usual.numpy())


def test_gelu_and_its_gradient_are_exact():
    x = np.concatenate([np.linspace(-8, 8, 161), [-1e4, 1e4]])

    found = with_gradients(gradients.gelu, tf.constant(x, tf.float32))

    for ours, exact in zip(found, with_gradients(tf.nn.gelu, tf.constant(x)), strict=True):
        np.testing.assert_allclose(ours, exact, rtol=1e-6, atol=2e-6)


def test_a_wide_convolution_that_is_an_output_stays_direct():
    graph = graph_of(conv("num_output: 128 kernel_size: 3 pad: 1"), x=(64, 128, 12, 12))
    program = Program(graph, Variables([graph], random_weights(graph)), Arithmetic(transforms=True, for_cpu=True))

    run = tf.function(lambda x: program({"x": x}).outputs, autograph=False).get_concrete_function(
        tf.zeros((2, 128, 12, 12))
    )

    assert "Conv2D" in {operation.type for operation in run.graph.get_operations()}
