import io
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save

from netbrew.datasets import Dataset, ingest_source
from netbrew.errors import InputError
from netbrew.graph.passes.unknown import BANK
from netbrew.models.load import load_card
from netbrew.planning.plan import plan_run
from netbrew.presets.backbones import BACKBONES
from netbrew.problems.classification import metrics
from netbrew.problems.classification.answers import answer_all
from netbrew.runs import ingest, submit
from netbrew.schemas.options import TrainOptions
from netbrew.schemas.requests import SCRATCH, TrainRequest
from netbrew.schemas.runs import Plan
from netbrew.service.cleanup import clean_up
from netbrew.storage.runs import lock_run
from netbrew.storage.workspace import Workspace
from netbrew.training.probe.features import Extractor, with_stored_features
from netbrew.training.probe.fit import ProbeRun
from tests.support.commands import succeed
from tests.support.images import png, write_archive
from tests.support.runs import Killed, finish
from tests.support.transformers import TINY, tiny_arrays

COLOURS = {"red": (200, 60, 60), "green": (60, 200, 60)}


@pytest.fixture(autouse=True)
def pretrained(tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "dinov2-small", replace(TINY, name="dinov2-small"))
    (folder := tmp_path / "pretrained").mkdir()
    (folder / "model.safetensors").write_bytes(save(tiny_arrays()))
    monkeypatch.setenv("NETBREW_PRETRAINED", str(folder))
    return folder


def photograph(colour, random):
    """Blotches, so that no two are near copies."""
    return png(np.uint8(np.kron(colour + random.uniform(-50, 50, (6, 6, 1)), np.ones((11, 11, 1)))))


def photographs(count, seed=0, colours=COLOURS, folder=""):
    random = np.random.default_rng(seed)
    return {
        f"{folder}{label}/{seed}-{number}.png": photograph(colour, random)
        for label, colour in colours.items()
        for number in range(count)
    }


class Runs:
    def __init__(self, folder):
        self.folder, self.workspace = folder, Workspace()

    def plan(self, run, images, **options):
        workspace, data = self.workspace, str(write_archive(self.folder / f"{run}.zip", images))
        submit.submit(workspace, TrainRequest(data=data, options=TrainOptions(**options)), run)
        version = ingest.index(workspace, SCRATCH, ingest_source(workspace.store, data), None)
        plan = plan_run(workspace, run, version.id)
        assert submit.commit_plan(workspace, run, workspace.save("plans", plan), version)
        return plan

    def train(self, run, images, **options):
        self.plan(run, images, **options)
        return finish(self.workspace, run)

    def log(self, run):
        return "\n".join(row.message for row in self.workspace.runs.logs(run))


@pytest.fixture
def runs(tmp_path):
    return Runs(tmp_path)


def with_test(train):
    return {f"train/{path}": data for path, data in train.items()} | photographs(5, 9, folder="test/")


def dataset_of(runs, model):
    return Dataset.open(runs.workspace.store, model.card.lineage.dataset)


def test_the_default_model_tells_unknown_images_and_doubts_only_a_wrong_label(runs):
    images = photographs(20)
    images["green/slip.png"] = images.pop("red/0-0.png")

    model = runs.train("a", with_test(images))
    dataset = dataset_of(runs, model)
    pixels = dataset.test.pixels(model.card.preprocessing.image)[np.arange(10)]
    own, other = (
        model.outputs(pixels),
        replace(model, weights=model.weights | {BANK: -model.weights[BANK]}).outputs(pixels),
    )
    evaluation = metrics.evaluate_run(model, dataset, model.card.lineage.recipe, np.empty(0))

    assert (model.card.lineage.preset, model.card.lineage.iterations) == ("dinov2-small", 0)
    assert model.card.preprocessing.image.resizing == "antialiased_bicubic"
    assert (own["probabilities"].argmax(axis=1) == dataset.test.targets).all()
    assert not own["unknown"].any() and own["confidence"].min() > 0.5
    assert other["unknown"].all() and other["confidence"].max() < 0.5
    suspects = metrics.advice(evaluation)["suspects"]
    assert [(each.path, each.label, each.answer) for each in suspects] == [("train/green/slip.png", "green", "red")]


def test_features_are_computed_once_mended_when_damaged_and_cleaned_up_with_their_images(runs, monkeypatch):
    store, more = runs.workspace.store, with_test(photographs(6) | photographs(2, 1))
    runs.train("a", with_test(photographs(6)))
    first = store.keys_in("features")
    runs.plan("b", more)
    with runs.workspace.database.transaction() as session:
        lock_run(session, "b").crashes = 4
    before = finish(runs.workspace, "b")
    assert runs.workspace.runs.get("b").crashes == 0  # new features are progress, with no checkpoint
    store.put(first[0], b"damaged")
    after = runs.train("c", more)
    blocks = store.keys_in("features")
    with monkeypatch.context() as patch:
        for path in Path(store.url).rglob("*"):
            os.utime(path, (0, 0))
        clean_up(Workspace())
        kept = store.keys_in("features")
        patch.setattr("netbrew.service.needs.Needs._add_row", lambda *row: None)
        patch.setattr("netbrew.service.cleanup._is_training", lambda workspace: False)
        clean_up(Workspace())

    assert "features of 4 of 16 training" in runs.log("b") and "features of 12 of 16 training" in runs.log("c")
    np.testing.assert_allclose(after.weights["fc/0"], before.weights["fc/0"], atol=1e-3)
    assert kept == blocks and not store.keys_in("features") + store.keys_in("features/index")


def test_stored_features_give_the_whole_models_answers(runs):
    alike = {"good": (120, 120, 120), "defect": (125, 120, 120)}
    model = runs.train("a", photographs(6, colours=alike, folder="train/") | photographs(5, 1, alike, "test/"))
    test, indices = dataset_of(runs, model).test, np.array([7, 0, 3, 9])

    whole = answer_all(model, test, indices)

    for _ in ("computed", "read"):
        stored = answer_all(with_stored_features(runs.workspace.store, model), test, indices)
        np.testing.assert_allclose(np.array(stored), np.array(whole), atol=1e-4)


def test_the_operating_point_is_in_the_graphs_answer(runs):
    alike = {"good": (120, 120, 120), "defect": (121, 120, 120)}
    images = photographs(40, colours=alike, folder="train/") | photographs(30, 1, alike, "test/")
    found = []
    for run, overrides in (("plain", {}), ("keen", {"wanted_recall": "defect:0.97"})):
        model = runs.train(run, images, overrides=overrides)
        test, defect = dataset_of(runs, model).test, model.labels.index("defect")
        pixels = test.pixels(model.card.preprocessing.image)[np.flatnonzero(test.targets == defect)]
        found.append((model.probabilities(pixels).argmax(axis=1) == defect).mean())

    assert found[0] < 0.9 <= found[1]
    assert model.card.probe.operating_point.chosen.recall == 1


def test_keys_do_what_they_say_or_are_named(runs, pretrained, monkeypatch):
    images = photographs(6)
    monkeypatch.setenv("NETBREW_PRETRAINED", str(runs.folder / "nowhere"))
    with pytest.raises(InputError, match="nowhere/dinov2-small/model.safetensors; download"):
        runs.plan("a", images)
    given = {"weights": str(pretrained)}

    plan = runs.plan("b", images, overrides={"base_lr": 1, "new_height": 8, "new_width": 8}, **given)

    assert plan.test.feed.preprocessing.input_size == (8, 8) and any("Apache-2.0" in note for note in plan.notes)
    assert [each.split()[0] for each in plan.warnings if "no effect" in each] == ["base_lr"]
    with pytest.raises(InputError, match="multiple of 2"):
        runs.plan("c", images, overrides={"crop_size": 7}, **given)
    with pytest.raises(InputError, match="wanted_recall names"):
        runs.plan("d", images, overrides={"wanted_recall": "blue:0.9"}, **given)
    with pytest.raises(InputError, match="validation images, and there are none"):
        runs.plan("e", images, overrides={"epochs": 1, "patience": 0, "validation_size": 0}, **given)


@pytest.mark.slow
def test_a_fine_tuned_net_is_kept_only_if_it_validates_better_also_after_a_resume(runs, monkeypatch):
    runs.plan("a", photographs(20), overrides={"max_iter": 2, "batch_size": 4, "base_lr": 1e-3})
    ends = []

    def killed(*arguments):
        ends.append(arguments)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(ProbeRun, "finish", killed)
        finish(runs.workspace, "a")
    ((probe, classifier, fine_tuned),) = ends
    probe._validation_scores *= -1  # as if the head had got them all wrong
    graph, weights, record, _ = probe.finish(classifier, fine_tuned)
    no_better = finish(runs.workspace, "a")

    assert "from iteration 2 to 2" in runs.log("a") and "features of 0 of" in runs.log("a")
    assert (no_better.card.probe.fine_tuned, no_better.card.lineage.iterations) == (False, 0)
    assert record.fine_tuned
    for model, is_unchanged in ((no_better, True), (replace(no_better, graph=graph, weights=weights), False)):
        test = dataset_of(runs, model).test
        pixels = test.pixels(model.card.preprocessing.image)[np.arange(len(test))]
        assert np.array_equal(model.weights["layernorm/0"], tiny_arrays()["layernorm.weight"]) == is_unchanged
        assert (model.probabilities(pixels).argmax(axis=1) == test.targets).all()


@pytest.mark.slow
def test_a_project_goes_on_from_its_model_without_the_hub_and_exports(runs, pretrained, tmp_path, monkeypatch):
    computed, rows = [], Extractor.rows

    def noting(extractor, split, alive):
        computed.extend(split.digests.tolist())
        return rows(extractor, split, alive)

    monkeypatch.setattr(Extractor, "rows", noting)
    week = [photographs(10), photographs(10, 1, {"blue": (60, 60, 200)})]
    succeed("train", write_archive(tmp_path / "1.zip", week[0]), "--project", "p")
    shutil.rmtree(pretrained)

    result = succeed("train", write_archive(tmp_path / "2.zip", week[1]), "--project", "p", "--out", tmp_path / "model")
    exported = succeed("export", tmp_path / "model", "--to", "onnx", "--out", tmp_path / "onnx")

    assert (result["preset"], result["metrics"]["accuracy"], result["promoted"]) == ("dinov2-small", 1, True)
    assert sorted(computed) == sorted(Dataset.open(runs.workspace.store, result["dataset"]).all.digests.tolist())
    assert "the backbone is that of p@1, and the head is fitted anew" in result["notes"]
    assert (tmp_path / "model" / "model.keras").is_file() and exported["checks"][0]["difference"] < 1e-4
    plan = runs.workspace.load(Plan, runs.workspace.runs.get(result["run"]).plan_key)
    assert load_card(runs.workspace, runs.workspace.versions.find("p@2").card_key).card.probe.licence in plan.notes


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_two_grey_images_a_class_are_enough(runs, dtype):
    random, top, images = np.random.default_rng(0), np.iinfo(dtype).max, {}
    for split, label, number in product(("train", "test"), ("dark", "light"), range(2)):
        blotches = (0.2 if label == "dark" else 0.8) + random.uniform(-0.1, 0.1, (6, 6))
        Image.fromarray(dtype(top * np.kron(blotches, np.ones((11, 11))))).save(file := io.BytesIO(), "PNG")
        images[f"{split}/{label}/{number}.png"] = file.getvalue()

    model = runs.train("a", images)

    for each in (model, with_stored_features(runs.workspace.store, model)):
        answers = answer_all(each, dataset_of(runs, model).test)
        assert len(answers.truth) == 4 and (answers.predicted == answers.truth).all()


def test_a_head_alone_is_trained_scored_and_reported_without_tensorflow(runs):
    runs.plan("light", photographs(6))
    program = """
import sys
from netbrew.flows.training import train_model
train_model("light")
print("tensorflow" in sys.modules)"""

    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"
    assert runs.workspace.runs.get("light").status == "completed"
