"""This machine's GPUs, lent to one training process each."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import quote

from filelock import FileLock, Timeout

from netbrew.schemas.runs import Lease
from netbrew.storage.workspace import Workspace


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is None:
        try:
            query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
            listed = subprocess.run(query, capture_output=True, text=True, check=True, timeout=60).stdout
        except (OSError, subprocess.SubprocessError):
            return []
    return [name for name in listed.replace(",", " ").split() if name not in ("-1", "none")]


@contextmanager
def one_gpu(workspace: Workspace, lease: Lease) -> Iterator[None]:
    """Wait for a free GPU, if there are any, and hide the others. TensorFlow must not have been imported yet.

    The pool's limit is not enough: a process that was cancelled, or has lost its worker, has no slot but has its GPU.
    """
    gpus, folder = visible_gpus(), workspace.settings.home / "gpus"
    while gpus:
        for gpu in gpus:
            lock = FileLock(folder / f"{quote(gpu, safe='')}.lock", timeout=0)
            with suppress(Timeout):
                lock.acquire()
            if lock.is_locked:
                os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                try:
                    workspace.runs.log(lease.run, f"using GPU {gpu}")
                    yield
                finally:
                    lock.release()
                return
        time.sleep(1)
        workspace.runs.check(lease)
    yield
