"""What it costs a project to take in a few more images: the time of the ingest, and the steps of a warm start.

`pngs` and `photos` ingest 99 in 100 images and then the rest. Each is timed as a whole command, and in a process that
has already started. `steps` trains on the 99, adds the rest, and trains again for under a fifth of the steps, once from
the first model and once from scratch. `new-class` does the same where the addition is the last class.
"""

import argparse
import itertools
import json
import math
import os
import statistics
import tarfile
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from ingest import NETBREW, Files, ingest, measure, pack, photos

import netbrew
from netbrew.cli.main import netbrew as commands

SHARE_OF_STEPS = 0.19


def members(archive: Path) -> Files:
    with tarfile.open(archive) as opened:
        yield from ((member.name, opened.extractfile(member).read()) for member in opened if member.isfile())


def parted(files: Callable[[], Files], stem: Path, is_later: Callable[[int, str], bool]) -> list[Path]:
    """The first upload, and the addition."""

    later: list[tuple[str, bytes]] = []

    def first() -> Files:
        for number, file in enumerate(files()):
            if is_later(number, file[0]):
                later.append(file)
            else:
                yield file

    return [pack(Path(f"{stem}-0.tar.gz"), first()), pack(Path(f"{stem}-1.tar.gz"), later)]


def as_commands(uploads: list[Path], home: str) -> list[float]:
    measure(NETBREW, "projects", "create", "grown", NETBREW_HOME=home)
    return [ingest(upload, Path(home), "--project", "grown").seconds for upload in uploads]


def once_started(uploads: list[Path], home: str) -> list[float]:
    def seconds(*arguments: object) -> float:
        began = time.monotonic()
        with redirect_stdout(None):
            commands.main([*map(str, arguments)], standalone_mode=False)
        return time.monotonic() - began

    os.environ["NETBREW_HOME"] = f"{home}/imports"
    seconds("ingest", uploads[1])
    os.environ["NETBREW_HOME"] = home
    seconds("projects", "create", "grown")
    return [seconds("ingest", upload, "--project", "grown") for upload in uploads]


def ingest_times(uploads: list[Path], work: Path, repeats: int) -> dict[str, object]:
    runs: dict[str, list[list[float]]] = {"whole command": [], "once started": []}
    for _, (name, timer) in itertools.product(range(repeats), zip(runs, (as_commands, once_started), strict=True)):
        with tempfile.TemporaryDirectory(dir=work) as home:
            runs[name].append(timer(uploads, home))
    return {
        name: {
            "seconds": [[round(each, 2) for each in pair] for pair in pairs],
            "1% more / first": round(statistics.median(later / first for first, later in pairs), 3),
        }
        for name, pairs in runs.items()
    }


def steps(uploads: list[Path], tests: list[Path | None], net: Path, work: Path) -> dict[str, object]:
    with tempfile.TemporaryDirectory(dir=work) as home:
        os.environ["NETBREW_HOME"] = home
        first = netbrew.train(uploads[0], test=tests[0], net=net, project="grown")
        result = {"first": {"steps": first["iteration"], "accuracy": first["metrics"]["accuracy"]}}
        short = {"max_iter": math.floor(SHARE_OF_STEPS * first["iteration"]), "gate": "manual"}
        for name, is_warm in (("warm", True), ("from scratch", False)):
            later = netbrew.train(uploads[1], test=tests[1], project="grown", set=short | {"warm_start": is_warm})
            on_old = later["verdict"]["comparisons"][-1]
            result[name] = {
                "steps": later["iteration"],
                "accuracy": later["metrics"]["accuracy"],
                "on the first's test images": {
                    key: on_old[key] for key in ("images", "serving", "candidate", "interval")
                },
            }
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["pngs", "photos", "steps", "new-class"])
    parser.add_argument("--pngs", type=Path, required=True, help="a .tar.gz of class folders of small grey PNGs")
    parser.add_argument("--test", type=Path, required=True, help="the same, to test on")
    parser.add_argument("--work", type=Path, required=True, help="for generated archives, which later runs reuse")
    parser.add_argument("--net", type=Path, default=Path(__file__).parents[1] / "examples/dsl/fashion.py")
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    work = given.work
    work.mkdir(parents=True, exist_ok=True)

    def every_hundredth(number: int, _: str) -> bool:
        return number % 100 == number // 100 % 100

    def by_class(archive: Path, stem: str) -> list[Path]:
        last = max(Path(name).parent.name for name, _ in members(given.test))
        return parted(lambda: members(archive), work / stem, lambda _, name: Path(name).parent.name == last)

    for part in given.parts:
        if part == "new-class":
            result = steps(by_class(given.pngs, "classes"), [*by_class(given.test, "test-classes")], given.net, work)
        elif part == "photos":
            uploads = parted(lambda: photos(given.photos), work / f"photos-{given.photos}", every_hundredth)
            result = ingest_times(uploads, work, given.repeats)
        else:
            uploads = parted(lambda: members(given.pngs), work / "pngs", every_hundredth)
            is_timed = part == "pngs"
            result = (
                ingest_times(uploads, work, given.repeats)
                if is_timed
                else steps(uploads, [given.test, None], given.net, work)
            )
        print(json.dumps({part: result}), flush=True)


if __name__ == "__main__":
    main()
