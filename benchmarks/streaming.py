"""Train for one epoch from S3 on photos that fit neither the cache nor the memory that the run takes.

Run it as `python -m benchmarks.streaming ARCHIVE`. It starts its own SeaweedFS. Memory is the peak sum over the command
and its decoding processes.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.ingest import NETBREW, measure
from tests.support.services import Seaweed

SIDE, BATCH, CACHE_BYTES = 512, 16, 64 * 10**6
NET = f"""
input: "data" input_shape {{ dim: 1 dim: 3 dim: {SIDE} dim: {SIDE} }}
layer {{ name: "pool" type: "Pooling" bottom: "data" top: "pool" pooling_param {{ kernel_size: 64 stride: 64 }} }}
layer {{ name: "fc" type: "InnerProduct" bottom: "pool" top: "fc" inner_product_param {{ num_output: 1000 }} }}
"""


def main(archive: Path) -> None:
    with TemporaryDirectory() as work, TemporaryDirectory() as disk, Seaweed(Path(disk)).running() as s3:
        settings = {"HOME": work, "STORE_URL": s3.new_bucket(), "CACHE_BYTES": str(CACHE_BYTES)}
        os.environ.update(s3.environment | {f"NETBREW_{name}": value for name, value in settings.items()})
        counts = json.loads(subprocess.check_output([NETBREW, "ingest", archive, "--json"]))["counts"]
        (net := Path(work, "net.prototxt")).write_text(NET)
        keys = (f"max_iter={counts['train'] // BATCH}", f"batch_size={BATCH}", "test_interval=0", "test_iter=1")
        cost = measure(NETBREW, "train", archive, f"--net={net}", *(f"--set={key}" for key in keys))
    decoded = sum(counts.values()) * SIDE * SIDE * 3
    print(f"{archive.stat().st_size / 1e6:.0f} MB of files, {decoded / 1e6:.0f} MB decoded")
    print(f"{CACHE_BYTES / 1e6:.0f} MB of cache")
    print(f"an epoch and its evaluation took {cost.seconds:.0f} s, in at most {cost.megabytes:.0f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
