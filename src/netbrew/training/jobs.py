"""A run's way from a request to the queue for training."""

import logging

from netbrew.schemas.requests import SCRATCH, TrainRequest
from netbrew.schemas.runs import Job, Plan
from netbrew.storage.projects import DatasetVersion, check_project_name
from netbrew.storage.user_files import absolute
from netbrew.storage.workspace import Workspace
from netbrew.training.gathering import gather


def submit(workspace: Workspace, request: TrainRequest, run_id: str, *, trusted: bool = False) -> None:
    """Record a pending run, unless it exists."""
    if request.project:
        check_project_name(request.project)
    data, test = absolute(request.data), absolute(request.test) if request.test else None
    standing = workspace.projects.setup(request.project) if request.project else None
    setup = gather(workspace, request.options, trusted=trusted, standing=standing)
    own_start = bool(request.options.weights or request.options.snapshot)
    job = Job(data=data, test=test, setup=setup, own_start=own_start, trusted=trusted)
    workspace.runs.create(run_id, request.project or SCRATCH, job)


def enrol(
    workspace: Workspace, run_id: str, plan_key: str, dataset: DatasetVersion, pooled_as: str | None = None
) -> bool:
    plan = workspace.load(Plan, plan_key)
    if not workspace.runs.set_plan(run_id, plan_key, plan.recipe.max_iter, dataset, pooled_as):
        return False
    counts = f"{dataset.classes} classes, {dataset.train_images:,} training and {dataset.test_images:,} test images"
    workspace.runs.log(run_id, f"run {run_id}: {counts}", *plan.notes)
    workspace.runs.log(run_id, *plan.warnings, level=logging.WARNING)
    return True
