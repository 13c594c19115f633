import pytest
from support import class_folders

import shardwright as sw


@pytest.mark.parametrize(
    ("first", "second", "counts"),
    [
        (["train", "val"], ["training", "valid"], {"train": 4, "val": 4}),
        (["train", "validation"], ["train", "val"], {"train": 4, "validation": 4}),
        (["val", "valid"], ["valid", "test"], {"val": 2, "valid": 4, "test": 2}),
    ],
)
def test_spellings_of_one_split_in_several_sources_are_one_split(tmp_path, first, second, counts):
    for number, splits in enumerate((first, second)):
        for seed, split in enumerate(splits):
            class_folders(tmp_path / f"s{number}" / split, 1, seed=2 * number + seed)
    manifest = sw.build([tmp_path / "s0", tmp_path / "s1"], tmp_path / "out")
    assert {name: split["num_samples"] for name, split in manifest["splits"].items()} == counts
