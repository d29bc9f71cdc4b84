"""Kill every part of a busy service at random, and check that nothing is lost, repeated or changed.

    python scripts/soak.py [--kills 200] [--seed 0] [--logs FOLDER] [PHOTOGRAPHS]

PHOTOGRAPHS has a folder for each class. Without it, the images are drawn. The soak starts its own PostgreSQL, SeaweedFS
and Prefect (`make services`), and kills only processes that it started, and theirs. It needs Linux.
The seed fixes the images, the victims and the delays, but not what a process has got to when its delay is over.
Ctrl-C or SIGTERM ends the kills early, and goes on to the checks. A second one ends it all.
"""

import json
import logging
import os
import random
import shutil
import signal
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

sys.path.insert(0, str(Path(__file__).parents[1]))

from netbrew.storage.workspace import Workspace
from tests.support.services import wait_for
from tests.support.soak import checks
from tests.support.soak.users import Users, has_socket
from tests.support.stack import is_alive, own_stack

# Of 200 kills. Those that are quick to start again get more.
SHARES = {
    "command": 30,
    "clean-up": 30,
    "trainer": 16,
    "preparer": 10,
    "worker": 20,
    "API": 24,
    "Prefect": 10,
    "PostgreSQL": 34,
    "S3": 26,
}
# The bucket's notifications die with it, and a flow run may be left pending by its worker.
SETTINGS = {"NETBREW_SWEEP_SECONDS": "10", "NETBREW_START_SECONDS": "30"}
_KILLS_A_ROUND = 12
_WORKER_OF = {"trainer": "GPU worker", "preparer": "CPU worker"}
_ONCE_A_ROUND = ("trainer", "preparer", "Prefect")
_CUES = ("training", "training", "finishing", "cleaning up", "uploading")


def say(text):
    print(time.strftime("%T"), text, file=sys.stderr, flush=True)


def processes():
    """The id, parent and session of each that lives."""
    for file in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent, _, session = file.read_text().rpartition(")")[2].split()[:4]
            if state != "Z":
                yield int(file.parent.name), int(parent), int(session)


def within(seconds, condition):
    """The condition's first true value, or its last."""
    deadline = time.monotonic() + seconds
    while not (value := condition()) and time.monotonic() < deadline:
        time.sleep(0.05)
    return value


def kill(pid):
    """Whether it was there to be killed."""
    with suppress(ProcessLookupError):
        if is_alive(pid):
            os.kill(pid, signal.SIGKILL)
            return True
    return False


class Keeper:
    """Starts a server again when it has ended, as Compose or systemd would."""

    def __init__(self, server):
        self.server, self.exits = server, 0
        self._sessions, self._lock = {server.process.pid}, threading.Lock()

    def revive(self):
        with self._lock:
            if self.server.process.poll() is not None:
                self.exits += 1
                self._start()

    def _start(self):
        self._sessions.add(self.server.start(wait=False).process.pid)

    def is_up(self):
        """A worker answers no request, but opens connections once it is at work."""
        return has_socket(self.server.process.pid) and self.server.is_ready()

    def kill(self, killed, down_seconds, with_children):
        with self._lock:
            process = self.server.process
            if process.poll() is not None:
                return
            process.send_signal(signal.SIGSTOP)  # so that it has no further children
            parents = {pid: parent for pid, parent, _ in processes() if with_children}
            # A worker's flow runs are the children of the process that they are forked from.
            children = [pid for pid, parent in parents.items() if process.pid in (parent, parents.get(parent))]
            for pid in (process.pid, *children):
                kill(pid)
            killed()
            process.wait()
            wait_for(lambda: not any(map(is_alive, children)), "the killed to go")
            time.sleep(down_seconds)
            self._start()

    def flow_processes(self):
        """A worker's, and those of its predecessors, which stay in their sessions."""
        living = list(processes())
        self._sessions -= self._sessions - {session for _, _, session in living} - {self.server.process.pid}
        found = []
        for pid in (pid for pid, _, session in living if session in self._sessions):
            with suppress(OSError):
                # The process that they are forked from has the same command line, but keeps its output.
                is_forked = b"multiprocessing.forkserver" in Path(f"/proc/{pid}/cmdline").read_bytes()
                found += [pid] * (is_forked and Path(f"/proc/{pid}/fd/2").readlink() == Path("/dev/null"))
        return found


class Killer:
    def __init__(self, stack, users, seed):
        self._users, self._seed = users, seed
        servers = {"API": stack.api, "Prefect": stack.prefect, "PostgreSQL": stack.postgres, "S3": stack.seaweed}
        servers |= {"CPU worker": stack.cpu_worker, "GPU worker": stack.gpu_worker}
        self.keepers = {name: Keeper(server) for name, server in servers.items()}
        self.kills, self.rounds = [], 0
        """For each kill: the victim, what became of it, and all that was in flight."""

    @contextmanager
    def keeping_servers_up(self):
        def keep(keeper):
            while not done.wait(0.5):
                keeper.revive()

        done = threading.Event()
        with ThreadPoolExecutor(len(self.keepers)) as pool:
            keeping = [pool.submit(keep, keeper) for keeper in self.keepers.values()]
            try:
                yield
            finally:
                done.set()
        for each in keeping:
            each.result()

    def wait(self, condition, what):
        def holds():
            self._users.check()
            return condition()

        wait_for(holds, what, patience=400)

    def run(self, shares, has_had_enough):
        """Rounds of a few kills each. A victim that is not at work when its turn comes is owed to a later round."""
        rounds = shares.total() / _KILLS_A_ROUND
        self.wait(self._users.history.progress, "the first run")
        while (owed := shares - Counter(victim for victim, _, _ in self.kills)) and not has_had_enough():
            rng = random.Random(f"{self._seed} {self.rounds}")
            due = {name: int(owed[name] / max(rounds - self.rounds, 1) + rng.random()) for name in shares}
            victims = +Counter({name: min(times, 1 if name in _ONCE_A_ROUND else 3) for name, times in due.items()})
            cue = "preparing" if "preparer" in victims else "training" if "trainer" in victims else rng.choice(_CUES)
            self.rounds += 1
            if victims:
                self._round(victims, cue, rng)

    def _round(self, victims, cue, rng):
        history, before = self._users.history, len(self.kills)
        self._users.want(cue)
        within(60 if cue == "training" else 25, lambda: cue in self._users.doing())

        def strike(victim, own):
            for _ in range(victims[victim]):
                self._strike(victim, own)

        with ThreadPoolExecutor(len(victims)) as pool:
            for each in [pool.submit(strike, name, random.Random(rng.random())) for name in victims]:
                each.result()
        self.wait(lambda: all(keeper.is_up() for keeper in self.keepers.values()), "the servers")
        progress = history.progress()

        def has_recovered():
            # A run that crashes five times without getting further is meant to fail.
            runs = [run for run in history.active() if run.pooled]
            return (history.progress() > progress or not runs) and all(run.crashes < 2 for run in runs)

        self.wait(has_recovered, "progress")
        struck = "; ".join(what for _, what, _ in self.kills[before:])
        say(f"round {self.rounds}: {struck}. {len(self.kills)} kills, {len(history.completed)} runs completed")

    def _strike(self, victim, rng):
        if victim in ("command", "clean-up"):
            self._kill_command(victim, self._users.shell if victim == "command" else self._users.janitor, rng)
            return
        if victim in _WORKER_OF:
            time.sleep(rng.uniform(0, 2 if victim == "trainer" else 0.7))
            for pid in within(5, self.keepers[_WORKER_OF[victim]].flow_processes)[:1]:
                doing = self._users.doing()
                steps = doing & ({"loading", "training", "finishing"} if victim == "trainer" else {"preparing"})
                if kill(pid):
                    self.kills.append((victim, f"{victim}, {min(steps, default='starting or leaving')}", doing))
            return
        name = rng.choice([*_WORKER_OF.values()]) if victim == "worker" else victim
        self.wait(self.keepers[name].is_up, name)
        time.sleep(rng.uniform(0, 3))
        if doing := within(10, self._users.doing):
            self.keepers[name].kill(
                lambda: self.kills.append((victim, name, doing)), rng.uniform(0, 2), victim == "PostgreSQL"
            )

    def _kill_command(self, victim, shell, rng):
        """After it has reached the database, and before it has answered."""
        deadline = time.monotonic() + 15
        while time.monotonic() < deadline:
            shell.is_wanted.set()
            if within(deadline - time.monotonic(), lambda: shell.is_at_work):
                process, command, answer = shell.process, shell.command, shell.answer
                time.sleep(rng.uniform(0, min(shell.seconds.get(command, 1), 12)))
                doing = self._users.doing()
                process.kill()
                if not answer.result() and process.returncode == -signal.SIGKILL:
                    self.kills.append((victim, f"netbrew {command}", doing))
                    break
        shell.is_wanted.clear()

    def end_flow_processes(self):
        """Those of killed workers, which nothing else would stop."""
        for name in _WORKER_OF.values():
            for pid in self.keepers[name].flow_processes():
                kill(pid)


def shares_of(kills):
    return Counter({victim: -(-share * kills // sum(SHARES.values())) for victim, share in SHARES.items()})


def soak(stack, users, shares, seed, has_had_enough=lambda: False):
    """Kill, and then wait until the service has done all that it was given. Returns the counts."""
    killer, began = Killer(stack, users, seed), time.monotonic()
    try:
        with killer.keeping_servers_up(), users.at_work():
            killer.run(shares, has_had_enough)
            users.stop()
            killer.wait(users.have_finished, "the users to finish")
            within(400, users.have_their_models)  # if not, the checks say what is missing
    except BaseException:
        killer.end_flow_processes()
        raise
    assert users.clean_up(), f"the last clean-up failed; see {stack.folder}"
    during, runs = defaultdict(Counter), users.history.completed.values()
    for victim, _, doing in killer.kills:
        during[victim].update(doing)
    return {
        "minutes": round((time.monotonic() - began) / 60, 1),
        "rounds": killer.rounds,
        "kills": len(killer.kills),
        "by victim": Counter(victim for victim, _, _ in killer.kills),
        "in detail": Counter(sorted(what for _, what, _ in killer.kills)),
        "in flight": sum(during.values(), Counter()),
        "in flight, by victim": during,
        "servers that ended by themselves": {name: each.exits for name, each in killer.keepers.items() if each.exits},
        "uploads": len(users.uploads),
        "runs completed": len(runs),
        "runs that were restarted": sum(bool(run.restarts) for run in users.history.runs.values()),
        "resumes from a checkpoint": sum(run.resumes for run in runs),
        "runs with a warm start": sum(bool(run.started_from) for run in runs),
        "runs with several uploads": sum(len(run.uploads) > 1 for run in runs),
        **users.counts,
    }


@click.command(help=__doc__)
@click.argument("photographs", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--kills", default=200, type=click.IntRange(1), help="At least so many.")
@click.option("--seed", default=0)
@click.option("--logs", type=click.Path(file_okay=False, path_type=Path), help="Keep the logs here.")
def main(photographs, kills, seed, logs):
    enough = threading.Event()

    def interrupt(*_):
        if enough.is_set():
            raise KeyboardInterrupt
        enough.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    with own_stack(**SETTINGS) as stack, TemporaryDirectory() as scratch:
        say(f"the logs are in {stack.folder}")
        try:
            stack.revive()
            folder, workspace = Path(scratch), Workspace()
            users = Users(stack, workspace, folder, seed, photographs)
            counts = soak(stack, users, shares_of(kills), seed, enough.is_set)
            print(json.dumps(counts, indent=2), flush=True)
            faults = [*checks.each_upload_once(workspace, users), *checks.verified()]
            if counts.get("backups"):
                faults += checks.verified(folder / "backup")
            logging.disable(logging.INFO)
            say(f"{len(faults)} faults so far; training every run again, unbroken")
            faults += checks.equal_weights(users.history.completed, checks.unbroken_results(users, folder / "unbroken"))
        finally:
            if logs:
                logs.mkdir(parents=True, exist_ok=True)
                servers = {f"{name}.log": getattr(stack, name).log for name in ("postgres", "seaweed", "prefect")}
                for name, file in (servers | {each.name: each for each in stack.folder.glob("*.log")}).items():
                    shutil.copy(file, logs / name)
    print("\n".join(faults) or "No upload was lost or taken twice, all weights are equal, and verify is clean.")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
