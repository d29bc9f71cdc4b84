"""Prefect's process worker, made to start runs at once, to outlast its server and to hand them back when stopped."""

import asyncio
import logging
import os
import signal
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Any
from uuid import UUID

import httpx
from prefect.client.schemas.objects import FlowRun, State, StateType
from prefect.events.clients import get_events_subscriber
from prefect.events.filters import EventFilter, EventNameFilter
from prefect.exceptions import ObjectNotFound
from prefect.settings import PREFECT_WORKER_QUERY_SECONDS, get_current_settings, temporary_settings
from prefect.states import Cancelled, Crashed
from prefect.utilities.processutils import command_to_string
from prefect.workers.process import ProcessJobConfiguration, ProcessWorker, ProcessWorkerResult
from sqlalchemy.exc import SQLAlchemyError

from netbrew import memory
from netbrew.cores import usable_cores
from netbrew.deployments.forking import fork, run_engine, warm_up
from netbrew.errors import describe_error
from netbrew.flows.training import run_of
from netbrew.gpus import hiding_gpus, visible_gpus
from netbrew.schemas.runs import Status
from netbrew.settings import Settings
from netbrew.storage.workspace import Workspace
from netbrew.tasks.server import CPU_POOL, GPU_POOL, connect, unless_down
from netbrew.training.memory_needs import ran_out
from netbrew.training.self_test.devices import require_sound_gpus

INTERRUPTED = "Interrupted"
"""The name of a crashed state that is no fault of the run's."""
GIVEN_UP = "its process gave no sign of life"
"""How the message of a crashed state begins when its process, if there still is one, is to be killed."""
ENGINE = "python -m prefect.engine"
"""The pools' command. Prefect's default starts two more interpreters."""
_WATCH_SECONDS, _BETWEEN_ASKS_SECONDS = 5, 0.2
_CANCELLED = (StateType.CANCELLING, StateType.CANCELLED)

logger = logging.getLogger("netbrew")


def _worker_name(pid: int) -> str:
    return f"{socket.gethostname()} {pid}"


def are_at_work(pid: int) -> bool:
    """Whether the server has heard from this process of this machine, on both pools."""
    with connect(retries=5) as client:
        pools = [client.read_workers_for_work_pool(pool) for pool in (CPU_POOL, GPU_POOL)]
    return all(_worker_name(pid) in (worker.name for worker in workers) for workers in pools)


def fail_if_out_of_memory(flow_run: FlowRun, status: int, kills_before: int) -> None:
    """A process that the kernel has killed for its memory cannot say so, and its run would be queued again."""
    if memory.was_oom_killed(status, kills_before):
        workspace = Workspace()
        run = workspace.runs.find(str(flow_run.parameters.get("run") or run_of(str(flow_run.id))))
        if run and run.flow_run == str(flow_run.id):
            workspace.runs.end(run.id, Status.FAILED, ran_out(workspace, run.id))


class _Started:
    """A task status that notes the id of the process that has started."""

    def __init__(self, status: Any) -> None:
        self._status = status
        self.pid: int | None = None

    def started(self, value: int | None = None) -> None:
        self.pid = value
        if self._status:
            self._status.started(value)


def _is_usual(configuration: ProcessJobConfiguration) -> bool:
    """Whether no job variable asks for what a fork cannot give, such as a setting that is read on import."""
    own = os.environ | get_current_settings().to_environment_variables(exclude_unset=True)
    is_same = all(
        own.get(name) == value for name, value in configuration.env.items() if not name.startswith("PREFECT__")
    )
    return (
        is_same and configuration.command == ENGINE and not (configuration.stream_output or configuration.working_dir)
    )


async def _run_forked(configuration: ProcessJobConfiguration, status: _Started) -> ProcessWorkerResult | None:
    """None if it could not be started so, as when a cleaner of /tmp has removed the socket that it takes."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        try:
            process = await fork(run_engine, {name: value or "" for name, value in configuration.env.items()}, folder)
        except OSError as error:
            logger.warning("the flow run starts slowly, since it cannot be forked: %s", error)
            return None
        status.started(process.pid)
        return ProcessWorkerResult(status_code=await process.status(), identifier=str(process.pid))


class _Worker(ProcessWorker):
    def __init__(self, pool: str) -> None:
        slots = max(len(visible_gpus()), 1) if pool == GPU_POOL else max(usable_cores() // 2, 2)
        name = _worker_name(os.getpid())
        super().__init__(pool, name=name, limit=slots, prefetch_seconds=0, create_pool_if_not_found=False)
        self.flow_runs: set[UUID] = set()
        self._environment = {} if pool == GPU_POOL else hiding_gpus()
        self._taking = asyncio.Lock()

    @classmethod
    def __dispatch_key__(cls) -> str:
        return "netbrew"  # leaves Prefect's own in its registry

    async def run(
        self, flow_run: FlowRun, configuration: ProcessJobConfiguration, task_status: Any = None
    ) -> ProcessWorkerResult:
        is_usual = _is_usual(configuration)
        if configuration.command and configuration.command.startswith("python "):  # ours, whatever PATH has
            configuration.command = command_to_string([sys.executable]) + configuration.command.removeprefix("python")
        configuration.env |= self._environment
        self.flow_runs.add(flow_run.id)
        process, kills = _Started(task_status), memory.oom_kills()
        watching = asyncio.create_task(self._kill_if_unwanted(flow_run.id, process))
        try:
            result = await _run_forked(configuration, process) if is_usual else None
            if result is None:  # a result is false if its process failed
                result = await super().run(flow_run, configuration, process)
        finally:
            watching.cancel()
        self.flow_runs.discard(flow_run.id)
        await asyncio.to_thread(fail_if_out_of_memory, flow_run, result.status_code, kills)
        if await self._end_if_cancelled(flow_run.id):
            return ProcessWorkerResult(status_code=0, identifier=result.identifier)  # or it would count as crashed
        return result

    async def _end_if_cancelled(self, flow_run: UUID) -> bool:
        """The engine leaves a flow run Cancelling, in which it holds its slot on the pool, and may exit with 0."""
        with suppress(httpx.HTTPError, ObjectNotFound):
            state = (await self.client.read_flow_run(flow_run)).state
            if state and state.is_cancelling():
                await self.client.set_flow_run_state(flow_run, Cancelled(message=state.message), force=True)
            return bool(state and state.type in _CANCELLED)
        return False

    async def _kill_if_unwanted(self, flow_run: UUID, process: _Started) -> None:
        """A frozen process would keep its slot here, and its GPU, from the attempt that follows it.

        One that is cancelled has until the next look to store a checkpoint and end by itself.
        """
        was_cancelling = False
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            with suppress(httpx.HTTPError, ObjectNotFound, ProcessLookupError):
                if not (state := (await self.client.read_flow_run(flow_run)).state):
                    continue
                is_given_up = state.is_crashed() and (state.message or "").startswith(GIVEN_UP)
                if process.pid and (is_given_up or (was_cancelling and state.type in _CANCELLED)):
                    os.kill(process.pid, signal.SIGKILL)
                    return
                was_cancelling = state.type in _CANCELLED

    # After some failures in a row Prefect's worker gives up, and takes its flow runs with it.
    async def get_and_submit_flow_runs(self) -> list[FlowRun]:
        with suppress(SQLAlchemyError):  # an idle machine, too, must drop erased images from its cache
            await asyncio.to_thread(Workspace)
        return await self.take_work()

    async def take_work(self) -> list[FlowRun]:
        async with self._taking:
            with suppress(httpx.HTTPError):
                return await super().get_and_submit_flow_runs()
        return []

    async def sync_with_backend(self) -> None:
        with unless_down("the worker's heartbeat"):
            await super().sync_with_backend()


def run_workers(settings: Settings, pools: Sequence[str]) -> None:
    """Until SIGTERM or SIGINT."""
    with connect():
        pass  # says so if no server is named
    if GPU_POOL in pools:
        require_sound_gpus()
    # A flow run starts in a folder of its own, where a relative path would mean another place.
    places = {"HOME": settings.home, "STORE_URL": settings.store_url, "INBOX_URL": settings.inbox_url}
    os.environ.update({f"NETBREW_{name}": str(place) for name, place in places.items() if place})
    warm_up()
    workers = [_Worker(pool) for pool in pools]
    try:
        with temporary_settings(set_defaults={PREFECT_WORKER_QUERY_SECONDS: settings.poll_seconds}):
            asyncio.run(_work(workers))
    finally:
        _hand_back([flow_run for worker in workers for flow_run in worker.flow_runs])


async def _work(workers: Sequence[_Worker]) -> None:
    async def run_all() -> None:
        async with asyncio.TaskGroup() as group:
            for worker in workers:
                group.create_task(worker.start(printer=logger.info))
            group.create_task(_listen_for_work(workers))

    working = asyncio.create_task(run_all())
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, lambda: working.cancelling() or working.cancel())
    with suppress(asyncio.CancelledError):
        await working


async def _listen_for_work(workers: Sequence[_Worker]) -> None:
    """Ask for work as soon as the server has any. The polls make up for whatever is missed."""
    scheduled, news = EventFilter(event=EventNameFilter(name=["prefect.flow-run.Scheduled"])), asyncio.Event()

    async def take() -> None:  # once for a whole burst, such as a schedule's next runs
        while await news.wait():
            news.clear()
            for worker in workers:
                with suppress(Exception):  # the poll will meet it too
                    await worker.take_work()
            await asyncio.sleep(_BETWEEN_ASKS_SECONDS)

    async with asyncio.TaskGroup() as group:
        group.create_task(take())
        has_warned = False
        while True:
            try:
                async with get_events_subscriber(scheduled, reconnection_attempts=0) as events:
                    has_warned = False
                    async for _ in events:
                        news.set()
            except Exception as error:  # noqa: BLE001 (the server is down, or a proxy passes no WebSocket)
                if not has_warned:
                    cause = describe_error(error)["message"]
                    logger.warning("the worker only polls for work until it hears Prefect's events: %s", cause)
                has_warned = True
            await asyncio.sleep(_WATCH_SECONDS)


def _hand_back(flow_runs: Sequence[UUID]) -> None:
    """Their processes ended with the worker. Left as Running, they would hold their slots until the lease ran out."""
    for flow_run_id in flow_runs:
        with unless_down("an interrupted flow run"), connect(retries=2) as client:
            state = client.read_flow_run(flow_run_id).state_type
            if state in (StateType.PENDING, StateType.RUNNING, StateType.CRASHED):
                stopped: State[Any] = Crashed(name=INTERRUPTED, message="its worker was stopped")
                client.set_flow_run_state(flow_run_id, stopped, force=True)
