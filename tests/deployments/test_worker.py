"""How a worker hears of work, and which flow runs it forks. The live tests of the service run them."""

import asyncio
import os
import threading
import time

import pytest
from prefect.settings import PREFECT_API_URL, temporary_settings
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
