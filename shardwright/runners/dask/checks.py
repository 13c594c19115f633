"""Whether a process of the cluster has the launcher's code, and sees the launcher's files."""

import functools
import hashlib
import pickle
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

import shardwright
from shardwright import storage
from shardwright.errors import StorageError, UsageError
from shardwright.images.recipe import codec_versions
from shardwright.job import Job
from shardwright.recipe.label_files import paths_in

SAME_INSTALL = "Install the launcher's shardwright, with the same extras, on the scheduler and every worker."


class Expectations(NamedTuple):
    """What the launcher has and sees."""

    versions: tuple[tuple[str, str], ...]
    paths: tuple[str, ...]  # In OUT and in SOURCE.
    pickled_archives: bytes  # Unpickling opens them, so that paths inside them can be seen.


@functools.cache
def _installed_versions() -> dict[str, str]:
    # Two clones can have one version number and other code.
    code = hashlib.sha256()
    for path in sorted(Path(shardwright.__file__).parent.rglob("*.py")):
        code.update(path.read_bytes())
    return {
        "Python": f"{sys.version_info.major}.{sys.version_info.minor}",
        "shardwright": f"{shardwright.__version__} (code {code.hexdigest()[:8]})",
        "apache-beam": metadata.version("apache-beam"),
        **codec_versions(),
    }


def expectations_for(job: Job, new_file: str) -> Expectations:
    """`new_file` is one that this run wrote under OUT, so a worker's own folder of that name has none."""
    # A relative label file lies in SOURCE.
    labels = [path for path in paths_in(job.options.labels) if path.startswith("/") or storage.is_url(path)]
    given = [*job.source_paths, *labels]
    # An open archive's members are looked up in its index, which says nothing of the archive's own file.
    paths = [new_file, *(archive.path for archive in job.archives), *map(_something_in, given)]
    return Expectations(tuple(_installed_versions().items()), tuple(paths), pickle.dumps(job.archives))


def _something_in(path: str) -> str:
    """A folder's own name proves little: a share that is not mounted leaves an empty one."""
    while storage.stat(path) is None and storage.parent(path) != path:  # It is a pattern of files.
        path = storage.parent(path)
    entry = storage.stat(path)
    if entry is None or not entry.is_dir:
        return path
    names = (child.name for child in storage.list_dir(path) if not child.name.startswith("."))
    children = (storage.join(path, name) for name in names)
    return next((child for child in children if storage.stat(child)), path)


def check_versions(expected: Expectations, who: str) -> None:
    theirs, ours = dict(expected.versions), _installed_versions()
    for name in {**theirs, **ours}:
        if ours.get(name) != theirs.get(name):
            raise UsageError(
                f"{who} has {name} {ours.get(name, 'missing')}, and the launcher has "
                f"{theirs.get(name, 'none')}. {SAME_INSTALL}"
            )


def check_files(expected: Expectations, who: str) -> None:
    pickle.loads(expected.pickled_archives)
    for path in expected.paths:
        try:
            if storage.stat(path):
                continue
            cause = ""
        except (StorageError, UsageError) as error:
            cause = f" It says: {error}"
        raise UsageError(
            f"{who} cannot see {path}. Workers must reach SOURCE and OUT under the launcher's paths: use a "
            f"shared file system, or a bucket with its credentials set on each worker.{cause}"
        )
