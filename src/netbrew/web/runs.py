"""The caller's runs."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query

from netbrew.schemas.requests import PROJECT_NAME
from netbrew.schemas.tables import RunRow
from netbrew.service.users import Caller
from netbrew.storage.workspace import Workspace
from netbrew.training.summaries import describe_run, summarise_runs
from netbrew.web.access import TheCaller, TheWorkspace

router = APIRouter()


@router.get("/runs")
def list_runs(
    workspace: TheWorkspace,
    user: TheCaller,
    project: Annotated[str | None, Query(pattern=f"^{PROJECT_NAME}$")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 100,
    after: str | None = None,
) -> dict[str, Any]:
    """Newest first. `next`, given as `after`, fetches the following page."""
    owner, last = None if user.is_operator else user.name, _own_run(workspace, user, after) if after else None
    runs = workspace.runs.newest(project, limit + 1, owner=owner, after=last)
    return {"runs": summarise_runs(workspace, runs[:limit]), "next": runs[limit - 1].id if runs[limit:] else None}


@router.get("/runs/{run}")
def show_run(run: str, workspace: TheWorkspace, user: TheCaller) -> dict[str, Any]:
    return describe_run(workspace, _own_run(workspace, user, run).id)


def _own_run(workspace: Workspace, user: Caller, run_id: str) -> RunRow:
    run = workspace.runs.find(run_id) if run_id.isalnum() else None
    if run is None or not user.covers(workspace.projects.find(run.project)):
        raise HTTPException(404, f"you have no run {run_id!r}")
    return run
