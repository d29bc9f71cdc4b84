"""The main job: ingest, index, prepare, train, evaluate, export, promote."""

from collections.abc import Iterator
from contextlib import contextmanager

from netbrew.schemas.models import Outcome
from netbrew.schemas.requests import TrainRequest
from netbrew.schemas.runs import Status
from netbrew.storage.runs import new_run_id
from netbrew.storage.workspace import Workspace
from netbrew.tasks.preparation import enrol, index, ingest, prepare, submit
from netbrew.tasks.seam import flow, flow_run_id
from netbrew.tasks.training import evaluate, export, promote, train
from netbrew.training.finishing import outcome_of


@flow("netbrew-brew")
def brew(request: TrainRequest) -> str:
    """Train a model on an archive of labelled images."""
    # A flow run that starts again must find the run that it made before.
    run = (flow_run_id() or new_run_id()).replace("-", "")[-12:]
    submit(request, run)
    prepare_run(run)
    return run


@flow("netbrew-prepare", flow_run_name="prepare {run}")
def prepare_run(run: str) -> None:
    """Turn a run's archives and specs into a plan, and hand it over to training."""
    runs = Workspace().runs
    runs.link_flow_runs(run, prepare=flow_run_id())
    with _recording_failure(run):
        ready = runs.get(run).plan_key is not None
        if not ready:
            data, test = ingest(run, "data"), ingest(run, "test")
            assert data
        while not ready:
            dataset = index(run, data, test)
            ready = enrol(run, prepare(run, dataset), dataset)
    train_model(run)


@flow("netbrew-train", flow_run_name="train {run}")
def train_model(run: str) -> Outcome:
    """Train from the newest checkpoint, and serve the model unless it is worse than the serving one."""
    workspace = Workspace()
    if workspace.runs.get(run).status == Status.COMPLETED:
        return outcome_of(workspace, run)
    workspace.runs.link_flow_runs(run, train=flow_run_id())
    lease = workspace.runs.begin_attempt(run)
    with _recording_failure(run, lease.attempt):
        card = train(lease)
        evaluation = evaluate(lease, card)
        files = export(lease, card, evaluation)
        return promote(lease, card, evaluation, files)


@contextmanager
def _recording_failure(run: str, attempt: int | None = None) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        Workspace().runs.end(run, Status.CANCELLED, attempt=attempt)
        raise
    except Exception as error:
        Workspace().runs.end(run, Status.FAILED, error, attempt)
        raise
