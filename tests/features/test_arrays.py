"""One array: what may become one, and that every output keeps its bits."""

import io
import tarfile

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import index
from shardwright.dataset.sample import Annotation, Sample
from shardwright.dataset.schema import Schema
from shardwright.errors import DataError
from shardwright.features.arrays import DTYPES, Arrays, packed_array
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.outputs import all_outputs
from shardwright.outputs.base import RecordLocation
from shardwright.outputs.shards import make_record, write_shard
from shardwright.storage import Blob


@pytest.mark.parametrize(
    ("given", "dtype", "shape", "data"),
    [
        (True, "bool", (), b"\1"),
        (-2, "int64", (), b"\xfe" + b"\xff" * 7),
        ([-0.0], "float64", (1,), bytes(7) + b"\x80"),
        (np.array([1, 2], ">u2"), "uint16", (2,), b"\1\0\2\0"),
        (np.uint8([[1, 2], [3, 4]]).T, "uint8", (2, 2), b"\1\3\2\4"),
        (Image.new("1", (2, 1), 255), "bool", (1, 2), b"\1\1"),
    ],
)
def test_values_become_little_endian_bytes_in_rows(given, dtype, shape, data):
    array = packed_array("x", given)
    assert (array.dtype, array.shape, array.data) == (dtype, shape, data)
    assert np.array_equal(array.values(), np.asarray(given)) and not array.values().flags.writeable


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ("text", "has the type str128. Convert it"),
        (1j, "has the type complex128"),
        (None, "has the type object"),
        ([[1], [2, 3]], "Give lists of one length"),
        (np.zeros((0, 4)), r"is empty, with the shape \(0, 4\)"),
        (np.ma.array([1, 2], mask=[True, False]), "has masked elements"),
        (np.zeros([1] * 17), "The limits are 16 axes"),
        (np.broadcast_to(0.0, 1 << 26), "and 256 MiB"),
    ],
)
def test_values_that_cannot_be_stored_are_refused(given, said):
    with pytest.raises(ValueError, match=said):
        packed_array("x", given)


@pytest.mark.parametrize(
    "name", ["", "Score", "a.b", "a/b", "_x", "1x", "é", "x" * 32, "x\n", 3, "id", "boxes"]
)
def test_names_that_cannot_be_stored_are_refused(name):
    with pytest.raises(ValueError, match="an array cannot be named"):
        packed_array(name, 1)


def test_large_arrays_are_spooled_and_read_back_unless_they_have_changed(tmp_path):
    with AnnotationSpool(str(tmp_path)) as spool:
        large, small = Arrays.spooled(Arrays.parse({"large": np.arange(100), "small": 0.5}), spool)
    assert isinstance(large.data, Blob) and isinstance(small.data, bytes)
    assert large.values().tolist() == large.values(np.arange(100).tobytes()).tolist() == list(range(100))
    [file] = tmp_path.iterdir()
    file.write_bytes(bytes(800))
    with pytest.raises(DataError, match="'large' is no longer as it was stored"):
        large.values()


@pytest.mark.parametrize("seed", range(20))
def test_random_bits_of_any_type_and_shape_come_back_from_every_output(seed, tmp_path):
    random = np.random.default_rng(seed)
    names = ["a", "b_2", "z" * 31]
    shapes = [tuple(random.integers(1, 6, random.integers(4))), tuple(random.integers(1, 3, 16)), (7,)]
    dtypes = [np.dtype(random.choice(DTYPES)) for _ in names]

    def noise(dtype, shape):
        bits = np.frombuffer(random.bytes(int(np.prod(shape)) * dtype.itemsize), f"u{dtype.itemsize}")
        return (bits > 127 if dtype.kind == "b" else bits.view(dtype)).reshape(shape)

    given = [dict(zip(names, map(noise, dtypes, shapes))) for _ in range(random.choice([1, 3, 105]))]
    values = list(map(Arrays.parse, given))
    feature = Arrays.for_dataset((), None, set(Arrays.traits(values[0])), {})
    schema = Schema("jpeg", features=(feature,))
    samples = [
        Sample(f"{number:064d}", "train", None, "", Blob("", 0, 5), annotations=(Annotation(Arrays, value),))
        for number, value in enumerate(values)
    ]
    records = [make_record(sample, schema, b"image", {}) for sample in samples]
    outputs = [output for output in all_outputs().values() if output.__module__.startswith("shardwright.")]
    shard = write_shard(records, schema, str(tmp_path), {output: output.name for output in outputs}, "index")

    rows = index.load(str(tmp_path), shard)
    for output in outputs:
        places = [
            RecordLocation.of(str(tmp_path / output.name), rows[i], output.name) for i in range(len(rows))
        ]
        assert [feature.decode(output.decode(one.data, schema)) for one in output.fetch(places)] == values
    with tarfile.open(tmp_path / "webdataset") as tar:
        for name, array in given[0].items():
            saved = io.BytesIO(tar.extractfile(f"{samples[0].id}.{name}.npy").read())
            read = np.load(saved)
            assert (read.dtype, read.shape, read.tobytes()) == (array.dtype, array.shape, array.tobytes())
