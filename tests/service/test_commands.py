import pytest

from netbrew.errors import Diverged, InputError, NetbrewError
from netbrew.schemas.models import Verdict
from netbrew.schemas.runs import Status
from netbrew.service.schedules import start_if_changed
from tests.support.commands import refuse, succeed, write_specs
from tests.support.images import shapes_archive


def test_a_project_keeps_its_recipe_when_the_files_have_gone(embedded, tmp_path):
    solver = write_specs(tmp_path)
    made = succeed("projects", "create", "pets", "--solver", solver, "--set", "max_iter=5", "--schedule", "0  3 * * *")
    solver.unlink()
    changed = succeed("projects", "update", "pets", "--set", "display=2", "--schedule", "")

    assert (made["inbox"], made["schedule"]) == (str(embedded.settings.home / "store/inbox/pets"), "0 3 * * *")
    assert (changed["set"], changed["schedule"]) == ({"max_iter": "5", "display": "2"}, None)
    assert [project["project"] for project in succeed("projects", "list")["projects"]] == ["pets"]
    assert "already" in refuse("projects", "create", "pets")["message"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["Pets"], "cannot name a project"),
        (["pets", "--owner", "nobody"], "no user nobody"),
        (["pets", "--schedule", "daily"], "five fields"),
        (["pets", "--schedule", "61 * * * *"], "bad minute"),
        (["pets", "--data", "images"], "no --schedule"),
        (["pets", "--solver", "missing.prototxt"], "no such file"),
    ],
)
def test_a_wrong_project_is_not_made(arguments, cause):
    assert cause in refuse("projects", "create", *arguments)["message"]
    assert succeed("projects", "list")["projects"] == []


def test_a_user_s_name_is_taken_once():
    succeed("users", "create", "ann")
    assert "already" in refuse("users", "create", "ann")["message"]
    assert "cannot name" in refuse("users", "create", "ann:x")["message"]


@pytest.mark.parametrize("reads_data", [False, True])
def test_a_schedule_starts_a_run_only_for_new_images_or_a_new_recipe(embedded, tmp_path, reads_data):
    data = shapes_archive(tmp_path / "data.tar", per_class=5)
    reading = ["--data", data] if reads_data else []
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path), "--schedule", "0 3 * * *", *reading)

    def new_images(seed):
        shapes_archive(data, per_class=5, seed=seed)
        if not reads_data:
            succeed("ingest", data, "--project", "pets")

    for change in (
        lambda: new_images(1),
        lambda: new_images(2),
        lambda: succeed("projects", "update", "pets", "--seed=3"),
        lambda: succeed("projects", "update", "pets", "--group-by", r"\d+"),
    ):
        change()
        assert start_if_changed(embedded, "pets")
        assert start_if_changed(embedded, "pets") is None


@pytest.mark.parametrize(
    ("status", "error"),
    [
        (Status.FAILED, InputError("no such key")),
        (Status.FAILED, Diverged("the loss is", 3)),
        (Status.CANCELLED, None),
    ],
)
def test_a_schedule_tries_again_after_an_outage_but_not_after_a_verdict(embedded, tmp_path, status, error):
    data = shapes_archive(tmp_path / "data.tar", per_class=5)
    succeed("projects", "create", "pets", "--solver", write_specs(tmp_path), "--schedule", "0 3 * * *", "--data", data)
    embedded.runs.end(start_if_changed(embedded, "pets"), Status.FAILED, NetbrewError("the run has crashed 5 times"))
    assert embedded.runs.end(start_if_changed(embedded, "pets"), status, error)
    assert start_if_changed(embedded, "pets") is None


def test_a_schedule_s_data_is_shown_without_its_signature_and_ends_with_it():
    url = "https://example.invalid/a.tar"
    made = succeed("projects", "create", "pets", "--schedule", "0 3 * * *", "--data", f"{url}?Signature=secret")
    assert made["data"] == succeed("projects", "list")["projects"][0]["data"] == url
    assert succeed("projects", "update", "pets", "--schedule", "")["data"] is None


def test_a_rollback_goes_to_the_version_that_served_before(embedded):
    def serving():
        return [model["model"] for model in succeed("models", "list", "pets")["models"] if model["serving"]]

    for against, promoted in ((None, True), (1, False), (1, True)):
        embedded.versions.publish("pets", "cards/x", {}, {}, Verdict(promoted=promoted, reason="", against=against))
    assert serving() == ["pets@3"]
    assert succeed("models", "promote", "pets@2")["serving"]
    assert [succeed("models", "rollback", "pets")["model"] for _ in range(2)] == ["pets@3", "pets@1"]
    assert "no earlier version" in refuse("models", "rollback", "pets")["message"]
    assert "no model pets@9" in refuse("models", "promote", "pets@9")["message"]
    assert serving() == ["pets@1"]
