"""Early stopping, class weights, freezing, time limits and Keras's optimisers, in whole runs."""

import keras
import numpy as np
import pytest

from netbrew.datasets import Dataset
from netbrew.errors import InputError
from netbrew.formats.caffe.front import read_caffe
from netbrew.graph.initializers import initial_weights
from netbrew.planning.class_weights import class_weights, with_class_weights
from netbrew.schemas.recipe import Recipe
from netbrew.schemas.runs import Plan
from netbrew.training import descent
from netbrew.training.checkpoints import Checkpoint
from netbrew.training.validation import training_splits
from tests.support.runs import Killed, finish, planner
from tests.support.stepping import run_steps

LINEAR = b"""
layer { name: "in" type: "Input" top: "x" top: "y" input_param { shape { dim: 4 dim: 3 } shape { dim: 4 } } }
layer { name: "fc" type: "InnerProduct" bottom: "x" top: "fc"
        inner_product_param { num_output: 3 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "y" top: "loss" }
"""
GRAPH = read_caffe(LINEAR, "net", phase="train").graph
START = Checkpoint(initial_weights(GRAPH, 0))
RANDOM = np.random.default_rng(0)
BATCHES = {"x": np.float32(RANDOM.normal(size=(6, 4, 3))), "y": np.float32(RANDOM.integers(0, 3, (6, 4)))}


def fitted_by_keras(optimiser, **options):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
    model.set_weights([START.weights["fc/0"].T, START.weights["fc/1"]])
    model.compile(optimiser, keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    for x, y in zip(BATCHES["x"], BATCHES["y"], strict=True):
        model.train_on_batch(x, y, **options)
    return model.get_weights()[0].T


@pytest.mark.parametrize(
    ("name", "arguments"), [("Nadam", {"clipnorm": 0.3}), ("RMSprop", {"centered": True, "momentum": 0.5})]
)
def test_a_keras_optimiser_stopped_and_resumed_gives_the_weights_of_keras(name, arguments):
    recipe = Recipe(type="Keras", optimizer={name: arguments}, base_lr=0.1, max_iter=6)
    _, halfway = run_steps(recipe.model_copy(update={"max_iter": 3}), GRAPH, START, BATCHES)
    _, end = run_steps(recipe, GRAPH, Checkpoint.load(halfway.dump()), BATCHES)
    expected = fitted_by_keras(getattr(keras.optimizers, name)(0.1, **arguments))
    np.testing.assert_allclose(end.weights["fc/0"], expected, atol=1e-5)


def test_class_weights_train_as_in_keras():
    recipe = Recipe(base_lr=0.5, max_iter=6, class_weights="b:3,c:0")
    weights = class_weights(recipe, "abc", np.ones(3))
    _, end = run_steps(recipe, with_class_weights(GRAPH, weights), START, BATCHES)
    expected = fitted_by_keras(keras.optimizers.SGD(0.5), class_weight={0: 1, 1: 3, 2: 0})
    np.testing.assert_allclose(end.weights["fc/0"], expected, atol=1e-5)

    balanced = Recipe(base_lr=0, max_iter=0, class_weights="balanced")
    assert class_weights(balanced, "abc", np.array([30, 10, 0])) == pytest.approx([2 / 3, 2, 1])
    with pytest.raises(InputError, match="class_weights names"):
        class_weights(recipe, "ab", np.ones(2))


def test_a_frozen_layer_learns_from_the_epoch_that_thaws_it():
    def weights_after(iterations):
        thaw = [{"SetTrainable": {"layer_name": "fc", "epoch": 3}}]
        recipe = Recipe(base_lr=0.1, momentum=0.9, weight_decay=0.1, max_iter=iterations, freeze="f*", callbacks=thaw)
        return run_steps(recipe, GRAPH, START, BATCHES)[1].weights["fc/0"]  # an epoch is one step here

    np.testing.assert_array_equal(weights_after(2), START.weights["fc/0"])
    assert (weights_after(3) != START.weights["fc/0"]).all()


def test_early_stopping_keeps_the_best_weights_even_across_a_crash(tmp_path):
    # The rate is raised a hundredfold in the third epoch, which spoils the net.
    keys = {"type": "Adam", "base_lr": 0.01, "lr_factors": "1,1,100", "epoch_steps": 5, "max_iter": 500, "snapshot": 5}
    plan = planner(tmp_path, keys | {"validation_share": 0.3, "validation_interval": 5})
    workspace = plan("stops", patience=2)

    def die(progress):
        if progress.iteration >= 15:
            raise Killed

    with pytest.raises(Killed):
        finish(workspace, "stops", die)
    model, best = finish(workspace, "stops"), finish(plan("short", max_iter=10), "short")

    rows = [row.iteration for row in workspace.runs.measurements("stops") if row.phase == "validation"]
    assert rows == [5, 10, 15, 20]
    assert (model.card.lineage.iterations, model.card.weights) == (10, best.card.weights)

    stored = workspace.load(Plan, workspace.runs.get("stops").plan_key)
    dataset = Dataset.open(workspace.store, stored.dataset)
    train, validation = training_splits(dataset, stored.recipe, stored.train.feed)
    assert len(train) + len(validation) == len(dataset.train)
    assert not np.isin(validation.digests, np.concatenate([train.digests, dataset.test.digests])).any()


def test_a_frozen_backbone_runs_once_and_gives_the_same_model(tmp_path, monkeypatch):
    plan, loaders = planner(tmp_path, {"max_iter": 20, "freeze": "conv"}), []
    once = descent.feature_loader
    monkeypatch.setattr(descent, "feature_loader", lambda *given: loaders.append(once(*given)) or loaders[-1])
    cached = finish(plan("cached"), "cached")
    monkeypatch.setattr(descent, "feature_loader", lambda loader, *_: loader)
    plain, fresh = finish(plan("plain"), "plain"), finish(plan("fresh", max_iter=0), "fresh")

    assert [any(node.origin.name == "conv" for node in each.graph.nodes) for each in loaders] == [False, False]
    for name, array in plain.weights.items():
        np.testing.assert_allclose(cached.weights[name], array, atol=1e-5)
        assert np.array_equal(array, fresh.weights[name]) == name.startswith("conv")
    with pytest.raises(InputError, match="freeze names 'cnv'"):
        plan("misspelt", freeze="cnv")


def test_a_time_limit_runs_the_whole_schedule(tmp_path):
    keys = {"max_iter": 10**8, "lr_policy": "poly", "power": 1, "base_lr": 0.001, "display": 1, "test_interval": 0}
    workspace = planner(tmp_path, keys)("run", time_limit=3)
    model = finish(workspace, "run")
    assert model.card.lineage.iterations < 10**6
    assert any("fitted the schedule" in row.message for row in workspace.runs.logs("run"))
    rates = [row.values["learning_rate"] for row in workspace.runs.measurements("run") if row.phase == "train"]
    assert rates == sorted(rates, reverse=True)
    assert rates[-1] == 0
