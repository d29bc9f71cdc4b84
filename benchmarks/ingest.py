"""Time `netbrew ingest`: against `tar xzf` and convert_imageset, and at ten times the size.

Each run is a whole command, start-up included, with an empty home. Memory is the peak sum over the command and its
decoding processes, sampled from /proc. convert_imageset writes raw pixels to an LMDB, as it does by default; photos are
resized to 256x256, as in Caffe's ImageNet recipe.
"""

import argparse
import io
import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

NETBREW = Path(sys.executable).with_name("netbrew")
Files = Iterator[tuple[str, bytes]]


class Cost(NamedTuple):
    seconds: float
    cores: float
    megabytes: float


def resident_megabytes(process: int) -> float:
    with suppress(OSError):
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        lists = Path(f"/proc/{process}/task").glob("*/children")
        children = [int(child) for path in lists for child in path.read_text().split()]
        return pages * resource.getpagesize() / 1e6 + sum(map(resident_megabytes, children))
    return 0


def measure(*command: object, **environment: str) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        began, before, peak = time.monotonic(), os.times(), 0.0
        process = subprocess.Popen([*map(str, command)], stdout=log, stderr=log, env=os.environ | environment)
        while process.poll() is None:
            peak = max(peak, resident_megabytes(process.pid))
            time.sleep(0.025)
        seconds, after = time.monotonic() - began, os.times()
        if process.returncode:
            log.seek(0)
            sys.exit(log.read()[-3000:])
    busy = after.children_user + after.children_system - before.children_user - before.children_system
    return Cost(seconds, busy / seconds, peak)


def ingest(archive: Path, home: Path, *options: str) -> Cost:
    return measure(NETBREW, "ingest", archive, "--json", *options, NETBREW_HOME=str(home))


def fresh_ingest(archive: Path, work: Path) -> Cost:
    with tempfile.TemporaryDirectory(dir=work) as home:
        return ingest(archive, Path(home))


def convert(archive: Path, work: Path, caffe: Path, options: list[str]) -> Cost:
    """Writing the list that convert_imageset needs is not timed."""
    with tempfile.TemporaryDirectory(dir=work) as name:
        folder = Path(name)
        unpack = measure("tar", "xzf", archive, "-C", folder)
        (folder / "list").write_text("".join(f"{path.relative_to(folder)} 0\n" for path in folder.glob("*/*")))
        fill = measure(caffe / "bin/convert_imageset", *options, f"{folder}/", folder / "list", folder / "lmdb")
    seconds = unpack.seconds + fill.seconds
    return Cost(seconds, (unpack.cores * unpack.seconds + fill.cores * fill.seconds) / seconds, fill.megabytes)


def pack(path: Path, files: Iterable[tuple[str, bytes]]) -> Path:
    """Write the archive, unless an earlier run has."""
    if not path.exists():
        with tarfile.open(path.with_suffix(".partial"), "w:gz", compresslevel=1) as archive:
            for name, data in files:
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        shutil.move(path.with_suffix(".partial"), path)
    return path


def photos(count: int) -> Files:
    """JPEGs of 1024x768 and about 130 kB, with detail at every scale."""
    rng = np.random.default_rng(0)

    def texture(side: int, strength: float) -> np.ndarray:
        return cv2.resize(rng.normal(0, strength, (side * 3 // 4, side, 3)).astype(np.float32), (1024, 768))

    details = [(texture(64, 20) + texture(512, 10)).astype(np.int16) for _ in range(8)]
    for number in range(count):
        scene = cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (1024, 768))
        pixels = cv2.add(scene, details[number % 8], dtype=cv2.CV_8U)
        yield f"{number % 10}/{number}.jpg", cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()


def shifted(archive: Path, shifts: Iterable[int]) -> Files:
    """The archive's images once for each shift, rolled by other amounts so that no two are the same file."""
    with tarfile.open(archive) as members:
        originals = [(member.name, members.extractfile(member).read()) for member in members if member.isfile()]
    for shift in shifts:
        for name, data in originals:
            pixels = np.roll(cv2.imdecode(np.frombuffer(data, np.uint8), 0), divmod(shift, 4), (0, 1))
            yield name.replace(".png", f"-{shift}.png"), cv2.imencode(".png", pixels)[1].tobytes()


def summary(costs: list[Cost]) -> dict[str, object]:
    medians = {field: round(statistics.median(getattr(cost, field) for cost in costs), 2) for field in Cost._fields}
    return medians | {"runs": [round(cost.seconds, 2) for cost in costs]}


def compare(runs: list[tuple[Cost, Cost]], first: str, second: str) -> dict[str, object]:
    a, b = ([*costs] for costs in zip(*runs, strict=True))
    ratio = statistics.median(y.seconds / x.seconds for x, y in runs)
    return {first: summary(a), second: summary(b), f"{second} / {first}": round(ratio, 3)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["pngs", "photos", "scaling"])
    parser.add_argument("--pngs", type=Path, required=True, help="a .tar.gz of class folders of small grey PNGs")
    parser.add_argument("--caffe", type=Path, required=True, help="where bin/convert_imageset is")
    parser.add_argument("--work", type=Path, required=True, help="for generated archives, which later runs reuse")
    parser.add_argument("--photos", type=int, default=5000)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    pngs, caffe, work, repeats = arguments.pngs, arguments.caffe, arguments.work, range(arguments.repeats)
    work.mkdir(parents=True, exist_ok=True)

    def against_caffe(archive: Path, *options: str) -> dict[str, object]:
        runs = [(fresh_ingest(archive, work), convert(archive, work, caffe, [*options])) for _ in repeats]
        return compare(runs, "netbrew", "caffe")

    for part in arguments.parts:
        if part == "pngs":
            result = against_caffe(pngs, "--gray")
        elif part == "photos":
            archive = pack(work / f"photos-{arguments.photos}.tar.gz", photos(arguments.photos))
            result = against_caffe(archive, "--resize_height=256", "--resize_width=256")
        else:
            small, large = (pack(work / f"{times}x-{pngs.name}", shifted(pngs, range(times))) for times in (1, 10))
            result = compare([(fresh_ingest(small, work), fresh_ingest(large, work)) for _ in repeats], "1x", "10x")
        print(json.dumps({part: result}), flush=True)


if __name__ == "__main__":
    main()
