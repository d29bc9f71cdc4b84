"""How fast LeNet classifies over HTTP at a steady rate. Run it as `python -m benchmarks.classify`.

`netbrew serve` and this sender share the machine. The load is open: a request is sent when it is due, whatever became
of those before it, and its time counts from then. Each has one 28x28 PNG. Halfway through the first round another
version is promoted, which the server has not loaded. The peer is a bare FastAPI route on the same model's ONNX export,
with no credentials, limits or database. A round far past the server's capacity comes last but one.
"""

import argparse
import asyncio
import base64
import io
import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from unittest.mock import patch

import httpx
import numpy as np
import onnxruntime
from fastapi import FastAPI, UploadFile
from PIL import Image

from netbrew.storage.workspace import Workspace
from tests.support.commands import PROGRAM, spawn
from tests.support.images import shapes, shapes_archive
from tests.support.services import Postgres, Server, answers, clean_environment, free_port

ROUTE = "/api/v1/projects/digits/classify"
MOST_CONNECTIONS = 900  # within the usual limit on open files
LENET = """
layer { name: "data" type: "Data" top: "data" top: "label" transform_param { scale: 0.00390625 } }
layer { name: "conv1" type: "Convolution" bottom: "data" top: "conv1"
        convolution_param { num_output: 20 kernel_size: 5 weight_filler { type: "xavier" } } }
layer { name: "pool1" type: "Pooling" bottom: "conv1" top: "pool1" pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "conv2" type: "Convolution" bottom: "pool1" top: "conv2"
        convolution_param { num_output: 50 kernel_size: 5 weight_filler { type: "xavier" } } }
layer { name: "pool2" type: "Pooling" bottom: "conv2" top: "pool2" pooling_param { kernel_size: 2 stride: 2 } }
layer { name: "ip1" type: "InnerProduct" bottom: "pool2" top: "ip1"
        inner_product_param { num_output: 500 weight_filler { type: "xavier" } } }
layer { name: "relu1" type: "ReLU" bottom: "ip1" top: "ip1" }
layer { name: "ip2" type: "InnerProduct" bottom: "ip1" top: "ip2"
        inner_product_param { num_output: 10 weight_filler { type: "xavier" } } }
layer { name: "loss" type: "SoftmaxWithLoss" bottom: "ip2" bottom: "label" top: "loss" }
"""


def peer() -> FastAPI:
    app, options = FastAPI(), onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(os.environ["PEER_MODEL"], options)
    name = session.get_inputs()[0].name

    @app.post(ROUTE)
    def classify(files: list[UploadFile]) -> dict:
        pixels = np.array([Image.open(io.BytesIO(file.file.read())) for file in files], np.float32)[..., None]
        return {"model": "peer", "probabilities": session.run(None, {name: pixels})[0].tolist()}

    return app


class Answer(NamedTuple):
    due: float
    seconds: float
    status: int | str
    model: str | None = None


async def load(port: int, request: bytes, rate: int, seconds: float, halfway: Callable[[], None]) -> list[Answer]:
    idle, room = [], asyncio.Semaphore(MOST_CONNECTIONS)

    async def send(due: float) -> Answer:
        async with room:
            while idle and time.perf_counter() - idle[-1][2] > 2:  # the server closes idle connections
                idle.pop()[1].close()
            try:
                reader, writer, *_ = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
                writer.write(request)
                head = await reader.readuntil(b"\r\n\r\n")
                body = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            except (OSError, EOFError) as error:
                return Answer(due, time.perf_counter() - due, type(error).__name__)
            idle.append((reader, writer, time.perf_counter()))
            return Answer(due, time.perf_counter() - due, int(head[9:12]), json.loads(body).get("model"))

    start, sent, count = time.perf_counter(), [], int(rate * seconds)
    for number in range(count):
        await asyncio.sleep(max(0, start + number / rate - time.perf_counter()))
        sent.append(asyncio.create_task(send(start + number / rate)))
        if number == count // 2:
            interlude = asyncio.create_task(asyncio.to_thread(halfway))
    await interlude
    results = await asyncio.gather(*sent)
    for _, writer, _ in idle:
        writer.close()
    return results


def request_with(authorization: str) -> bytes:
    (image,) = shapes(["ring"], per_class=1, size=28).values()
    request = httpx.Request(
        "POST", "http://127.0.0.1", files={"files": image}, headers={"Authorization": authorization}
    )
    headers = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    return f"POST {ROUTE} HTTP/1.1\r\n{headers}\r\n".encode() + request.read()


def cpu_seconds(server: Server) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def netbrew(*arguments: object, **options: str) -> dict:
    finished = spawn(*arguments, "--json", **options)
    assert finished.status == 0, finished.err
    return finished.json


def install(folder: Path) -> str:
    """Two versions of LeNet, of which the first serves. Returns their owner's token."""
    (folder / "lenet.prototxt").write_text(LENET)
    data = shapes_archive(folder / "data.tar", [*"0123456789"], per_class=10, size=28)
    token = netbrew("users", "create", "ann")["token"]
    netbrew("users", "password", "ann", input="a password\n")
    netbrew("projects", "create", "digits", "--net", folder / "lenet.prototxt", "--owner", "ann")
    for seed in (1, 2):
        netbrew("train", data, "--project", "digits", "--seed", seed, "--set", "max_iter=5")
    netbrew("models", "promote", "digits@1")
    netbrew("export", "digits@1", "--to", "onnx", "--out", folder)
    return token


def measure(folder: Path, token: str, rate: int, seconds: float) -> None:
    ports, versions = (free_port(), free_port()), Workspace().versions
    serve = [PROGRAM, "serve", "--port", ports[0]]
    bare = [
        sys.executable,
        "-m",
        "uvicorn",
        "--factory",
        f"{__spec__.name}:peer",
        "--port",
        ports[1],
        "--no-access-log",
        "--loop",
        "asyncio",
    ]
    environment = os.environ | {"PEER_MODEL": str(folder / "model.onnx")}
    ours = Server(serve, folder / "log", lambda: answers(f"http://127.0.0.1:{ports[0]}/health"))
    theirs = Server(bare, folder / "peer.log", lambda: answers(f"http://127.0.0.1:{ports[1]}/docs"), env=environment)
    bearer, basic = (
        request_with(f"Bearer {token}"),
        request_with(f"Basic {base64.b64encode(b'ann:a password').decode()}"),
    )
    promoted_at = []

    def promote() -> None:
        versions.promote(versions.get("digits@2"))
        promoted_at.append(time.perf_counter())

    def round_of(title: str, server: Server, request: bytes, rate: int, seconds: float, halfway=lambda: None) -> list:
        before = cpu_seconds(server)
        results = asyncio.run(load(ports[server is theirs], request, rate, seconds, halfway))
        times = np.percentile([each.seconds * 1000 for each in results], [50, 99, 100])
        figures[title] = [*times, 1000 * (cpu_seconds(server) - before) / len(results)]
        statuses = dict(Counter(each.status for each in results))
        print(f"{title:22}{rate:6}", *(f"{value:7.1f}" for value in figures[title]), "", statuses)
        return results

    figures: dict[str, list[float]] = {}
    with ours.running(), theirs.running():
        for port, request in ((ports[0], basic), (ports[1], bearer)):
            asyncio.run(load(port, request, 20, 1, lambda: None))  # each loads its model
        print(f"{'times in ms':22}  rate  median     p99     max     CPU  statuses")
        across = round_of("token, with promotion", ours, bearer, rate, seconds, promote)
        round_of("password", ours, basic, rate, seconds / 2)
        round_of("peer", theirs, bearer, rate, seconds / 2)
        round_of("overload", ours, bearer, 10 * rate, 2)
        round_of("after the overload", ours, bearer, rate, 2)
    stale = sum(each.model == "digits@1" for each in across if each.due > promoted_at[0])
    print(f"versions: {dict(Counter(each.model for each in across))}; the old one after the promotion: {stale}")
    median, p99, _, cpu = np.divide(figures["token, with promotion"], figures["peer"])
    print(f"netbrew / peer: median {median:.2f}, p99 {p99:.2f}, CPU {cpu:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=300)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--postgres", action="store_true", help="in the place of SQLite, on this machine too")
    options = parser.parse_args()
    with ExitStack() as held:
        folder = Path(held.enter_context(TemporaryDirectory()))
        held.enter_context(patch.dict(os.environ, clean_environment(folder), clear=True))
        if options.postgres:
            postgres = held.enter_context(Postgres(Path(held.enter_context(TemporaryDirectory()))).running())
            os.environ["NETBREW_DATABASE_URL"] = postgres.new_database()
        measure(folder, install(folder), options.rate, options.seconds)


if __name__ == "__main__":
    main()
