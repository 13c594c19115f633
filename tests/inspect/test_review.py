import json
import sys

import numpy as np
import pytest
from support import encoded, picture

import shardwright as sw
from shardwright.inspect import nearest
from shardwright.inspect.embeddings import embedding_facts

CLASSES = ['"a"\tb', "007", "</script><script>alert(1)</script>", "=1+1 #猫"]
# Each of these lies among the class after its own.
WRONG = ['"quoted"', "tab\tand\nbreak", "</script><img src=x onerror=alert(2)>", "=007"]
LIKE_A_TILE = "=007#1"


@sw.step
def made_up_embedding(item):
    cloud = CLASSES.index(item.label) + (item.id in WRONG)
    noise = np.random.default_rng(list(item.id.encode())).normal(0, 0.05, 16)
    return item.replace(arrays={"embedding": np.eye(16)[9 if item.id == "stray" else cloud % 4] + noise})


@pytest.fixture(scope="module")
def doubtful(build):
    named = [(f"{number}", CLASSES[number % 4]) for number in range(48)]
    named += [*zip(WRONG, CLASSES), (LIKE_A_TILE, CLASSES[3])]
    rows = [("train", *pair, encoded(picture(number))) for number, pair in enumerate(named)]
    return build(
        [*rows, ("test", "stray", CLASSES[0], encoded(picture(99)))], steps=[made_up_embedding], workers=1
    )


def changes_by(run, dataset, version, **fixes):
    root = dataset.parents[2]
    options = {"like": dataset, "version": version, "steps": [made_up_embedding], "workers": 1}
    sw.build(root / "raw", root / "out", **options, **fixes)
    diff = json.loads(run("diff", dataset, dataset.parent / version, "--json")[0])
    return {one["id"]: one["new"] for one in diff["label_changes"]}, [one["id"] for one in diff["removed"]]


def test_the_list_has_each_suggestion_and_names_stay_text(doubtful, run, tmp_path):
    report = json.loads(run("report", doubtful, "--json", "--relabel-list", tmp_path / "fixes.txt")[0])
    suggested = {doubt["id"]: doubt["suggested"] for doubt in report["label_doubts"]}
    assert {name: suggested[name] for name in list(suggested)[:4]} == dict(zip(WRONG, CLASSES[1:] + CLASSES))
    assert report["outliers"][0]["id"] == "stray"
    assert changes_by(run, doubtful, "2.0.0", relabel=tmp_path / "fixes.txt") == (suggested, [])


@pytest.mark.parametrize("width", [320, 1280])
def test_choices_in_the_page_become_the_next_version(doubtful, run, browser, tmp_path, width):
    report = json.loads(run("report", doubtful, "--json", "-o", tmp_path / "page.html")[0])
    page, events = browser.new_page(viewport={"width": width, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: events.append(what))
    page.goto((tmp_path / "page.html").as_uri())
    order = [doubt["id"] for doubt in report["label_doubts"]]
    accepted, changed, dropped, kept = (page.locator(".doubt").nth(order.index(name)) for name in WRONG)
    accepted.get_by_label("Accept").check()
    changed.get_by_label("Change").check()
    changed.get_by_role("combobox").select_option(label=CLASSES[3])
    dropped.get_by_label("Drop").check()
    kept.get_by_label("Accept").check()
    kept.get_by_label("Keep").check()
    assert WRONG[2] in dropped.inner_text() and CLASSES[2] in dropped.inner_text()
    assert kept.locator(".near img").count() == 4
    for name, count in (("relabel", 2), ("exclude", 1)):
        with page.expect_download() as download:
            page.get_by_role("button", name=f"Save {name}.txt ({count})").click()
        download.value.save_as(tmp_path / download.value.suggested_filename)
    assert events == [] and page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

    files = {name: tmp_path / f"{name}.txt" for name in ("relabel", "exclude")}
    labels = {WRONG[0]: CLASSES[1], WRONG[1]: CLASSES[3]}
    assert changes_by(run, doubtful, f"{width}.0.0", **files) == (labels, [WRONG[2]])


def test_what_a_report_lacks_is_named(pets, doubtful, run, tmp_path, monkeypatch):
    assert "--embed" in run("report", pets, "--json", "--relabel-list", tmp_path / "a.txt", status=2)[1]
    monkeypatch.setitem(sys.modules, "faiss", None)
    assert "pip install faiss-cpu" in run("report", doubtful, "--json", status=2)[1]
    report = json.loads(run("report", pets, "--json")[0])
    assert report["label_doubts"] == [] and not report["has_embeddings"]


def test_cells_find_the_wrong_labels_too_and_pass_over_what_has_no_label_or_embedding(monkeypatch):
    monkeypatch.setattr(nearest, "_MOST_COMPARED_WITH_ALL", 1000)
    random = np.random.default_rng(0)
    labels = np.arange(6000) % 20
    vectors = (np.eye(32)[labels] + random.normal(0, 0.1, (6000, 32))).astype(np.float32)
    vectors[0], vectors[1], labels[2:500] = np.nan, 0, -1
    labels[500:530] = (labels[500:530] + 1) % 20
    first, second = (embedding_facts(vectors.copy(), labels, np.zeros(6000)) for _ in range(2))
    assert first == second
    assert {doubt.sample: doubt.suggested for doubt in first.doubts} == {n: n % 20 for n in range(500, 530)}
