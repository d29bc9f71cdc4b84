"""From a request to a run that is ready to train. None of this needs a GPU or TensorFlow."""

from netbrew.datasets import ingest_source
from netbrew.schemas.requests import TrainRequest
from netbrew.storage.projects import DatasetVersion
from netbrew.storage.workspace import Workspace
from netbrew.tasks.seam import task
from netbrew.training import indexing, jobs, planning


@task
def submit(request: TrainRequest, run: str) -> None:
    """Copy the specs to the store and record the run."""
    jobs.submit(Workspace(), request, run)


@task
def ingest(run: str, side: str) -> str | None:
    """Read the run's `data` or `test` archive into shards."""
    workspace = Workspace()
    job = workspace.runs.job(run)
    location = job.data if side == "data" else job.test
    return ingest_source(workspace.store, location) if location else None


@task
def index(run: str, data: str, test: str | None) -> DatasetVersion:
    """Give the images their labels, sides and order."""
    workspace = Workspace()
    return indexing.index(workspace, workspace.runs.get(run).project, data, test)


@task
def prepare(run: str, dataset: DatasetVersion) -> str:
    """Rewrite the specs for the dataset, and build and check their graphs."""
    workspace = Workspace()
    return workspace.save("plans", planning.make_plan(workspace, workspace.runs.job(run).setup, dataset.id))


@task
def enrol(run: str, plan: str, dataset: DatasetVersion) -> bool:
    """Give the run its plan and the project its dataset. False if another run has extended that meanwhile."""
    return jobs.enrol(Workspace(), run, plan, dataset)
