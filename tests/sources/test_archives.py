import json
import random
import tarfile

import numpy as np
import plain_sources
import pytest
from archiving import FLAVOURS, pack, tar_of, zip_of
from support import class_folders, cli, cli_json, encoded, picture, put, real_data, sidecar_folders

from shardwright import storage
from shardwright.errors import DataError

PNG = encoded(picture(0, (4, 4)), "PNG")
TABLE = b"file_name,label\n1.png,cat\n"


def everything(found):
    """All of a scan that reaches a dataset or its summary."""
    samples = [
        (sample.split, sample.id, sample.label, sample.source, sample.meta, image, companions)
        for sample, image, companions in zip(found.samples, found.images, found.companions)
    ]
    return found.source.kind, found.source.classes, sorted(samples, key=repr), found.rejects, found.notes


def random_layout(root, chance):
    """Two classes or more, labelled in one of the usual ways, with what real folders have lying about."""
    labelling = chance.choice(["folders", "table", "sidecars"])
    splits = ["train", "val"] if labelling == "sidecars" else chance.choice([[""], ["train", "Test"]])
    rows = ["file_name,label"]
    for split in splits:
        for label in chance.sample(["cat", "café", "猫", "a b", "7"], chance.randint(2, 4)):
            for stem in chance.sample(["1", "é", "x.y", "[2]", "caf\udce9"], 3):
                name = f"{label}/{stem}.png" if labelling == "folders" else f"{label}-{stem}.png"
                image = put(root / split / name, PNG + chance.randbytes(4))
                put(image.with_name(f"._{image.name}"), b"\0\5\x16\7")
                if labelling == "sidecars":
                    put(image.with_suffix(".json"), json.dumps({"label": label}))
                elif stem.isprintable():
                    rows.append(f"{image.relative_to(root)},{label}")
    if labelling == "table":
        put(root / "labels.csv", "\n".join([*rows, "gone.png,cat"]))
    put(image.with_suffix(".txt"), "a caption")
    image.with_name("linked.png").symlink_to(image.name)
    image.with_name("broken.png").symlink_to("nowhere")
    image.with_name("loop").symlink_to(".")
    put(root / "__MACOSX/cat/1.png", PNG)
    put(root / "README", "about")
    return root


@pytest.mark.parametrize("seed", range(3 * len(FLAVOURS)))
def test_an_archive_scans_as_its_unpacked_folder_does(scan, tmp_path, seed):
    folder = random_layout(tmp_path / "data", random.Random(seed))
    expected = scan(folder)
    assert len(expected.samples) >= 4
    assert everything(scan(pack(folder, FLAVOURS[seed % len(FLAVOURS)]))) == everything(expected)


@pytest.mark.parametrize("flavour", ["stored.zip", "deflated.zip", "tar.gz"])
@pytest.mark.parametrize("name", ["cifar-10-batches-bin", "tfds", "tfrecord", "photos"])
def test_real_datasets_are_read_inside_an_archive(scan, tmp_path, name, flavour):
    folder = real_data(name)
    assert everything(scan(pack(folder, flavour, tmp_path))) == everything(scan(folder))


@pytest.mark.parametrize("flavour", ["deflated.zip", "tar"])
@pytest.mark.parametrize("make", [plain_sources.tars, plain_sources.cifar])
def test_containers_are_read_inside_an_archive(scan, tmp_path, make, flavour):
    make(tmp_path / "d")
    assert everything(scan(pack(tmp_path / "d", flavour))) == everything(scan(tmp_path / "d"))


def test_large_arrays_are_read_inside_a_zip(scan, tmp_path):
    (tmp_path / "d").mkdir()
    images = np.random.default_rng(0).integers(0, 256, (400, 28, 28), np.uint8)
    np.savez(tmp_path / "d/digits.npz", images=images, labels=np.arange(400) % 3)
    assert scan(pack(tmp_path / "d", "deflated.zip")).images == [image.tobytes() for image in images]


def test_source_may_be_a_folder_a_table_or_an_archive_inside_an_archive(scan, tmp_path):
    inner = zip_of(tmp_path / "inner.zip", [("cat/1.png", PNG), ("dog/2.png", PNG)]).read_bytes()
    members = [("v1/cat/1.png", PNG), ("v1/dog/2.png", PNG), ("t/1.png", PNG), ("t/a.csv", TABLE)]
    path = tar_of(tmp_path / "a.tgz", [*members, ("inner.zip", inner)], "w:gz")
    expected = [("train", "cat/1.png", "cat"), ("train", "dog/2.png", "dog")]
    assert scan(path / "v1").rows == scan(path / "inner.zip").rows == expected
    assert scan(path / "t/a.csv").rows == [("train", "1.png", "cat")]


def test_a_folder_named_like_an_archive_is_a_folder(scan, tmp_path):
    assert len(scan(class_folders(tmp_path / "a.zip/b.tar", 1)).samples) == 2


def test_no_row_leads_out_of_an_archive(scan, tmp_path):
    beside = put(tmp_path / "beside.png", PNG)
    rows = "".join(f"{number}.png,cat\n" for number in range(4)) + f"../beside.png,cat\n{beside},dog\n"
    members = [(f"{number}.png", PNG) for number in range(4)]
    path = zip_of(tmp_path / "a.zip", [*members, ("labels.csv", f"file_name,label\n{rows}")])
    found = scan(path)
    assert len(found.samples) == 4 and set(found.rejects) == {"../beside.png", "beside.png"}

    for name, data in members:
        put(tmp_path / "images" / name, data)
    table = zip_of(tmp_path / "b.zip", [("t/a.csv", "file_name,label\n0.png,a\n1.png,a\n../../beside.png,b")])
    assert "../../beside.png" in scan(tmp_path / "images", labels=f"{table}/t/a.csv").rejects


def tar_named(tmp_path, names, record=None):
    contents = {"png": PNG, "cls": b"1", "json": json.dumps(record or {}).encode(), "csv": TABLE, "txt": b"a"}
    return tar_of(tmp_path / "a.tar", [(name, contents[name.rpartition(".")[2]]) for name in names.split()])


@pytest.mark.parametrize(
    "names, record, is_shard",
    [
        ("1.png 2.png", None, True),
        ("1.png 2.png notes.txt", None, True),
        ("test1.png test1.txt test2.txt", None, True),
        ("images/1.png images/2.png", None, True),
        ("cat/1.png cat/1.cls dog/2.png dog/2.cls", None, True),
        ("cat/1.png cat/1.json dog/2.png dog/2.json", {"label": "x"}, True),
        ("part-0/1.png part-0/1.txt part-1/2.png part-1/2.txt", None, True),
        ("00000/1.png 00000/1.json 00001/2.png 00001/2.json", {"caption": "x"}, True),
        ("train/1.png train/1.json val/2.png val/2.json", {"label": "x", "split": "train"}, True),
        ("train/1.png train/1.json val/2.png val/2.json", {"label": "x"}, False),
        ("cat/1.png dog/2.png", None, False),
        ("0/1.png 1/2.png", None, False),
        ("train/1.png test/2.png", None, False),
        ("1.png labels.csv", None, False),
    ],
)
def test_a_tar_is_a_shard_or_a_folder_by_what_it_holds(scan, tmp_path, names, record, is_shard):
    found = scan(tar_named(tmp_path, names, record))
    assert (found.source.kind == "WebDataset shards") == is_shard
    assert found.images == [PNG] * names.count(".png")


@pytest.mark.parametrize(
    "names, classes",
    [
        ("cat/1.png cat/1.txt dog/2.png dog/2.txt", ["cat", "dog"]),
        ("cat/1.png cat/1.json dog/2.png dog/2.json", ["cat", "dog"]),
        ("s1/1.png s2/2.png", ["s1", "s2"]),
    ],
)
def test_a_tar_with_two_readings_names_both(scan, scan_suggested, tmp_path, names, classes):
    path = tar_named(tmp_path, names)
    with pytest.raises(DataError, match=rf"a\.tar.*{classes[0]}/") as error:
        scan(path)
    as_folders, as_shard = scan_suggested(error.value)
    assert [label for _, _, label in as_folders.rows] == classes
    assert as_shard.rows == [("train", f"{classes[0]}/1", None), ("train", f"{classes[1]}/2", None)]


@pytest.mark.parametrize("flavour", ["tar", "tar.gz"])
def test_imagenets_tars_are_its_classes(scan, tmp_path, flavour):
    classes = ["n01440764", "n01443537"]
    (tmp_path / "train").mkdir()
    for name in classes:
        tar_of(tmp_path / f"train/{name}.tar", [(f"{name}_1.JPEG", PNG + name.encode())])
    path = pack(tmp_path / "train", flavour)
    for source in (tmp_path / "train", path):
        assert scan(source).rows == [("train", f"{name}_1", name) for name in classes]
    assert scan(path, kind="folders").rows == [("train", f"{name}/{name}_1.JPEG", name) for name in classes]


def test_other_tars_with_names_of_their_own_may_be_classes(scan, scan_suggested, tmp_path):
    for name in ("cat", "dog"):
        tar_of(tmp_path / f"{name}.tar", [(f"{name[0]}.png", PNG)])
    with pytest.raises(DataError, match=r"cat\.tar") as error:
        scan(tmp_path)
    labels = [[label for _, _, label in found.rows] for found in scan_suggested(error.value)]
    assert labels == [["cat", "dog"], [None, None]]


def test_a_link_out_of_an_archive_is_a_bad_sample(scan, tmp_path):
    link = (tarfile.SYMTYPE, str(put(tmp_path / "beside.png", PNG)))
    found = scan(tar_of(tmp_path / "a.tar", [("cat/1.png", PNG), ("dog/2.png", link)]))
    assert "leads nowhere" in found.rejects["dog/2.png"]


@pytest.mark.parametrize("flavour", ["windows.zip", "tar.xz"])
def test_a_build_has_the_folders_name_and_digest_and_uses_the_cache(tmp_path, flavour):
    folder = sidecar_folders(tmp_path / "small")
    put(folder / "train/000001.jpg", encoded(picture(1, (20, 20))))
    put(folder / "train/000002.jpg", b"not an image")
    put(folder / "meta/classes.list", "dog\ncat\n")
    options = ("--resize", 32, "--max-errors", 1, "--workers", 2, "--classes")
    expected = cli_json("build", folder, tmp_path / "plain", *options, folder / "meta/classes.list")
    path, out = pack(folder, flavour), tmp_path / "out"
    first, again = (cli_json("build", path, out, *options, path / "meta/classes.list") for _ in range(2))
    assert (first["name"], first["digest"]) == ("small", expected["digest"])
    assert (again["up_to_date"], again["images_processed"]) == (True, 0)
    assert not list((out / ".shardwright/runs").iterdir())


def test_a_dry_run_leaves_nothing_and_warns_of_repeated_names(tmp_path):
    members = [("cat/1.png", PNG), ("dog/2.png", PNG), ("dog/2.png", PNG)]
    path, temporary = tar_of(tmp_path / "a.tgz", members, "w:gz"), tmp_path / "tmp"
    temporary.mkdir()
    found = cli_json("build", path, tmp_path / "out", "--dry-run", env={"TMPDIR": str(temporary)})
    assert found["classes"] == ["cat", "dog"] and "dog/2.png" in found["warnings"][0]
    assert not (tmp_path / "out").exists() and not list(storage.walk(str(temporary)))


def test_a_failed_crc_stops_the_build_and_names_the_member(tmp_path):
    path = pack(class_folders(tmp_path / "d", 2), "stored.zip")
    image = (tmp_path / "d/dog/0001.jpg").read_bytes()
    put(path, path.read_bytes().replace(image, image[:-9] + bytes(9)))
    error = cli("build", path, tmp_path / "out", status=1).stderr
    assert "d.zip is damaged" in error and "dog/0001.jpg fails its CRC" in error
    assert not list((tmp_path / "out/.shardwright/runs").iterdir())
