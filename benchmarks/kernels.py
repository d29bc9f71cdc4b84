"""Where the compiled step spends its time, by kind of kernel. Run it with OMP_NUM_THREADS=1.

The arguments name nets of `benchmarks.nets`, or backbones.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from benchmarks import nets
from benchmarks.contenders.bare_step import step_of
from netbrew.formats.loading import load_net
from netbrew.graph.initializers import initial_weights
from netbrew.presets.backbones import BACKBONES
from netbrew.training.optim import schedules
from netbrew.training.step import Step

STEPS, SHOWN = 3, 12


def step_for(name: str, folder: Path) -> Step:
    if name in BACKBONES:
        backbone = BACKBONES[name]
        graph = backbone.classifier(backbone.default_features, nets.CLASSES, "train", batch_statistics="resnet" in name)
        weights = initial_weights(graph, 0) | backbone.weights(backbone.fetch())
        return step_of(replace(graph, batch_size=16), weights, "type=Adam")
    net = nets.NETS[name]
    inputs = nets.input_layer("data", net.batch, net.channels, net.side, net.side)
    (spec := folder / "net.prototxt").write_text(
        inputs + nets.input_layer("label", net.batch) + nets.prototxt(net.layers) + nets.LOSS
    )
    loaded = load_net(str(spec), None, phase="train")
    return step_of(loaded.graph, loaded.weights)


def profile(step: Step, folder: Path) -> Counter[str]:
    """Milliseconds a step. Each node counts with its fastest time, which other work on the machine disturbs least."""
    import tensorflow as tf
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    settings = [{schedules.RATE: 1e-6}] * STEPS
    step.run(0, settings[:1])
    with tf.profiler.experimental.Profile(str(folder)):
        step.run(STEPS, settings)
    times = defaultdict(list)
    for plane in XSpace.FromString(next(folder.rglob("*.xplane.pb")).read_bytes()).planes:
        for event in (event for line in plane.lines for event in line.events):
            times[plane.event_metadata[event.metadata_id].name].append(event.duration_ps / 1e9)
    kinds: Counter[str] = Counter()
    for name, each in times.items():
        if name.count(":") == 1 and len(each) == STEPS and "Call" not in name:  # a node is named `node:Kind`
            kinds[name.partition(":")[2]] += min(each)
    return kinds


if __name__ == "__main__":
    for name in sys.argv[1:] or nets.NETS:
        with tempfile.TemporaryDirectory() as folder:
            kinds = profile(step_for(name, Path(folder)), Path(folder))
        shares = (f"{kind} {time / kinds.total():.0%}" for kind, time in kinds.most_common(SHOWN))
        print(f"{name}, {kinds.total():.1f} ms: {', '.join(shares)}")
