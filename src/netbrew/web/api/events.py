"""Bucket notifications."""

import logging
from functools import partial
from typing import Any

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from netbrew.errors import InputError
from netbrew.service.auth.users import Caller, is_events_token
from netbrew.service.inbox import notifications
from netbrew.service.inbox.files import Inboxes
from netbrew.service.inbox.intake import notice_event
from netbrew.storage.blobs import write_atomically
from netbrew.storage.workspace import Workspace
from netbrew.web.access import GuardedRoute, TheCaller, TheIntake, TheWorkspace, credentials_of
from netbrew.web.api import responses
from netbrew.web.bodies import whole

MAX_BYTES = 8 * 2**20  # SeaweedFS lists every chunk of an object: some 3 MiB for 100 GiB
MAX_INBOXES = 100
_WORTH_A_THREAD = 2**14  # bytes
_BUCKET = Caller("the bucket", is_operator=True)

logger = logging.getLogger("netbrew")


class _EventsRoute(GuardedRoute):
    async def caller(self, request: Request) -> Caller:
        if is_events_token(request.app.state.workspace, credentials_of(request)[1]):
            return _BUCKET
        return await super().caller(request)


router = APIRouter(route_class=_EventsRoute, tags=["projects"])
_ANY_JSON: dict[str, Any] = {"requestBody": {"required": True, "content": {"application/json": {"schema": {}}}}}


@router.post("/events", status_code=202, response_model=responses.Accepted, openapi_extra=_ANY_JSON)
async def take_event(request: Request, workspace: TheWorkspace, intake: TheIntake, user: TheCaller) -> Any:
    """Take a notification from S3, SNS, EventBridge, MinIO or SeaweedFS."""
    body = await whole(request, MAX_BYTES)
    read = partial(_projects_named, workspace, intake.inboxes, user, body)
    projects = read() if len(body) < _WORTH_A_THREAD else await run_in_threadpool(read)
    owner = None if user.is_operator else user.name
    covered = {name for name in set(projects) if await notice_event(workspace, name, owner)}
    return {"accepted": sum(project in covered for project in projects)}


def _projects_named(workspace: Workspace, inboxes: Inboxes, user: Caller, body: bytes) -> list[str]:
    message = notifications.parse(body)
    if notifications.is_subscription(message) and user.is_operator:
        # Its URL is the sender's to choose, so it is never opened from here.
        kept = workspace.settings.home / "sns-subscription.json"
        write_atomically(kept, body)
        logger.warning("SNS asks for a subscription to be confirmed; its TopicArn and Token are in %s", kept)
    projects = [project for path in notifications.announced_paths(message) if (project := inboxes.project_of(path))]
    if len(set(projects)) > MAX_INBOXES:
        raise InputError(f"a notification may name {MAX_INBOXES} inboxes at most")
    return projects
