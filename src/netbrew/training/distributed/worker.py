"""The process that trains on each machine of a distributed run, or trains a run that may not fit in memory."""

import itertools
import logging
import socket
import sys
import threading
import time
import traceback
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.metadata import version

from netbrew.backends.devices import start_tensorflow
from netbrew.child_process import tell_parent
from netbrew.errors import NetbrewError, describe_error
from netbrew.hangs import patience, waiting_on_purpose, warn_of_hang, watching_for_hang
from netbrew.schemas.computing import Heartbeat
from netbrew.schemas.runs import Lease
from netbrew.storage.faults import is_transient
from netbrew.storage.workspace import Workspace
from netbrew.training.attempt import train_here, train_to_end
from netbrew.training.distributed.cluster import BEAT_SECONDS, Cluster, PeerLost, Rendezvous, check_peer_host
from netbrew.training.memory_needs import explaining_lack_of_memory
from netbrew.training.progress import watching_features
from netbrew.training.start import load_start, takes_steps
from netbrew.training.supervisor import plan_of


class _Forwarding(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell_parent("log", (record.levelno, record.getMessage()))


def _first_heartbeat(workspace: Workspace) -> Heartbeat:
    import tensorflow as tf

    host = check_peer_host(workspace)
    with socket.socket() as free:
        free.bind(("", 0))
        address = f"{host}:{free.getsockname()[1]}"
    versions = ", ".join(f"{name} {version(name)}" for name in ("netbrew", "tensorflow"))
    return Heartbeat(address=address, gpus=len(tf.config.list_physical_devices("GPU")), versions=versions)


def _keep_beating(rendezvous: Rendezvous, rank: int, own: Heartbeat) -> None:
    for beats in itertools.count():
        rendezvous.write(rank, own.model_copy(update={"beats": beats}))
        time.sleep(BEAT_SECONDS)


def _wait_for_all(rendezvous: Rendezvous, rank: int, own: Heartbeat, machines: int) -> Cluster:
    """The process that watches this one ends the wait, if need be."""
    while True:
        beats = [beat for beat in map(rendezvous.read, range(machines)) if beat and not beat.failure]
        if len(beats) == machines:
            break
        with waiting_on_purpose():
            time.sleep(BEAT_SECONDS / 4)
    if other := {beat.versions for beat in beats} - {own.versions}:
        raise NetbrewError(f"machine {rank} has {own.versions}, and another {other.pop()}; all need the same")
    return Cluster(tuple(beat.address for beat in beats), rank, min(beat.gpus for beat in beats))


def _train(workspace: Workspace, lease: Lease, rank: int) -> str | None:
    show, plan = partial(tell_parent, "progress"), plan_of(workspace, lease)
    if not takes_steps(plan):
        with watching_features(show):
            return train_to_end(workspace, lease, plan, show)
    start_tensorflow()
    import tensorflow as tf

    from netbrew.training.descent import Descent

    if (machines := plan.recipe.machines) == 1:
        try:
            with watching_features(show):
                return train_to_end(workspace, lease, plan, show)
        except (tf.errors.AbortedError, tf.errors.InternalError) as error:  # as oneDNN and CUDA fail to allocate
            traceback.print_exc()
            raise MemoryError from error
    rendezvous, own = Rendezvous(workspace, lease), _first_heartbeat(workspace)
    threading.Thread(target=_keep_beating, args=(rendezvous, rank, own), daemon=True).start()
    cluster = _wait_for_all(rendezvous, rank, own, machines)
    if rank:
        Descent(workspace, lease, plan, cluster).follow(load_start(workspace, lease, plan))
        return None
    with watching_features(show):
        return train_here(workspace, lease, plan, show, cluster)


def _describe(error: Exception) -> str:
    """TensorFlow's messages begin with a page of its own stack."""
    errors = getattr(sys.modules.get("tensorflow"), "errors", None)  # importing it may be what failed
    if errors and isinstance(error, errors.UnavailableError | errors.AbortedError | errors.DeadlineExceededError):
        return "has lost touch with another, which has ended, frozen or left the network"
    return f"could not go on: {describe_error(error)['message']}"


def _reporting_hangs(workspace: Workspace, lease: Lease, rank: int) -> AbstractContextManager[None]:
    """On a pool the parent raises the error, and ends this process. If another machine hangs, the chief does too."""
    run = workspace.runs.get(lease.run)

    def report(cause: str) -> None:
        if run.pooled:
            tell_parent("error", RuntimeError(cause))
        else:
            warn_of_hang(run.id, cause)

    return nullcontext() if rank else watching_for_hang(patience(workspace.settings.hang_seconds, run.crashes), report)


def work(lease: Lease, rank: int) -> str | None:
    """Train in this child process. The chief returns the key of the model's card."""
    logger = logging.getLogger("netbrew")
    logger.addHandler(_Forwarding())
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        with explaining_lack_of_memory(workspace := Workspace(), lease.run), _reporting_hangs(workspace, lease, rank):
            return _train(workspace, lease, rank)
    except NetbrewError:
        raise
    except Exception as error:  # noqa: BLE001 (the parent, which has no TensorFlow, gets a plain error)
        traceback.print_exc()
        raise (ConnectionError if is_transient(error) else PeerLost)(f"machine {rank} {_describe(error)}") from None
