"""What an earlier release stored opens whole.

Each archive here is a NETBREW_HOME, with a model folder, some images and the answers that its release gave for them.
Never remake one. When a format's version changes, add another with `python -m tests.stored.record`.
"""

import asyncio
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from netbrew.datasets import Dataset
from netbrew.service.auth.users import authenticate
from netbrew.storage.workspace import Workspace
from tests.stored.record import other_kinds_now
from tests.support.commands import succeed


@pytest.fixture(params=sorted(Path(__file__).parent.glob("*.tar.gz")), ids=lambda path: path.name)
def then(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NETBREW_HOME", str(tmp_path / "home"))
    return json.loads(Path("then.json").read_text())


def test_there_is_one():
    assert list(Path(__file__).parent.glob("*.tar.gz"))


def test_its_models_give_the_same_answers(then):
    for model in ("shapes", "./model"):
        now = succeed("predict", model, *then["images"])
        assert now["labels"] == then["labels"]
        found = [prediction["probabilities"] for prediction in now["predictions"]]
        np.testing.assert_allclose(found, then["probabilities"], atol=1e-5)


@pytest.mark.parametrize("kind", ["embedded", pytest.param("remote", marks=pytest.mark.services)])
def test_its_backup_restores_with_the_same_answers_and_trains_on(then, kind, request, tmp_path, monkeypatch):
    assert succeed("verify")["ok"] and not succeed("backup", "backup")["problems"]
    shutil.rmtree("home")
    monkeypatch.setenv("NETBREW_HOME", str(tmp_path / "new"))
    request.getfixturevalue(kind)

    assert succeed("restore", "backup")["models"] and succeed("verify")["ok"]
    test_its_models_give_the_same_answers(then)
    test_its_run_continues_on_its_dataset_under_its_recipe(then)


def test_its_images_can_be_erased_and_its_projects_deleted(then):
    images = succeed("images", "list", "shapes")["images"]
    assert succeed("images", "erase", "shapes", images[0]["id"], "--yes", "--no-train")["complete"]
    assert len(Dataset.open(Workspace().store, then["dataset"]).all) == len(images) - 1 and succeed("verify")["ok"]
    assert succeed("projects", "delete", "shapes", "--yes")["bytes"] > 0
    assert succeed("verify")["ok"]


def test_its_evaluations_give_the_scores_by_class(then):
    stored, shown = Workspace().versions.get("shapes").metrics, succeed("models", "show", "shapes")["metrics"]
    assert shown["accuracy"] == stored["accuracy"]
    assert shown["lowest_recall"] <= shown["balanced_accuracy"]
    assert succeed("evaluate", "./model", "images")["seen"] > 0


def test_its_run_continues_on_its_dataset_under_its_recipe(then):
    assert succeed("runs", "show", then["run"])["status"] == "completed"
    assert succeed("runs", "logs", then["run"])["logs"]
    now = succeed("train", "images", "--project", "shapes", "--snapshot", then["run"], "--set", "max_iter=25")
    assert (now["model"], now["dataset"], now["iteration"]) == ("shapes@2", then["dataset"], 25)


def test_what_later_releases_added_opens_too(then):
    if "masks" not in then:
        assert succeed("sweeps", "list")["sweeps"] == succeed("users", "list")["users"] == []
        return
    assert succeed("sweeps", "show", then["sweep"])["best"]["models"]
    assert asyncio.run(authenticate(Workspace(), then["token"])).name == "ann"
    assert succeed("evaluate", "scenes", "scenes")["metrics"]["iou"] == pytest.approx(then["masks"]["iou"], abs=1e-3)
    further = ("--snapshot", then["masks"]["run"], "--set", "max_iter=25", "--set", "patience=0")
    now = succeed("train", "scenes", "--project", "scenes", *further)
    assert (now["model"], now["iteration"]) == ("scenes@2", 25)


def test_its_other_kinds_of_model_its_edits_and_its_own_backup_open(then, tmp_path, monkeypatch):
    if "kinds" not in then:
        assert not Path("stored-backup").exists()
        return
    for home in ("home", "restored"):
        monkeypatch.setenv("NETBREW_HOME", str(tmp_path / home))
        if home == "restored":
            succeed("restore", "stored-backup")
        now = other_kinds_now()
        assert now["images"] == then["kinds"]["images"]
        for found, stored in zip(now["numbers"], then["kinds"]["numbers"], strict=True):
            np.testing.assert_allclose(found, stored, rtol=1e-4, atol=1e-5)
