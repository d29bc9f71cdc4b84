"""How a worker hears of work, which flow runs it forks and how it ends them. The live tests of the service run them."""

import asyncio
import os
import threading
import time
from types import SimpleNamespace
from unittest.mock import AsyncMock
from uuid import uuid4

import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings
from prefect.states import Cancelled, Cancelling, Completed
from prefect.workers.process import ProcessJobConfiguration

from netbrew.deployments import dispatcher, worker
from netbrew.storage.workspace import Workspace
from tests.support.services import PATIENCE, wait_for


@pytest.mark.parametrize(
    ("variables", "is_forked"),
    [
        ({}, True),
        ({"env": {"PREFECT__FLOW_RUN_ID": "1"}}, True),
        ({"env": {"OMP_NUM_THREADS": "77"}}, False),
        ({"env": {"PREFECT_LOGGING_LEVEL": "DEBUG"}}, False),
        ({"command": "nice python -m prefect.engine"}, False),
        ({"stream_output": True}, False),
        ({"working_dir": "."}, False),
    ],
)
def test_a_flow_run_with_job_variables_gets_a_new_process(variables, is_forked):
    given = {"command": worker.ENGINE, "stream_output": False} | variables
    given["env"] = os.environ | given.get("env", {})

    assert worker._is_usual(ProcessJobConfiguration(**given)) == is_forked


def test_a_worker_asks_for_work_when_the_server_schedules_some(prefect_server):
    flow = prefect_server.call("POST", "/flows/", {"name": "heard of"})["id"]

    async def listen():
        class Asking:
            asked = asyncio.Event()

            async def take_work(self):
                self.asked.set()

        listening = asyncio.create_task(worker._listen_for_work([Asking()]))
        await asyncio.sleep(1)  # the server first repeats the last minute's events
        Asking.asked.clear()
        prefect_server.call("POST", "/flow_runs/", {"flow_id": flow, "state": {"type": "SCHEDULED"}})
        await asyncio.wait_for(Asking.asked.wait(), PATIENCE)
        listening.cancel()

    with temporary_settings({PREFECT_API_URL: prefect_server.api}):
        asyncio.run(listen())


def test_a_worker_that_cannot_listen_says_so_once(monkeypatch, caplog):
    tries = []

    def refuse(*_, **__):
        tries.append(1)
        raise OSError("no WebSocket")

    async def listen():
        listening = asyncio.create_task(worker._listen_for_work([]))
        while len(tries) < 3:
            await asyncio.sleep(0)
        listening.cancel()

    monkeypatch.setattr(worker, "get_events_subscriber", refuse)
    monkeypatch.setattr(worker, "_WATCH_SECONDS", 0)
    asyncio.run(listen())

    assert sum("no WebSocket" in message for message in caplog.messages) == 1


@pytest.mark.parametrize(
    ("state", "status", "reported", "is_ended_here"),
    [
        (Cancelling, 0, 0, True),
        (Cancelling, -9, 0, True),
        (Cancelled, -9, 0, False),
        (Completed, 0, 0, False),
        (Completed, 1, 1, False),
    ],
)
def test_a_forked_flow_run_runs_once_and_a_cancelled_one_ends_so_however_it_exits(
    state, status, reported, is_ended_here, monkeypatch
):
    monkeypatch.setattr(
        worker, "_run_forked", AsyncMock(return_value=worker.ProcessWorkerResult(identifier="1", status_code=status))
    )
    monkeypatch.setattr(worker.ProcessWorker, "run", AsyncMock(side_effect=AssertionError("it ran a second time")))
    monkeypatch.setattr(worker._Worker, "client", client := AsyncMock())
    client.read_flow_run.return_value = flow_run = SimpleNamespace(id=uuid4(), state=state(message="why"))
    configuration = ProcessJobConfiguration(command=worker.ENGINE, stream_output=False)

    assert asyncio.run(worker._Worker(worker.CPU_POOL).run(flow_run, configuration)).status_code == reported
    written = [(call.args[1].name, call.args[1].message) for call in client.set_flow_run_state.call_args_list]
    assert written == [("Cancelled", "why")] * is_ended_here


def test_a_loop_of_the_dispatcher_is_woken_early_but_not_twice_in_a_row():
    stop, sooner, rounds = threading.Event(), threading.Event(), []
    loop = dispatcher._Loop("counting", Workspace(), stop)
    (thread := threading.Thread(target=loop._repeat, args=(lambda: rounds.append(1), 3600, sooner))).start()
    try:
        wait_for(lambda: len(rounds) == 1, "the first round", pause=0.01)
        sooner.set()
        wait_for(lambda: len(rounds) == 2, "the early round", pause=0.01)
        sooner.set()
        time.sleep(0.2)
        assert len(rounds) == 2
    finally:
        stop.set()
        sooner.set()
        thread.join()
