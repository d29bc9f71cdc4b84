"""Time netbrew's whole training loop beside PyTorch, stock Keras and Caffe, and its start beside bare imports.

netbrew is the command itself: it shuffles, crops and mirrors the images, and logs to its database. Caffe crops and
mirrors from an LMDB. PyTorch and Keras are spared all that, and are given finished batches.
"""

import argparse
import io
import itertools
import math
import statistics
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import lmdb
import numpy as np
from PIL import Image

# isort: off
from benchmarks import nets
from benchmarks.lenet import NETBREW, timed
from benchmarks.racing import CORES, ROOT, Contender, machine, race, ratio, show, started, verdict
from netbrew.formats.loading import load_net
from netbrew.graph import Graph, ops
from netbrew.schemas.caffe_pb2 import Datum

# isort: on
FOR_PEERS = 3200
"""Images. It is a multiple of each batch size."""
_SOLVER = f"""net: "net.prototxt" base_lr: {nets.RATE} momentum: {nets.MOMENTUM} weight_decay: {nets.DECAY}
lr_policy: "fixed" max_iter: 100000000 solver_mode: CPU"""
AUGMENTED, _AUGMENTATIONS = "netbrew with augmentation", "[random_translate, random_rotate, random_brightness]"
_HYPERTHREADS = Path("/sys/devices/system/cpu/smt/active")
_PRODUCTS = """
import time, numpy as np
a, best = np.ones((2048, 2048), np.float32), 9.0
for _ in range(12):
    began = time.perf_counter(); a @ a; best = min(best, time.perf_counter() - began)
print(2 * 2048**3 / best / 1e9)"""


def read_images(archive: Path) -> tuple[list[Image.Image], np.ndarray]:
    with tarfile.open(archive) as members:
        files = [(Path(each.name).parent.name, members.extractfile(each).read()) for each in members if each.isfile()]
    chosen = [files[index] for index in np.random.default_rng(0).integers(len(files), size=FOR_PEERS)]
    labels = np.unique([folder for folder, _ in chosen], return_inverse=True)[1]
    return [Image.open(io.BytesIO(content)) for _, content in chosen], labels


def lay_out(folder: Path, net: nets.Net, images: list[Image.Image], labels: np.ndarray, caffe_display: int) -> None:
    """Each contender's specs and data."""
    side, body = net.side + nets.MARGIN, nets.prototxt(net.layers) + nets.LOSS
    pixels = np.stack([image.convert("RGB" if net.channels == 3 else "L").resize((side, side)) for image in images])
    pixels = pixels.reshape(-1, side, side, net.channels)
    (folder / "caffe").mkdir(parents=True)
    np.savez(folder / "images.npz", pixels=pixels[:, : net.side, : net.side] / np.float32(255), labels=labels)
    with lmdb.open(str(folder / "caffe/images"), map_size=2**30) as database, database.begin(write=True) as writing:
        for number, (image, label) in enumerate(zip(pixels.transpose(0, 3, 1, 2), labels, strict=True)):
            datum = Datum(channels=net.channels, height=side, width=side, data=image.tobytes(), label=label)
            writing.put(b"%08d" % number, datum.SerializeToString())
    feed = f"""name: "data" top: "data" top: "label"
        transform_param {{ scale: 0.0039 mean_value: 100 mirror: true crop_size: {net.side} }}"""
    ours = f"""type: "ImageData" image_data_param {{ source: "images.txt" batch_size: {net.batch} shuffle: true
        new_height: {side} new_width: {side} is_color: {net.channels == 3} }}"""
    theirs = f'type: "Data" data_param {{ source: "images" batch_size: {net.batch} backend: LMDB }}'
    for place, source, display in ((folder, ours, 100), (folder / "caffe", theirs, caffe_display)):
        (place / "net.prototxt").write_text(f"layer {{ {feed} {source} }}\n{body}")
        (place / "solver.prototxt").write_text(f"{_SOLVER} display: {display}")
    inputs = nets.input_layer("data", net.batch, net.channels, net.side, net.side)
    (folder / "bare.prototxt").write_text(inputs + nets.input_layer("label", net.batch) + body)


def operations_per_image(graph: Graph) -> int:
    """Of the plain algorithm: each product forwards, for the weights' gradient, and for its input's but the image's."""
    total = 0
    for node in (node for node in graph.nodes if isinstance(node.op, ops.Conv | ops.Dense)):
        passes = 2 if node.inputs[0] in graph.inputs.values() else 3
        total += 2 * passes * math.prod(node.inputs[1].shape) * math.prod(node.outputs[0].shape[2:])
    return total


def line_up(name: str, folder: Path, given: argparse.Namespace) -> dict[str, Contender]:
    def python(module: str, *arguments: object, interpreter: object = sys.executable) -> Contender:
        program = f"benchmarks.contenders.{module}"
        return Contender(interpreter, "-m", program, *arguments, cwd=folder, NETBREW_HOME=str(folder / "home"))

    command = ("train", given.images, "--solver", "solver.prototxt", *(f"--set={pair}" for pair in given.set))
    contenders = {"netbrew": python("whole_loop", *command), "its step alone": python("bare_step", *given.set)}
    contenders[AUGMENTED] = python("whole_loop", *command, f"--set=augmentations={_AUGMENTATIONS}")
    shares_cores = _HYPERTHREADS.exists() and _HYPERTHREADS.read_text().strip() == "1"
    ways = itertools.product(("channels_last", "contiguous_format"), {CORES, max(1, CORES // (1 + shares_cores))})
    for layout, threads in ways if given.torch else ():
        arguments = ("pytorch", name, "images.npz", layout, threads)
        contenders[f"PyTorch, {layout}, threads {threads}"] = python(*arguments, interpreter=given.torch)
    contenders["Keras"] = python("stock_keras", name, "images.npz")
    for threads in {1, CORES} if given.caffe else ():
        caffe = (given.caffe / "bin/caffe", "train", "-solver", "solver.prototxt")
        contenders[f"Caffe, BLAS threads {threads}"] = Contender(
            *caffe, cwd=folder / "caffe", OPENBLAS_NUM_THREADS=str(threads), OMP_NUM_THREADS=str(threads)
        )
    return contenders


def time_net(name: str, folder: Path, given: argparse.Namespace, peak: float) -> dict[str, float]:
    net, graph = nets.NETS[name], load_net(str(folder / "bare.prototxt"), None, phase="train").graph
    weights = sum(math.prod(parameter.shape) for parameter in graph.parameters if not parameter.is_state)
    print(f"\n{name}, batch {net.batch}, {weights:,} weights", flush=True)
    with started(line_up(name, folder, given)) as contenders:
        if other := [peer for peer, each in contenders.items() if each.weights not in (None, weights)]:
            sys.exit(f"{other[0]} has built another net, with {contenders[other[0]].weights:,} weights")
        race(contenders, given.repeats, given.seconds)
        show(contenders, net.batch)
    ours = contenders["netbrew"]
    reached = statistics.median(ours.rates) * net.batch * operations_per_image(graph) / 1e9
    print(f"  netbrew does the work of {reached:.0f} GFLOP/s, which is {reached / peak:.0%} of the matrix rate")
    augmented = {"its step alone, with augmentation,": ratio(contenders[AUGMENTED], contenders["its step alone"])}
    return {peer.partition(",")[0]: ratio(ours, each) for peer, each in contenders.items()} | augmented


def time_start(folder: Path, images: Path) -> float:
    """The images have been ingested by the run before."""
    command = (NETBREW, "train", images, "--solver", "solver.prototxt", "--set", "max_iter=1")
    pairs = [
        (
            timed(*command, cwd=folder, NETBREW_HOME="home").seconds,
            timed(sys.executable, "-c", "import tensorflow, prefect", cwd=folder).seconds,
        )
        for _ in range(3)
    ]
    ours, imports = map(statistics.median, zip(*pairs, strict=True))
    print(f"  one iteration, with its evaluation and report: {ours:.1f} s; the two imports alone: {imports:.1f} s")
    return ours / imports


def judge(ratios: dict[str, dict[str, float]], start: float) -> None:
    for peer, on_each, on_average in (
        ("PyTorch", 1.2, 1.45),
        ("Keras", 1.5, 0),
        ("Caffe", 0, 3.5),
        ("its step alone", 0.97, 0),
        ("its step alone, with augmentation,", 0.97, 0),
    ):
        found = {name: of_net[peer] for name, of_net in ratios.items() if peer in of_net}
        if not found:
            print(f"not run: {peer}")
        for name in found if on_each else ():
            verdict(f"against {peer} on {name}", found[name], on_each)
        if found and on_average:
            verdict(f"against {peer}, geometric mean", statistics.geometric_mean(found.values()), on_average)
    verdict("one iteration against the imports", start, 3, at_most=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("--images", **absolute, help="a tar archive with a folder a class; by default the demo's")
    parser.add_argument("--torch", **absolute, help="a Python that has PyTorch")
    parser.add_argument("--caffe", **absolute, help="a folder with bin/caffe")
    parser.add_argument("--nets", nargs="+", choices=nets.NETS, default=list(nets.NETS))
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="for netbrew's recipe")
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1, help="of each turn")
    given = parser.parse_args()
    peak = float(subprocess.check_output([sys.executable, "-c", _PRODUCTS]))
    print(f"{machine()}; NumPy multiplies float32 matrices at {peak:.0f} GFLOP/s")
    with tempfile.TemporaryDirectory() as temporary:
        work, ratios, start = Path(temporary), {}, None
        if not given.images:
            given.images = work / "shapes.tar.gz"
            subprocess.run([sys.executable, ROOT / "examples/shapes/draw.py", given.images], check=True)
        images, labels = read_images(given.images)
        for name in given.nets:
            lay_out(work / name, nets.NETS[name], images, labels, caffe_display=4 if name == "LeNet" else 1)
            ratios[name] = time_net(name, work / name, given, peak)
            start = start or time_start(work / name, given.images)
    print()
    judge(ratios, start)


if __name__ == "__main__":
    main()
