import contextlib
import csv
import io
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import flags_for, put

from shardwright.dataset.sample import Note
from shardwright.errors import DataError, ShardwrightError
from shardwright.sources import Request, detect

ROWS = [("train", "a 1.jpg", "007"), ("train", "x/b.jpg", "Café noir"), ("train", "é.jpg", "NA")]
CLEAN = "file_name,label\na 1.jpg,007\nx/b.jpg,Café noir\né.jpg,NA\n"
RECORDS = [{"file_name": path, "label": label} for _, path, label in ROWS]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
BARE = CLEAN.partition("\n")[2]


def with_images(root):
    for _, name, _ in ROWS:
        put(root / name, name)
    return root


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "name, text",
    [
        ("labels.csv", CLEAN),
        ("Labels.CSV", "sep=;\r\n" + CLEAN.replace(",", ";").replace("\n", ";;\r\n")),
        ("metadata.tsv", CLEAN.replace(",", "\t").replace("\n", "\r")),
        (
            "labels.csv",
            "Image,\nMade in May, by us\n,\n" + CLEAN.replace("file_name,label", " File Name , LABEL"),
        ),
        ("labels.csv", CLEAN.replace("x/b.jpg,Café noir", '\n".\\x\\b.jpg" , " Café noir"\nfile_name,label')),
        ("labels.csv", BARE),
        ("labels.csv", f"```csv\n{CLEAN}```\n"),
        ("labels.txt", BARE.replace(",", " ")),
        ("metadata.jsonl", LINES.replace("\n", "\r\n\r\n")),
        ("labels.json", LINES),
        ("labels.json", json.dumps(RECORDS, indent=2, ensure_ascii=False)),
        ("labels.json", json.dumps({"version": 1, "data": RECORDS})),
        ("labels.json", json.dumps({path: label for _, path, label in ROWS}, indent=1)),
    ],
    ids=lambda value: value[:12],
)
def test_each_way_to_save_a_table_gives_the_same_samples(scan, tmp_path, name, text, encoding):
    table = put(with_images(tmp_path) / name, text.encode(encoding))
    flags = flags_for(encoding)
    for found in (scan(tmp_path, **flags), scan(table, **flags), scan(tmp_path, labels=str(table), **flags)):
        assert (found.rows, found.rejects, {s.meta for s in found.samples}) == (ROWS, {}, {""})


def test_ids_splits_further_fields_and_companions(scan, tmp_path):
    put(tmp_path / "a 1.txt", "a caption")
    text = 'id,path,class,Split,note\n01,a 1.jpg,a,VAL,"two\nlines"\n02,é.jpg,,train\n'
    found = scan(put(with_images(tmp_path) / "labels.csv", text).parent)
    assert found.rows == [("train", "02", None), ("val", "01", "a")]
    assert [s.meta for s in found.samples] == ['{"note":"two\\nlines"}', ""]
    assert found.companions == [{"txt": b"a caption"}, {}]
    assert found.notes[Note("unused", ".jpg")] == 1 and "in no row" in found.said("counted warning")


def test_an_image_in_no_row_is_a_bad_sample_among_labelled_ones(scan, tmp_path):
    for name in ("x/1.jpg", "x/1.mask.png", "x/2.jpg", "x/2.mask.png", "previews/3.jpg"):
        put(tmp_path / name, "x")
    table = put(tmp_path / "labels.csv", "path,label\nx/1.jpg,cat\n")
    found = scan(tmp_path, companion=("mask.png",))
    [(source, reason)] = found.rejects.items()
    assert source == "x/2.jpg" and "no row of labels.csv" in reason and "the table as SOURCE" in reason
    assert found.notes[Note("unused", ".jpg")] == 1 and "in no row" in found.said("counted warning")
    assert not scan(table).rejects and not scan(tmp_path, label_field="none").rejects


@pytest.mark.parametrize(
    "name, text",
    [
        ("labels.csv", CLEAN + "4.jpg,a,b\n"),
        ("labels.jsonl", LINES + '{"file_name": "4.jpg", "label": \n'),
        ("labels.jsonl", LINES + '{"file_name": "4.jpg", "label": {}}\n'),
    ],
    ids=["cells", "json", "label"],
)
def test_a_bad_row_and_its_image_are_one_bad_sample(scan, tmp_path, name, text):
    put(with_images(tmp_path) / "4.jpg", "x")
    assert list(scan(put(tmp_path / name, text).parent).rejects) == [name]


def test_an_image_that_a_further_field_names_is_not_a_bad_sample(scan, tmp_path):
    put(tmp_path / "1.jpg", "x")
    put(tmp_path / "1_mask.png", "x")
    found = scan(put(tmp_path / "labels.csv", "path,label,mask\n1.jpg,cat,1_mask.png\n").parent)
    assert not found.rejects and found.notes[Note("unused", ".png")] == 1


def test_stray_typing_makes_no_new_split_or_class(scan, tmp_path):
    text = "path,label,split\na 1.jpg,big\xa0cat,train.\né.jpg,big cat,\uff54rain\n"
    found = scan(put(with_images(tmp_path) / "t.csv", text))
    assert found.rows == [("train", "a 1.jpg", "big cat"), ("train", "é.jpg", "big cat")]


@pytest.mark.parametrize("table, row", [("train/metadata.csv", "1.jpg"), ("labels.csv", "train/1.jpg")])
def test_a_split_that_no_table_covers_is_unlabelled(scan, tmp_path, table, row):
    put(tmp_path / "train/1.jpg", "x")
    put(tmp_path / "test/1.jpg", "x")
    put(tmp_path / table, f"image,label\n{row},cat\n")
    assert scan(tmp_path).rows == [("test", "1.jpg", None), ("train", row, "cat")]


def test_bare_ids_find_their_images_and_the_summary_says_where(scan, tmp_path):
    put(tmp_path / "train/a1.jpg", "x")
    table = put(tmp_path / "train.csv", "id,breed\na1,pug\n")
    with pytest.raises(DataError, match=r"'id', 'breed'.*--image-field"):
        scan(table)
    found = scan(table, image_field="id", label_field="breed")
    assert found.rows == [("train", "a1", "pug")] and "train/PATH.jpg" in found.planned


def test_a_file_that_only_has_a_tables_name_is_passed_over(scan, tmp_path):
    put(tmp_path / "cat/1.jpg", "x")
    put(tmp_path / "labels.txt", "cat\ndog\n")
    put(tmp_path / "metadata.json", '{"about": "pets"}')
    found = scan(tmp_path)
    assert found.rows == [("train", "cat/1.jpg", "cat")]
    assert "not read: labels.txt" in found.planned


@pytest.mark.parametrize(
    "name, text, source, reason",
    [
        ("t.csv", CLEAN + "gone.jpg,a\n", "gone.jpg", "missing"),
        ("t.csv", CLEAN + "é.jpg,a,b\n", "t.csv", "line 5 has more than 2 cells"),
        ("t.csv", CLEAN.replace("label\n", "label\né.jpg,a\0\n"), "t.csv", "NUL"),
        ("t.csv", CLEAN + ",a\n", "t.csv", "names no image"),
        ("t.jsonl", "{broken\n" + LINES, "t.jsonl", "line 1 is not valid JSON"),
        ("t.jsonl", LINES + '{"a":' * 10_000, "t.jsonl", "100 levels"),
        ("t.jsonl", "x" * (17 << 20) + "\n" + LINES, "t.jsonl", "16 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_set_aside_alone(scan, tmp_path, name, text, source, reason):
    found = scan(put(with_images(tmp_path) / name, text))
    assert found.rows == ROWS and list(found.rejects) == [source] and reason in found.rejects[source]


@pytest.mark.parametrize(
    "text, message",
    [
        ('path,label,note\na 1.jpg,a,"x\né.jpg,b,y"\n', "line 2: a quote"),
        ("path,image,label\né.jpg,é.jpg,a\n", "--image-field"),
        ("path,species\né.jpg,a\n", "--label-field"),
        ("é.jpg 1 0 1\n", "several labels"),
        ("é.jpg,a,b\n", "no header"),
        (json.dumps(RECORDS)[:-1], "cut short"),
        ("\n".join(json.dumps(record, indent=1) for record in RECORDS), "a row a line"),
    ],
)
def test_a_doubtful_table_is_refused_with_its_cause(scan, tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        scan(put(with_images(tmp_path) / "t.csv", text))


@pytest.mark.parametrize("form", ["csv", "json"])
def test_a_long_table_streams(tmp_path, form):
    records = [{"path": f"{i}.jpg", "label": "a" * 200} for i in range(120_000)]
    text = "path,label\n" + "".join(f"{r['path']},{r['label']}\n" for r in records)
    table = put(tmp_path / f"t.{form}", text if form == "csv" else json.dumps(records))
    source = detect(Request(str(table)))
    tracemalloc.start()
    count = sum(len(task.rows) for task in source.tasks(0))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == len(records) and peak < table.stat().st_size / 4


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return with_images(tmp_path_factory.mktemp("tables"))


@settings(max_examples=150)
@given(st.lists(st.text('ab,;"\t\n é#', max_size=8), min_size=3, max_size=3), st.sampled_from(",;\t"))
def test_cells_come_back_as_the_csv_module_wrote_them(scan, root, notes, delimiter):
    text = io.StringIO()
    rows = [(path, label, note) for (_, path, label), note in zip(ROWS, notes)]
    csv.writer(text, delimiter=delimiter).writerows([("path", "label", "note"), *rows])
    found = scan(put(root / "t.csv", text.getvalue()))
    assert found.rows == ROWS
    assert [json.loads(s.meta or "{}").get("note", "") for s in found.samples] == [n.strip() for n in notes]


@settings(max_examples=400)
@given(st.sampled_from([CLEAN, BARE, LINES, json.dumps(RECORDS)]), st.integers(0, 150), st.binary(max_size=3))
def test_damage_to_one_row_never_changes_another(scan, root, text, at, junk):
    data = text.encode()
    with contextlib.suppress(ShardwrightError):
        found = scan(put(root / "t.txt", data[:at] + junk + data[at + 1 :]))
        if at > data.index(b"007"):
            assert sum(row not in ROWS for row in found.rows) <= 1
        assert all(s.id.encode() and (s.label or "x").encode() for s in found.samples)
