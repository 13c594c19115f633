import pickle

import numpy as np
import pytest
from PIL import Image
from support import picture

import shardwright as sw


@pytest.mark.parametrize("through", [lambda loader: loader, lambda loader: loader.map(lambda x: x)])
def test_batches_keep_the_structure_and_types_of_the_arrays(through):
    x, y = np.arange(10, dtype=np.float32).reshape(5, 2), np.arange(5, dtype=np.int8)
    features, labels = through(sw.from_arrays((x, y))).batch(3)[1]
    assert (features.tolist(), labels.tolist()) == ([[6, 7], [8, 9]], [3, 4])
    assert (features.dtype, labels.dtype) == (np.float32, np.int8)
    batch = through(sw.from_arrays({"y": y, "name": list("abcde")})).batch(3, "pad")[1]
    assert {name: values.tolist() for name, values in batch.items()} == {
        "y": [3, 4, 3],
        "name": ["d", "e", "d"],
        "mask": [True, True, False],
    }


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_first_array_of_a_tuple_can_be_resized(mode):
    image = picture(0).convert(mode)
    [(resized, label)] = sw.from_arrays((np.asarray(image)[None], [7])).resize((20, 30))
    assert label == 7
    assert np.abs(resized.astype(int) - image.resize((30, 20), Image.Resampling.LANCZOS)).max() <= 2


def test_a_map_cannot_change_the_arrays():
    data = np.zeros((3, 2))
    assert sw.from_arrays(data).map(lambda row: row.__iadd__(1)).repeat(2).batch(6)[0].max() == 1
    assert not data.any()


def test_a_mapped_file_is_pickled_as_its_name(tmp_path):
    data = np.arange(400_000).reshape(-1, 4)
    np.save(tmp_path / "data.npy", data)
    pickled = pickle.dumps(sw.from_arrays(np.load(tmp_path / "data.npy", mmap_mode="r")[900:5:-3, 1:]))
    assert len(pickled) < 3000
    assert np.array_equal(pickle.loads(pickled).batch(1000)[0], data[900:5:-3, 1:])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"x": np.zeros(3), "y": np.zeros(4)}, "{'x': 3, 'y': 4}"),
        (np.zeros(0), "not 0"),
        ((), "one or more"),
        (5, "got 5"),
        ([np.zeros((3, 2)), np.zeros(3)], "as a tuple"),
    ],
)
def test_arrays_that_make_no_dataset_are_refused(data, message):
    with pytest.raises(sw.UsageError, match=message):
        sw.from_arrays(data)


def test_padding_does_not_overwrite_a_field_called_mask():
    with pytest.raises(sw.UsageError, match="Rename"):
        sw.from_arrays({"mask": np.zeros(3)}).batch(2, "pad")[0]


def test_samples_with_different_fields_are_refused():
    with pytest.raises(sw.UsageError, match=r"\['0'\], another \['1'\]"):
        sw.from_arrays(np.arange(2)).map(lambda x: {str(x): x}).batch(2)[0]
