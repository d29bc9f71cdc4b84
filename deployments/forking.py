"""Flow runs as forks of a process that has done their imports, which spares each some seconds.

That process has no connections, no TensorFlow and no threads but OpenBLAS's, which stop for a fork.
"""

import asyncio
import multiprocessing.forkserver
import os
import runpy
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

_IMPORTS = [
    *("netbrew.cli", "netbrew.flows.training", "netbrew.flows.upkeep", "netbrew.backends.onnx.runtime", __name__),
    *("prefect.flow_engine", "psycopg", "s3fs"),
]
# `start` collects the statuses of ended processes, as `join` does. Whichever came second would read 255.
_one_at_a_time = ThreadPoolExecutor(1, "forking")


def warm_up() -> None:
    """Begin the imports, without waiting for them."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would look for modules in the current folder first
    multiprocessing.set_forkserver_preload(_IMPORTS)
    with suppress(OSError):  # `fork` will meet it again
        multiprocessing.forkserver.ensure_running()


@dataclass(frozen=True)
class Fork:
    pid: int
    _process: BaseProcess
    _line: Connection
    """The fork holds its other end for as long as it lives."""

    async def status(self) -> int:
        """Wait for its end. Cancelling the wait kills it.

        It outlives the process that it was forked from. Its status is then lost, and counts as 255.
        """
        with self._line:
            try:
                await _readable(self._process.sentinel)
                await _readable(self._line.fileno())
            except asyncio.CancelledError:
                with suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGKILL)
                raise
        await asyncio.wrap_future(_one_at_a_time.submit(self._process.join))
        assert self._process.exitcode is not None
        return self._process.exitcode


async def fork(function: Callable[[], object], environment: Mapping[str, str], folder: str) -> Fork:
    """Call the function in that folder, with its output dropped. Raises OSError if it cannot be started.

    The fork waits for a word from here, so it does nothing if this is cancelled, or this process dies, meanwhile.
    """
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("forkserver").Process(target=_in_fork, args=(function, folder, theirs))

    def start() -> None:
        with theirs:
            process.start()

    with ExitStack() as on_failure:
        on_failure.enter_context(ours)
        try:
            await asyncio.wrap_future(_one_at_a_time.submit(start))
            await _readable(ours.fileno())
            pid = ours.recv()
        except EOFError as error:
            raise OSError("the fork, or the process to fork, ended as it started") from error
        ours.send(dict(environment))
        on_failure.pop_all()
    return Fork(pid, process, ours)


def run_engine() -> None:
    """As `python -m prefect.engine`."""
    del sys.argv[1:]
    runpy.run_module("prefect.engine", run_name="__main__")


async def _readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


def _in_fork(function: Callable[[], object], folder: str, line: Connection) -> None:
    with open(os.devnull, "wb") as nowhere:  # a flow that writes to its worker's pipe dies with the worker
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    os.chdir(folder)
    tempfile.tempdir = folder  # a fork may run no `atexit`, by which TensorFlow removes its temporary files
    os.set_inheritable(line.fileno(), False)
    line.send(os.getpid())
    os.environ.update(line.recv())
    function()
