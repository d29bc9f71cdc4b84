"""Running `netbrew`, and small Caffe specs to run it on."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from netbrew.cli import main

PROGRAM = str(Path(sys.executable).with_name("netbrew"))


@dataclass
class Finished:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


def call(*arguments):
    """In this process, which spares each test the import of TensorFlow."""
    out, err = io.StringIO(), io.StringIO()
    with patch.object(sys, "argv", ["netbrew", *map(str, arguments)]), redirect_stdout(out), redirect_stderr(err):
        try:
            main()
        except SystemExit as stop:
            return Finished(stop.code or 0, out.getvalue(), err.getvalue())
    raise AssertionError("the command did not exit")


def spawn(*arguments, program=PROGRAM, **options):
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False, **options)
    return Finished(done.returncode, done.stdout, done.stderr)


def succeed(*arguments):
    finished = call(*arguments, "--json")
    assert finished.status == 0, finished.err
    return finished.json


def refuse(*arguments):
    """The error of a command whose input is wrong."""
    finished = call(*arguments, "--json")
    assert finished.status == 2, finished.out + finished.err
    assert "Traceback" not in finished.err
    return finished.json["error"]


def small_net(outputs=3, transform="scale: 0.00390625", data="", middle=""):
    """Its layers stand on lines 1 to 6, and from there on after `middle`."""
    feed = 'type: "Data" top: "data" top: "label"'
    xavier = 'weight_filler { type: "xavier" }'
    return f"""\
layer {{ name: "in" {feed} include {{ phase: TRAIN }} transform_param {{ {transform} }} data_param {{ source: "a_lmdb" batch_size: 16 {data} }} }}
layer {{ name: "in" {feed} include {{ phase: TEST }} transform_param {{ {transform} }} data_param {{ source: "b_lmdb" batch_size: 10 }} }}
layer {{ name: "conv" type: "Convolution" bottom: "data" top: "conv" convolution_param {{ num_output: 6 kernel_size: 3 {xavier} }} }}
layer {{ name: "relu" type: "ReLU" bottom: "conv" top: "conv" }}
layer {{ name: "pool" type: "Pooling" bottom: "conv" top: "pool" pooling_param {{ kernel_size: 3 stride: 2 }} }}
{middle}
layer {{ name: "fc" type: "InnerProduct" bottom: "pool" top: "fc" inner_product_param {{ num_output: {outputs} {xavier} }} }}
layer {{ name: "accuracy" type: "Accuracy" bottom: "fc" bottom: "label" top: "accuracy" include {{ phase: TEST }} }}
layer {{ name: "loss" type: "SoftmaxWithLoss" bottom: "fc" bottom: "label" top: "loss" }}
"""  # noqa: E501


SOLVER = """\
net: "far/away/net.prototxt"
base_lr: 0.05
momentum: 0.9
lr_policy: "fixed"
max_iter: 60
display: 10
test_iter: 100
test_interval: 30
"""


def write_specs(folder, net=None, solver=SOLVER):
    """Returns the solver's path."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "net.prototxt").write_text(net or small_net())
    (folder / "solver.prototxt").write_text(solver)
    return folder / "solver.prototxt"
