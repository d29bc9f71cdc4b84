"""From a request to a run that is ready to train. None of this needs a GPU or TensorFlow."""

from netbrew.datasets import ingest_source
from netbrew.schemas.requests import TrainRequest
from netbrew.service.schedules import standing_dataset
from netbrew.storage.projects import DatasetVersion
from netbrew.storage.workspace import Workspace
from netbrew.tasks import artifacts
from netbrew.tasks.seam import flow_run_id, is_deployed, task
from netbrew.tasks.server import attach
from netbrew.training import indexing, jobs, planning


@task
def submit(request: TrainRequest, run: str) -> None:
    """Copy the specs to the store and record the run."""
    workspace = Workspace()
    if not workspace.runs.find(run):
        with workspace.database.reusing_blobs():
            jobs.submit(workspace, request, run)


@task
def ingest(run: str) -> tuple[str | None, str | None]:
    """Read the run's archives into shards. Returns the ids of its data and its test images."""
    workspace = Workspace()
    job = workspace.runs.job(run)
    data = ingest_source(workspace.store, job.data, group_by=job.setup.group_by) if job.data else None
    return data, ingest_source(workspace.store, job.test) if job.test else None


@task
def index(run: str, data: str | None, test: str | None) -> DatasetVersion:
    """Give the images their labels, sides and order. A scheduled run may bring none, and take the project's."""
    workspace = Workspace()
    project = workspace.runs.get(run).project
    return indexing.index(workspace, project, data, test) if data else standing_dataset(workspace, project)


@task
def prepare(run: str, dataset: DatasetVersion) -> str:
    """Rewrite the specs for the dataset, and build and check their graphs."""
    workspace = Workspace()
    return workspace.save("plans", planning.make_plan(workspace, workspace.runs.job(run).setup, dataset.id))


@task
def enrol(run: str, plan: str, dataset: DatasetVersion) -> bool:
    """Give the run its plan and the project its dataset. False if another run has extended that meanwhile."""
    return jobs.enrol(Workspace(), run, plan, dataset, flow_run_id() if is_deployed() else None)


def show_dataset(run: str, dataset: DatasetVersion) -> None:
    """Put what ingest found on the flow run, if there is one."""
    attach("the dataset's findings", lambda: [artifacts.of_dataset(Workspace(), run, dataset.id)])
