import json
import os
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save

from netbrew import presets
from netbrew.errors import InputError, NetbrewError
from netbrew.formats.arrays import read_arrays
from netbrew.formats.base import DataFacts, Source
from netbrew.formats.dsl import front
from netbrew.formats.dsl.building import build
from netbrew.presets import nets, pretrained, probes
from netbrew.presets.backbones import BACKBONES, hub
from netbrew.problems import PROBLEMS
from netbrew.schemas.recipe import Recipe
from tests.support.commands import succeed
from tests.support.images import shapes, shapes_archive, write_archive
from tests.support.projects import planned
from tests.support.resnets import imagenet_scores, patterns

# For every 200th class, as scripts/compare_with_torch.py prints them.
IN_PYTORCH = [[-10.1483, -9.8684, -6.4141, -4.2525, -7.0436], [-7.3722, -8.8825, -7.2716, -5.2169, -9.3736]]


def choose(name, data, *others, **keywords):
    return presets.choose(data.problem.presets, name, data, *others, **keywords)


def facts(size, images=1000, channels=3, target="class"):
    return DataFacts(PROBLEMS[target], ("a", "b"), size, True, channels, images)


@cache
def fetched():
    try:
        return pretrained.fetch("resnet18")
    except NetbrewError as error:
        return str(error)


@pytest.fixture
def resnet18():
    """The only download of the tests."""
    if isinstance(fetched(), str):
        pytest.skip(fetched())
    return fetched()


@pytest.fixture
def no_download(monkeypatch):
    monkeypatch.setattr(pretrained, "fetch", lambda name: None)


def layers_of(net):
    return dict.fromkeys(build(net, net.input, 2, "predict").graph.layers, ())


@pytest.mark.parametrize(
    ("data", "seconds", "name", "why"),
    [
        (facts((28, 28), channels=1), 0, "small", "small (28x28)"),
        (facts((1, 3), images=2), 5, "small", "small"),
        (facts((500, 300), channels=8), 0, "small", "8 bands"),
        (facts((480, 640), images=40), 9000, "resnet18-frozen", "20 training images a class"),
        (facts((480, 640), channels=1), 60, "resnet18-frozen", "time limit"),
        (facts((96, 96)), 3600, "resnet18", "time enough"),
        (facts((30, 5), target="mask"), 0, "unet", "masks"),
    ],
)
def test_the_choice_is_explained_and_fits_the_data(data, seconds, name, why, no_download):
    start = layers_of(nets.resnet("resnet18", 128)) if name.startswith("resnet") else None
    preset = choose(None, data, seconds, None, start=start)

    fitted = front.trainable(preset.spec, data, Recipe(max_iter=0, **preset.keys), None)

    assert (preset.name, presets.is_preset(name.upper())) == (name, True)
    assert fitted.test.inputs[fitted.label_input].rank == (3 if data.problem.target == "mask" else 1)
    assert name in preset.notes[0] and why in preset.notes[0]
    if name.endswith("frozen"):
        assert [each.name for each in fitted.train.parameters if each.lr_mult] == ["fc/0", "fc/1"]
        assert not fitted.train.updates


@pytest.mark.parametrize(
    ("images", "seconds", "has_gpu", "name", "fine_tunes"),
    [
        (1000, 0, False, "dinov2-small", False),
        (40, 0, True, "dinov2-small", False),
        (40, 9000, False, "dinov2-base", False),
        (1000, 3600, False, "dinov2-small", True),
        (1000, 0, True, "dinov2-base", True),
    ],
)
def test_photographs_get_dinov2_and_are_fine_tuned_given_images_and_time(
    images, seconds, has_gpu, name, fine_tunes, monkeypatch
):
    monkeypatch.setattr(hub, "fetch", lambda repository: Source(repository, b""))

    preset = choose(None, replace(facts((480, 640), images), has_gpu=has_gpu), seconds, None)

    assert (preset.name, preset.started_from, "epochs" in preset.keys) == (name, f"facebook/{name}", fine_tunes)


@pytest.mark.parametrize("name", probes.PROBES)
def test_a_models_layers_tell_its_preset(name):
    backbone = BACKBONES[probes.PROBES[name].backbone]

    assert probes.preset_of_layers(backbone.classifier(list(backbone.features), 2, "predict").layers) == name


def test_more_images_or_time_change_the_recipe_and_not_the_net():
    few, many = (choose(None, facts((32, 32), images), time, None) for images, time in ((50, 0), (9000, 600)))

    assert few.spec.data == many.spec.data
    assert few.keys != many.keys


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("unet", facts((8, 8)), "choose small"),
        ("small", facts((8, 8), target="mask"), "choose unet"),
        (None, facts((8, 8), target="image"), "--net"),
        ("resnet18", facts((99, 99), channels=5), "5 bands"),
    ],
)
def test_a_preset_that_cannot_fit_says_so(name, data, message):
    with pytest.raises(InputError, match=message):
        choose(name, data, 0, None)


def test_a_model_to_start_from_keeps_its_backbone_and_fits_no_other(monkeypatch):
    monkeypatch.delattr(pretrained, "fetch")
    data, start = facts((128, 128), images=40), layers_of(nets.resnet("resnet50", 128))

    preset = choose(None, data, 0, None, start=start)

    assert (preset.name, preset.weights) == ("resnet50-frozen", {})
    assert "the model that it starts from is a resnet50" in preset.notes[0]
    for other in (start, {"conv1": ()}):
        with pytest.raises(InputError, match="of another net than the preset resnet18-frozen"):
            choose("resnet18-frozen", data, 0, None, start=other)


@pytest.mark.parametrize(("name", "count"), [("resnet18", 11_689_512), ("resnet50", 25_557_032)])
def test_the_resnets_have_their_published_sizes(name, count):
    graph = build(nets.resnet(name, 224), (3, 224, 224), 1000, "predict").graph

    assert sum(np.prod(each.shape) for each in graph.parameters if not each.is_state) == count


def test_scores_are_pytorchs(resnet18):
    np.testing.assert_allclose(imagenet_scores("resnet18", resnet18, patterns(224))[:, ::200], IN_PYTORCH, atol=1e-3)


def test_weights_come_from_a_named_folder(resnet18, tmp_path, monkeypatch):
    monkeypatch.setenv("NETBREW_PRETRAINED", str(tmp_path))
    with pytest.raises(InputError, match="NETBREW_PRETRAINED: there is no"):
        choose(None, facts((99, 99)), 0, None)
    (tmp_path / "model.safetensors").write_bytes(resnet18.data)

    assert str(tmp_path) in choose("resnet18", facts((99, 99)), 0, None).notes[1]
    assert "its weights were given" in choose(None, facts((9, 9)), 0, resnet18).notes[0]
    with pytest.raises(InputError, match="not the weights of a resnet50"):
        choose("resnet50", facts((99, 99)), 0, None)


def test_a_deeper_nets_weights_are_not_cut_to_fit(resnet18):
    arrays = read_arrays(resnet18)
    deeper = Source("resnet34", save(arrays | {"layer1.2.conv1.weight": arrays["layer1.1.conv1.weight"]}))

    with pytest.raises(InputError, match="layer1.2.conv1/0 is 64x64x3x3 in these weights, and absent in a resnet18"):
        choose(None, facts((99, 99)), 0, deeper)


def test_a_hub_out_of_reach_is_explained(tmp_path):
    closed = {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path)}
    program = "from netbrew.presets.pretrained import fetch; fetch('resnet18')"

    ended = subprocess.run([sys.executable, "-c", program], env=os.environ | closed, capture_output=True, check=False)

    assert b"NETBREW_PRETRAINED, or train from scratch with --net small" in ended.stderr


@pytest.mark.slow
def test_small_images_need_no_spec(tmp_path):
    result = succeed("train", shapes_archive(tmp_path / "data.zip", size=12), "--set", "epochs=20")

    assert result["metrics"]["accuracy"] > 0.9
    assert result["preset"] == "small"
    assert "the images are small (12x12)" in result["notes"][0]
    assert "The preset is small, since" in Path(result["report"].removeprefix("file://")).read_text()


@pytest.mark.slow
def test_photographs_of_mixed_sizes_and_colours_are_fine_tuned_and_exported(resnet18, tmp_path, monkeypatch):
    (tmp_path / "model.safetensors").write_bytes(resnet18.data)
    classes = ("cross", "ring")
    images = {}
    for seed, size in enumerate((60, 70, 80, 90, 100)):  # no size is the commonest, and the least is a small one
        images |= shapes(classes, 1, size=size, seed=seed, colour=seed % 2)
    data, model = write_archive(tmp_path / "photos.zip", images), tmp_path / "model"
    facts, choose_preset = [], presets.choose
    monkeypatch.setattr(
        presets, "choose", lambda *given, **more: facts.append(given[2]) or choose_preset(*given, **more)
    )

    result = succeed("train", data, "--set", "epochs=30", "--weights", tmp_path, "--out", model)

    assert result["metrics"]["accuracy"] == 1
    assert result["preset"] == "resnet18-frozen"
    assert "its weights were given" in result["notes"][0]
    assert (facts[0].size, facts[0].uniform) == ((80, 80), False)
    assert json.loads((model / "model.json").read_text())["lineage"]["started_from"].endswith("model.safetensors")
    assert succeed("export", model, "--to", "caffe", "--out", tmp_path / "caffe")["checks"][0]["difference"] < 1e-4
    assert "divide its channels by 0.229, 0.224, 0.225" in (tmp_path / "caffe" / "deploy.prototxt").read_text()


@pytest.mark.parametrize(
    ("data", "limit", "epochs"),
    [
        (facts((28, 28), 60_000, 1), 0, 4.3),
        (facts((28, 28), 600_000, 1), 0, 2),
        (facts((28, 28), 6_000, 1), 0, 10),
        (facts((28, 28), 60_000, 1), 600, 40),
        (facts((32, 32), 50_000, 3), 0, 10),
        (facts((48, 48), 30_000, 1), 0, 10),
    ],
)
def test_only_many_small_grey_images_get_fewer_epochs(data, limit, epochs):
    assert choose(None, data, limit, None).keys["epochs"] == epochs


def test_small_tests_on_a_part_of_the_images_only_if_they_are_shuffled(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 256))
    rows = [f"|labels {at % 2} {1 - at % 2} |features {' '.join(map(str, row))}\n" for at, row in enumerate(pixels)]
    texts = {"train.txt": "".join(rows[:12]).encode(), "test.txt": "".join(rows[12:]).encode()}
    archives = shapes_archive(tmp_path / "shuffled.tar", per_class=8), write_archive(tmp_path / "ordered.tar", texts)

    assert [planned(data, data.stem, net="small")[1].recipe.test_iter for data in archives] == [8, 0]
