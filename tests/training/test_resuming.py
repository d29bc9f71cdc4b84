import numpy as np
import pytest

from netbrew.datasets import ingest_source
from netbrew.models.loading import load_card
from netbrew.schemas.requests import SCRATCH, TrainOptions, TrainRequest
from netbrew.schemas.runs import Status
from netbrew.storage.runs import LeaseLost
from netbrew.storage.workspace import Workspace
from netbrew.training import indexing, jobs, planning
from netbrew.training.attempt import train_to_end
from tests.support.commands import small_net, write_specs
from tests.support.images import shapes_archive

RANDOM_AND_STATEFUL = """
layer { name: "norm" type: "BatchNorm" bottom: "pool" top: "pool" }
layer { name: "drop" type: "Dropout" bottom: "pool" top: "pool" }
"""
RECIPE = {"type": "Adam", "base_lr": 0.01, "max_iter": 30, "snapshot": 10, "display": 3, "average_loss": 4}


class Killed(Exception):
    pass


@pytest.fixture
def planned(tmp_path):
    workspace, data = Workspace(), str(shapes_archive(tmp_path / "data.tar.gz"))
    net = small_net(
        transform="scale: 0.01 crop_size: 14 mirror: true", data="shuffle: true", middle=RANDOM_AND_STATEFUL
    )
    solver = str(write_specs(tmp_path, net))

    def plan(run, seed=0):
        options = TrainOptions(solver=solver, overrides=RECIPE, seed=seed)
        jobs.submit(workspace, TrainRequest(data=data, options=options), run)
        dataset = indexing.index(workspace, SCRATCH, ingest_source(workspace.store, data), None)
        key = workspace.save("plans", planning.make_plan(workspace, workspace.runs.job(run).setup, dataset.id))
        assert jobs.enrol(workspace, run, key, dataset)
        return workspace

    return plan


def finish(workspace, run, show=lambda progress: None):
    return load_card(workspace, train_to_end(workspace, workspace.runs.begin_attempt(run), show))


def test_a_resumed_run_is_an_unbroken_one_and_another_seed_is_not(planned):
    unbroken, other = finish(planned("unbroken"), "unbroken"), finish(planned("other", seed=1), "other")

    def die(progress):
        if progress.iteration >= 20:
            raise Killed

    workspace = planned("broken")
    with pytest.raises(Killed):
        finish(workspace, "broken", die)
    resumed = finish(workspace, "broken")

    assert any("from iteration 20" in row.message for row in workspace.runs.logs("broken"))
    assert resumed.card.weights == unbroken.card.weights
    assert workspace.runs.measurements("broken") == workspace.runs.measurements("unbroken")
    assert not np.allclose(other.weights["conv/0"], unbroken.weights["conv/0"])
    assert len(workspace.store.fs.ls(workspace.store.path("checkpoints/broken"))) == 1


def test_a_cancelled_run_stops_and_keeps_its_checkpoint(planned):
    workspace = planned("run")

    def cancel(progress):
        if progress.iteration >= 10:
            workspace.runs.end("run", Status.CANCELLED)

    with pytest.raises(LeaseLost):
        finish(workspace, "run", cancel)
    run = workspace.runs.get("run")
    assert (run.status, run.iteration) == ("cancelled", 10)
    assert workspace.store.exists(run.checkpoint_key)
