"""The samples that release 0.2.0 made of every kind of source. Change a line only where it was wrong."""

import hashlib
import json
from pathlib import Path

import pinned
import pytest
from support import real_data

import shardwright as sw

PINNED = json.loads((Path(__file__).parent / "pinned.json").read_text())


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return pinned.make_all(tmp_path_factory.mktemp("pinned"))


@pytest.mark.parametrize("source", pinned.FLAGS)
def test_a_source_gives_its_pinned_samples(sources, tmp_path, source):
    manifest = sw.build(sources / source, tmp_path, name="d", **pinned.FLAGS[source])
    assert pinned.samples_of(tmp_path / "d", manifest) == PINNED["made"][source]


@pytest.mark.parametrize("source", PINNED["real"])
def test_a_real_export_gives_its_pinned_samples(tmp_path, source):
    expected = PINNED["real"][source]
    manifest = sw.build(real_data("annotated") / source, tmp_path, name="d", **expected["flags"])
    lines = pinned.samples_of(tmp_path / "d", manifest)
    assert len(lines) == expected["samples"]
    assert hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16] == expected["hash"]
