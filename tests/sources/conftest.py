import argparse
import contextlib
import dataclasses
import pickle
from collections import Counter
from typing import NamedTuple

import pytest
from support import suggested_commands

from shardwright import storage
from shardwright.cli import build
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.pipelines.arguments import resolve
from shardwright.recipe.label_files import paths_in
from shardwright.recipe.options import OPTIONS
from shardwright.sources import Plan, Request, detect
from shardwright.sources.archives import OpenArchives


class Scanned(NamedTuple):
    source: Plan
    samples: list[Sample]
    rejects: dict[str, str]
    notes: Counter

    @property
    def rows(self):
        return sorted(((s.split, s.id, s.label) for s in self.samples), key=str)

    def said(self, kind="warning"):
        return "\n".join(note.text for note in self.notes if note.kind == kind)

    @property
    def planned(self):
        return "\n".join(f"{fact.topic}: {fact.text}" for fact in self.source.facts)

    @property
    def images(self):
        return storage.read_blobs(s.image for s in self.samples)

    @property
    def companions(self):
        return [{c.extension: storage.read_blobs([c.blob])[0] for c in s.companions} for s in self.samples]


@pytest.fixture(scope="session")
def scan(tmp_path_factory):
    """All that a source yields, with the source and its tasks pickled as a runner would."""
    scratch = str(tmp_path_factory.mktemp("scratch"))
    open_archives = contextlib.ExitStack()

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    def run(path, **options):
        request = Request(str(path), **options)
        open_archives.close()  # Only now, since tests read the samples' bytes after a scan.
        labels = [request.labels] if isinstance(request.labels, str) else request.labels or ()
        open_archives.enter_context(OpenArchives(lambda: scratch)).open_for(request, paths_in(labels))
        source = sent(detect(request))
        tasks = (task for part in source.parts() for task in source.tasks(sent(part)))
        found = [item for task in tasks for item in source.read(sent(task), scratch)]
        return Scanned(
            source,
            [item for item in found if isinstance(item, Sample)],
            {item.source: item.reason for item in found if isinstance(item, Reject)},
            Counter(item for item in found if isinstance(item, Note)),
        )

    return run


@pytest.fixture(scope="session")
def scan_suggested(scan):
    """A scan for each command that an error or a warning suggests, parsed as the command line parses it."""
    parser = argparse.ArgumentParser(allow_abbrev=False)
    build.add_arguments(parser)

    def run(message):
        scans = []
        for _, *arguments in suggested_commands(message):
            flags = parser.parse_args(arguments)
            given = {name: getattr(flags, name) for name in OPTIONS}
            [source], out, options, *_ = resolve(flags.source, flags.out, given)
            request = Request.of(source, out, options)
            fields = {field.name: getattr(request, field.name) for field in dataclasses.fields(request)}
            scans.append(scan(**fields))
        assert scans, message
        return scans

    return run
