"""Time GoogLeNet's forward pass in netbrew's predictor and in real Caffe, on one image and on a batch."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks import nets
from benchmarks.racing import CORES, Contender, machine, race, ratio, show, started, verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--caffe", type=Path, required=True, help="a folder whose bin/python has pycaffe")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.7, help="of each turn")
    given = parser.parse_args()
    program, pycaffe = ("-m", "benchmarks.contenders.predicting"), given.caffe.absolute() / "bin/python"
    print(machine())
    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        for batch in (1, 8):
            (work / "net").write_text(nets.input_layer("data", batch, 3, 224, 224) + nets.prototxt(nets.GOOGLENET))
            contenders = {"netbrew": Contender(sys.executable, *program, "netbrew", "net", batch, cwd=work)}
            for threads in {1, CORES}:
                contenders[f"Caffe, BLAS threads {threads}"] = Contender(
                    pycaffe, *program, "caffe", "net", batch, cwd=work, OPENBLAS_NUM_THREADS=str(threads)
                )
            print(f"\nGoogLeNet, batch {batch}")
            with started(contenders):
                race(contenders, given.repeats, given.seconds)
                show(contenders, batch)
            verdict(f"against Caffe at batch {batch}", ratio(*contenders.values()), 2)


if __name__ == "__main__":
    main()
