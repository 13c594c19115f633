import json
import os
import shutil

import pytest
from support import encoded, flags_for, picture, put, run_python, sidecar_folders

from shardwright import storage
from shardwright.dataset.sample import Note
from shardwright.errors import DataError, UsageError
from shardwright.sources import Request, detect
from shardwright.sources.parse.classes import read_classes


def touch(root, *names):
    for name in names:
        put(root / name, name.encode(errors="replace"))
    return root


@pytest.mark.parametrize(
    "files, rows",
    [
        ("cat/1.jpg dog/x/2.PNG", [("train", "cat/1.jpg", "cat"), ("train", "dog/x/2.PNG", "dog")]),
        ("train/a.jpg Test/b.jpg", [("test", "b.jpg", None), ("train", "a.jpg", None)]),
        ("car/1.jpg train/1.jpg", [("train", "car/1.jpg", "car"), ("train", "train/1.jpg", "train")]),
        ("train/a/1.jpg test/2.jpg docs/x.md", [("test", "2.jpg", None), ("train", "a/1.jpg", "a")]),
        ("train/a/1.jpg test/images/2.jpg", [("test", "images/2.jpg", None), ("train", "a/1.jpg", "a")]),
        ("a[1]*{x}/b.jpg .git/1.jpg __MACOSX/2.jpg", [("train", "a[1]*{x}/b.jpg", "a[1]*{x}")]),
        ("caf\udce9/1.jpg", [("train", "caf\\xe9/1.jpg", "caf\\xe9")]),
    ],
)
def test_folders_give_splits_ids_and_labels(scan, tmp_path, files, rows):
    assert scan(touch(tmp_path, *files.split())).rows == rows


def test_out_is_skipped_and_other_files_are_counted(scan, tmp_path):
    touch(tmp_path, "cat/1.jpg", "cat/Thumbs.db", "cat/x.PDF", "out/x/1.jpg", "backup.tar")
    put(tmp_path / "dog/bare", encoded(picture(0)))
    found = scan(tmp_path, out=str(tmp_path / "out"))
    assert [s.id for s in found.samples] == ["cat/1.jpg", "dog/bare"]
    assert found.notes == {Note("unused", ".pdf"): 1, Note("unused", ".tar"): 1}


def test_links_are_followed_counted_and_loops_end(scan, tmp_path):
    root = touch(tmp_path / "in", "cat/1.jpg")
    (root / "dog").symlink_to(touch(tmp_path / "far", "2.jpg"))
    (root / "cat/loop").symlink_to(root)
    (root / "cat/gone.jpg").symlink_to("nowhere")
    found = scan(root)
    assert [s.id for s in found.samples] == ["cat/1.jpg", "dog/2.jpg"]
    assert found.notes[Note("outside")] == 1 and "missing" in found.rejects["cat/gone.jpg"]


def test_dotted_names_keep_their_own_files(scan, tmp_path):
    touch(tmp_path, "a 2.jpg", "a 2.0.jpg", "a 2.0.TXT", "a 2.mask.png", "a 2.1.txt")
    put(tmp_path / "a 2.json", '{"label": "x"}')
    put(tmp_path / "a 2.0.json", '{"Label": "y", "z": NaN, "a": 1}')
    found = scan(tmp_path, companion=("mask.png",))
    assert {s.id: (s.label, s.meta, files) for s, files in zip(found.samples, found.companions)} == {
        "a 2.jpg": ("x", "", {"mask.png": b"a 2.mask.png"}),
        "a 2.0.jpg": ("y", '{"a":1,"z":null}', {"txt": b"a 2.0.TXT"}),
    }


@pytest.mark.parametrize("stem", ["{:04d}", "img.{:04d}"])
def test_a_sample_stays_whole_when_a_folder_is_cut_into_tasks(scan, tmp_path, stem):
    for i in range(700):
        touch(tmp_path, *(f"{stem.format(i)}.{end}" for end in ("caption.txt", "jpg", "wav")))
    assert [len(s.companions) for s in scan(tmp_path).samples] == [2] * 700


def test_a_copied_tree_reads_its_own_files(scan, tmp_path):
    first = scan(sidecar_folders(tmp_path / "a"))
    second = scan(shutil.copytree(tmp_path / "a", tmp_path / "b"))
    assert [(*s[:4], s.meta) for s in first.samples] == [(*s[:4], "") for s in second.samples]
    assert len(second.samples) == 16 and all(
        s.image.path.startswith(f"{tmp_path}/b/") for s in second.samples
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
def test_a_sidecar_in_any_encoding(scan, tmp_path, encoding):
    text = '{\r\n"ID": "007", "Image Path": "C:\\\\x\\\\1.jpg", "label": 3, "Label Name": " Café "}'
    put(touch(tmp_path, "1.jpg") / "1.json", text.encode(encoding))
    assert scan(tmp_path, **flags_for(encoding)).rows == [("train", "007", "Café")]


def test_each_bad_sidecar_is_one_reject_and_does_not_fool_detection(scan, tmp_path):
    train = sidecar_folders(tmp_path) / "train"
    put(train / "000000.json", '{"id": ')
    put(train / "000001.json", "[" * 10_000 + "]" * 10_000)
    put(train / "000002.json", '{"a":' * 101 + "1" + "}" * 101)
    os.truncate(train / "000003.json", 17 << 20)
    put(train / "000004.json", '{"label": "a", "label": "b"}')
    (train / "000005.jpg").unlink()
    (train / "000006.json").unlink()
    found = scan(touch(tmp_path, "test/1.jpg"))
    causes = ["not valid JSON", "100 levels", "100 levels", "16 MiB", "two values", "missing"]
    assert all(
        cause in reason for cause, (_, reason) in zip(causes, sorted(found.rejects.items()), strict=True)
    )
    assert [row[:2] for row in found.rows if row[2] is None] == [("test", "1.jpg"), ("train", "000006.jpg")]
    assert len(found.samples) == 11


def test_sidecars_apart_from_their_images(scan, tmp_path):
    touch(tmp_path, "images/1.jpg", "images/2.jpg")
    put(tmp_path / "notes/x.json", json.dumps({"path": "images\\1.jpg", "class": "cat"}))
    put(tmp_path / "notes/y.json", json.dumps({"path": "https://example.invalid/3.jpg", "class": "cat"}))
    found = scan(tmp_path)
    assert found.rows == [("train", "images/1.jpg", "cat"), ("train", "images/2.jpg", None)]
    assert "never fetched" in found.rejects["notes/3.jpg"]


@pytest.mark.parametrize(
    "record, message",
    [
        ({"label": "a", "class": "b"}, "'label', 'class'.*--label-field"),
        ({"species": "a"}, "'species'.*--label-field"),
        ({"label": ["a", "b"]}, "--multi-label.*--label-field"),
    ],
)
def test_doubt_names_the_fields_and_the_flag(scan, tmp_path, record, message):
    put(touch(tmp_path, "1.jpg") / "1.json", json.dumps({**record, "Pick": 7}))
    with pytest.raises(DataError, match=message):
        scan(tmp_path)
    [sample] = scan(tmp_path, label_field="pick").samples
    assert (sample.label, json.loads(sample.meta)) == ("7", record)
    assert scan(tmp_path, label_field="none").samples[0].label is None
    with pytest.raises(UsageError, match="no such field"):
        scan(tmp_path, label_field="other")


def test_a_missing_or_empty_source(scan, tmp_path):
    with pytest.raises(UsageError, match="does not exist"):
        scan(tmp_path / "no")
    with pytest.raises(DataError, match="Looked for"):
        scan(touch(tmp_path, "a.pdf"))


def test_detection_lists_only_the_start_of_a_folder(tmp_path, monkeypatch):
    listed = []

    def endless(path):
        for i in range(10**6):
            listed.append(i)
            yield storage.Entry(f"{i:07d}.jpg", False, 1)

    put(touch(tmp_path, "0000000.jpg") / "metadata.csv", "file_name,label\n0000000.jpg,a\n")
    monkeypatch.setattr(storage, "list_dir", endless)
    assert detect(Request(str(tmp_path))).kind == "label table"
    assert len(listed) < 10_000


def test_a_list_of_classes(tmp_path):
    path = put(tmp_path / "c.txt", " b \r\n\r\nCafe\u0301\r\n".encode("utf-16"))
    assert read_classes(str(path)) == ("b", "Café")
    with pytest.raises(DataError, match="lines 1 and 3"):
        read_classes(str(put(path, "a\nb\na ")))


def test_no_kind_of_source_loads_a_framework():
    code = """
import importlib, json, pkgutil, sys, shardwright.sources as sources
for module in pkgutil.walk_packages(sources.__path__, "shardwright.sources."):
    importlib.import_module(module.name)
print(json.dumps([*{"tensorflow", "tensorflow_datasets", "torch", "apache_beam"} & set(sys.modules)]))
"""
    assert run_python(code) == []


def test_companions_travel_when_the_sidecar_lies_in_another_folder(tmp_path):
    touch(tmp_path, "images/1.jpg", "images/1.txt", "images/1.mask.png")
    put(tmp_path / "annotations/1.json", json.dumps({"image_path": "../images/1.jpg", "label": "cat"}))
    source = detect(Request(str(tmp_path), companion=("mask.png",)))
    tasks = [task for part in source.parts() for task in source.tasks(part)]
    [sample] = [found for task in tasks for found in source.read(task, "") if not isinstance(found, Note)]
    assert [companion[0] for companion in sample.companions] == ["mask.png", "txt"]
