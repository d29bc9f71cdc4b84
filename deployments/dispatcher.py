"""The loops beside the HTTP API. All their state is in the database, so any number may run, and any may die."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx
from prefect.exceptions import ObjectNotFound

from netbrew.deployments.definitions import apply_schedules, project_schedules
from netbrew.deployments.reconciling import Reconciler
from netbrew.errors import describe_error
from netbrew.service.cleanup import finish_freeing
from netbrew.service.disk_use import measure_those_waiting
from netbrew.service.inbox.intake import NOTICED, RUN_IS_DUE, Intake
from netbrew.service.notify.delivery import deliver_due, forget_old
from netbrew.service.notify.disks import warn_of_full_disks
from netbrew.storage.faults import is_transient
from netbrew.storage.workspace import Workspace
from netbrew.tasks.seam import is_tracked
from netbrew.tasks.server import connect
from netbrew.tuning.advance import advance_pooled

_MEASURE_SECONDS, _FREE_SECONDS = 30, 120

logger = logging.getLogger("netbrew")


@contextmanager
def dispatching(workspace: Workspace) -> Iterator[None]:
    stop = threading.Event()
    loops: list[_Loop] = [_TakingIn("taking in uploads", workspace, stop)]
    loops += [_Notifying("sending notifications", workspace, stop), _Measuring("watching the disks", workspace, stop)]
    loops.append(_Freeing("freeing the space of what was deleted", workspace, stop))
    if is_tracked():
        loops += [_Dispatching("dispatching to Prefect", workspace, stop), _Tuning("moving sweeps on", workspace, stop)]
    else:
        logger.warning("PREFECT_API_URL is not set, so uploads are queued and none is trained")
    for loop in loops:
        loop.start()
    try:
        yield
    finally:
        for event in (stop, NOTICED, RUN_IS_DUE):
            event.set()
        for loop in loops:
            loop.join(timeout=5)


class _Loop(threading.Thread):
    def __init__(self, name: str, workspace: Workspace, stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self._workspace, self._stopping = workspace, stop

    def _repeat(self, step: Callable[[], None], seconds: float = 0, sooner: threading.Event | None = None) -> None:
        """Every so many `seconds`, or every poll, until the stop, whatever goes wrong. An outage is logged once."""
        trouble, was_woken, seconds = None, False, seconds or self._workspace.settings.poll_seconds
        while not self._stopping.is_set():
            if sooner:
                sooner.clear()
            try:
                step()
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
            # It is not woken twice in a row, or a flood would leave no time for the API.
            was_woken = (sooner if sooner and not (trouble or was_woken) else self._stopping).wait(seconds)


class _TakingIn(_Loop):
    _scanned_at = -math.inf

    def run(self) -> None:
        intake = Intake(self._workspace)
        self._repeat(lambda: self._take_in(intake), sooner=NOTICED)

    def _take_in(self, intake: Intake) -> None:
        intake.follow_notices()
        # A folder announces nothing, and is cheap to list.
        scan_seconds = self._workspace.settings.sweep_seconds or (1 if intake.inboxes.is_folder else 60)
        if time.monotonic() - self._scanned_at >= scan_seconds:
            began = time.monotonic()
            intake.scan_all()
            self._workspace.clear_cache_after_erasure()
            # An inbox of very many files is listed less often, so that scans take a tenth of the time at most.
            self._scanned_at = time.monotonic() + min(9 * (time.monotonic() - began), 30)


class _Notifying(_Loop):
    def run(self) -> None:
        self._repeat(self._notify)

    def _notify(self) -> None:
        while deliver_due(self._workspace) and not self._stopping.is_set():
            pass


class _Measuring(_Loop):
    def run(self) -> None:
        self._repeat(self._measure, _MEASURE_SECONDS)

    def _measure(self) -> None:
        warn_of_full_disks(self._workspace)
        forget_old(self._workspace)
        measure_those_waiting(self._workspace)


class _Freeing(_Loop):
    def run(self) -> None:
        self._repeat(lambda: finish_freeing(self._workspace), _FREE_SECONDS)


class _Tuning(_Loop):
    def run(self) -> None:
        self._repeat(lambda: advance_pooled(self._workspace))


class _Dispatching(_Loop):
    _schedules: dict[str, str] | None = None
    _database_up_since, _mended_at = math.inf, -math.inf

    def run(self) -> None:
        with connect() as client:
            reconciler = Reconciler(self._workspace, client)
            self._repeat(lambda: self._dispatch(reconciler), sooner=RUN_IS_DUE)

    def _dispatch(self, reconciler: Reconciler) -> None:
        workspace, lease = self._workspace, self._workspace.settings.lease_seconds
        since, self._database_up_since = self._database_up_since, math.inf
        schedules = project_schedules(workspace)
        self._database_up_since = min(since, time.monotonic())
        trust_silence = time.monotonic() - self._database_up_since > lease
        if trust_silence:
            workspace.runs.fail_abandoned(lease)
        trouble = reconciler.reconcile(trust_silence)
        if trust_silence and time.monotonic() - self._mended_at > lease:
            reconciler.mend_strays()
            self._mended_at = time.monotonic()
        if schedules != self._schedules:
            apply_schedules(schedules)
            self._schedules = schedules
        if trouble:
            raise trouble
