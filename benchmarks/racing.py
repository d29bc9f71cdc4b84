"""Time several programs in turns. All but one are stopped by a signal, so that each has the whole machine."""

import os
import re
import signal
import statistics
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parent.parent
# As it was before `import netbrew` changed it, so that the peers run as they are installed.
_ENVIRONMENT = dict(os.environ) | {"PYTHONPATH": str(ROOT)}

from netbrew.cores import usable_cores  # noqa: E402

CORES = usable_cores()


class Contender:
    def __init__(self, *command: object, cwd: Path, **environment: str) -> None:
        self._process = subprocess.Popen(
            [*map(str, command)],
            cwd=cwd,
            env=_ENVIRONMENT | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
        )
        self._said: deque[str] = deque(maxlen=40)
        self.weights: int | None = None
        self.rates: list[float] = []
        """Steps a second, in each turn."""

    def warm_up(self) -> None:
        self._next_step()
        self._next_step()
        self._process.send_signal(signal.SIGSTOP)

    def take_turn(self, seconds: float) -> None:
        os.set_blocking(self._process.stdout.fileno(), False)
        self._process.stdout.read()  # what it said after its last turn
        os.set_blocking(self._process.stdout.fileno(), True)
        self._process.send_signal(signal.SIGCONT)
        first = last = self._next_step()
        began = ended = time.monotonic()
        while ended - began < seconds:
            last, ended = self._next_step(), time.monotonic()
        self._process.send_signal(signal.SIGSTOP)
        self.rates.append((last - first) / (ended - began))

    def peak_megabytes(self) -> float:
        return int(re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{self._process.pid}/status").read_text())[0]) / 1024

    def end(self) -> None:
        self._process.kill()
        self._process.wait()

    def _next_step(self) -> int:
        while line := self._process.stdout.readline().decode(errors="replace"):
            self._said.append(line)
            if found := re.match(r"Weights (\d+)", line):
                self.weights = int(found[1])
            if found := re.search(r"Iteration (\d+) \(", line):
                return int(found[1])
        sys.exit(f"{self._process.args} has ended:\n{''.join(self._said)}")


@contextmanager
def started(contenders: dict[str, Contender]) -> Iterator[dict[str, Contender]]:
    everyone = list(contenders.values())
    try:
        with ThreadPoolExecutor(len(everyone)) as threads:
            try:
                list(threads.map(Contender.warm_up, everyone))
            except BaseException:
                for contender in everyone:
                    contender.end()
                raise
        yield contenders
    finally:
        for contender in everyone:
            contender.end()


def race(contenders: dict[str, Contender], repeats: int, seconds: float) -> None:
    """Of those whose names agree up to a comma, two trials keep the fastest. Then all take turns, in rotating order."""
    rivals: dict[str, list[str]] = {}
    for name in contenders:
        rivals.setdefault(name.partition(",")[0], []).append(name)
    for names in (names for names in rivals.values() if len(names) > 1):
        for name in names * 2:
            contenders[name].take_turn(seconds / 2)
        fastest = max(names, key=lambda name: max(contenders[name].rates))
        contenders[fastest].rates.clear()
        for name in set(names) - {fastest}:
            contenders.pop(name).end()
    order = deque(contenders.values())
    for _ in range(repeats):
        for contender in order:
            contender.take_turn(seconds)
        order.rotate()


def ratio(ours: Contender, theirs: Contender) -> float:
    """The median over the rounds, each of which compares turns that were close in time."""
    return statistics.median(a / b for a, b in zip(ours.rates, theirs.rates, strict=True))


def show(contenders: Mapping[str, Contender], batch: int) -> None:
    ours = next(iter(contenders.values()))
    print(f"  {'':40}{'images/s':>9}{'slowest':>9}{'fastest':>9}{'peak MB':>9}{'netbrew is':>12}")
    for name, each in contenders.items():
        speeds = "".join(f"{pick(each.rates) * batch:9,.0f}" for pick in (statistics.median, min, max))
        print(f"  {name:40}{speeds}{each.peak_megabytes():9,.0f}{ratio(ours, each):11.2f}x", flush=True)


def verdict(what: str, found: float, target: float, *, at_most: bool = False) -> None:
    is_met = found <= target if at_most else found >= target
    print(f"{'met   ' if is_met else 'MISSED'} {what}: {found:.2f} ({'at most' if at_most else 'at least'} {target})")


def machine() -> str:
    names = re.findall(r"model name\s*: (.*)", text := Path("/proc/cpuinfo").read_text())
    sets = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in text.split()]
    return f"{names[0] if names else os.uname().machine}, {CORES} cores ({', '.join(sets)})"
