from datetime import timedelta

import pytest

from netbrew.datasets import Dataset, ingest_source
from netbrew.datasets.stored import manifest_key
from netbrew.errors import NetbrewError
from netbrew.schemas.dataset import SourceManifest
from netbrew.schemas.runs import Job, Setup
from netbrew.schemas.tables import now
from netbrew.service import cleanup
from netbrew.service.intake import Intake
from netbrew.storage.runs import lock_run
from netbrew.storage.workspace import Workspace
from tests.support.commands import succeed, write_specs
from tests.support.images import shapes_archive
from tests.support.inboxes import SPECS, drop
from tests.support.services import wait_for

HASH = "ab" * 32


@pytest.fixture
def a_month_on(monkeypatch):
    """From the call on, every blob that exists looks a month old to the clean-up."""

    def pass_time(workspace):
        listing = cleanup._listing
        old = dict(listing(workspace.store))

        def aged(store):
            for key, blob in listing(store):
                yield key, cleanup._Blob(blob.size, blob.age + 30 * 86400 * (key in old))

        monkeypatch.setattr(cleanup, "_listing", aged)

    return pass_time


def keys(workspace):
    root = workspace.store.path("")
    return {path.removeprefix(root) for path in workspace.store.fs.find(root) if "/installations/" not in path}


@pytest.mark.slow
def test_only_old_blobs_that_nothing_names_are_removed(workspace, tmp_path, a_month_on):
    data, solver = shapes_archive(tmp_path / "a.tar"), write_specs(tmp_path)
    trained = succeed("train", data, "--solver", solver, "--project", "pets", "--set", "max_iter=5")
    drop(workspace, "cars", SPECS | {"waiting.tar": b"a"})
    Intake(workspace).sweep()
    needed = keys(workspace)
    leftovers = {
        f"checkpoints/{trained['run']}/0-3",
        f"uploads/{HASH[:32]}/a.tar",
        f"shards/{HASH}",
        f"weights/{HASH}",
        f"exports/{HASH}-model.onnx",
    }
    for key in (*leftovers, "not-ours/a"):
        workspace.store.put(key, b"abc")
    assert cleanup.clean_up(workspace)["removed"] == 0

    a_month_on(workspace)
    workspace.store.put(f"shards/{HASH[::-1]}", b"abc")
    counts = cleanup.clean_up(workspace)

    # A card is stored before its scores are known, and again with them.
    (unscored,) = needed - keys(workspace)
    assert unscored.startswith("cards/") and unscored != workspace.versions.get("pets").card_key
    assert keys(workspace) - needed == {f"shards/{HASH[::-1]}", "not-ours/a"}
    assert (counts["removed"], counts["postponed"]) == (len(leftovers) + 1, 0)
    assert succeed("evaluate", "pets", data)["images"] == 120
    assert succeed("models", "show", "pets")["lineage"]["dataset"] == trained["dataset"]


def test_nothing_that_an_ingest_could_be_reusing_goes_while_one_is_under_way(workspace, a_month_on):
    for key in (f"shards/{HASH}", f"checkpoints/{HASH[:12]}/1-1"):
        workspace.store.put(key, b"abc")
    a_month_on(workspace)

    with workspace.database.reusing_blobs(), workspace.database.reusing_blobs():
        assert cleanup.clean_up(workspace) == {"removed": 1, "bytes": 3, "postponed": 1}
        assert keys(workspace) == {f"shards/{HASH}"}
    wait_for(lambda: cleanup.clean_up(workspace)["removed"], "the lock to be free")


def test_weights_stay_while_a_run_trains(embedded, a_month_on):
    embedded.store.put(f"weights/{HASH}", b"abc")
    embedded.runs.create("a", "pets", Job(data="a", setup=Setup()))
    embedded.runs.begin_attempt("a")
    a_month_on(embedded)
    assert cleanup.clean_up(embedded) == {"removed": 0, "bytes": 0, "postponed": 1}


def test_an_archive_that_was_cleaned_away_can_be_ingested_again(embedded, tmp_path, a_month_on):
    data = shapes_archive(tmp_path / "a.tar", per_class=5)
    ingest_source(embedded.store, str(data))
    a_month_on(embedded)
    cleanup.clean_up(embedded)
    assert all(key.startswith("sources/receipts/") for key in keys(embedded))

    dataset = Dataset.open(embedded.store, succeed("ingest", data)["dataset"])
    assert set(dataset.blob_keys()) <= keys(embedded)


def test_a_new_manifest_keeps_the_old_shards_that_it_reuses(embedded, tmp_path, a_month_on):
    data = str(shapes_archive(tmp_path / "a.tar", per_class=5))
    embedded.store.delete(manifest_key(SourceManifest, ingest_source(embedded.store, data)))
    a_month_on(embedded)
    ingest_source(embedded.store, data)
    assert cleanup.clean_up(embedded)["removed"] == 0


def test_a_store_is_cleaned_only_by_the_one_database_that_has_used_it(embedded, tmp_path, a_month_on, monkeypatch):
    key = embedded.store.add("weights", b"abc")
    a_month_on(embedded)
    monkeypatch.setenv("NETBREW_DATABASE_URL", f"sqlite:///{tmp_path}/other.db")
    other = Workspace()
    with pytest.raises(NetbrewError, match="never written"):
        cleanup.clean_up(other)

    other.store.add("weights", b"abc")
    for workspace in (other, embedded):
        with pytest.raises(NetbrewError, match="another database") as refusal:
            cleanup.clean_up(workspace)
    assert keys(embedded) == {key}

    embedded.store.fs.rm_file(str(refusal.value).rpartition(" ")[2])
    assert cleanup.clean_up(embedded)["removed"] == 1


def test_only_keys_like_netbrew_s_own_are_removed(embedded, a_month_on):
    theirs = {"datasets/my-photos.tar.gz", "datasets/labels.json", "weights/best.caffemodel", "uploads/2026/a.tar"}
    for key in (*theirs, f"shards/.{HASH[:32]}.partial"):
        embedded.store.put(key, b"abc")
    a_month_on(embedded)
    cleanup.clean_up(embedded)
    assert keys(embedded) == theirs


def test_an_upload_s_copy_stays_until_its_run_has_a_plan(embedded, a_month_on):
    drop(embedded, "pets", SPECS | {"recipe.yaml": "seed: many", "a.tar": b"a"})
    (run,) = Intake(embedded).sweep()
    with embedded.database.transaction() as session:
        lock_run(session, run).finished_at = now() - timedelta(days=30)
    a_month_on(embedded)
    cleanup.clean_up(embedded)
    assert embedded.store.fs.cat_file(embedded.runs.job(run).data) == b"a"
