"""Decoding on every core.

Small images are bound by the interpreter, so threads do not help, and the work goes to child processes.
"""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TypeVar

import cv2

from netbrew.child_process import Child, ChildEnded
from netbrew.cores import usable_cores
from netbrew.errors import NetbrewError

Job = TypeVar("Job")
Result = TypeVar("Result")

WORTH_PROCESSES_AFTER = 0.1
"""Seconds of work. A job that is done by then never pays for starting them."""


def map_on_all_cores(function: Callable[[Job], Result], jobs: Iterable[Job]) -> Generator[Result, None, None]:
    """`map`, reading only a little ahead. The function must be importable, or a `partial` of one that is."""
    jobs, cores, spent = iter(jobs), usable_cores(), 0.0
    for job in jobs:
        started = time.monotonic()
        result = function(job)
        spent += time.monotonic() - started
        yield result
        if cores > 1 and spent >= WORTH_PROCESSES_AFTER:
            break
    with closing(_Children()) as children:
        yield from map_in_threads(partial(children.call, function), jobs, cores)


def map_in_threads(
    function: Callable[[Job], Result], jobs: Iterable[Job], threads: int
) -> Generator[Result, None, None]:
    """`map` for a function that spends its time outside the interpreter, reading only a little ahead."""
    pool, pending = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for job in jobs:
            pending.append(pool.submit(function, job))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


class _Children:
    """A process for each thread, which feeds it and waits for its answers."""

    def __init__(self) -> None:
        self._children: dict[int, Child] = {}

    def close(self) -> None:
        for child in self._children.values():
            child.close()

    def call(self, function: Callable[[Job], Result], job: Job) -> Result:
        thread = threading.get_ident()
        try:
            if thread not in self._children:
                self._children[thread] = Child(OPENBLAS_NUM_THREADS="1")
                # Once a user's pipes hold 64 MiB, Linux gives each new one of any program only 8 KiB.
                self._children[thread].widen_pipes(min(2**20, max(2**16, 2**23 // usable_cores())))
                self._children[thread].call(_use_one_thread)
            return self._children[thread].call(function, job)
        except ChildEnded as ended:
            raise NetbrewError(f"a process that decodes images ended with status {ended.status}") from ended


def _use_one_thread() -> None:
    cv2.setNumThreads(1)
