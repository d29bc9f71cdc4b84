"""Calls functions in a new Python process, which ends when its parent closes it or dies.

`multiprocessing` would either fork a process that has TensorFlow's threads, or run the user's script again.
"""

import fcntl
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import IO, Any, TypeVar

from netbrew.errors import NetbrewError

T = TypeVar("T")


class ChildEnded(NetbrewError):
    def __init__(self, status: int) -> None:
        super().__init__(f"a child process ended with status {status}")
        self.status = status


class Child:
    """Functions, arguments and results are pickled, so a function must be importable."""

    def __init__(self, **environment: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))} | environment,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )
        self._messages: queue.SimpleQueue[tuple[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def widen_pipes(self, size: int) -> None:
        """To so many bytes each, where the system allows it, as only Linux does."""
        with suppress(AttributeError, OSError):
            for pipe in filter(None, (self._process.stdin, self._process.stdout)):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, size)

    def call(self, function: Callable[..., T], *arguments: Any, seconds: float | None = None) -> T:
        self.start(function, *arguments)
        if not (answer := self.receive(seconds)):
            raise TimeoutError(f"there was no answer in {seconds} s")
        result: T = answer[1]
        return result

    def start(self, function: Callable[..., Any], *arguments: Any) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):  # `receive` reports that it has ended
            pickle.dump((function, arguments), self._process.stdin)
            self._process.stdin.flush()

    def receive(self, seconds: float | None = None) -> tuple[str, Any] | None:
        """The next message from `tell_parent`, or ("result", value); None if none comes. Raises the call's error."""
        try:
            kind, content = self._messages.get(timeout=seconds)
        except queue.Empty:
            return None
        if kind == "ended":
            self._messages.put((kind, content))  # for any later call
            raise ChildEnded(self._process.wait())
        if kind == "own error":  # not by its constructor, whose arguments may be other than its `args`
            error = content[0].__new__(content[0])
            error.args, error.__dict__ = content[1:]
            raise error
        if kind == "error":
            raise content
        return kind, content

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()

    def _listen(self) -> None:
        assert self._process.stdout
        try:
            while True:
                self._messages.put(pickle.load(self._process.stdout))
        except (EOFError, pickle.UnpicklingError):
            self._messages.put(("ended", None))
        except Exception as error:  # noqa: BLE001 (`receive` raises it)
            self._messages.put(("error", error))
            self._process.kill()  # the rest of its output cannot be read, so a later call would wait for ever
            self._messages.put(("ended", None))


def tell_parent(kind: str, content: object) -> None:
    _answers().write(pickle.dumps((kind, content)))
    _answers().flush()


@cache
def _answers() -> IO[bytes]:
    return os.fdopen(os.dup(1), "wb")


def _serve() -> None:
    _answers()
    os.dup2(2, 1)  # what a library prints must not end up among the answers
    calls: queue.SimpleQueue[tuple[Callable[..., Any], tuple[Any, ...]]] = queue.SimpleQueue()

    def listen() -> None:
        try:
            with suppress(EOFError, pickle.UnpicklingError), open(os.dup(0), "rb") as parent:
                while True:
                    calls.put(pickle.load(parent))
            os._exit(0)  # even in the middle of a call
        finally:
            traceback.print_exc()
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            function, arguments = calls.get()
            try:
                answer = "result", function(*arguments)
            except NetbrewError as error:
                answer = "own error", (type(error), error.args, vars(error))
            except Exception as error:  # noqa: BLE001 (the parent raises it)
                error.add_note(f"In the child process: {traceback.format_exc()}")
                answer = "error", error
            tell_parent(*answer)
    os._exit(0)
