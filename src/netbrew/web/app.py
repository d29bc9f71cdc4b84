"""The routes put together, and the one form of their errors."""

import logging
from collections.abc import Mapping

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from netbrew.errors import InputError, NetbrewError, describe_error
from netbrew.service.intake import Intake
from netbrew.storage.faults import is_transient
from netbrew.storage.workspace import Workspace
from netbrew.web import events, runs, uploads
from netbrew.web.access import caller

PREFIX = "/api/v1"
logger = logging.getLogger("netbrew")


def create_app(workspace: Workspace) -> FastAPI:
    # FastAPI's own pages would need no credentials, and load scripts from elsewhere.
    app = FastAPI(title="netbrew", openapi_url=None)
    app.state.workspace, app.state.intake = workspace, Intake(workspace)
    app.include_router(events.router, prefix=PREFIX, dependencies=[Depends(events.sender)])
    for router in (uploads.router, runs.router):
        app.include_router(router, prefix=PREFIX, dependencies=[Depends(caller)])
    for kind in (HTTPException, RequestValidationError, ClientDisconnect, InputError, DBAPIError, Exception):
        app.add_exception_handler(kind, _answer_error)

    @app.get("/health")
    def health() -> dict[str, str]:
        with workspace.database.transaction() as session:
            session.execute(select(1))
        return {"status": "ok"}

    return app


async def _answer_error(request: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return _failure(error.status_code, NetbrewError(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        problem = error.errors()[0]
        return _failure(422, InputError(f"{problem['loc'][-1]}: {problem['msg']}"))
    if isinstance(error, ClientDisconnect):
        return _failure(400, InputError("the body was cut off"))
    if isinstance(error, InputError):
        return _failure(400, error)
    logger.warning("%s %s failed: %s", request.method, request.url.path, describe_error(error)["message"])
    if is_transient(error):
        return _failure(503, NetbrewError("the database or the store is away; try again"), {"Retry-After": "5"})
    return _failure(500, NetbrewError("netbrew failed; the cause is in its log"))


def _failure(status: int, error: NetbrewError, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"error": describe_error(error)}, status, headers)
