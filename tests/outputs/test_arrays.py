"""Typed arrays, from a build to every reader. Each is compared by its type, its shape and its bits."""

import json
import pickle
import re
import shutil

import numpy as np
import pytest
from support import class_folders, cli, cli_json, files_of, run_python

import shardwright as sw
from shardwright.features.arrays import DTYPES

FORMATS = ["tfrecord", "webdataset", "arrayrecord", "parquet"]
SHAPES = {"one": (), "row": (5,), "grid": (2, 1, 3)}
NAMES = [f"{dtype}_{kind}" for dtype in DTYPES for kind in SHAPES]
IDS = [f"{name}/{number:04d}.jpg" for name in ("cat", "dog") for number in range(3)]

# Readers in other processes leave their samples in a file, as NumPy arrays.
SAVE = """
import pickle, sys
import numpy as np
def save(result):
    pickle.dump(result, open(sys.argv[2], "wb"))
    print(0)
"""


def every_type(sample_id):
    """Random bits, among them NaNs with payloads. One sample has only zeros, and one only special numbers."""
    random = np.random.default_rng(list(sample_id.encode()))
    arrays = {}
    for dtype in map(np.dtype, DTYPES):
        for kind, shape in SHAPES.items():
            array = np.frombuffer(random.bytes(8 * 6), "u1" if dtype.kind == "b" else dtype)
            if sample_id == IDS[0]:
                array = np.zeros_like(array)
            if sample_id == IDS[1] and dtype.kind == "f":
                array = np.array([-0.0, np.nan, -np.nan, np.inf, -np.inf, 6e-8], dtype)
            array = array > 127 if dtype.kind == "b" else array
            arrays[f"{dtype}_{kind}"] = array[: int(np.prod(shape))].reshape(shape)
    return arrays


class Attach(sw.Step):
    def __init__(self, arrays_by_id):
        self.arrays_by_id = arrays_by_id

    def process(self, items):
        return [item.replace(arrays=self.arrays_by_id[item.id]) for item in items]


def build(root, arrays_of, out="out", **options):
    """The folder of a dataset whose samples have `arrays_of(id)`."""
    if not (root / "raw").exists():
        class_folders(root / "raw", 3)
    step = Attach({name: arrays_of(name) for name in IDS})
    sw.build(root / "raw", root / out, name="pets", steps=[step], workers=1, **options)
    return root / out / "pets/1.0.0"


def exactly(array):
    array = np.asarray(array)
    return array.dtype.name, array.shape, array.tobytes()


def assert_has_every_type(samples):
    assert sorted(sample["id"] for sample in samples) == IDS
    for sample in samples:
        expected = {name: exactly(array) for name, array in every_type(sample["id"]).items()}
        assert {name: exactly(sample[name]) for name in NAMES} == expected


def unbatched(batches):
    return [{name: batch[name][i] for name in batch} for batch in batches for i in range(len(batch["id"]))]


def read_elsewhere(code, folder, tmp_path):
    env = {"HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1"}
    run_python(f"{SAVE}NAMES = {NAMES}\n{code}", folder, tmp_path / "result", env=env)
    return pickle.loads((tmp_path / "result").read_bytes())


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return build(tmp_path_factory.mktemp("typed"), every_type, formats=FORMATS, samples_per_shard=4)


@pytest.fixture(scope="module", params=FORMATS)
def in_one_format(request, tmp_path_factory):
    def with_a_large_one(name):
        return every_type(name) | {"large": np.full(3000, IDS.index(name), np.int16)}

    return build(tmp_path_factory.mktemp(request.param), with_a_large_one, formats=request.param)


# Stock readers.


def test_stock_tfds_reads_tfrecords_and_arrayrecords(typed, tmp_path):
    code = """
import tensorflow_datasets as tfds
builder = tfds.builder_from_directory(sys.argv[1])
streamed = list(builder.as_dataset(split="train").as_numpy_iterator())
indexed = list(builder.as_data_source(split="train", file_format="array_record"))
for sample in indexed:  # A lone number that is not stored as bytes comes without its type.
    sample["uint32_one"] = np.uint32(sample["uint32_one"])
assert all(type(builder.info.features[name]) is tfds.features.Tensor for name in NAMES)
save([[{**sample, "id": sample["id"].decode()} for sample in read] for read in (streamed, indexed)])
"""
    for samples in read_elsewhere(code, typed, tmp_path):
        assert_has_every_type(samples)


def test_stock_webdataset_reads_the_tars(typed, tmp_path):
    code = """
import glob
sys.modules["torch"] = None
import webdataset as wds
samples = wds.WebDataset(glob.glob(sys.argv[1] + "/webdataset/*.tar"), shardshuffle=False).decode()
save([{"id": one["json"]["id"], **{name: one[name + ".npy"] for name in NAMES}} for one in samples])
"""
    assert_has_every_type(read_elsewhere(code, typed, tmp_path))


def test_stock_datasets_and_mlcroissant_read_the_parquet_files(typed, tmp_path):
    code = """
import datasets, mlcroissant
dataset = datasets.load_dataset(sys.argv[1] + "/parquet", split="train")
def typed(name, value):
    feature = dataset.features[name]
    while hasattr(feature, "feature"):
        feature = feature.feature
    return np.array(value, feature.dtype)
records = mlcroissant.Dataset(sys.argv[1] + "/parquet/croissant.json").records("train")
save([
    [{"id": row["id"], **{name: typed(name, row[name]) for name in NAMES}} for row in dataset],
    {one["train/id"].decode(): np.array(one["train/int16_grid"]).tolist() for one in records},
])
"""
    samples, grids = read_elsewhere(code, typed, tmp_path)
    assert_has_every_type(samples)
    assert grids == {name: every_type(name)["int16_grid"].tolist() for name in IDS}
    card = (typed / "parquet/README.md").read_text()
    assert "| `float16_grid` | An array: float16 of shape (2, 1, 3) |" in card
    assert "| `uint64_one` | A number: uint64 |" in card


# Our reader.


def test_the_reader_gives_them_singly_and_in_batches(in_one_format):
    loader = sw.open(in_one_format, fields=NAMES)
    assert_has_every_type(list(loader))
    assert_has_every_type(unbatched(loader.shuffle().resize((8, 8)).flip().batch(4)))
    assert loader[0]["int8_row"].flags.writeable


def test_the_reader_gives_only_those_that_are_asked_for(typed):
    assert list(sw.open(typed)[0]) == ["image", "label", "id"]
    assert list(sw.open(typed, fields=["bool_one"])[0]) == ["image", "label", "id", "bool_one"]
    with pytest.raises(sw.UsageError, match=r"no further field 'score'. Choose from .*'bool_one'"):
        sw.open(typed, fields=["score"])


def test_pytorch_gets_them_as_fields_and_as_the_target(typed, tmp_path):
    code = """
import shardwright as sw
loader = sw.open(sys.argv[1], fields=NAMES).batch(4)
def plain(batch):
    return {"id": batch["id"], **{name: batch[name].numpy().copy() for name in NAMES}}
targets = [target.numpy() for _, target in loader.to_torch(as_supervised="float16_row")]
save([list(map(plain, loader.to_torch())), list(map(plain, loader.to_dataloader(num_workers=1))), targets])
"""
    direct, through_a_worker, targets = read_elsewhere(code, typed, tmp_path)
    assert_has_every_type(unbatched(direct))
    assert_has_every_type(unbatched(through_a_worker))
    assert list(map(exactly, targets)) == [exactly(batch["float16_row"]) for batch in direct]


def test_tf_data_gets_them_as_fields_and_as_the_target(typed, tmp_path):
    code = """
import shardwright as sw
loader = sw.open(sys.argv[1], fields=NAMES)
samples = [{**one, "id": one["id"].decode()} for one in loader.to_tf().as_numpy_iterator()]
pairs = loader.batch(3).to_tf(as_supervised="float16_row")
save([samples, pairs.element_spec[1].shape.as_list(), [target.numpy() for _, target in pairs]])
"""
    samples, stated_shape, targets = read_elsewhere(code, typed, tmp_path)
    assert_has_every_type(samples)
    assert stated_shape == [None, 5]
    assert exactly(np.concatenate(targets)) == exactly([sample["float16_row"] for sample in samples])


def test_datasets_are_joined_only_where_their_arrays_agree(typed, tmp_path):
    other = build(tmp_path, lambda _: {"int8_one": np.int8(7), "int8_row": np.int8([1]), "bool_one": 1})
    joined = sw.concat([sw.open(folder, fields=["int8_one"]) for folder in (typed, other)])
    assert joined.batch(12)[0]["int8_one"][6:].tolist() == [7] * 6
    for name, said in (("int8_row", r"shape \(5,\).* shape \(1,\)"), ("bool_one", r"\(bool .* \(int64 ")):
        loaders = [sw.open(folder, fields=[name]) for folder in (typed, other)]
        for join in (sw.concat, lambda parts: sw.mix(parts, [1, 1])):
            with pytest.raises(sw.UsageError, match=f"cannot join .*{said}"):
                join(loaders)


# Builds.


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        (
            {"x": np.float64([1, 2])},
            "'x' is float32 of shape (2,) in some samples, and float64 of shape (2,)",
        ),
        ({"x": np.float32([1])}, "'x' is float32 of shape (1,) in some samples, and float32 of shape (2,)"),
        ({}, "the sample 'dog/0001.jpg' (dog/0001.jpg) has no array 'x', though others have one"),
    ],
)
def test_a_sample_whose_arrays_are_not_like_the_others_stops_the_build(tmp_path, odd, said):
    with pytest.raises(sw.DataError, match=re.escape(said)):
        build(tmp_path, lambda name: odd if name == "dog/0001.jpg" else {"x": np.float32([1, 2])})
    assert not (tmp_path / "out/pets/1.0.0").exists()


@sw.step
def fill_in(item):
    return item if "large" in item.arrays else item.replace(arrays={"large": np.full(100, np.nan)})


def test_a_step_can_fill_in_the_arrays_that_one_of_two_sources_lacks(tmp_path):
    sources = [
        build(tmp_path, lambda _: {"large": np.ones(100)}),
        class_folders(tmp_path / "more", 1, ["ox"]),
    ]
    with pytest.raises(sw.DataError, match=r"ox/0000.jpg\) has no array 'large'.* such as NaN"):
        sw.build(sources, tmp_path / "both", name="pets", workers=1)
    sw.build(sources, tmp_path / "both", name="pets", workers=1, steps=[fill_in])
    [batch] = sw.open(tmp_path / "both/pets", fields=["large"]).batch(7)
    np.testing.assert_equal(np.sort(batch["large"].sum(axis=1)), [100] * 6 + [np.nan])


@pytest.mark.parametrize(("ending", "name"), [("txt", "txt"), ("depth.npy", "depth")])
def test_an_array_cannot_have_the_name_of_companion_files(tmp_path, ending, name):
    for image in list(class_folders(tmp_path / "raw", 3).rglob("*.jpg")):
        image.with_suffix(f".{ending}").write_text("A pet.")
    with pytest.raises(sw.DataError, match=f"the array '{name}' and the files that end in .{ending} "):
        build(tmp_path, lambda _: {name: 1})


def test_an_array_that_was_damaged_in_the_cache_is_made_again(tmp_path):
    def letters(name):
        return {"x": np.frombuffer(f"the array of {name}".encode(), np.uint8)}

    before = files_of(build(tmp_path, letters))
    [pack] = [
        file for file in (tmp_path / "out").rglob("*.pack") if b"array of dog/0001" in file.read_bytes()
    ]
    pack.write_bytes(pack.read_bytes().replace(b"array of dog/0001", b"array of hog/0001"))
    shutil.rmtree(tmp_path / "out/pets")
    assert files_of(build(tmp_path, letters)) == before


def test_a_built_dataset_keeps_its_arrays_as_a_source(in_one_format, tmp_path):
    sw.build(in_one_format, tmp_path / "again", name="pets", resize=16, workers=1)
    samples = list(sw.open(tmp_path / "again/pets", fields=[*NAMES, "large"]))
    assert_has_every_type(samples)
    assert all(sample["large"].tolist() == [IDS.index(sample["id"])] * 3000 for sample in samples)


def test_parquet_files_alone_keep_their_arrays_as_a_source(typed, tmp_path):
    sw.build(shutil.copytree(typed / "parquet", tmp_path / "hub"), tmp_path / "out", name="pets", workers=1)
    assert_has_every_type(list(sw.open(tmp_path / "out/pets", fields=NAMES)))


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float32", 25_000), ("uint8", (12_000, 2)), ("int16", 30_000), ("uint32", 20_000)]
)
def test_shards_of_large_arrays_keep_to_their_size(tmp_path, dtype, shape):
    formats = "tfrecord,webdataset" + ("" if dtype == "uint32" else ",parquet")
    all_bits_set = np.full(shape, -1).astype(dtype)
    folder = build(tmp_path, lambda _: {"x": all_bits_set}, formats=formats, shard_size=290_000)
    shards = json.loads((folder / "manifest.json").read_text())["shards"]["train"]
    assert len(shards) == 3
    assert max(file["bytes"] for shard in shards for file in shard["files"].values()) <= 290_000


# Commands.


def test_info_lists_them_and_the_index_does_not_hold_them(typed, tmp_path):
    assert "float16_grid: float16 of shape (2, 1, 3)" in cli("info", typed).stdout
    stated = cli_json("info", typed)["schema"]["features"]["arrays"]
    assert stated["uint64_one"] == {"dtype": "uint64", "shape": []}
    bare = build(tmp_path, lambda _: {}, formats=FORMATS, samples_per_shard=4)
    assert len({(folder / "index/train-000000.idx").stat().st_size for folder in (typed, bare)}) == 1


def test_verify_show_and_report_take_a_dataset_with_arrays(typed, tmp_path):
    cli("verify", typed, "--deep")
    cli("show", typed, "-o", tmp_path / "sheet.png")
    cli("report", typed, "-o", tmp_path / "report.html")


@pytest.mark.parametrize(
    ("path", "old", "new", "said"),
    [
        ("webdataset/*.tar", b"abcdefgh", b"abcdefgX", "other numbers in the array x in another format"),
        ("webdataset/*.tar", b"'|u1'", b"'|i1'", "does not parse"),
        (
            "features.json",
            b'"encoding": "bytes"',
            b'"encoding": "zlib" ',
            "x as it is stored: uint8 of shape (8,)",
        ),
    ],
)
def test_verify_names_a_changed_array(tmp_path, path, old, new, said):
    folder = build(tmp_path, lambda _: {"x": np.frombuffer(b"abcdefgh", np.uint8)})
    [file] = folder.glob(path)
    file.write_bytes(file.read_bytes().replace(old, new, 1))
    done = cli("verify", folder, "--deep", status=1)
    assert said in done.stdout + done.stderr


def test_diff_tells_of_other_numbers_and_other_types(tmp_path):
    values = {"old": np.float32(1), "edited": np.float32(2), "wider": np.float64(1)}
    old, edited, wider = (build(tmp_path, lambda _, x=x: {"x": x}, out) for out, x in values.items())
    found = cli_json("diff", old, edited)
    assert found["extras_changed"] and not found["relabelled"]
    types = {"old": "float32 of shape ()", "new": "float64 of shape ()"}
    assert cli_json("diff", old, wider)["recipe"]["schema.arrays.x"] == types
