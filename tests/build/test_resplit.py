"""`--resplit` and `--group-pattern`."""

from collections import defaultdict

import pytest
from stepping import built
from support import class_folders, encoded, picture, put

import shardwright as sw

SHARES = {"train": 0.5, "val": 0.25, "test": 0.25}


def splits_by(key, samples):
    found = defaultdict(set)
    for split, by_id in samples.items():
        for sample_id in by_id:
            found[key(sample_id)].add(split)
    return dict(found)


def test_splits_are_pooled_and_divided_and_a_later_version_keeps_them(tmp_path):
    for seed, (split, classes) in enumerate(
        {"train": ("cat", "dog"), "val": ("Cat", "dog"), "test": ("cat", "dog")}.items()
    ):
        class_folders(tmp_path / "raw" / split, 4, classes, seed=seed)
    with pytest.raises(sw.UsageError, match="--resplit"):
        built(tmp_path / "raw", tmp_path / "out", splits=SHARES)
    manifest, first = built(tmp_path / "raw", tmp_path / "out", splits=SHARES, resplit=True, stratify=True)
    counts = {name: split["class_counts"] for name, split in manifest["splits"].items()}
    assert counts == {
        "train": {"cat": 6, "dog": 6},
        "val": {"cat": 3, "dog": 3},
        "test": {"cat": 3, "dog": 3},
    }
    before = splits_by(str, first)
    assert {"dog/0000.jpg", "val/dog/0000.jpg", "test/dog/0000.jpg"} <= before.keys()

    put(tmp_path / "raw/val/dog/new.jpg", encoded(picture(99)))
    _, later = built(tmp_path / "raw", tmp_path / "out", version="next", exclude=["val/dog/0000.jpg"])
    now = splits_by(str, later)
    assert now.keys() ^ before.keys() == {"val/dog/new.jpg", "val/dog/0000.jpg"}
    assert all(now[name] == before[name] for name in now.keys() & before.keys())


def test_a_split_with_no_labels_stays_out_of_the_pool(tmp_path):
    rows = [
        f"{number}.jpg,{number % 2 if number < 16 else -1},{('train', 'val', 'test')[number // 8]}"
        for number in range(20)
    ]
    put(tmp_path / "raw/labels.csv", "\n".join(["image,label,split", *rows]))
    for number in range(20):
        put(tmp_path / f"raw/{number}.jpg", encoded(picture(number)))
    options = {"resplit": True, "stratify": True}
    manifest, samples = built(tmp_path / "raw", tmp_path / "out", splits="train=0.75,val=0.25", **options)
    assert manifest["classes"] == ["0", "1"] and [len(samples[name]) for name in SHARES] == [12, 4, 4]
    with pytest.raises(sw.UsageError, match="has no annotations, so --resplit leaves it alone"):
        built(tmp_path / "raw", tmp_path / "other", splits=SHARES, **options)


def test_the_frames_of_a_video_share_a_split_also_from_a_built_dataset(tmp_path):
    for video in range(12):
        for frame in range(4):
            split = "val" if frame == 3 else "train"
            put(
                tmp_path / f"raw/{split}/{frame % 2}/video{video}_{frame}.jpg",
                encoded(picture([video, frame])),
            )
    options = {"splits": SHARES, "resplit": True, "group_pattern": r"(video\d+)_"}
    _, samples = built(tmp_path / "raw", tmp_path / "out", **options)
    by_video = splits_by(lambda name: name.rpartition("/")[2].partition("_")[0], samples)
    assert len(by_video) == 12 and all(len(splits) == 1 for splits in by_video.values())

    built(tmp_path / "raw", tmp_path / "plain")
    _, again = built(tmp_path / "plain/made", tmp_path / "again", **options)
    assert splits_by(str, again) == splits_by(str, samples)
    with pytest.raises(sw.UsageError, match="would move its samples"):
        built(tmp_path / "raw", tmp_path / "out", version="next", splits=SHARES, group_pattern=r"(\d+)\.")
    put(tmp_path / "raw/train/0/still.jpg", encoded(picture(99)))
    with pytest.raises(sw.DataError, match=r"finds no group in train/0/still\.jpg"):
        built(tmp_path / "raw", tmp_path / "other", **options)


def test_a_built_train_split_is_divided_again_by_its_shares(tmp_path):
    built(class_folders(tmp_path / "raw", 100, size=(8, 8)), tmp_path / "first", splits="train=0.5,val=0.5")
    _, samples = built(tmp_path / "first/made", tmp_path / "out", splits="train=0.5,test=0.5")
    assert 0.6 < len(samples["test"]) / len(samples["train"]) < 1.6
