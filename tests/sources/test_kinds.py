"""What every kind of source promises, and how detection chooses among them."""

import io
import json
import shutil
import tarfile

import numpy as np
import pytest
from parquet_writing import write_parquet
from PIL import Image
from support import ROOT, encoded, picture, put, run_python, value_lists

from shardwright.errors import DataError
from shardwright.outputs.wire import example, framing
from shardwright.sources import Request, detect
from shardwright.sources.detect import best_claims, source_kinds
from shardwright.sources.files.survey import Survey

PNG = encoded(picture(0), "PNG")
PIXELS = bytes(range(256)) * 12
RECORD = b"".join(framing.frame(example.encode(value_lists({"image": PNG, "label": 0}))))
BUILT = ROOT / "tests/project/format1/tiny/1.0.0"


def folders(root):
    put(root / "cat/1.png", PNG)
    return [PNG]


def sidecars(root):
    put(root / "cat/1.json", '{"label": "cat"}')
    return folders(root)


def table(root):
    put(root / "labels.csv", "path,label\ncat/1.png,cat\n")
    return folders(root)


def coco(root):
    images = [{"id": 1, "file_name": "cat/1.png"}]
    put(root / "boxes.json", json.dumps({"images": images, "annotations": [], "categories": []}))
    return folders(root)


def labelme(root):
    put(root / "1.json", '{"shapes": [], "imagePath": "1.png"}')
    put(root / "1.png", PNG)
    return [PNG]


def tfrecords(root):
    put(root / "train.tfrecord", RECORD)
    return [PNG]


def tfds(root):
    put(root / "pets-train.tfrecord-00000-of-00001", RECORD)
    info = {"name": "pets", "splits": [{"name": "train", "shardLengths": ["1"]}]}
    put(root / "dataset_info.json", json.dumps(info))
    return [PNG]


def tars(root):
    member = tarfile.TarInfo("1.png")
    member.size = len(PNG)
    with tarfile.open(root / "train.tar", "w") as archive:
        archive.addfile(member, io.BytesIO(PNG))
    return [PNG]


def cifar(root):
    put(root / "data_batch_1.bin", b"\3" + PIXELS)
    return [PIXELS]


def arrays(root):
    np.savez(root / "digits.npz", x=np.frombuffer(PIXELS, "u1").reshape(1, 32, 32, 3), y=[3])
    return [PIXELS]


def parquet(root):
    write_parquet(root / "train.parquet", [{"image": {"bytes": PNG, "path": None}, "label": 0}])
    return [PNG]


def yolo(root):
    put(root / "images/1.png", PNG)
    put(root / "labels/1.txt", "0 0.5 0.5 0.2 0.2\n")
    return [PNG]


def with_rows(root, image_folder, label_folder, row):
    images = [encoded(picture(number)) for number in range(3)]
    for number, image in enumerate(images):
        put(root / image_folder / f"{number}.jpg", image)
        put(root / label_folder / f"{number}.txt", row)
    return images


def dota(root):
    return with_rows(root, "train/images", "train/labelTxt", "gsd:0.1\n8 12 40 12 40 36 8 36 ship 0")


def kitti(root):
    return with_rows(root, "training/image_2", "training/label_2", "Car 0 0 -1 8 12 40 36 1 1 3 2 1 20 -1")


def visdrone(root):
    return with_rows(root, "images", "annotations", "8,12,32,24,1,4,0,0")


def voc(root):
    put(root / "JPEGImages/1.png", PNG)
    put(root / "Annotations/1.xml", "<annotation><filename>1.png</filename></annotation>")
    return [PNG]


def masks(root):
    put(root / "images/1.png", PNG)
    put(root / "masks/1.png", encoded(Image.new("L", (48, 40), 1), "PNG"))
    return [PNG]


def shardwright(root):
    shutil.copytree(BUILT, root, dirs_exist_ok=True)
    images = []
    for path in BUILT.glob("webdataset/*.tar"):
        with tarfile.open(path) as archive:
            members = [member for member in archive if member.name.partition(".")[2] in ("jpg", "png")]
            images += [archive.extractfile(member).read() for member in members]
    return images


# Each writes a source of the kind that it is named for, and gives its images.
EXAMPLES = {
    make.__name__: make
    for make in (
        folders,
        sidecars,
        table,
        coco,
        labelme,
        yolo,
        dota,
        kitti,
        visdrone,
        voc,
        masks,
        tfrecords,
        tfds,
        tars,
        cifar,
        arrays,
        parquet,
        shardwright,
    )
}
KINDS = {name: kind for name, kind in source_kinds().items() if kind.__module__.startswith("shardwright.")}


def without_paths(found):
    """Each copy in scratch has a name of its own."""
    return [sample._replace(image=sample.image._replace(path="")) for sample in found.samples]


@pytest.mark.parametrize("name", KINDS)
def test_a_kind_wins_its_example_and_reads_it_the_same_twice(scan, tmp_path, name):
    images = EXAMPLES[name](tmp_path)
    [(kind, claim)] = best_claims(Survey(Request(str(tmp_path)))).items()
    assert kind is KINDS[name] and claim.rank <= kind.best_rank and kind.looks_for
    found = scan(tmp_path)
    assert type(found.source.reader) is kind and found.source.kind
    assert found.source.reason == claim.reason and len(claim.reason.splitlines()) == 1
    assert images and sorted(found.images) == sorted(images) and not found.rejects
    again = scan(tmp_path)
    assert (without_paths(again), again.images, again.notes) == (
        without_paths(found),
        found.images,
        found.notes,
    )


def test_the_stronger_evidence_wins(tmp_path):
    for name in ("folders", "sidecars", "table"):
        EXAMPLES[name](tmp_path / "images")
        assert detect(Request(str(tmp_path / "images"))).reader.name == name
    (tmp_path / "packed").mkdir()
    for name in ("arrays", "tars", "cifar", "tfrecords", "tfds"):
        EXAMPLES[name](tmp_path / "packed")
        assert detect(Request(str(tmp_path / "packed"))).reader.name == name


def test_an_unclaimed_source_is_told_of_every_kind(tmp_path):
    with pytest.raises(DataError) as error:
        detect(Request(str(tmp_path)))
    assert all(kind.looks_for in str(error.value) for kind in KINDS.values())


def test_a_kind_defined_anywhere_is_asked_and_a_tie_names_both_readings(tmp_path):
    code = """
import json, sys
from shardwright.errors import DataError
from shardwright.sources import Claim, Kind, Plan, Rank, Request, detect

class Toy(Kind):
    name = "toy"

    @classmethod
    def plan(cls, survey, claim):
        return Plan("toy", cls())

    @classmethod
    def probe(cls, survey):
        return Claim(Rank.LABEL_FILE, "it has a.toy") if "a.toy" in survey.other_files() else None

try:
    detect(Request(sys.argv[2]))
except DataError as error:
    print(json.dumps([detect(Request(sys.argv[1])).reason, str(error)]))
"""
    for make in (folders, table):
        make(tmp_path / make.__name__)
        put(tmp_path / make.__name__ / "a.toy", "")
    reason, tie = run_python(code, tmp_path / "folders", tmp_path / "table")
    assert reason == "it has a.toy"
    assert "toy, because it has a.toy" in tie and "table, because the rows of labels.csv" in tie


def test_a_feature_beyond_format_1_comes_back_from_every_output(tmp_path):
    code = """
import dataclasses, json, sys
from shardwright import storage
from shardwright.dataset import manifest
from shardwright.dataset.sample import Annotation, Sample
from shardwright.dataset.schema import Schema
from shardwright.features import Column, ColumnType, Feature
from shardwright.outputs import all_outputs, shards
from shardwright.sources import Request, detect

@dataclasses.dataclass(frozen=True)
class Age(Feature):
    name = "age"
    parse = staticmethod(lambda raw, where: raw)
    columns = lambda self: [Column("age", ColumnType.INTEGER)]
    encode = lambda self, value, contents: {"age": value}
    decode = lambda self, stored: stored["age"]

schema = Schema("png", None, (Age(),))
sample = Sample("a", "val", None, "a", storage.Blob("", 0, 6), annotations=(Annotation(Age, 7),))
record = shards.make_record(sample, schema, b"pixels", {})
read = []
for name, output in all_outputs().items():
    folder = f"{sys.argv[1]}/{name}"
    paths = {output: output.shard_path("d", "val", 0, 1)}
    shard = shards.write_shard([record], schema, folder, paths, "index/val-000000.idx")
    splits = {"val": manifest.Split(1, 1, {})}
    dataset = manifest.Manifest("d", "1.0.0", [name], schema, {}, {}, 0, splits, {"val": [shard]}, "")
    storage.write(f"{folder}/manifest.json", dataset.sealed().to_bytes())
    source = detect(Request(folder))
    [found] = [x for part in source.parts() for task in source.tasks(part) for x in source.read(task, "")]
    [image] = storage.read_blobs([found.image])
    read.append([found.id, found.split, found.annotations == sample.annotations, image.decode()])
print(json.dumps(read))
"""
    read = run_python(code, tmp_path)
    assert len(read) >= 2 and all(row == ["a", "val", True, "pixels"] for row in read)


@pytest.mark.parametrize("name", sorted(KINDS.keys() - {"folders"}))  # One class is not told from a wrapper.
def test_a_kind_is_seen_through_the_folders_that_unzipping_leaves(scan, tmp_path, name):
    inner = tmp_path / "archive (1)/set-v2"
    inner.mkdir(parents=True)
    EXAMPLES[name](inner)
    put(tmp_path / "README.txt", "Thank you")
    put(tmp_path / "__MACOSX/archive (1)/._1.png", "")
    plain, wrapped = scan(inner), scan(tmp_path)
    assert type(wrapped.source.reader) is type(plain.source.reader) and not wrapped.rejects
    assert wrapped.images == plain.images and wrapped.source.classes == plain.source.classes
    assert [(s.split, s.label, s.annotations) for s in wrapped.samples] == [
        (s.split, s.label, s.annotations) for s in plain.samples
    ]
