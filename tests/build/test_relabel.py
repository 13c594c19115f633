import re

import pytest
from stepping import halves, noting_ids, take_lines
from support import class_folders, cli, cli_json, put

import shardwright as sw
from shardwright.inspect.catalog import Catalog

QUICK = {"formats": ["webdataset"], "workers": 1}


def labels_in(dataset):
    catalog = Catalog.open(str(dataset))
    return {(item.split, item.id): item.caption for item in map(catalog.__getitem__, range(len(catalog)))}


@pytest.fixture
def raw(tmp_path):
    return class_folders(tmp_path / "raw", 4, ("007", "cat", "dog"))


@pytest.fixture
def build(raw, tmp_path):
    """Gives the labels of a first version, or of the next one if there are `like`."""

    def built(like=False, **options):
        following = {"like": tmp_path / "out/raw", "version": "next"} if like else {}
        sw.build(raw, tmp_path / "out", **{**QUICK, **following, **options})
        return labels_in(tmp_path / "out/raw")

    return built


def test_only_those_labels_change_and_the_recipe_makes_them_again(build, raw, tmp_path):
    seen, dataset = tmp_path / "seen", tmp_path / "out/raw"
    steps = [noting_ids(seen)]
    before = build(splits="train=0.5,val=0.5", stratify=True, steps=steps)
    assert len(take_lines(seen)) == 12
    cats = sorted(sample for sample, label in before.items() if label == "cat")
    lines = "".join(f"{split}\t{sample_id}\t007\r\n" for split, sample_id in cats)
    file = put(tmp_path / "fixes.txt", f"{lines}\r\n \r\n".encode("utf-8-sig"))
    expected = before | dict.fromkeys(cats, "007")
    assert build(like=True, relabel=file, steps=steps) == expected and take_lines(seen) == []
    assert sw.open(dataset, split="val").classes == ["007", "cat", "dog"]

    diff = cli_json("diff", dataset / "1.0.0", dataset / "1.1.0")
    assert sorted((one["split"], one["id"]) for one in diff["relabelled"]) == cats
    assert not any(diff[kind] for kind in ("added", "removed", "changed", "moved", "class_indexes"))
    config = put(tmp_path / "recipe.toml", cli("recipe", dataset).stdout)
    sw.build(
        raw, tmp_path / "other", config=config, steps=steps, earlier_version=dataset / "1.0.0", workers=1
    )
    assert cli_json("diff", dataset, tmp_path / "other/raw")["identical"]

    split, sample_id = cats[0]
    with pytest.raises(sw.UsageError, match=f"The nearest to .* is '{sample_id}', in {split}"):
        build(like=True, steps=steps, relabel=[f"val\t{sample_id}\tdog"])


def test_like_carries_the_labels_through_later_fixes(build, raw, tmp_path):
    build(relabel=["train\tcat/0000.jpg\tdog", "train\tdog/0003.jpg\t007", "train\tcat/0002.jpg\t007"])
    with pytest.raises(sw.UsageError, match=r"would undo that. To keep its fixes, give --like"):
        build(version="next")
    fixes = {"like": True, "rename": "dog=hound", "only_classes": "hound"}
    with pytest.raises(sw.UsageError, match=r"'007', which is no class.*list its samples for --exclude"):
        build(**fixes)
    labels = build(**fixes, exclude=["dog/0003.jpg"], relabel=["train\tcat/0002.jpg\tdog"])
    kept = ["cat/0000.jpg", "cat/0002.jpg", *(f"dog/000{number}.jpg" for number in range(3))]
    assert labels == {("train", sample_id): "hound" for sample_id in kept}
    config = put(tmp_path / "recipe.toml", cli("recipe", tmp_path / "out/raw").stdout)
    sw.build(raw, tmp_path / "other", config=config, earlier_version=tmp_path / "out/raw/1.0.0", workers=1)
    assert labels_in(tmp_path / "other/raw") == labels


def test_a_sample_that_changes_split_does_not_lose_its_fix_in_silence(build, raw):
    build(relabel=["train\tcat/0000.jpg\tdog", "train\tcat/0001.jpg\tdog"])
    (raw / "cat/0001.jpg").unlink()
    afresh = {"like": True, "version": "2.0.0", "splits": "a=1"}
    with pytest.raises(sw.UsageError, match="only another split has that id now"):
        build(**afresh)
    assert build(**afresh, relabel=["a\tcat/0000.jpg\tdog"])["a", "cat/0000.jpg"] == "dog"


def test_a_line_names_an_item_or_all_that_came_of_an_image(build):
    labels = build(steps=[halves], relabel=["train\tcat/0000.jpg\tdog", "train\tcat/0000.jpg#1\t007"])
    assert [labels["train", f"cat/000{end}"] for end in ("0.jpg#0", "0.jpg#1", "1.jpg#0")] == [
        "dog",
        "007",
        "cat",
    ]


def test_a_new_class_must_be_listed(build):
    lines = ["train\tcat/0000.jpg\tdgo"]
    with pytest.raises(sw.UsageError, match=r"'dgo', which is no class.*The nearest is 'dog'.*--classes"):
        build(relabel=lines)
    assert build(relabel=lines, classes=["007", "cat", "dog", "dgo"])["train", "cat/0000.jpg"] == "dgo"


@pytest.mark.parametrize(
    ("lines", "options", "error"),
    [
        (["cat/0000.jpg\tdog"], {}, "line 1: 'cat/0000.jpg\\tdog' is not SPLIT<tab>ID<tab>LABEL"),
        (["train\tcat/0000.jpg\tdog", "", "train\tcat/0000.jpg\t007"], {}, "line 3: 'cat/0000.jpg' gets"),
        (["train\tcat\\0000.jpg\tdog", "train\tcat/0000.jpg\t007"], {}, "in several ways"),
        (["train\tcat/0009.jpg\tdog"], {"dry_run": True}, "names 1 id that no sample has"),
        (["train\tcat/0000.jpg\tdog"], {"label_field": "none"}, "has no `label` to change"),
    ],
)
def test_a_line_in_doubt_stops_the_build(build, lines, options, error):
    with pytest.raises(sw.UsageError, match=re.escape(error)):
        build(relabel=lines, **options)


def test_a_label_whose_name_passes_to_another_class_is_given_in_a_version_of_its_own(build):
    build()
    swap, lines = {"cat": "dog", "dog": "cat"}, ["train\t007/0000.jpg\tcat"]
    with pytest.raises(sw.UsageError, match="Give --relabel for this version, and --rename for the next"):
        build(like=True, rename=swap, relabel=lines)
    build(like=True, relabel=lines)
    labels = build(like=True, rename=swap)
    assert labels["train", "007/0000.jpg"] == labels["train", "cat/0000.jpg"] == "dog"
