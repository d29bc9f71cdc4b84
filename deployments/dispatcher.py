"""The loops beside the HTTP API. All their state is in the database, so any number may run, and any may die."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import httpx
from prefect.exceptions import ObjectNotFound

from netbrew.deployments.definitions import apply_schedules, project_schedules
from netbrew.deployments.reconciling import Reconciler
from netbrew.errors import describe_error
from netbrew.service.intake import Intake
from netbrew.storage.faults import is_transient
from netbrew.storage.workspace import Workspace
from netbrew.tasks.seam import is_tracked
from netbrew.tasks.server import connect

logger = logging.getLogger("netbrew")


@contextmanager
def dispatching(workspace: Workspace) -> Iterator[None]:
    stop = threading.Event()
    loops = [_Loop("taking in uploads", _TakingIn(workspace), workspace, stop)]
    if is_tracked():
        loops.append(_Loop("dispatching to Prefect", _Dispatching(workspace), workspace, stop))
    else:
        logger.warning("PREFECT_API_URL is not set, so uploads are queued and none is trained")
    try:
        yield
    finally:
        stop.set()
        for loop in loops:
            loop.join(timeout=5)


class _Loop(threading.Thread):
    def __init__(self, name: str, step: Callable[[], None], workspace: Workspace, stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._step, self._pause, self._stopping = step, workspace.settings.poll_seconds, stop
        self.start()

    def run(self) -> None:
        trouble = None
        while not self._stopping.is_set():
            try:
                self._step()
            except Exception as error:
                if type(error) is not trouble:
                    is_outage = is_transient(error) or isinstance(error, httpx.HTTPError | ObjectNotFound)
                    advice = "; has `netbrew deploy` run?" if isinstance(error, ObjectNotFound) else ""
                    message = describe_error(error)["message"]
                    logger.warning("%s is held up: %s%s", self.name, message, advice, exc_info=not is_outage)
                trouble = type(error)
            else:
                if trouble:
                    logger.info("%s goes on", self.name)
                trouble = None
            self._stopping.wait(self._pause)


class _TakingIn:
    def __init__(self, workspace: Workspace) -> None:
        self._intake, self._swept_at = Intake(workspace), -math.inf
        # A folder announces nothing, and is cheap to list.
        self._sweep_seconds = workspace.settings.sweep_seconds or (1 if self._intake.inboxes.is_folder else 60)

    def __call__(self) -> None:
        self._intake.follow_notices()
        if time.monotonic() - self._swept_at >= self._sweep_seconds:
            self._intake.sweep()
            self._swept_at = time.monotonic()


class _Dispatching:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._connection = ExitStack()
        self._reconciler: Reconciler | None = None
        self._schedules: dict[str, str] | None = None
        self._sound_since, self._mended_at = math.inf, -math.inf

    def __call__(self) -> None:
        workspace, lease = self._workspace, self._workspace.settings.lease_seconds
        since, self._sound_since = min(self._sound_since, time.monotonic()), math.inf
        trust_silence = time.monotonic() - since > lease
        if trust_silence:
            workspace.runs.fail_abandoned(lease)
        self._reconciler = self._reconciler or Reconciler(workspace, self._connection.enter_context(connect()))
        self._reconciler.reconcile(trust_silence)
        self._sound_since = since
        if trust_silence and time.monotonic() - self._mended_at > lease:
            self._reconciler.mend_strays()
            self._mended_at = time.monotonic()
        if (schedules := project_schedules(workspace)) != self._schedules:
            apply_schedules(schedules)
            self._schedules = schedules
