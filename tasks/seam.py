"""Real Prefect flows and tasks, which become plain calls when there is no Prefect server.

Prefect would otherwise start a temporary server, which costs some 17 s a run and loses records.
"""

import logging
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow, Task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.logging.handlers import APILogHandler
from prefect.states import State

from netbrew.storage.faults import is_transient

P = ParamSpec("P")
R = TypeVar("R")


def is_tracked() -> bool:
    return bool(os.environ.get("PREFECT_API_URL"))


def flow_run_id() -> str | None:
    context = FlowRunContext.get()
    return str(context.flow_run.id) if context and context.flow_run else None


class _ForwardToPrefect(APILogHandler):
    def emit(self, record: logging.LogRecord) -> None:
        if flow_run_id():
            super().emit(record)


logging.getLogger("netbrew").addHandler(_ForwardToPrefect())
logging.getLogger("netbrew").setLevel(logging.INFO)


class _Task(Task[P, R]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs) if is_tracked() else self.fn(*args, **kwargs)


class _Flow(Flow[P, R]):
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **kwargs) if is_tracked() else self.fn(*args, **kwargs)


def _failed_in_passing(task: object, task_run: object, state: State[Any]) -> bool:
    return isinstance(state.data, BaseException) and is_transient(state.data)


def task(function: Callable[P, R]) -> Callable[P, R]:
    """A task that is retried after a passing fault, and never after wrong input. Our store is its cache."""
    return _Task(
        function,
        cache_policy=NO_CACHE,
        retries=4,
        retry_delay_seconds=[1, 5, 15, 60],
        retry_condition_fn=_failed_in_passing,
    )


def flow(name: str, **options: Any) -> Callable[[Callable[P, R]], Flow[P, R]]:
    return lambda function: _Flow(function, name=name, **options)
