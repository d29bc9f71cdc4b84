"""Add today's formats to the old installations: `python -m tests.stored.record NAME.tar.gz`."""

import json
import os
import runpy
import sqlite3
import sys
import tarfile
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from netbrew.service.backups.folder import BackupFolder
from tests.support.commands import small_net, succeed, write_specs
from tests.support.images import noise, png, shapes, shapes_archive, write_archive
from tests.support.parts import mvtec, use_tiny_backbone
from tests.support.tags import tagged

NORM = 'layer { name: "norm" type: "BatchNorm" bottom: "pool" top: "pool" }'
DRAW = Path(__file__).parents[2] / "examples" / "segmentation" / "draw.py"
MASK_NET = """
layers:
  - Input: {shape: [16, 16, num_bands]}
  - Conv2D: {filters: num_classes, kernel_size: 3, padding: same, activation: softmax}
"""


def record():
    images = sorted(map(str, shapes_archive("images", per_class=6, size=10, colour=True).glob("*/0-0.png")))
    net = small_net(outputs=4, transform='mean_file: "mean" scale: 0.01 crop_size: 9', middle=NORM)
    recipe = (
        "--solver",
        write_specs(Path("specs"), net),
        "--set=type=Adam",
        "--set=base_lr=0.002",
        "--set=max_iter=20",
    )
    succeed("projects", "create", "shapes", *recipe)
    trained = succeed("train", "images", "--project", "shapes", "--out", "model")
    succeed("models", "promote", "shapes@1")  # the gate may not let so short a run serve
    answers = [each["probabilities"] for each in succeed("predict", "shapes", *images)["predictions"]]
    then = {key: trained[key] for key in ("run", "dataset", "labels")} | {"images": images, "probabilities": answers}
    then["sweep"] = succeed("sweeps", "start", "--project", "shapes", "--vary", "base_lr=0.001,0.002")["sweep"]
    then["token"] = succeed("users", "create", "ann")["token"]
    runpy.run_path(str(DRAW))["draw_set"](Path("scenes"), count=12, size=16, bands=None, seed=0)
    Path("specs/masks.yaml").write_text(MASK_NET)
    masks = ("--net", "specs/masks.yaml", "--set=max_iter=20", "--set=patience=9", "--set=validation_share=0.3")
    segmented = succeed("train", "scenes", *masks, "--project", "scenes")
    succeed("models", "promote", "scenes@1")
    then["masks"] = {"run": segmented["run"], "iou": succeed("evaluate", "scenes", "scenes")["metrics"]["iou"]}
    then["kinds"] = record_other_kinds()
    Path("then.json").write_text(json.dumps(then))
    with closing(sqlite3.connect("home/netbrew.db", isolation_level=None)) as database:
        database.execute("UPDATE runs SET job = replace(job, ?, '')", [f"{Path.cwd()}/"])
        database.execute("VACUUM")
    succeed("backup", "stored-backup")
    backup = BackupFolder("stored-backup")
    backup.finish(backup.read().model_copy(update={"store_url": "home/store", "inbox_url": "home/store/inbox"}))


def record_other_kinds():
    """A head with two versions, edits and a queue; several labels; and anomalies. Returns their answers."""
    with pytest.MonkeyPatch.context() as patch:
        use_tiny_backbone(patch, Path())
        for seed in (0, 1):
            succeed("train", write_archive(f"{seed}.zip", shapes(per_class=6, size=70, seed=seed)), "--project", "head")
        succeed("train", write_archive("parts.zip", mvtec()), "--project", "parts")
    specs = ("--solver", write_specs(Path("tagging"), small_net()), "--set=max_iter=5")
    succeed("train", write_archive("tags.zip", tagged(0)), *specs, "--project", "tags")
    first, *_ = succeed("images", "list", "head")["images"]
    succeed("images", "set-aside", "head", first["id"], "--no-train")
    succeed("labels", "rename", "head", first["label"], "renamed", "--no-train")
    Path("loose.png").write_bytes(png(noise(1, 70, 70)))
    succeed("images", "add", "head", "loose.png", "--unlabelled")
    return other_kinds_now()


def other_kinds_now():
    def numbers(model):
        (found,) = succeed("predict", model, "loose.png")["predictions"]
        return found.get("probabilities", []) + [found[key] for key in ("confidence", "score") if key in found]

    listed = [succeed("images", "list", "head", *option)["images"] for option in ((), ("--unlabelled",))]
    images = [sorted([each["id"], each["label"]] for each in some) for some in listed]
    return {"numbers": [numbers(model) for model in ("head@1", "head@2", "parts@1", "tags@1")], "images": images}


def anonymous(member):
    return None if member.name == "home/cache" else member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with (
        tarfile.open(Path(__file__).with_name(sys.argv[1]), "x:gz") as archive,
        TemporaryDirectory() as work,
        chdir(work),
    ):
        os.environ["NETBREW_HOME"] = "home"
        record()
        for name in ("home", "model", "images", "scenes", "loose.png", "stored-backup", "then.json"):
            archive.add(name, filter=anonymous)
