import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from sqlalchemy import select

from netbrew.errors import InputError
from netbrew.schemas.tables import NoticeRow
from netbrew.service.inbox.files import Inboxes
from netbrew.service.inbox.intake import Intake, notice, notice_event
from netbrew.service.inbox.waiting import WaitingCopies
from netbrew.service.resume import reopen
from netbrew.storage.user_files import read_user_file
from netbrew.storage.workspace import Workspace
from tests.support.commands import SOLVER, small_net, succeed, write_specs
from tests.support.inboxes import SPECS, drop


def scan(workspace):
    return Intake(workspace).scan_all()


def only_run(workspace):
    (run,) = scan(workspace)
    return workspace.runs.get(run)


def data_of(workspace, run):
    return read_user_file(workspace.runs.job(run).data)


def test_a_name_and_its_content_have_one_run_which_reads_that_content(workspace):
    drop(workspace, "pets", SPECS | {"week 1+%2F.tar.gz": b"first"})
    (first,) = scan(workspace)
    drop(workspace, "pets", {"week 1+%2F.tar.gz": b"first"})
    assert scan(workspace) == []

    drop(workspace, "pets", {"week 1+%2F.tar.gz": b"other"})
    (second,) = scan(workspace)
    drop(workspace, "pets", {"2026/COPY.ZIP": b"first"})
    (third,) = scan(workspace)
    inboxes = Inboxes(workspace)
    inboxes.fs.rm(inboxes.path("pets"), recursive=True)

    assert [data_of(workspace, run) for run in (first, second, third)] == [b"first", b"other", b"first"]
    assert len(workspace.store.fs.find(workspace.store.path("uploads"))) == 3
    assert scan(workspace) == []


def test_racing_looks_take_each_upload_once(workspace):
    drop(workspace, "pets", SPECS | {f"{number}.tar": f"content {number}" for number in range(8)})
    with ThreadPoolExecutor(4) as pool:
        runs = [run for found in pool.map(scan, [workspace] * 4) for run in found]
    assert sorted(data_of(workspace, run) for run in runs) == [b"content %d" % number for number in range(8)]
    assert len(workspace.runs.newest()) == 8


def test_a_file_replaced_while_it_is_copied_is_not_taken_for_the_old_one(workspace, monkeypatch):
    drop(workspace, "pets", SPECS | {"a.tar": b"first"})
    intake = Intake(workspace)
    listed = intake.inboxes.entries("pets")
    drop(workspace, "pets", {"a.tar": b"a second"})
    monkeypatch.setattr(intake.inboxes, "entries", lambda project: listed)

    assert intake.scan_all() == []
    assert data_of(workspace, only_run(workspace).id) == b"a second"


def test_clutter_unfinished_transfers_and_empty_files_start_nothing(workspace):
    names = ["._a.tar.gz", ".DS_Store", "__MACOSX/a.zip", "a.zip.part", "a.tar.gz.crdownload", ".a.tar.gz.Xy12Ab"]
    names += ["a.zip.download/a.zip", "._solver.prototxt", "Thumbs.db", "notes.txt"]
    drop(workspace, "pets", SPECS | dict.fromkeys(names, b"\0\5\26\7") | {"empty.tar": b""})
    for folder in ("Not A Name", "scratch"):
        drop(workspace, folder, SPECS | {"a.tar": b"a"})

    assert scan(workspace) == []
    assert [project.name for project in workspace.projects.all()] == ["pets"]


def test_a_file_in_a_folder_waits_until_it_has_stood_still(embedded, tmp_path, monkeypatch):
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path))
    drop(embedded, "pets", {"a.tar": b"the first half"})
    with monkeypatch.context() as patch:
        patch.setattr("netbrew.service.inbox.files.QUIET_SECONDS", 3600)
        assert scan(embedded) == []
    assert only_run(embedded).status == "pending"


def test_an_archive_waits_for_its_specs(workspace):
    for files in ({"a.tar": b"a"}, {"solver.prototxt": SOLVER}):
        drop(workspace, "pets", files)
        assert scan(workspace) == []
    drop(workspace, "pets", {"net.prototxt": small_net()})
    assert only_run(workspace).status == "pending"


def test_each_content_of_a_waiting_archive_gets_its_run_in_order(workspace):
    for content in (b"first", b"second", b"third"):
        drop(workspace, "pets", {"2026/week.tar": content})
        assert scan(workspace) == scan(workspace) == []
    drop(workspace, "pets", SPECS | {"2026/week.tar": b"fourth"})

    assert [data_of(workspace, run) for run in scan(workspace)] == [b"first", b"second", b"third", b"fourth"]
    assert scan(workspace) == []
    assert WaitingCopies(workspace).entries("pets") == []


def test_a_waiting_archive_that_is_removed_gets_no_run_and_its_copy_goes(embedded, monkeypatch):
    inboxes, copies = Inboxes(embedded), embedded.store.path("waiting/")
    for project in ("pets", "pest"):
        drop(embedded, project, {"mistake.tar": b"mistake"})
    scan(embedded)
    inboxes.fs.rm([inboxes.path("pest"), inboxes.path("pets", "mistake.tar")], recursive=True)
    drop(embedded, "pets", SPECS)

    assert scan(embedded) == []
    assert len(embedded.store.fs.find(copies)) == 2  # new files of their names may be on its way
    monkeypatch.setattr(embedded.settings, "keep_days", 0)
    assert scan(embedded) == embedded.store.fs.find(copies) == []


def test_making_the_project_starts_what_was_waiting(embedded, tmp_path):
    drop(embedded, "pets", {"a.tar": b"a"})
    assert succeed("projects", "create", "pets", "--solver", write_specs(tmp_path))["waiting"] == ["a.tar"]
    assert len(Intake(embedded).follow_notices()) == 1
    assert succeed("projects", "show", "pets")["waiting"] == []


def test_a_notice_leads_to_one_look_at_one_inbox(embedded):
    for project in ("pets", "cars"):
        drop(embedded, project, SPECS | {"a.tar": b"a"})
    for project in ("pets", "pets", "nothing-here"):
        notice(embedded, project)
    (run,) = Intake(embedded).follow_notices()
    drop(embedded, "pets", {"b.tar": b"b"})

    assert embedded.runs.get(run).project == "pets"
    assert Intake(embedded).follow_notices() == []


def test_a_wrong_spec_fails_the_run_which_can_be_resumed_once_it_is_mended(embedded):
    drop(embedded, "pets", SPECS | {"solver.prototxt": SOLVER.replace("momentum", "momentun"), "a.tar": b"a"})
    run = only_run(embedded)
    assert (run.status, Path(run.error["file"]).name, run.error["line"]) == ("failed", "solver.prototxt", 3)

    drop(embedded, "pets", SPECS)
    assert scan(embedded) == []
    reopen(embedded, run.id, pooled=True)
    assert embedded.runs.get(run.id).status == "pending"
    assert embedded.runs.job(run.id).setup.solver


def test_a_recipe_as_people_save_it(embedded):
    lines = ["# ours", "\t", "Solver: Specs\\Quick.prototxt", "time-limit: 10m", "weights:", "seed:\xa07", "set:"]
    recipe = "\ufeff" + "\r\n".join([*lines, "  base_lr: 1e-3", "  stepvalue: [10, 20]", "---", ""])
    specs = {"specs/quick.prototxt": SOLVER, "specs/slow.prototxt": SOLVER, "specs/net.prototxt": small_net()}
    drop(embedded, "pets", specs | {"Recipe.YAML": recipe, "a.tar": b"a"})

    setup = embedded.runs.job(only_run(embedded).id).setup

    assert setup.solver.name.endswith("specs/quick.prototxt")
    assert setup.overrides == {"base_lr": "1e-3", "stepvalue": ["10", "20"], "random_seed": 7}
    assert setup.time_limit == 600


def test_the_inbox_s_recipe_lies_over_the_project_s_and_leaves_nothing_behind(embedded, tmp_path):
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path), "--set", "display=5")
    for recipe, key in (("set: {max_iter: 9}", "max_iter"), ("set: {snapshot: 9}", "snapshot")):
        drop(embedded, "pets", {"recipe.yaml": recipe, f"{key}.tar": b"a"})
        assert embedded.runs.job(only_run(embedded).id).setup.overrides == {"display": "5", key: "9"}


@pytest.mark.parametrize(
    ("recipe", "line", "cause"),
    [
        ("seed: 1\nmax_iter: 5", 2, "goes under set"),
        ("seed: 1\nseed: 2", 2, "twice"),
        ("seed: 1\n\tset: x", 2, "not tabs"),
        ("- solver", 1, "key: value"),
        ("set: &a {x: *a}", 1, "nested too deeply"),
        ("\nseed: many", 2, "seed"),
        ("\ntime_limit: soon", 2, "length of time"),
        ("\ngroup_by: (a", 2, "regular expression"),
        ("set:\n  display: 1\n  max_itre: 5", 3, "did you mean max_iter"),
        ("set:\n  display: 1\n  max_iter: 4,000", 3, "max_iter is '4,000'"),
        ("set:\n  max_iter:\n  display: 1", 2, "max_iter is ''"),
        ("seed: 1\n---\nseed: 2", 3, "second recipe"),
        ("seed: 1\n# caf\udce9", 2, "save the file as UTF-8"),
        ("solver: ../cars/solver.prototxt", 1, "can name nothing else"),
        ("net: OUTSIDE/net.prototxt", 1, "can name nothing else"),
        ("weights: cars@1", 1, "can name nothing else"),
        ("weights: cars", 1, "can name nothing else"),
        ("snapshot: 0123456789ab", 1, "can name nothing else"),
    ],
)
def test_a_wrong_recipe_fails_the_run(embedded, tmp_path, recipe, line, cause):
    write_specs(tmp_path)
    drop(embedded, "cars", SPECS)
    content = os.fsencode(recipe.replace("OUTSIDE", str(tmp_path)))
    drop(embedded, "pets", SPECS | {"recipe.yaml": content, "a.tar": b"a"})
    run = only_run(embedded)
    assert (run.status, Path(run.error["file"]).name, run.error["line"]) == ("failed", "recipe.yaml", line)
    assert cause in run.error["message"]


def test_neither_a_solver_nor_a_link_reaches_out_of_the_inbox(embedded, tmp_path):
    write_specs(tmp_path)
    drop(embedded, "cars", SPECS)
    for project, net in (("a", tmp_path / "net.prototxt"), ("b", "../cars/net.prototxt"), ("c", "net.prototxt")):
        drop(embedded, project, {"solver.prototxt": SOLVER.replace("far/away/net.prototxt", str(net)), "a.tar": b"a"})
    os.symlink(tmp_path / "net.prototxt", Inboxes(embedded).path("c", "net.prototxt"))
    os.symlink(tmp_path / "net.prototxt", Inboxes(embedded).path("cars", "link.tar"))

    assert scan(embedded) == []


@pytest.mark.parametrize("inbox", ["store", "store/shards", "."])
def test_inboxes_must_lie_apart_from_what_netbrew_writes(embedded, inbox, monkeypatch):
    monkeypatch.setenv("NETBREW_INBOX_URL", str(embedded.settings.home / inbox))
    with pytest.raises(InputError, match="overlaps the store"):
        Inboxes(Workspace())


def test_a_user_s_notice_is_kept_only_for_that_user_s_project(workspace):
    succeed("users", "create", "ann")
    succeed("projects", "create", "pets", "--owner", "ann")
    cases = [("pets", "ann"), ("pets", "bob"), ("cars", "ann")]
    assert [asyncio.run(notice_event(workspace, *case)) for case in cases] == [True, False, False]


def test_a_recipe_that_is_emptied_or_removed_is_no_longer_in_force(embedded, tmp_path):
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path), "--set", "display=5")
    recipe = Path(Inboxes(embedded).path("pets", "recipe.yaml"))
    for undo in (lambda: recipe.write_text("# nothing"), lambda: recipe.write_text(""), recipe.unlink):
        recipe.write_text("set: {display: 9}")
        assert succeed("projects", "show", "pets")["set"] == {"display": "9"}
        undo()
        assert succeed("projects", "show", "pets")["set"] == {"display": "5"}


@pytest.mark.parametrize("specs", [{}, SPECS])
def test_an_update_changes_what_lies_beneath_the_inbox(embedded, tmp_path, specs):
    succeed("projects", "create", "pets", *([] if specs else ["--solver", write_specs(tmp_path)]))
    drop(embedded, "pets", specs | {"recipe.yaml": "set: {crop_size: 9, mirror: true}"})
    scan(embedded)

    updated = succeed("projects", "update", "pets", "--set", "crop_size=5", "--set", "scale=2")
    assert updated["set"] == {"crop_size": "9", "mirror": "true", "scale": "2"}
    os.remove(Inboxes(embedded).path("pets", "recipe.yaml"))
    assert succeed("projects", "show", "pets")["set"] == {"crop_size": "5", "scale": "2"}


def test_a_lone_net_replaces_its_namesake_and_other_files_are_shown_as_unused(embedded, tmp_path):
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path))
    strays = {"other.prototxt": small_net(), "a.7z": b"a"} | {f"cat/{n}.jpg": b"a" for n in range(20)}
    drop(embedded, "pets", strays | {"net.prototxt": small_net(outputs=7), "a.tar": b"a"})

    (net,) = embedded.runs.job(only_run(embedded).id).setup.companions.values()
    shown = succeed("projects", "show", "pets")

    assert embedded.store.get(net.key).decode() == small_net(outputs=7)
    assert (shown["unused"][:2], len(shown["unused"]), shown["unused_count"]) == (["a.7z", "other.prototxt"], 10, 22)


def test_only_a_changing_spec_holds_an_upload_up_and_take_waits_for_it(embedded, tmp_path, monkeypatch):
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path))
    for quiet, changing in ((3600, "log.txt"), (0.3, "recipe.yaml")):
        monkeypatch.setattr("netbrew.service.inbox.files.QUIET_SECONDS", quiet)
        drop(embedded, "pets", {changing: "seed: 4", "a.tar": changing})
        run = Intake(embedded).take("pets", "a.tar")
        assert data_of(embedded, run) == changing.encode()
    assert embedded.runs.job(run).setup.overrides == {"random_seed": 4}


def test_a_scan_does_not_copy_what_is_being_taken(embedded, monkeypatch):
    drop(embedded, "pets", SPECS | {"a.tar": b"a"})
    intake, scanned = Intake(embedded), []
    copy = intake._copy
    monkeypatch.setattr(intake, "_copy", lambda *arguments: scanned.append(scan(embedded)) or copy(*arguments))
    assert intake.take("pets", "a.tar")
    assert scanned == [[]]


def test_an_archive_with_a_long_name_in_an_old_encoding_is_taken(embedded):
    drop(embedded, "pets", SPECS | {os.fsdecode(b"\xf4" * 100 + b".zip"): b"a"})
    assert embedded.runs.job(only_run(embedded).id).data.endswith(".zip")


def test_an_archive_that_cannot_be_copied_holds_up_no_other_and_is_not_tried_at_each_scan(embedded, monkeypatch):
    drop(embedded, "pets", SPECS | {"a.tar": b"a", "b.tar": b"b"})
    intake, tried = Intake(embedded), []
    copy = intake._copy

    def failing(project, entry, key):
        tried.append(entry.name)
        if entry.name == "a.tar":
            raise OSError("a bad sector")
        return copy(project, entry, key)

    monkeypatch.setattr(intake, "_copy", failing)
    assert [len(intake.scan_all()) for _ in range(2)] == [1, 0]
    assert tried == ["a.tar", "b.tar"]
    with pytest.raises(OSError, match="bad sector"):
        intake.take("pets", "a.tar")


def test_equal_events_that_wait_together_share_one_notice(embedded):
    async def flood():
        with embedded.database.transaction():  # SQLite's write lock
            events = [asyncio.create_task(notice_event(embedded, project, None)) for project in ["pets", "cars"] * 20]
            await asyncio.sleep(0.1)
        return await asyncio.gather(*events)

    assert all(asyncio.run(flood()))
    noticed = [project for (project,) in embedded.database.read(select(NoticeRow.project))]
    assert set(noticed) == {"pets", "cars"} and len(noticed) <= 3  # the first may have begun before its twins came
