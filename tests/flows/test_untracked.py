"""The flows as plain calls."""

import pytest
from botocore.exceptions import EndpointConnectionError

from netbrew.storage.blobs import BlobStore
from netbrew.storage.workspace import Workspace
from tests.support.commands import call, succeed, write_specs
from tests.support.images import shapes_archive

pytestmark = pytest.mark.slow


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr("netbrew.tasks.seam.RETRY_SECONDS", [0] * 5)
    return "train", shapes_archive(tmp_path / "shapes.tar.gz"), "--solver", write_specs(tmp_path), "--set=max_iter=5"


def break_plans(monkeypatch, times):
    """Make reading a plan fail so many times; returns the faults that are left."""
    faults, get = [EndpointConnectionError(endpoint_url="the store")] * times, BlobStore.get

    def faulty_get(store, key, *range):
        if key.startswith("plans/") and faults:
            raise faults.pop()
        return get(store, key, *range)

    monkeypatch.setattr(BlobStore, "get", faulty_get)
    return faults


def test_a_passing_fault_of_the_store_is_retried(job, monkeypatch):
    faults = break_plans(monkeypatch, times=3)
    assert succeed(*job)["model"] == "scratch@1"
    assert not faults


def test_a_lasting_fault_fails_the_run_which_can_be_resumed(job, monkeypatch):
    faults = break_plans(monkeypatch, times=100)
    finished = call(*job)
    (run,) = Workspace().runs.newest()
    assert (finished.status, run.status, len(faults)) == (1, "failed", 94)
    assert "the store" in run.error["message"]

    faults.clear()
    assert succeed("runs", "resume", run.id)["model"] == "scratch@1"
