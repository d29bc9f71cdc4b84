"""What follows training: evaluate, export, and promote."""

import logging

from netbrew.datasets import Dataset
from netbrew.errors import NetbrewError
from netbrew.evaluation.gate import judge
from netbrew.evaluation.report import render_report
from netbrew.evaluation.scores import Scores, score
from netbrew.evaluation.tables import metrics_csv
from netbrew.models.loading import load_card, load_version
from netbrew.schemas.models import Evaluation, ModelCard, Outcome, Verdict
from netbrew.schemas.requests import SCRATCH
from netbrew.schemas.runs import Lease, Plan
from netbrew.storage.blobs import key_of
from netbrew.storage.workspace import Workspace

EVALUATION_FILE, REPORT_FILE = "evaluation.json", "report.html"


def evaluate(workspace: Workspace, lease: Lease, card_key: str) -> str:
    _, dataset = _plan_and_dataset(workspace, lease)
    return workspace.save("evaluations", score(load_card(workspace, card_key), dataset.test))


def export(workspace: Workspace, lease: Lease, card_key: str, evaluation_key: str) -> dict[str, str]:
    from netbrew.models.keras_export import keras_file

    plan, dataset = _plan_and_dataset(workspace, lease)
    model, scores = load_card(workspace, card_key), Scores(workspace.load(Evaluation, evaluation_key))
    project, measurements = workspace.runs.get(lease.run).project, workspace.runs.measurements(lease.run)
    contents = {
        "metrics.csv": metrics_csv(measurements),
        REPORT_FILE: render_report(project, model.card, plan, dataset, scores, measurements).encode(),
    }
    try:
        contents["model.keras"] = keras_file(model)
    except NetbrewError as error:  # the model itself is sound, and may have taken days
        workspace.runs.log(lease.run, f"there is no model.keras: {error}", level=logging.WARNING)
    # The file's name ends its key, so that it opens from the store as it is.
    keys = {name: f"{key_of('exports', content)}-{name}" for name, content in contents.items()}
    for name, content in contents.items():
        workspace.store.put(keys[name], content)
    return keys | {EVALUATION_FILE: evaluation_key}


def promote(workspace: Workspace, lease: Lease, card_key: str, evaluation_key: str, files: dict[str, str]) -> Outcome:
    project, evaluation = workspace.runs.get(lease.run).project, workspace.load(Evaluation, evaluation_key)
    metrics = Scores(evaluation).metrics
    scored = workspace.save("cards", workspace.load(ModelCard, card_key).model_copy(update={"metrics": metrics}))
    while not workspace.versions.of_run(lease.run):
        verdict = _verdict(workspace, lease, project, evaluation)
        if version := workspace.versions.publish(project, scored, files, metrics, verdict, lease):
            workspace.runs.log(lease.run, f"completed as {version.name} ({verdict.reason})")
    return outcome_of(workspace, lease.run)


def outcome_of(workspace: Workspace, run_id: str) -> Outcome:
    version = workspace.versions.of_run(run_id)
    assert version
    verdict = Verdict.model_validate(version.verdict)
    return Outcome(
        run=run_id,
        model=version.name,
        labels=workspace.load(ModelCard, version.card_key).labels,
        promoted=verdict.promoted,
        reason=verdict.reason,
        metrics=version.metrics,
    )


def _verdict(workspace: Workspace, lease: Lease, project: str, evaluation: Evaluation) -> Verdict:
    if project == SCRATCH:
        return Verdict(promoted=False, reason="a run without a project stands alone")
    serving = workspace.versions.find(project)
    if serving is None:
        return Verdict(promoted=True, reason="serving: no other version was")
    _, dataset = _plan_and_dataset(workspace, lease)
    return judge(evaluation, load_version(workspace, serving), serving.version, dataset.test)


def _plan_and_dataset(workspace: Workspace, lease: Lease) -> tuple[Plan, Dataset]:
    plan_key = workspace.runs.get(lease.run).plan_key
    assert plan_key
    plan = workspace.load(Plan, plan_key)
    return plan, Dataset.open(workspace.store, plan.dataset)
