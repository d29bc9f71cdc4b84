"""How long a user waits for a model of photographs. Run it as `python -m benchmarks.waiting SPLIT MORE --peer SCRIPT`.

SPLIT has `train/` and `test/`, and MORE has further photographs of those classes, of which twenty are added at a time.
All three have a folder for each class. The peer is a script that takes SPLIT. Each round starts from an empty home, and
the backbone has been downloaded before. Memory is the peak of the largest process.
"""

import argparse
import hashlib
import io
import os
import statistics
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx

from benchmarks.classify import netbrew
from benchmarks.lenet import NETBREW, timed
from benchmarks.racing import machine, verdict
from tests.support.services import Server, answers, clean_environment, free_port, wait_for

ADDED = 20
PEER, FIRST, MORE, SERVICE = "the peer", "the first model", "twenty more", "upload to first answer"


def unseen(more: Path, split: Path) -> Iterator[Path]:
    """From each class in turn."""
    seen = {hashlib.sha256(path.read_bytes()).digest() for path in split.glob("*/*/*")}
    by_class = (sorted((more / folder.name).iterdir()) for folder in sorted((split / "train").iterdir()))
    in_turn = chain.from_iterable(zip(*by_class, strict=False))
    return (path for path in in_turn if hashlib.sha256(path.read_bytes()).digest() not in seen)


def archive_of(photos: Iterator[Path]) -> bytes:
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for path in islice(photos, ADDED):
            archive.add(path, f"{path.parent.name}/{path.name}")
    return content.getvalue()


def through_the_service(work: Path, token: str, archive: bytes, photo: Path, version: int) -> float:
    """From the start of the upload until `version` has answered, whether or not the gate let it serve."""
    url = f"http://127.0.0.1:{(port := free_port())}"
    up = Server(
        [NETBREW, "up", "--port", port, "--prefect-port", free_port()], work / "log", lambda: answers(f"{url}/health")
    )
    headers = {"Authorization": f"Bearer {token}"}
    with (
        up.running(),
        httpx.Client(base_url=f"{url}/api/v1/projects/photos", headers=headers, trust_env=False) as client,
    ):
        time.sleep(5)  # a service is not usually asked in the moment of its start
        began, files = time.monotonic(), {"files": photo.read_bytes()}
        client.put("/uploads/week.tar", content=archive).raise_for_status()
        ask = lambda: client.post("/classify", params={"version": version}, files=files, timeout=60).is_success  # noqa: E731
        wait_for(ask, "the new model's answer", pause=0.1)
        return time.monotonic() - began


def one_round(given: argparse.Namespace, work: Path) -> Iterator[tuple[str, float, float]]:
    """Seconds and megabytes, by name."""
    split, photos = given.split, unseen(given.more, given.split)
    token = netbrew("users", "create", "ann")["token"]
    netbrew("projects", "create", "photos", "--owner", "ann")
    (work / "more.tar").write_bytes(archive_of(photos))
    for name, command in {
        PEER: (given.python, given.peer, split),
        FIRST: (NETBREW, "train", split / "train", "--test", split / "test", "--project", "photos"),
        MORE: (NETBREW, "train", "more.tar", "--project", "photos"),
    }.items():
        yield name, *timed(*command, cwd=work)[:2]
    yield SERVICE, through_the_service(work, token, archive_of(photos), next(photos), version=3), 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("split", **absolute)
    parser.add_argument("more", **absolute)
    parser.add_argument("--peer", **absolute, required=True, help="the peer's script")
    parser.add_argument("--python", **absolute, default=NETBREW.with_name("python"), help="that runs the peer")
    parser.add_argument("--rounds", type=int, default=3)
    given, seconds, megabytes = parser.parse_args(), defaultdict(list), defaultdict(list)
    print(machine())
    for _ in range(given.rounds):
        with TemporaryDirectory() as work, patch.dict(os.environ, clean_environment(Path(work)), clear=True):
            for name, time_taken, memory in one_round(given, Path(work)):
                print(f"{name:24}{time_taken:6.1f} s" + f"{memory:7,.0f} MB" * bool(memory), flush=True)
                seconds[name].append(time_taken)
                megabytes[name].append(memory)
    for name, target in ((FIRST, 1), (MORE, 0.25), (SERVICE, 0.5)):
        shares = (ours / theirs for ours, theirs in zip(seconds[name], seconds[PEER], strict=True))
        verdict(f"{name}, as a share of the peer's time", statistics.median(shares), target, at_most=True)
    verdict("the first model's GB", max(megabytes[FIRST]) / 1024, 1.5, at_most=True)


if __name__ == "__main__":
    main()
