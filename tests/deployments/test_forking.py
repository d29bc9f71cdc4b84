"""The life of a fork. Its functions are the standard library's, so that nothing heavy is imported."""

import asyncio
import multiprocessing.forkserver
import os
import signal
import sys
import tempfile
import time
from functools import partial

import pytest

from netbrew.deployments.forking import fork
from tests.support.services import wait_for
from tests.support.stack import is_alive

_SLEEP = partial(time.sleep, 60)


@pytest.fixture(autouse=True, scope="module")
def _stopping_the_server():
    multiprocessing.set_forkserver_preload(["netbrew.deployments.forking"])
    yield
    multiprocessing.forkserver._forkserver._stop()


async def status_of(function, folder, **environment):
    return await (await fork(function, environment, str(folder))).status()


def test_forks_side_by_side_give_their_own_statuses_and_leave_nothing_open(tmp_path):
    async def run(count):
        return await asyncio.gather(*(status_of(partial(sys.exit, n), tmp_path) for n in range(count)))

    asyncio.run(run(1))
    before = len(os.listdir("/proc/self/fd"))

    assert asyncio.run(run(4)) == [0, 1, 2, 3]
    assert len(os.listdir("/proc/self/fd")) <= before


def test_a_fork_has_its_environment_and_keeps_its_files_in_its_folder(tmp_path):
    (folder := tmp_path / "own").mkdir()

    assert asyncio.run(status_of(partial(os.system, "touch $NAME"), folder, NAME="given")) == 0
    assert asyncio.run(status_of(partial(tempfile.mkstemp, ".left"), folder)) == 0
    assert sorted(file.suffix or file.name for file in folder.iterdir()) == [".left", "given"]


def test_a_fork_that_dies_before_its_work_has_not_started(tmp_path):
    with pytest.raises(OSError, match="ended as it started"):
        asyncio.run(status_of(_SLEEP, tmp_path / "missing"))


def test_a_start_that_is_cancelled_does_no_work(tmp_path):
    async def cancel():
        starting = asyncio.create_task(fork(partial(os.mkdir, tmp_path / "worked"), {}, str(tmp_path)))
        await asyncio.sleep(0)
        wait_for(multiprocessing.active_children, "the fork", pause=0.01)
        starting.cancel()

    asyncio.run(cancel())
    wait_for(lambda: not multiprocessing.active_children(), "the fork to end", pause=0.01)

    assert not (tmp_path / "worked").exists()


def test_a_fork_is_still_waited_for_and_killed_after_the_process_that_it_was_forked_from_has_died(tmp_path):
    async def run():
        ending, stopped = [await fork(_SLEEP, {}, str(tmp_path)) for _ in range(2)]
        waits = [asyncio.create_task(each.status()) for each in (ending, stopped)]
        os.kill(multiprocessing.forkserver._forkserver._forkserver_pid, signal.SIGKILL)
        assert not (await asyncio.wait(waits, timeout=0.5))[0]
        os.kill(ending.pid, signal.SIGKILL)
        assert await waits[0] == 255
        assert await status_of(partial(sys.exit, 3), tmp_path) == 3
        assert is_alive(stopped.pid)
        return stopped.pid

    pid = asyncio.run(run())  # which cancels the other wait
    wait_for(lambda: not is_alive(pid), "the fork to be killed", pause=0.01)
