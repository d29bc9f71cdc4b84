"""Time `netbrew train` against real Caffe, on the same images, net and solver.

netbrew starts from the archives and an empty home, and ends with its report. Caffe is timed for `caffe train` alone,
from an LMDB that is made beforehand, at whichever number of BLAS threads a short trial finds fastest.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NETBREW = Path(sys.executable).with_name("netbrew")


class Timed(NamedTuple):
    seconds: float
    peak_megabytes: float
    out: str
    log: str


def timed(*command: object, cwd: Path, **environment: str) -> Timed:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as log:
        began = time.monotonic()
        process = subprocess.Popen([*map(str, command)], cwd=cwd, stdout=out, stderr=log, env=os.environ | environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - began
        out.seek(0)
        log.seek(0)
        if status:
            sys.exit(log.read()[-3000:])
        return Timed(seconds, usage.ru_maxrss / 1024, out.read(), log.read())


def feed_from_lmdb(folder: Path, caffe: Path) -> None:
    path = folder / "solver-net.prototxt"
    net = path.read_text()
    grey = ["--gray"] if "is_color: false" in net else []
    for toc in ("training", "testing"):
        timed(caffe / "bin/convert_imageset", *grey, "./", f"{toc}.txt", f"{toc}.lmdb", cwd=folder)
    net = net.replace('"ImageData"', '"Data"').replace("image_data_param", "data_param").replace(".txt", ".lmdb")
    path.write_text(re.sub(r"is_color: \w+", "backend: LMDB", net))


def train_in_caffe(folder: Path, caffe: Path) -> tuple[Timed, int]:
    def run(solver: str, threads: int) -> Timed:
        return timed(caffe / "bin/caffe", "train", "-solver", solver, cwd=folder, OPENBLAS_NUM_THREADS=str(threads))

    solver = (folder / "solver.prototxt").read_text()
    (folder / "trial.prototxt").write_text(re.sub(r"max_iter: \d+", "max_iter: 100 test_initialization: false", solver))
    threads = min({1, len(os.sched_getaffinity(0))}, key=lambda count: run("trial.prototxt", count).seconds)
    return run("solver.prototxt", threads), threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("train", "test", "solver", "caffe"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    given = parser.parse_args()
    job = (given.train, "--test", given.test, "--solver", given.solver)
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        ours = timed(NETBREW, "train", *job, "--out", "model", "--json", cwd=work, NETBREW_HOME="home")
        timed(NETBREW, "prepare", *job, "--out", "caffe", cwd=work, NETBREW_HOME="home")
        feed_from_lmdb(work / "caffe", given.caffe)
        theirs, threads = train_in_caffe(work / "caffe", given.caffe)
    accuracies = json.loads(ours.out)["metrics"]["accuracy"], float(re.findall(r"accuracy = (\S+)", theirs.log)[-1])
    for name, run, accuracy in zip(("netbrew", f"Caffe, {threads} threads"), (ours, theirs), accuracies, strict=True):
        print(f"{name:18} {run.seconds:6.1f} s {run.peak_megabytes:6.0f} MB  accuracy {accuracy:.2%}")
    print(f"netbrew takes {ours.seconds / theirs.seconds:.2f} of Caffe's time")


if __name__ == "__main__":
    main()
