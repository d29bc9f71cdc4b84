"""`netbrew train` with no spec, beside another release: `python -m benchmarks.no_spec TRAIN TEST --peer COMMAND`.

Each run is a whole command with an empty home. The peer also runs for fewer `--epochs`, to see what it really needs.
"""

import argparse
import json
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.lenet import NETBREW, timed
from benchmarks.racing import machine, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    absolute = {"type": lambda text: Path(text).absolute()}
    parser.add_argument("train", **absolute)
    parser.add_argument("test", **absolute)
    parser.add_argument("--peer", **absolute, help="the other release's `netbrew`")
    parser.add_argument("--epochs", nargs="*", default=[], help="for further runs of the peer")
    parser.add_argument("--seeds", nargs="+", default=["0"], help="for our runs")
    given = parser.parse_args()

    def run(title: str, program: Path, *options: str) -> float:
        with TemporaryDirectory() as home:
            command = (program, "train", given.train, "--test", given.test, "--json", *options)
            done = timed(*command, cwd=Path(home), NETBREW_HOME=home)
        metrics = json.loads(done.out)["metrics"]
        accuracy = metrics.get("accuracy_with_copies", metrics["accuracy"])  # 0.2 scores every test image
        print(f"{title:24}{accuracy:8.2%}{done.seconds:6.0f} s", flush=True)
        return done.seconds

    print(machine())
    ours = [run(f"netbrew, seed {seed}", NETBREW, "--seed", seed) for seed in given.seeds]
    if given.peer:
        theirs = run("the peer", given.peer)
        for epochs in given.epochs:
            run(f"the peer, {epochs} epochs", given.peer, f"--set=epochs={epochs}")
        verdict("as a share of the peer's time", ours[-1] / theirs, 0.5, at_most=True)


if __name__ == "__main__":
    main()
