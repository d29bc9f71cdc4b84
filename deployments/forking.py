"""Flow runs as forks of a process that has done their imports, which spares each some seconds.

That process has no threads, no connections and no TensorFlow, so a fork of it is as good as a new one.
"""

import asyncio
import multiprocessing.forkserver
import os
import runpy
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.process import BaseProcess

_IMPORTS = [
    *("netbrew.cli", "netbrew.flows.training", "netbrew.flows.upkeep", "netbrew.backends.onnx.runtime", __name__),
    *("prefect.flow_engine", "psycopg", "s3fs"),
]
_STOP_SECONDS = 5


def warm_up() -> None:
    """Begin the imports, without waiting for them."""
    os.environ["PYTHONSAFEPATH"] = "1"  # or it would look for modules in the current folder first
    multiprocessing.set_forkserver_preload(_IMPORTS)
    with suppress(OSError):  # `fork_engine` will meet it again
        multiprocessing.forkserver.ensure_running()


async def fork_engine(environment: Mapping[str, str], folder: str) -> BaseProcess:
    """As `python -m prefect.engine`, with its output dropped. Raises OSError if it cannot be started."""
    process = multiprocessing.get_context("forkserver").Process(target=_engine, args=(dict(environment), folder))
    try:
        await asyncio.to_thread(process.start)
    except EOFError as error:
        raise OSError("the process to fork has ended") from error
    return process


async def status_of(process: BaseProcess) -> int:
    """Wait for its end. Cancelling the wait ends it."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(process.sentinel, ended.set)
    try:
        await ended.wait()
    finally:
        loop.remove_reader(process.sentinel)
        if not ended.is_set():
            process.terminate()
            process.join(_STOP_SECONDS)
            process.kill()
    process.join()
    assert process.exitcode is not None
    return process.exitcode


def _engine(environment: dict[str, str], folder: str) -> None:
    with open(os.devnull, "wb") as nowhere:  # a flow that writes to its worker's pipe dies with the worker
        for stream in (1, 2):
            os.dup2(nowhere.fileno(), stream)
    os.environ.update(environment)
    os.chdir(folder)
    del sys.argv[1:]
    runpy.run_module("prefect.engine", run_name="__main__")
