import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import cli, cli_json, encoded, picture, put

import shardwright

SCRIPT = "<script>alert(1)</script>"
ATTRIBUTE = '"><img src=x onerror=alert(2)>'
ESCAPES = "\x1b[2J\x1b]0;title\x07\u202e"
MARKUP = "[bold]{{ 7 * 7 }}[/bold]"
LONG = "w" * 150


@pytest.fixture(scope="module")
def troubled(build):
    """A dataset with every kind of finding, whose names are all awkward."""
    same = encoded(picture(0, (200, 150)))
    rows = [
        ("train", ATTRIBUTE, SCRIPT, same),
        ("train", ESCAPES, MARKUP, same),
        ("val", SCRIPT, ATTRIBUTE, same),
        ("val", LONG, LONG, encoded(Image.new("RGB", (200, 150)))),
        ("train", "icon", "猫", encoded(picture(1, (16, 16)))),
        *(("train", f"{i}", "many", encoded(picture([2, i], (200, 150)))) for i in range(10)),
        ("train", "empty", "many", b""),
        ("train", "empty too", "many", b""),
    ]
    return build(rows, [("train/<b>broken.json", "{")], max_errors=5)


@pytest.fixture
def visit(browser, run, tmp_path):
    """Open a dataset's report with every part unfolded, and check what must hold for any report."""

    def visited(dataset, width):
        path = tmp_path / "report.html"
        run("report", dataset, "-o", path)
        assert path.stat().st_size < 10_000_000
        page, events, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda what: events.append(what))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(part => part.open = true)")
        assert events == [] and [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        sizes = "[...document.querySelectorAll('body *')].map(e => parseFloat(getComputedStyle(e).fontSize))"
        assert page.evaluate(f"Math.min(...new Set({sizes}))") >= 12
        return page

    return visited


@pytest.mark.parametrize("width", [320, 1280])
def test_the_page_puts_findings_first_and_keeps_names_as_text(troubled, visit, width):
    page = visit(troubled, width)
    assert page.locator("section").first.get_attribute("id") == "findings"
    assert page.locator("script, [onerror], #rejects b").count() == 0
    text = page.inner_text("body")
    for words in (SCRIPT, ATTRIBUTE, MARKUP, r"\x1b[2J\x1b]0;title\x07\u202e", "<b>broken.json", "猫"):
        assert words in text
    first, second = (page.locator("#leaks img").nth(i).bounding_box() for i in (0, 1))
    assert first["y"] == second["y"] and first["width"] > 100
    assert page.locator("#rejects h3").first.inner_text().startswith("2 ×")


@pytest.mark.slow
def test_a_thousand_classes_of_noise_fit_in_the_page(tmp_path, visit):
    random = np.random.default_rng(0)
    for number in range(2000):
        noise = Image.fromarray(random.integers(0, 2, (80, 80, 3), np.uint8) * 255)
        put(tmp_path / f"raw/class {number // 2}/{number}.jpg", encoded(noise))
    shardwright.build(tmp_path / "raw", tmp_path / "out", formats=["webdataset"])
    page = visit(tmp_path / "out/raw", 360)
    assert page.locator(".class").count() == 1000 and page.locator(".class img").count() == 2000
    assert "Nothing to fix" in page.inner_text("#findings")


def test_findings_come_worst_first(troubled, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    document = json.loads(run("report", troubled, "--json")[0])
    assert [finding["title"] for finding in document["findings"]] == [
        "1 picture leaks between splits",
        "1 picture has conflicting labels",
        "2 classes are missing from train",
        "1 picture is repeated within a split",
        "4 classes are missing from val",
        "The largest class is 10 times the smallest",
        "1 image is blank, or nearly",
        "1 image is far smaller than the rest",
        "3 samples were rejected by the build",
    ]
    assert " ".join(finding["kind"] for finding in document["findings"]) == (
        "leaks label_conflicts missing_classes duplicates missing_classes imbalance blank tiny rejects"
    )
    assert document["tiny"] == [{"split": "train", "id": "icon"}]
    assert [kind["count"] for kind in document["rejects"]] == [2, 1]
    assert "1 of 2 in val (50.0%)" in document["findings"][0]["detail"]
    assert list(tmp_path.iterdir()) == []
    assert "Fix: 1 picture leaks" in run("report", troubled)[0] and (tmp_path / "report.html").exists()


def test_names_stay_text_in_the_terminal(troubled, pets, run, tmp_path):
    shown = "".join(run("show", troubled, "-o", tmp_path / "sheet.png"))
    compared = "".join(run("diff", pets, troubled))
    reported = "".join(run("report", troubled, "-o", tmp_path / "report.html"))
    refused = "".join(run("show", troubled, "--label", ESCAPES, status=2))
    assert r"\x1b[2J" in shown
    for output in (shown, compared, reported, refused):
        assert MARKUP in output and output.replace("\n", "").isprintable()


def test_the_page_is_the_same_from_a_url(troubled, run, serve, tmp_path):
    run("report", troubled, "-o", tmp_path / "near.html")
    run("report", serve(troubled), "-o", tmp_path / "far.html")
    assert (tmp_path / "near.html").read_bytes() == (tmp_path / "far.html").read_bytes()


def test_the_page_never_replaces_another_kind_of_file(copy, run):
    assert ".html" in run("report", copy, "-o", copy / "manifest.json", status=2)[1]


def test_a_page_that_cannot_be_written_is_refused_before_the_work(pets, run, tmp_path):
    (tmp_path / "folder.html").mkdir()
    assert run("report", pets, "-o", tmp_path / "folder.html", status=2)[1].startswith("error: -o")


def test_lost_rejects_are_not_reported_as_none(troubled, run, tmp_path):
    rejects = shutil.copytree(troubled, tmp_path / "copy") / "rejected.jsonl"
    for lose in (lambda: rejects.write_text(""), rejects.unlink):
        lose()
        err = run("report", rejects.parent, "--json", status=1)[1]
        assert str(rejects) in err and "shardwright verify" in err


@pytest.mark.parametrize(("kind", "labelled"), [("tfrecord", False), ("webdataset", True)])
def test_every_command_takes_one_format_with_missing_labels(tmp_path, run, kind, labelled):
    grey = encoded(picture(0).convert("L"), "PNG")
    put(tmp_path / ("raw/train/cat/a.png" if labelled else "raw/train/a.png"), grey)
    put(tmp_path / "raw/test/a.png", grey)
    put(tmp_path / "raw/test/line.png", encoded(picture(1, (900, 1)), "PNG"))
    shardwright.build(tmp_path / "raw", tmp_path / "out", formats=[kind])
    dataset = tmp_path / "out/raw"
    document = json.loads(run("report", dataset, "--json", "-o", tmp_path / "report.html")[0])
    assert len(document["leaks"]) == 1 and document["label_conflicts"] == []
    assert "Samples with no label" in (tmp_path / "report.html").read_text()
    assert "900x1" in run("show", dataset, "-o", tmp_path / "sheet.jpg")[0]
    assert "Decoded 3 samples" in run("verify", dataset, "--deep")[0]
    assert json.loads(run("diff", dataset, dataset, "--json")[0])["relabelled"] == []


def test_odd_boxes_are_found_and_sound_ones_are_not(tmp_path):
    rows = {
        "sound": [
            (8, 8, 30, 30, "cat"),
            (10, 10, 30, 30, "dog"),
            (0, 0, 60, 3, "cat"),
            (40, 40, 43, 43, "cat"),
        ],
        "conflicting_boxes": [(8, 8, 30, 30, "cat"), (8, 8, 30, 30.5, "dog")],
        "repeated_boxes": [(8, 8, 30, 30, "cat"), (8, 8, 30, 30.5, "cat")],
        "slivers": [(8, 8, 10, 30, "cat")],
        "tiny_boxes": [(8, 8, 10, 9, "cat")],
    }
    lines = [f"{name}.jpg,{','.join(map(str, box))}" for name, boxes in rows.items() for box in boxes]
    put(tmp_path / "raw/labels.csv", "\n".join(["filename,xmin,ymin,xmax,ymax,class", *lines]))
    for seed, name in enumerate(rows):
        put(tmp_path / f"raw/{name}.jpg", encoded(picture(seed, (64, 48))))
    cli("build", tmp_path / "raw", tmp_path / "out")
    found = cli_json("report", tmp_path / "out/raw", "-o", tmp_path / "page.html")
    for kind in list(rows)[1:]:
        assert found[kind] == [{"split": "train", "id": f"{kind}.jpg", "count": 1}]
        assert kind in [finding["kind"] for finding in found["findings"]]
    assert "Images with slivers" in (tmp_path / "page.html").read_text()
