import dataclasses
import shlex
from types import SimpleNamespace

from braceexpand import braceexpand
from support import cli, encoded, picture, put

from shardwright.cli import text
from shardwright.cli.progress import Progress
from shardwright.dataset import manifest
from shardwright.outputs.webdataset import WebDatasetOutput


def test_columns_line_up_under_wide_letters_and_accents():
    lines = text.table(("id", "n"), [("猫猫", 1), ("e\u0301", 22), ("cat", 3)], indent="").splitlines()
    assert lines == ["id     n", "猫猫   1", "e\u0301     22", "cat    3"]


def test_what_would_hide_in_a_name_is_spelled_out():
    table = text.table(("id",), [("cat\u200b",), ("\u200fcat",), ("a\nb",), ("a\u200cb",)], indent="")
    assert table.splitlines()[1:] == [r"cat\u200b", r"\u200fcat", r"a\nb", "a\u200cb"]


def test_info_obeys_nothing_in_a_manifest(copy, run):
    sound = manifest.load(str(copy))
    for change, status in (({"name": "\x1b[2J"}, 1), ({"recipe": {**sound.recipe, "resize": "\x1b[2J"}}, 0)):
        put(copy / "manifest.json", dataclasses.replace(sound, **change).sealed().to_bytes())
        printed = "".join(run("info", copy, status=status))
        assert "[2J" in printed and "\x1b" not in printed


def test_progress_gives_a_rate_only_after_a_second(monkeypatch, capsys):
    progress = Progress()
    for now, stage, done in ((0, "a", 0), (0.01, "a", 100), (10, "b", 0), (20, "b", 40)):
        monkeypatch.setattr("shardwright.cli.progress.time", SimpleNamespace(monotonic=lambda now=now: now))
        progress(stage, done, 100)
    lines = capsys.readouterr().err.splitlines()
    assert lines[1::2] == ["a: 100 of 100", "b: 40 of 100, 4 a second, 0:15 left"]


def test_a_pattern_for_s3_survives_the_shell(pets):
    folder = "s3://bucket/Zoë's data {1,2}; $x/pets/1.0.0"
    [command] = braceexpand(
        WebDatasetOutput().urls(folder, manifest.load(str(pets)), "val").removeprefix("pipe:")
    )
    assert shlex.split(command) == ["aws", "s3", "cp", f"{folder}/webdataset/pets-val-000000.tar", "-"]


def test_clean_and_demo_refuse_what_is_no_out(copy, run):
    for dataset in (copy, copy.parent):
        assert f"Did you mean {copy.parent.parent}?" in run("clean", dataset, status=2)[1]
    assert "Freed 0 B" in run("clean", copy.parent.parent)[0]
    for command in ("clean", "demo"):
        assert "Give" in run(command, copy / "manifest.json", status=2)[1]


def test_a_warning_breaks_its_lines_only_for_the_commands_that_it_offers(tmp_path):
    raw = tmp_path / "raw\x1b[2J\nerror: forged"
    for number, name in enumerate(("cat", "dog") * 10):
        put(raw / f"{name}.{number}.jpg", encoded(picture(number)))
    lines = cli("build", raw, tmp_path / "out", "--dry-run").stderr.splitlines()
    start = lines.index("warning: The file names seem to hold labels.")
    assert lines[start + 1].startswith("To ") and lines[start + 2].startswith("  shardwright build ")
    assert "raw\\x1b[2J\\nerror: forged" in lines[start + 2]


def test_a_name_in_a_warning_starts_no_line(capsys):
    text.warn("a\nerror: \x1b[2J was left out.")
    assert capsys.readouterr().err == "warning: a\\nerror: \\x1b[2J was left out.\n"
