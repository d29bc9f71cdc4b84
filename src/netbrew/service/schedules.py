"""A project's scheduled training, which happens only when there is something new to train."""

import hashlib
import itertools
import logging

from sqlalchemy import select

from netbrew.datasets import ingest_source
from netbrew.schemas.runs import Job, Setup, Status
from netbrew.schemas.tables import DatasetRow, ProjectRow, RunRow
from netbrew.storage.projects import DatasetVersion
from netbrew.storage.records import read_record
from netbrew.storage.runs import add_log, add_run
from netbrew.storage.workspace import Workspace
from netbrew.training.indexing import index


def start_if_changed(workspace: Workspace, name: str) -> str | None:
    """A new pending run, unless some run has had this dataset and this recipe, and another could do no better."""
    project, setup = workspace.projects.get(name), workspace.projects.setup(name)
    dataset = project.dataset_id
    if setup and project.scheduled_data:
        with workspace.database.reusing_blobs():
            source = ingest_source(workspace.store, project.scheduled_data, group_by=setup.group_by)
            dataset = index(workspace, name, source, None).id
    if not setup or not dataset:
        return None
    essence = _essence(setup)
    with workspace.database.transaction() as session:
        earlier = session.scalars(select(RunRow).filter_by(project=name, dataset_id=dataset))
        if any(_essence(read_record(Job, run.job).setup) == essence and not _was_unlucky(run) for run in earlier):
            return None
        # The id follows from what is trained, so two ticks that overlap make one run.
        for number in itertools.count():
            run_id = hashlib.sha256(f"{name} {dataset} {essence} {number}".encode()).hexdigest()[:12]
            if not ((run := session.get(RunRow, run_id)) and _was_unlucky(run)):
                break
        if not add_run(session, run_id, name, Job(data=project.scheduled_data or "", setup=setup), pooled=True):
            return None
        add_log(session, run_id, "started by the project's schedule", logging.INFO)
    return run_id


def standing_dataset(workspace: Workspace, name: str) -> DatasetVersion:
    """The project's dataset as it is, for a run that brings no images of its own."""
    with workspace.database.transaction() as session:
        query = select(DatasetRow).join(ProjectRow).where(ProjectRow.name == name)
        row = session.scalars(query).one()
    return DatasetVersion(row.id, row.id, row.classes, row.train_images, row.test_images)


def _was_unlucky(run: RunRow) -> bool:
    return run.status == Status.FAILED and not (run.error and run.error["would_recur"])


def _essence(setup: Setup) -> str:
    """The same for the same content, wherever its files came from."""
    contents = [file.key for file in setup.files()]
    overrides = sorted((key, str(value)) for key, value in setup.overrides.items())
    return ascii((contents, overrides, setup.snapshot_run, setup.time_limit, setup.group_by))
