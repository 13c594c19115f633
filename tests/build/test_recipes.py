"""A version's recipe makes it again, through `shardwright recipe` and `--config`, and through `--like`."""

import json
import shutil
import tomllib

import pinned
import pytest
from support import ROOT, class_folders, cli, cli_json, encoded, files_of, picture, put

import shardwright as sw
from shardwright.cli.main import main
from shardwright.pipelines.arguments import resolve

QUICK = {"formats": "webdataset", "workers": 1}
HALVES = {"splits": "train=2/3,val=1/3", "stratify": True}


@pytest.fixture
def recipe(tmp_path, capfd):
    """Saves what `shardwright recipe` prints, in a folder that holds nothing else."""

    def save(dataset):
        capfd.readouterr()
        assert main(["recipe", str(dataset)]) == 0
        return put(tmp_path / "recipes/recipe.toml", capfd.readouterr().out)

    return save


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return pinned.make_all(tmp_path_factory.mktemp("pinned"))


@pytest.fixture
def table(tmp_path):
    """Its `label` column is the one that a build takes unasked."""
    for number in range(3):
        put(tmp_path / f"raw/{number}.jpg", encoded(picture(number)))
    put(tmp_path / "raw/labels.csv", "file_name,label,species\n0.jpg,a,cat\n1.jpg,b,dog\n2.jpg,a,dog\n")
    return tmp_path / "raw"


@pytest.mark.parametrize("source", pinned.FLAGS)
def test_a_recipe_gives_its_digest_for_every_kind_of_source(sources, recipe, tmp_path, source):
    first = sw.build(sources / source, tmp_path / "a", name="d", **QUICK, **pinned.FLAGS[source])
    assert sw.build(sources / source, tmp_path / "b", config=recipe(tmp_path / "a/d"), workers=1) == first
    assert str(sources) not in json.dumps(first)


def test_a_recipe_holds_fixes_splits_and_lists_and_needs_its_earlier_version(recipe, tmp_path):
    raw, out = class_folders(tmp_path / "raw", 6, ("dog", "kitten", "eel")), tmp_path / "out"
    lists = {
        "exclude": put(tmp_path / "x.txt", "train\tdog/0000.jpg\n"),
        "classes": put(tmp_path / "c.txt", "dog\r\ncat\r\n"),
    }
    fixes = {"rename": "kitten=cat", "only_classes": "cat,dog", "resize": "20x16"}
    sw.build(raw, out, **QUICK, **HALVES, **lists, **fixes)
    for path in lists.values():
        path.unlink()
    class_folders(raw, 14, ("dog",), seed=1)
    second = sw.build(raw, out, like=out / "raw", version="next", workers=1)
    assert second["recipe"]["earlier_version"]["version"] == "1.0.0" and second["classes"] == ["dog", "cat"]
    config = recipe(out / "raw")
    assert sw.build(raw, out, config=config, workers=1) == second

    arguments = ("build", raw, tmp_path / "other", "--config", config, "--workers", 1)
    assert "--earlier-version DATASET" in cli(*arguments, status=2).stderr
    assert cli_json(*arguments, "--earlier-version", out / "raw/1.0.0")["digest"] == second["digest"]

    class_folders(raw, 20, ("dog",), seed=1)
    third = sw.build(raw, out, config=config, version="next", workers=1)
    assert third["recipe"]["earlier_version"]["version"] == "1.1.0"


@pytest.mark.parametrize(
    ("version", "classes"), [("1.1.0", ["b", "c", "d", "a"]), ("1.0.0", ["b", "d", "a"])]
)
def test_what_like_made_in_an_empty_out_replays_with_that_version(recipe, tmp_path, version, classes):
    raw, out, liked = class_folders(tmp_path / "raw", 1, "bcd"), tmp_path / "out", tmp_path / "old/raw/1.0.0"
    sw.build(raw, tmp_path / "old", **QUICK)
    class_folders(raw, 1, "a", seed=1)
    options = {"like": liked, "version": version, "only_classes": "a,b,d", "workers": 1}
    made = sw.build(raw, out, **options)
    assert made["classes"] == classes and sw.build(raw, out, **options) == made
    assert sw.build(raw, tmp_path / "copy", like=out / "raw", version=version, workers=1) == made

    options = {"config": recipe(out / "raw"), "workers": 1}
    with pytest.raises(sw.UsageError, match="--earlier-version DATASET"):
        sw.build(raw, tmp_path / "other", **options)
    assert sw.build(raw, tmp_path / "other", earlier_version=liked, **options) == made
    assert sw.build(raw, out, version="next", **options)["classes"] == classes


def test_a_class_that_was_renamed_twice_replays_with_the_version_before(recipe, tmp_path):
    raw, out = class_folders(tmp_path / "raw", 1), tmp_path / "out"
    sw.build(raw, out, rename="cat=kitten", **QUICK)
    second = sw.build(raw, out, like=out / "raw", version="next", rename="kitten=tom", workers=1)
    options = {"config": recipe(out / "raw"), "earlier_version": out / "raw/1.0.0", "workers": 1}
    assert sw.build(raw, tmp_path / "other", **options) == second


def test_a_fix_whose_file_is_gone_replays_with_the_version_that_had_it(recipe, tmp_path):
    raw, out = class_folders(tmp_path / "raw", 2), tmp_path / "out"
    sw.build(raw, out, exclude=["dog/0000.jpg"], **QUICK)
    (raw / "dog/0000.jpg").unlink()
    second = sw.build(raw, out, like=out / "raw", version="next", workers=1)
    options = {"config": recipe(out / "raw"), "workers": 1}
    with pytest.raises(sw.UsageError, match="1 id that no sample has"):
        sw.build(raw, tmp_path / "other", **options)
    assert sw.build(raw, tmp_path / "other", earlier_version=out / "raw/1.0.0", **options) == second


def test_like_reads_as_its_version_did_wherever_the_source_lies(table, tmp_path, monkeypatch):
    first = sw.build(table, tmp_path / "a", labels=table / "labels.csv", label_field="species", **QUICK)
    assert first["origin"] == {
        "own_transforms": False,
        "from_steps": False,
        "shardwright": sw.__version__,
        "sources": [None],
        "options": {"labels": ["<SOURCE>/labels.csv"], "label_field": "species"},
    }
    put(tmp_path / "labels.csv", "file_name,species\n0.jpg,wrong\n")
    monkeypatch.chdir(tmp_path)
    assert sw.build(table.rename("moved"), "b", like="a/raw", workers=1) == first
    other = sw.build("moved", "c", like="a/raw", label_field="label", workers=1)
    assert other["splits"]["train"]["class_counts"] == {"cat": 0, "dog": 0, "a": 2, "b": 1}

    again = sw.build("a/raw", "a", like="a/raw", version="next", workers=1)
    assert again["classes"] == ["cat", "dog"] and again["origin"]["sources"] == [first["digest"]]
    [warning] = cli_json("build", "moved", "d", "--like", "a/raw", "--workers", 1)["warnings"][-1:]
    assert "does not record how its raw data was read" in warning


def test_a_next_version_that_reads_another_column_says_so(table, tmp_path):
    sw.build(table, tmp_path / "out", label_field="species", **QUICK)
    second = cli_json("build", table, tmp_path / "out", "--version", "next", "--workers", 1)
    assert "(--label-field species -> none); --like" in " ".join(second["warnings"])


def test_a_table_outside_the_source_is_asked_for_again(table, recipe, tmp_path):
    labels = put(tmp_path / "private/mine.csv", "file_name,label\n0.jpg,x\n1.jpg,y\n2.jpg,x\n")
    first = sw.build(table, tmp_path / "a", labels=labels, **QUICK)
    assert "private" not in json.dumps(first)
    for way in ({"like": tmp_path / "a/raw"}, {"config": recipe(tmp_path / "a/raw")}):
        with pytest.raises(sw.UsageError, match=r"mine\.csv\. Give --labels again"):
            sw.build(table, tmp_path / "b", **way)
        assert sw.build(table, tmp_path / "b", labels=labels, workers=1, **way) == first


def test_masks_and_their_classes_are_replayed(recipe, tmp_path):
    put(tmp_path / "raw/images/a.jpg", encoded(picture(0)))
    put(tmp_path / "raw/drawn/a.png", encoded(picture(0).convert("L").point(lambda v: v > 128), "PNG"))
    names = put(tmp_path / "names.txt", "0 ciel\n1 été\n".encode("cp1252"))
    options = {"mask_classes": names, "encoding": "windows-1252", **QUICK}
    for number, masks in enumerate((tmp_path / "raw/drawn", "drawn")):
        out = tmp_path / f"out{number}"
        first = sw.build(tmp_path / "raw", out, masks=masks, **options)
        assert first["classes"] == ["ciel", "été"]
        assert sw.build(tmp_path / "raw", out / "b", config=recipe(out / "raw"), workers=1) == first


def test_an_edited_origin_is_damage(table, tmp_path):
    sw.build(table, tmp_path / "out", label_field="species", **QUICK)
    manifest = tmp_path / "out/raw/1.0.0/manifest.json"
    put(manifest, manifest.read_text().replace('"species"', '"label"'))
    with pytest.raises(sw.DataError, match="edited or damaged"):
        sw.open(tmp_path / "out/raw")


@pytest.mark.parametrize("stored", ["format1/tiny", "format2/things"])
def test_a_version_of_an_older_release_is_left_alone_and_followed(recipe, tmp_path, stored):
    name = stored.partition("/")[2]
    folder = shutil.copytree(ROOT / "tests/project" / stored, tmp_path / "out" / name)
    before, raw = files_of(folder), class_folders(tmp_path / name, 3)
    with pytest.raises(sw.DataError, match=r"older release.*--version next.*--overwrite"):
        sw.build(raw, tmp_path / "out", **QUICK)
    assert files_of(folder) == before
    assert tomllib.loads(recipe(folder).read_text())["name"] == name
    assert sw.build(raw, tmp_path / "out", version="next", **QUICK)["format_version"] == 3


CLEAN = 'shard_size = "1MB"\nonly_classes = ["é"]\n[splits]\ntrain = 0.8\nval = 0.2\n'


def options_of(tmp_path, data, **flags):
    config = put(tmp_path / "recipes/r.toml", data)
    return resolve("raw", "out", {"config": config, **flags}).options


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("_", "-").encode(),
        CLEAN.replace("shard_size", "--shard-size").encode(),
    ],
)
def test_a_recipe_reads_alike_however_it_is_saved(tmp_path, saved):
    clean = options_of(tmp_path, CLEAN.encode())
    assert (clean.shard_size, clean.only_classes) == (10**6, ("é",))
    assert options_of(tmp_path, saved) == clean


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b"resise = 256", "no option 'resise'. Did you mean resize?"),
        (b"Resize = 256", "Did you mean resize?"),
        (b"resize: 256", "line 1"),
        (b"resize = 224x224", "quotes around text"),
        (b'labels = "C:\\data\\labels.csv"', "backslash"),
        ("name = \u201cpets\u201d".encode(), "straight quotes"),
        (CLEAN.encode("cp1252"), "not text in UTF-8"),
        (b'stratify = "false"', "--stratify cannot be 'false'"),
        (b"version = 1.1", "--version cannot be 1.1"),
        (b"shard-size = 1\nshard_size = 2", "given twice"),
        (b'source = "raw"', "give it in the command"),
    ],
)
def test_a_wrong_recipe_names_the_file_and_the_cause(tmp_path, saved, cause):
    with pytest.raises(sw.UsageError) as error:
        options_of(tmp_path, saved)
    assert "r.toml" in str(error.value) and cause in str(error.value)


def test_flags_override_a_recipe_whose_paths_count_from_its_folder(tmp_path):
    labels = put(tmp_path / "recipes/val.csv", "")
    text = (
        'resize = "8x8"\nfit = "pad"\nseed = 3\nclasses = "../c.txt"\nlabels = ["val=val.csv", "inner.csv"]'
    )
    options = options_of(tmp_path, text, resize=64)
    assert (options.resize, options.fit, options.seed) == (64, None, 3)
    assert (options.classes, options.labels) == (str(tmp_path / "c.txt"), (f"val={labels}", "inner.csv"))


def test_a_glob_with_the_path_of_the_source_is_refused(tmp_path):
    with pytest.raises(sw.UsageError, match=r"Give --ignore 'notes/\*'"):
        resolve(tmp_path, "out", {"ignore": f"{tmp_path}/notes/*"})
