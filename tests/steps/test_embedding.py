import json
import re
import shutil
import sys

import numpy as np
import pytest
from PIL import Image
from stepping import samples_of
from support import class_folders, cli, cli_json, put, real_data, run_python

import shardwright as sw

RESNET = "timm/resnet18.a1_in1k"
QUICK = ("--formats", "webdataset", "--workers", 1)

# Saves two tiny classifiers with random weights, and prints what the libraries themselves make of an image.
MAKE_MODELS = """
import json, sys, timm, torch, transformers as t
from PIL import Image
folder, drawn, photo, name = sys.argv[1:]
torch.set_grad_enabled(False)
config = t.ViTConfig(
    hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8, image_size=32
)
as_input = t.ViTImageProcessor(size={"height": 32, "width": 32})
for own in ("other", "tiny"):
    vit = t.ViTForImageClassification(config).eval()
    vit.save_pretrained(f"{folder}/{own}")
    as_input.save_pretrained(f"{folder}/{own}")
tiny = vit.vit(**as_input(Image.open(drawn), return_tensors="pt")).last_hidden_state[0, 0]
resnet = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(resnet))
print(json.dumps({"tiny": tiny.tolist(), name: resnet(transform(Image.open(photo))[None])[0].tolist()}))
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """`photos` has a sunflower among its roses, and a tilted copy of a rose in val."""
    root = tmp_path_factory.mktemp("embedding")
    for name in ("roses", "sunflowers"):
        (root / "photos/train" / name).mkdir(parents=True)
        for number, path in enumerate(sorted((real_data("photos") / name).iterdir())[:9]):
            shutil.copy(path, root / f"photos/train/{name}/{number}.jpg")
    (root / "photos/train/sunflowers/8.jpg").rename(root / "photos/train/roses/wrong.jpg")
    (root / "photos/val/roses").mkdir(parents=True)
    rose = Image.open(root / "photos/train/roses/0.jpg")
    tilted = rose.rotate(8, Image.Resampling.BICUBIC).crop((20, 20, rose.width - 20, rose.height - 20))
    tilted.save(root / "photos/val/roses/tilted.jpg", quality=90)
    class_folders(root / "drawn", 2, extension="png")
    return root


@pytest.fixture(scope="module")
def expected(root):
    return run_python(
        MAKE_MODELS, root, root / "drawn/cat/0000.png", root / "photos/train/roses/0.jpg", RESNET
    )


@pytest.fixture(scope="module")
def embedded(root):
    cli("build", root / "photos", root / "out", "--embed", RESNET, "--resize", 64, *QUICK)
    return root / "out/photos/1.0.0"


def embeddings_of(dataset):
    return {key: sample["embedding"] for key, sample in samples_of(dataset, fields=["embedding"]).items()}


def test_the_embedding_is_the_models_own_and_the_image_is_as_without_it(root, embedded, expected, tmp_path):
    np.testing.assert_allclose(embeddings_of(embedded)["roses/0.jpg"], expected[RESNET], atol=0.02)
    cli("build", root / "photos", tmp_path, "--resize", 64, *QUICK)
    diff = cli_json("diff", tmp_path / "photos", embedded)
    assert not any(diff[kind] for kind in ("added", "removed", "changed", "moved", "relabelled"))
    assert re.fullmatch(f"{RESNET}@[0-9a-f]{{40}}", diff["recipe"]["embed"]["new"])


def test_a_recipe_gives_its_digest_with_other_workers_and_batches(root, embedded, tmp_path):
    config = put(tmp_path / "recipe.toml", cli("recipe", embedded).stdout)
    put(tmp_path / "out.txt", "roses/1.jpg\nroses/5.jpg\nsunflowers/2.jpg\n")
    arguments = ("build", root / "photos", tmp_path, "--config", config)
    cli(*arguments, "--name", "part", "--exclude", tmp_path / "out.txt", "--workers", 2)
    again = cli_json(*arguments, "--workers", 1)
    assert again["images_processed"] == 3
    assert again["digest"] == json.loads((embedded / "manifest.json").read_text())["digest"]


def test_the_report_leads_to_a_next_version_that_loads_no_model(root, embedded, tmp_path):
    fixes = tmp_path / "fixes.txt"
    report = cli_json("report", embedded, "--relabel-list", fixes)
    wrong = {"split": "train", "id": "roses/wrong.jpg", "label": "roses", "suggested": "sunflowers"}
    assert wrong.items() <= report["label_doubts"][0].items()
    pair = {sample["id"] for sample in report["look_alikes"][0]["samples"]}
    assert pair == {"roses/0.jpg", "roses/tilted.jpg"} and report["leaks"] == []

    put(fixes, fixes.read_text().splitlines()[0])
    put(tmp_path / "broken/torch.py", "raise ImportError")
    flags = ("--like", embedded, "--version", "next", "--relabel", fixes, "--rename", "roses=rose")
    built = cli_json(
        "build", root / "photos", root / "out", *flags, env={"PYTHONPATH": str(tmp_path / "broken")}
    )
    assert built["images_processed"] == 0
    samples = samples_of(root / "out/photos", fields=["embedding"])
    assert sw.open(root / "out/photos", split="train").classes == ["rose", "sunflowers"]
    assert (samples["roses/wrong.jpg"]["label"], samples["roses/0.jpg"]["label"]) == (1, 0)
    assert np.array_equal(samples["roses/0.jpg"]["embedding"], embeddings_of(embedded)["roses/0.jpg"])


def test_a_folder_is_known_by_its_contents(root, expected, tmp_path):
    model, dataset = shutil.copytree(root / "tiny", tmp_path / "model"), tmp_path / "out/drawn"
    build = ("build", root / "drawn", tmp_path / "out", *QUICK)
    assert "dropped" not in cli(*build, "--embed", model).stdout
    first = embeddings_of(dataset)["cat/0000.png"]
    np.testing.assert_allclose(first, expected["tiny"], atol=1e-5)
    assert str(tmp_path) not in (dataset / "1.0.0/manifest.json").read_text()

    following = (*build, "--like", dataset, "--version", "next")
    assert cli_json(*following)["images_processed"] == 0
    assert "Give --embed FOLDER again" in cli(*following, "--tile", 40, status=2).stderr
    assert cli_json(*following, "--embed", model.rename(tmp_path / "moved"))["images_processed"] == 0
    with pytest.raises(sw.UsageError, match=r"each tile would keep.*Give --embed MODEL too"):
        sw.build(dataset, tmp_path / "tiles", tile=40)
    shutil.copy(root / "other/model.safetensors", tmp_path / "moved")
    cli("build", dataset, *following[2:], "--tile", 40, "--embed", tmp_path / "moved")
    tiles = embeddings_of(dataset)
    assert len({tuple(first), tuple(tiles["cat/0000.png#0"]), tuple(tiles["cat/0000.png#1"])}) == 3


@pytest.mark.parametrize(
    ("files", "error"),
    [
        ({}, "there is no such folder"),
        ({"config.json": "["}, "no config.json"),
        ({"config.json": '{"auto_map": {}}'}, "the model's own code"),
        ({"config.json": '{"model_type": "bert"}', "model.safetensors": ""}, "no model for images"),
        ({"config.json": '{"architecture": "resnet18"}', "pytorch_model.bin": ""}, "pickled weights"),
    ],
)
def test_a_model_that_cannot_serve_is_refused_before_any_work(tmp_path, files, error):
    for name, text in files.items():
        put(tmp_path / "model" / name, text)
    with pytest.raises(sw.UsageError, match=error):
        sw.build(class_folders(tmp_path / "raw", 1), tmp_path / "out", embed=tmp_path / "model")
    assert not (tmp_path / "out").exists()


@pytest.fixture
def unsound_model(tmp_path):
    put(tmp_path / "model/config.json", '{"architecture": "resnet18"}')
    return put(tmp_path / "model/model.safetensors", "not weights").parent


def test_a_model_that_does_not_load_is_named(unsound_model, tmp_path):
    raw = class_folders(tmp_path / "raw", 1)
    error = cli("build", raw, tmp_path / "out", "--embed", unsound_model, *QUICK, status=2).stderr
    assert f"--embed {unsound_model}: the model cannot be loaded" in error and "Give another" in error
    assert not (tmp_path / "out/raw").exists()


def test_a_dry_run_with_a_model_makes_the_splits_and_checks_the_labels(unsound_model, tmp_path):
    places = (class_folders(tmp_path / "raw", 2), tmp_path / "out")
    options = {"embed": unsound_model, "dry_run": True, "splits": "a=0.5,b=0.5", "stratify": True}
    assert set(sw.build(*places, **options)["splits"]) == {"a", "b"}
    with pytest.raises(sw.UsageError, match="names 1 id that no sample has"):
        sw.build(*places, relabel=["a\tcat/9.jpg\tdog"], **options)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(sw.UsageError, match=re.escape("for timm: pip install '.[embed]'")):
        sw.build(class_folders(tmp_path / "raw", 1), tmp_path / "out", embed=RESNET)
