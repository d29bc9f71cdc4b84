"""Who is calling, and what they may reach."""

import base64
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security.utils import get_authorization_scheme_param

from netbrew.schemas.tables import ProjectRow
from netbrew.service.inboxes import is_project_name
from netbrew.service.intake import Intake
from netbrew.service.users import Caller, authenticate
from netbrew.storage.workspace import Workspace


async def _workspace(request: Request) -> Workspace:
    workspace: Workspace = request.app.state.workspace
    return workspace


async def _intake(request: Request) -> Intake:
    intake: Intake = request.app.state.intake
    return intake


TheWorkspace = Annotated[Workspace, Depends(_workspace)]
TheIntake = Annotated[Intake, Depends(_intake)]


def unauthorised() -> HTTPException:
    # SNS sends its credentials only after a Basic challenge.
    challenge = {"WWW-Authenticate": 'Basic realm="netbrew"'}
    return HTTPException(401, "give a token, as `Authorization: Bearer TOKEN` or as Basic's password", challenge)


def token_of(request: Request) -> str:
    """A token alone says whose it is, so Basic's user name is not read."""
    scheme, credentials = get_authorization_scheme_param(request.headers.get("Authorization"))
    if scheme.lower() == "bearer":
        return credentials
    if scheme.lower() == "basic":
        with suppress(ValueError):
            return base64.b64decode(credentials).decode().partition(":")[2]
    raise unauthorised()


def caller(request: Request, workspace: TheWorkspace) -> Caller:
    if user := authenticate(workspace, token_of(request)):
        return user
    raise unauthorised()


TheCaller = Annotated[Caller, Depends(caller)]


def _project(name: str, workspace: TheWorkspace, user: TheCaller) -> ProjectRow:
    project = workspace.projects.find(name) if is_project_name(name) else None
    if project is None or not user.covers(project):  # another's project looks like none
        raise HTTPException(404, f"you have no project {name!r}")
    return project


TheProject = Annotated[ProjectRow, Depends(_project)]
"""The caller's own project, by the route's `{name}`."""
