"""Run random nets in real Caffe, and report how far netbrew and its exports are from it.

A difference is the largest in a blob, as a share of the blob's largest value where that is over 1.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.real_caffe import compare_with_caffe

TOLERANCE = 1e-4


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("caffe", type=Path, help="a folder whose bin/python can import caffe")
    parser.add_argument("--nets", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    python = arguments.caffe.absolute() / "bin" / "python"
    if not python.exists() or arguments.nets < 1:
        parser.error(f"needs {python} and at least one net")

    seeds = range(arguments.first_seed, arguments.first_seed + arguments.nets)
    results = compare_with_caffe(seeds, python)
    print(f"{len(seeds)} nets against Caffe\n{'':20}  {'worst':>8}  {'seed':>6}  {'median':>8}  over {TOLERANCE}")
    failures = 0
    for runtime in results[seeds[0]]:
        differences = np.array([results[seed][runtime] for seed in seeds])
        over = int(np.sum(~(differences <= TOLERANCE)))
        worst, median = differences.argmax(), np.median(differences)
        print(f"{runtime:20}  {differences[worst]:8.1e}  {seeds[worst]:6}  {median:8.1e}  {over}")
        failures += over
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
