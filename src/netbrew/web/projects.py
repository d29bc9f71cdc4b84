"""The caller's projects."""

from typing import Any

from netbrew.schemas.web_requests import NewProject
from netbrew.service import catalog, launching
from netbrew.service.projects import describe_project
from netbrew.web import shapes
from netbrew.web.access import After, Limit, TheCaller, TheProject, TheWorkspace, guarded_router

router = guarded_router("projects")


@router.get("/projects", response_model=shapes.Projects)
def list_projects(workspace: TheWorkspace, user: TheCaller, limit: Limit = 100, after: After = None) -> Any:
    """By name."""
    return catalog.list_projects(workspace, user, limit, after)


@router.post("/projects", status_code=201, response_model=shapes.ProjectDetails)
def create_project(asked: NewProject, workspace: TheWorkspace, user: TheCaller) -> Any:
    """Only `name` is needed: specs can also be uploaded to its inbox."""
    launching.create_project(workspace, user, asked)
    return describe_project(workspace, asked.name)


@router.get("/projects/{name}", response_model=shapes.ProjectDetails)
def show_project(project: TheProject, workspace: TheWorkspace) -> Any:
    return describe_project(workspace, project.name)
