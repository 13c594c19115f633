"""Steps are cached for each image, and no edit gives a stale result."""

import json
import os
import signal
import subprocess
import time

import pytest
from annotated_sources import coco, mask, masks, yolo
from stepping import built, each_object, halves, noting_ids, take_lines
from support import ROOT, class_folders, cli, cli_json, command, encoded, picture, put, run_python

import shardwright as sw
from shardwright.steps.packing import pack

HELPERS = """
SHIFT = 3

def shifted(pixels):
    return pixels + SHIFT
"""
LATE = "AMOUNT = 5\n"
STEPS = """
import functools

import numpy as np
import shardwright as sw

import helpers

TABLE = np.arange(4)
LIMITS = {"low": 10}

@functools.cache
def floor():
    return LIMITS["low"]

class Base(sw.Step):
    def darker(self, pixels):
        return pixels // 2

class Change(Base):
    def __init__(self, more):
        self.more = more

    def process(self, items):
        from late import AMOUNT

        add = lambda pixels, last=1: pixels + self.more + AMOUNT + int(TABLE[2]) + last
        images = [add(helpers.shifted(self.darker(item.image))).clip(floor()) for item in items]
        return [item.replace(image=image) for item, image in zip(items, images)]

change = Change(more=7)
"""
EDITS = [
    ("steps.py", "+ self.more", "- self.more"),
    ("steps.py", "more=7", "more=8"),
    ("steps.py", "last=1", "last=30"),
    ("steps.py", "arange(4)", "arange(1, 5)"),
    ("steps.py", '"low": 10', '"low": 90'),
    ("steps.py", "// 2", "// 3"),
    ("helpers.py", "SHIFT = 3", "SHIFT = 4"),
    ("helpers.py", "pixels + SHIFT", "pixels * SHIFT"),
    ("late.py", "5", "6"),
]


def test_after_any_edit_of_the_code_the_result_is_that_of_a_cold_build(tmp_path):
    class_folders(tmp_path / "raw", 2)
    for name, text in {"steps.py": STEPS, "helpers.py": HELPERS, "late.py": LATE}.items():
        put(tmp_path / "code" / name, text)

    def build(out, *flags):
        step = ("--step", "code/steps.py:change")
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        return cli_json("build", "raw", out, *step, "--overwrite", *flags, cwd=tmp_path, env=env)

    def pixels(out):
        return b"".join(
            sample["image"].tobytes() for sample in sw.open(tmp_path / out / "raw", split="train")
        )

    first, seen = build("out"), {pixels("out")}
    put(tmp_path / "code/steps.py", f"# A comment.\nUNUSED = 1\n{STEPS}")
    again = build("out")
    assert (again["digest"], again["images_cached"]) == (first["digest"], 4)
    for name, old, new in EDITS:
        path = tmp_path / "code" / name
        put(path, path.read_text().replace(old, new))
        last = build("out")
        assert last["images_cached"] == 0 and pixels("out") not in seen, old
        seen.add(pixels("out"))
    assert build("cold", "--no-cache")["digest"] == last["digest"]


def test_a_version_a_closure_and_a_partial_are_in_the_fingerprint():
    def limit(least):
        return lambda item: item if item.width > least else None

    steps = [limit(1), limit(2), limit(1.0), sw.step(limit(1), version=2), noting_ids("a"), noting_ids("b")]
    assert len({pack(step).fingerprint for step in steps}) == len(steps)
    assert pack(limit(1)).fingerprint == pack(sw.step(limit(1))).fingerprint


AS_IF_INSTALLED = """
import json, site, sys
site.getsitepackages = lambda: [sys.argv[1]]
import mine
from shardwright.steps import ownership, packing
print(json.dumps([ownership.is_own_file(mine.__file__), packing.pack("mine.steps:wide").fingerprint]))
"""


def test_a_step_of_an_installed_package_is_known_by_its_code(tmp_path):
    put(tmp_path / "mine/__init__.py", "__version__ = '1'")
    put(tmp_path / "mine/steps.py", "from mine.limits import least\nwide = lambda item: item.width > least()")
    found = []
    for least in (10, 200):
        put(tmp_path / "mine/limits.py", f"least = lambda: {least}")
        found.append(run_python(AS_IF_INSTALLED, tmp_path, env={"PYTHONPATH": f"{ROOT}:{tmp_path}"}))
    assert [is_own for is_own, _ in found] == [False, False] and found[0] != found[1]


def test_more_images_cost_only_their_own_steps(tmp_path):
    raw, log = class_folders(tmp_path / "raw", 20), tmp_path / "log"
    steps = (noting_ids(log), lambda item: None if "3" in item.id else item, halves)
    built(raw, tmp_path / "out", *steps)
    assert len(take_lines(log)) == 40
    put(raw / "ant/new.jpg", encoded(picture(100)))
    put(raw / "cat/0000a.jpg", encoded(picture(101)))
    warm, _ = built(raw, tmp_path / "out", *steps, version="2.0.0")
    assert take_lines(log) == ["ant/new.jpg", "cat/0000a.jpg"]
    assert built(raw, tmp_path / "cold", *steps, version="2.0.0")[0]["digest"] == warm["digest"]


def move_a_coco_box(raw):
    [path] = raw.rglob("*train*.json")
    document = json.loads(path.read_text())
    document["annotations"][1]["bbox"][0] += 3
    put(path, json.dumps(document))


def move_a_yolo_polygon(raw):
    [path] = raw.rglob("1.txt")
    put(path, path.read_text().replace("0.5 0.8", "0.6 0.8"))


def paint_a_mask(raw):
    [path] = raw.rglob("1.png")
    put(path, mask(7, [255]))


def note_annotations(item):
    shown = item.objects["masks"] if item.segmentation is None else item.segmentation
    return item.replace(meta={"seen": shown.nonzero()[-1].sum()})


@pytest.mark.parametrize(
    ("make", "edit", "step"),
    [
        (coco, move_a_coco_box, each_object),
        (yolo, move_a_yolo_polygon, note_annotations),
        (masks, paint_a_mask, note_annotations),
    ],
)
def test_an_edited_annotation_runs_the_steps_on_its_image_alone(tmp_path, make, edit, step):
    raw, log = tmp_path / "raw", tmp_path / "log"
    make(raw)
    before, _ = built(raw, tmp_path / "out", noting_ids(log), step)
    take_lines(log)
    edit(raw)
    warm, _ = built(raw, tmp_path / "out", noting_ids(log), step, overwrite=True)
    assert [os.path.basename(line).removesuffix(".jpg") for line in take_lines(log)] == ["1"]
    assert (
        before["digest"]
        != warm["digest"]
        == built(raw, tmp_path / "cold", noting_ids(log), step)[0]["digest"]
    )


def test_a_step_that_reads_no_pixel_takes_the_images_of_a_build_with_no_steps(tmp_path):
    raw = class_folders(tmp_path / "raw", 3)
    sw.build(raw, tmp_path / "out", resize=20)
    packs = sorted((tmp_path / "out").rglob("*.pack"))
    built(raw, tmp_path / "out", lambda item: item.replace(label="pet"), resize=20)
    assert packs and sorted((tmp_path / "out").rglob("*.pack")) == packs


def test_a_damaged_pack_is_made_again(tmp_path):
    raw = class_folders(tmp_path / "raw", 3)
    first, _ = built(raw, tmp_path / "out", halves)
    for path in (tmp_path / "out").rglob("*.pack"):
        put(path, bytes(path.stat().st_size))
    assert built(raw, tmp_path / "out", halves, overwrite=True)[0]["digest"] == first["digest"]


WAITS = """
import os, time

def step(item):
    with open("log", "a") as log:
        print(item.id, file=log)
    while os.path.exists("hold") and len(open("log").readlines()) > 30:
        time.sleep(0.05)
    return item.replace(image=255 - item.image)
"""


def test_a_build_that_is_killed_goes_on_from_the_cache(tmp_path):
    class_folders(tmp_path / "raw", 30)
    put(tmp_path / "waits.py", WAITS)
    hold, log = put(tmp_path / "hold", ""), put(tmp_path / "log", "")
    flags = ("--step", "waits.py:step", "--workers", "1")
    with subprocess.Popen(
        command("build", "raw", "out", *flags), cwd=tmp_path, start_new_session=True
    ) as first:
        while len(log.read_text().splitlines()) <= 30:
            assert first.poll() is None
            time.sleep(0.05)
        os.killpg(first.pid, signal.SIGKILL)
    time.sleep(0.5)  # Its driver is in a group of its own, and ends as it finds the launcher gone.
    take_lines(log)
    hold.unlink()
    resumed = cli_json("build", "raw", "out", *flags, cwd=tmp_path)
    assert resumed["images_cached"] >= 15 and resumed["images_processed"] == 60 - resumed["images_cached"]
    assert resumed["digest"] == cli_json("build", "raw", "cold", *flags, cwd=tmp_path)["digest"]


TILES = """
import resource

def tiles(item):
    for number in range(1500):
        yield item.replace(image=item.image.copy(), meta={"peak": resource.getrusage(0).ru_maxrss})
"""


def test_thousands_of_items_of_one_image_are_not_held_at_once(tmp_path):
    put(tmp_path / "raw/a/large.jpg", encoded(picture(0, (800, 800))))  # 1,500 copies take 2.9 GB.
    put(tmp_path / "tiles.py", TILES)
    cli(
        "build",
        "raw",
        "out",
        "--step",
        "tiles.py:tiles",
        "--resize",
        "8x8",
        "--filter",
        "bilinear",
        cwd=tmp_path,
    )
    peaks = [
        sample["meta"]["peak"] for sample in sw.open(tmp_path / "out/raw", split="train", fields=["meta"])
    ]
    assert len(peaks) == 1500 and max(peaks) - min(peaks) < 100_000  # In KiB.
