"""Steps among a build's other flags: splits, fixes, recipes and what is printed."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pytest
from annotated_sources import coco
from PIL import Image
from stepping import built, halves, samples_of
from support import ROOT, class_folders, cli, cli_json, encoded, picture, put

import shardwright as sw

SHARES = {"train": 0.6, "val": 0.4}
MINE = """
import shardwright as sw

@sw.step
def cats(item):
    return item if item.label == "cat" else None

class Twice(sw.Step):
    def process(self, items):
        return [[item, item.replace(image=item.image[::-1])] for item in items]

class Needs(sw.Step):
    def __init__(self, size): ...
"""
FLAGS = ("--step", "mine.py:cats", "--step", "mine:Twice")


@sw.step
def scattered(item):
    """Parts that differ in label and group, among them one that is the same in every image."""
    for number in range(3):
        part = item.crop((16 * number, 0, 16 * number + 16, 40))
        part = part.replace(label=f"part{number}", meta={"group": f"{item.id} {number}"})
        yield part if number else part.replace(image=np.zeros_like(part.image))


def splits_by_image(samples):
    found = defaultdict(set)
    for split, by_id in samples.items():
        for sample_id in by_id:
            found[sample_id.partition("#")[0]].add(split)
    return dict(found)


@pytest.mark.parametrize("options", [{}, {"stratify": True}, {"group_by": "group"}])
def test_all_that_comes_of_an_image_and_of_its_copy_is_in_one_split(tmp_path, options):
    raw = class_folders(tmp_path / "raw", 15)
    for path in sorted(raw.glob("cat/*.jpg")):
        shutil.copy(path, path.with_stem(f"copy{path.stem}"))
    _, samples = built(raw, tmp_path / "out", scattered, halves, splits=SHARES, **options)
    found = splits_by_image(samples)
    assert len(found) == 45 and all(len(splits) == 1 for splits in found.values())
    assert all(found[name] == found[name.replace("copy", "")] for name in found)
    assert 8 <= sum(splits == {"val"} for splits in found.values()) <= 28


def test_images_keep_their_splits_as_later_versions_add_and_change_steps(tmp_path):
    raw, out = class_folders(tmp_path / "raw", 15), tmp_path / "out"
    _, first = built(raw, out, splits=SHARES, stratify=True)
    for steps in ([halves], [scattered], []):
        _, later = built(raw, out, *steps, version="next")
        assert splits_by_image(later) == splits_by_image(first)


def test_crops_stay_together_when_their_dataset_is_divided_later(tmp_path):
    built(class_folders(tmp_path / "raw", 15), tmp_path / "crops", halves)
    built(tmp_path / "crops/made", tmp_path / "small", resize=16)
    for name in ("crops", "small"):
        _, samples = built(tmp_path / name / "made", tmp_path / f"{name}_divided", splits=SHARES)
        assert all(len(splits) == 1 for splits in splits_by_image(samples).values())


def test_rebuilt_crops_keep_their_splits_in_a_later_version(tmp_path):
    def mirrored(item):
        """Its items have neither the ids nor the pixels of the first version's."""
        return [item.replace(image=item.image[:, ::-1])]

    for name, count in (("few", 10), ("many", 30)):
        built(class_folders(tmp_path / f"{name}_raw", count), tmp_path / name, halves)
    manifest, first = built(tmp_path / "few/made", tmp_path / "out", splits=SHARES, stratify=True)
    assert manifest["origin"]["from_steps"]
    _, later = built(tmp_path / "many/made", tmp_path / "out", mirrored, version="1.1.0")
    assert splits_by_image(later).items() > splits_by_image(first).items()


def test_ids_that_only_look_like_crops_are_divided_however_often_they_are_rebuilt(tmp_path):
    for number in range(20):
        put(tmp_path / f"raw/{number}.jpg", encoded(picture(number)))
        put(tmp_path / f"raw/{number}.json", json.dumps({"id": f"lot#{number}", "label": "cat"}))
    built(tmp_path / "raw", tmp_path / "first")
    built(tmp_path / "first/made", tmp_path / "second")
    manifest, samples = built(tmp_path / "second/made", tmp_path / "out", splits=SHARES)
    assert not manifest["origin"]["from_steps"] and samples["train"] and samples["val"]


def test_copies_stay_together_where_a_step_treats_them_differently(tmp_path):
    raw = class_folders(tmp_path / "raw", 15, classes=["cat"])
    shutil.copytree(raw / "cat", raw / "dog")

    def darken_dogs(item):
        return item.replace(image=item.image // 2) if item.label == "dog" else item

    found = splits_by_image(built(raw, tmp_path / "out", darken_dogs, splits=SHARES)[1])
    assert len(found) == 30 and all(found[name] == found[name.replace("dog", "cat")] for name in found)


def test_exclude_takes_the_ids_of_images_and_of_items(tmp_path):
    raw = class_folders(tmp_path / "raw", 2, classes=["cat"])
    _, samples = built(raw, tmp_path / "out", halves, exclude=["cat/0000.jpg", "train\tcat/0001.jpg#0"])
    assert list(samples["train"]) == ["cat/0001.jpg#1"]
    with pytest.raises(sw.UsageError, match=r"names 1 id that no sample has: 'cat/0001\.jpg#2'"):
        built(raw, tmp_path / "other", halves, exclude=["cat/0001.jpg#2"])


def test_a_step_may_make_the_labels_that_flags_ask_for(tmp_path):
    for number in range(10):
        put(tmp_path / f"raw/{number}.jpg", encoded(picture(number)))

    def label(item):
        return item.replace(label="odd" if int(item.id[0]) % 2 else "even")

    options = {"splits": SHARES, "stratify": True}
    manifest, _ = built(tmp_path / "raw", tmp_path / "out", label, **options)
    assert manifest["splits"]["val"]["class_counts"] == {"even": 2, "odd": 2}
    found = sw.build(tmp_path / "raw", tmp_path / "out", steps=[label], dry_run=True, **options)
    assert any("runs no step" in warning for warning in found["warnings"])


def test_a_filter_that_leaves_nothing_is_named(tmp_path):
    with pytest.raises(sw.DataError, match=r"no sample is left.*lambda dropped 4"):
        built(class_folders(tmp_path / "raw", 2), tmp_path / "out", lambda item: None)


@pytest.fixture
def here(tmp_path):
    class_folders(tmp_path / "raw", 3)
    put(tmp_path / "mine.py", MINE)
    return tmp_path


def test_progress_and_the_summary_count_what_each_step_did_also_from_the_cache(here):
    for _ in range(2):
        lines = cli("build", "raw", "out", *FLAGS, cwd=here).stdout.splitlines()
        steps = [line.split(maxsplit=1)[1] for line in lines if line.strip().startswith("step")]
        assert steps == ["cats dropped 3", "Twice dropped 0 and made 6"]
    done = cli("build", "raw", "other", *FLAGS, "--json", cwd=here)
    assert "cats dropped 3, Twice dropped 0 and made 6" in done.stderr
    assert [(step["dropped"], step["made"]) for step in json.loads(done.stdout)["steps"]] == [
        (3, 0),
        (0, 6),
    ]


def test_a_recipe_file_names_steps_from_its_own_folder(here):
    digest = cli_json("build", "raw", "out", *FLAGS, cwd=here)["digest"]
    put(here / "far/code/steps.py", MINE)
    put(here / "far/recipe.toml", 'steps = ["code/steps.py:cats", "code/steps.py:Twice"]')
    assert cli_json("build", "raw", "again", "--config", "far/recipe.toml", cwd=here)["digest"] == digest


@pytest.mark.parametrize("replay", [("--like", "out/raw"), ("--config", "recipe.toml")])
def test_a_replay_runs_no_code_but_asks_for_the_steps_and_checks_them(here, replay):
    digest = cli_json("build", "raw", "out", *FLAGS, cwd=here)["digest"]
    put(here / "recipe.toml", cli("recipe", "out/raw", cwd=here).stdout)
    assert "mine" not in (here / "out/raw/1.0.0/manifest.json").read_text()

    def refusal(*flags):
        return cli("build", "raw", "again", *replay, *flags, cwd=here, status=2).stderr

    assert "has the steps cats, Twice" in refusal() and "--step FILE.py:Twice" in refusal(*FLAGS[:2])
    assert "in that order" in refusal(*FLAGS[2:], *FLAGS[:2])
    put(here / "edited.py", MINE.replace('"cat"', '"dog"'))
    assert "The cats that was given is another" in refusal("--step", "edited.py:cats", *FLAGS[2:])
    assert cli_json("build", "raw", "again", *replay, *FLAGS, cwd=here)["digest"] == digest


def test_like_does_not_run_steps_again_on_a_dataset_that_has_had_them(here):
    cli("build", "raw", "out", *FLAGS, cwd=here)
    cli("build", "out/raw", "again", "--like", "out/raw", cwd=here)
    assert samples_of(here / "again/raw").keys() == samples_of(here / "out/raw").keys()


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ("mine.py", "Give FILE.py:NAME or MODULE:NAME"),
        ("none.py:cats", "there is no file"),
        ("mine.py:dogs", "Its steps are: cats"),
        ("mine.py:Needs", "Give an instance"),
        ("mine.py:sw", "is no step"),
        ("nowhere:cats", "No module named 'nowhere'"),
        ("broken.py:cats", "SyntaxError"),
        ("script.py:cats", "cannot be imported. SystemExit"),
        ("locked.py:cats", "cannot be sent to the workers"),
    ],
)
def test_a_step_that_cannot_be_loaded_is_refused_before_any_work(here, step, words):
    put(here / "script.py", "raise SystemExit(0)")
    put(here / "broken.py", "def cats(item:")
    put(here / "locked.py", "import threading\nLOCK = threading.Lock()\ncats = lambda item: LOCK and item")
    assert words in cli("build", "raw", "out", "--step", step, cwd=here, status=2).stderr
    assert not (here / "out").exists()


def test_the_examples_drop_blur_and_cut(tmp_path):
    def build(name):
        return built(tmp_path / "raw", tmp_path / name, f"{ROOT}/examples/steps.py:{name}")[1]["train"]

    coco(tmp_path / "raw")
    for path in (tmp_path / "raw").rglob("*.json"):
        put(path, path.read_text().replace('"dog"', '"person"'))
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    for number in (0, 1, 3):
        [path] = (tmp_path / "raw").rglob(f"{number}.jpg")
        put(path, encoded(Image.fromarray(noise), "PNG"))
    put(next((tmp_path / "raw").rglob("2.jpg")), encoded(Image.new("RGB", (64, 48), "gray")))
    assert sorted(build("sharp")) == ["0.jpg", "1.jpg"]
    private = build("blur_people")
    assert private["0.jpg"]["image"][14:34, 10:38].std() < 15 < private["0.jpg"]["image"][:10].std()
    assert private["1.jpg"]["image"][14:34, 10:38].std() > 30
    assert {key: crop["image"].shape for key, crop in build("each_object").items()} == {
        f"{number}.jpg#0": (24, 32, 3) for number in range(3)
    }
