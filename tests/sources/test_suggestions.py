"""`--kind`, and the commands that messages suggest."""

import pytest
from support import class_folders, put, run_suggested, suggested_commands

from shardwright.errors import DataError, UsageError
from shardwright.sources import Request
from shardwright.sources.request import build_command


def test_kind_makes_only_that_kind_be_asked(scan, tmp_path):
    class_folders(tmp_path, 1, classes=["cat"])
    put(tmp_path / "cat/0000.json", '{"label": "of a sidecar"}')
    put(tmp_path / "labels.csv", "path,label\ncat/0000.jpg,of a table\n")
    labels = {kind: scan(tmp_path, kind=kind).samples[0].label for kind in ("folders", "sidecars", "table")}
    assert labels == {"folders": "cat", "sidecars": "of a sidecar", "table": "of a table"}


def test_an_unknown_kind_lists_the_known_ones(scan, tmp_path):
    with pytest.raises(UsageError, match=r"'fodlers'.*folders.*sidecars.*table"):
        scan(tmp_path, kind="fodlers")


def test_a_kind_that_does_not_fit_says_what_it_looked_for(scan, scan_suggested, tmp_path):
    source = class_folders(tmp_path / "Bob's $pets", 1)
    with pytest.raises(DataError, match=r"Looked for NumPy arrays\.") as error:
        scan(source, out=str(tmp_path / "o u t"), kind="arrays")
    [found] = scan_suggested(error.value)
    [built] = run_suggested(error.value)
    assert sorted(sample.label for sample in found.samples) == built["classes"] == ["cat", "dog"]


def test_a_command_keeps_the_other_flags():
    request = Request("/a b", "/out", companion=("x.png", "y.png"), columns=("image", "_"), multi_label=True)
    assert suggested_commands(build_command(request, label_separator="-", label_pattern=r"(\w+) '")) == [
        [
            *("build", "/a b", "/out", "--companion", "x.png", "--companion", "y.png"),
            *("--columns", "image,_", "--label-pattern", r"(\w+) '", "--multi-label", "--label-separator=-"),
        ]
    ]
