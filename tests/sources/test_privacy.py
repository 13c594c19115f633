"""No absolute path, signature, token or linked private file reaches a dataset."""

import json

import pytest
from support import cli, encoded, files_of, picture, put, run_suggested

import shardwright as sw
from shardwright.common.private import publishable, publishable_id

SIGNED = "?X-Amz-Algorithm=AWS4&X-Amz-Signature=SECRET/1+2"


def photo(path, seed=0):
    return put(path, encoded(picture(seed)))


def stored_bytes(out):
    return b"".join(files_of(out / "d").values())


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        (f"https://h/a.jpg{SIGNED}", "https://h/a.jpg"),
        ("https://h/a.jpg?sv=2020&sig=SECRET", "https://h/a.jpg"),
        ("see https://h/a?access_token=SECRET for more", "see https://h/a for more"),
        ("https://h/a.jpg?X-Goog-Credential=SECRET", "https://h/a.jpg"),
        ("https://h/a.jpg?w=5&api_key=SECRET&h=2", "https://h/a.jpg"),
        ("ftp://ann:SECRET@h/a.jpg", "ftp://h/a.jpg"),
        ("/nas/ann/set/cat/1.jpg", "1.jpg"),
        ("file:///home/ann/set/cat/1.jpg", "1.jpg"),
        ("C:\\Users\\ann\\1.jpg", "1.jpg"),
        *((text, text) for text in ("https://h/a?id=5&w=2", "/m/01g317", "a/b.jpg", "why? x=1", "a@b.org")),
    ],
)
def test_only_what_is_private_is_taken_out(text, stored):
    assert publishable(text) == stored


@pytest.mark.parametrize("folder", ["/home/bob/", "C:\\Users\\bob\\", "\\\\bob\\share\\", "/nas/bob/"])
def test_paths_far_from_source_keep_their_names_and_stay_apart(folder):
    images = {f"{folder}{name}/1.jpg": f"/nas/bob/{name}/1.jpg" for name in ("cat", "dog")}
    cat, dog = (publishable_id(text, image, "/home/ann/set") for text, image in images.items())
    assert cat != dog and cat.endswith("/1.jpg") and "bob" not in cat


@pytest.mark.parametrize("flags", [{}, {"id_field": "origin"}])
def test_a_table_of_absolute_paths_gives_one_digest_wherever_it_lies(tmp_path, flags):
    digests = set()
    for root in (tmp_path / "here", tmp_path / "there"):
        paths = [photo(root / f"images/{name}/0.jpg", len(name)) for name in ("cat", "horse")]
        rows = [f"{path},{path.parent.name},{path},{root}/masks/0.png" for path in paths]
        put(root / "labels.csv", "\n".join(["path,label,origin,mask_path", *rows]))
        digests.add(sw.build(root, tmp_path / f"out-{root.name}", name="d", **flags)["digest"])
    samples = list(sw.open(tmp_path / "out-here/d", fields=["meta"]))
    assert sorted(sample["id"] for sample in samples) == ["images/cat/0.jpg", "images/horse/0.jpg"]
    assert {sample["meta"]["mask_path"] for sample in samples} == {"0.png"}
    assert len(digests) == 1 and bytes(tmp_path) not in stored_bytes(tmp_path / "out-here")


def test_an_image_near_source_is_named_by_the_way_there(tmp_path, scan):
    table = put(tmp_path / "meta/labels.csv", f"path,label\n{photo(tmp_path / 'images/0.jpg')},cat")
    assert scan(table).rows == [("train", "../images/0.jpg", "cat")]


def test_another_machines_paths_give_ids_in_source(tmp_path, scan):
    photo(tmp_path / "images/0.jpg")
    put(tmp_path / "labels.csv", "path,label\nC:\\Users\\bob\\set\\images\\0.jpg,cat")
    assert scan(tmp_path).rows == [("train", "images/0.jpg", "cat")]


def test_signed_urls_in_coco_are_stored_without_their_signatures(tmp_path):
    for number in (0, 1):
        photo(tmp_path / f"raw/val/{number}.jpg", number)
    images = [
        {"id": 0, "file_name": "val/0.jpg", "coco_url": f"https://h/val/0.jpg{SIGNED}"},
        {"id": 1, "coco_url": f"https://h/val/1.jpg{SIGNED}"},
        {"id": 2, "file_name": f"https://h/val/2.jpg{SIGNED}"},
    ]
    box = {"image_id": 0, "category_id": 1, "bbox": [1, 1, 9, 9], "crop": f"https://h/c.jpg{SIGNED}"}
    coco = {"images": images, "annotations": [box], "categories": [{"id": 1, "name": "cat"}]}
    put(tmp_path / "raw/annotations.json", json.dumps(coco))
    manifest = sw.build(tmp_path / "raw", tmp_path / "out", name="d", max_errors=1)
    urls = {sample["meta"]["coco_url"] for sample in sw.open(tmp_path / "out/d", fields=["meta"])}
    assert urls == {"https://h/val/0.jpg", "https://h/val/1.jpg"} and manifest["num_rejected"] == 1
    assert b"SECRET" not in stored_bytes(tmp_path / "out")


@pytest.mark.parametrize("form", ["table", "sidecar"])
def test_a_missing_image_is_named_without_its_signature(tmp_path, scan, form):
    photo(tmp_path / "0.jpg")
    rows = [{"image": "0.jpg", "label": "cat"}, {"image": f"https://h/1.jpg{SIGNED}", "label": "dog"}]
    if form == "table":
        put(tmp_path / "metadata.jsonl", "\n".join(map(json.dumps, rows)))
    else:
        for number, row in enumerate(rows):
            put(tmp_path / f"{number}.json", json.dumps(row))
    assert list(scan(tmp_path).rejects) == ["1.jpg"]


@pytest.mark.parametrize("has_table", [False, True])
@pytest.mark.parametrize("ending", ["txt", "wav"])
def test_a_link_out_of_source_beside_a_plain_image_stops_the_build(tmp_path, has_table, ending):
    image = photo(tmp_path / "raw/a/0.jpg")
    image.with_suffix(f".{ending}").symlink_to("../../home/notes")
    put(tmp_path / "home/notes", "my diary")
    if has_table:
        put(tmp_path / "raw/labels.csv", "path,label\na/0.jpg,cat")
    message = cli("build", tmp_path / "raw", tmp_path / "out", status=1).stderr
    assert f"a/0.{ending}" in message and "home/notes" in message and not (tmp_path / "out/raw").exists()
    run_suggested(message, "--name", "d")
    assert b"my diary" in stored_bytes(tmp_path / "out")


def test_a_linked_sidecar_stops_the_build_too(tmp_path):
    photo(tmp_path / "raw/0.jpg").with_suffix(".json").symlink_to("../settings.json")
    put(tmp_path / "settings.json", '{"label": "me", "pin": "1234"}')
    message = cli("build", tmp_path / "raw", tmp_path / "out", status=1).stderr
    assert "settings.json" in message
    assert [built["classes"] for built in run_suggested(message)] == [[], ["me"]]


def test_a_tree_of_links_builds_with_no_flag(tmp_path, scan):
    (tmp_path / "raw/a").mkdir(parents=True)
    (tmp_path / "raw/a/0.jpg").symlink_to(photo(tmp_path / "blobs/1f"))
    (tmp_path / "raw/a/0.txt").symlink_to(put(tmp_path / "blobs/2e", "a caption"))
    assert scan(tmp_path / "raw").companions == [{"txt": b"a caption"}]


def test_tags_that_a_downloader_copied_into_a_field_are_stripped_too(tmp_path, scan):
    photo(tmp_path / "0.jpg")
    put(tmp_path / "0.json", json.dumps({"caption": "a cat", "exif": '{"GPS GPSLatitude": "[48, 8]"}'}))
    assert scan(tmp_path).samples[0].meta == '{"caption":"a cat"}'
    assert "GPS" in scan(tmp_path, strip_metadata=False).samples[0].meta
