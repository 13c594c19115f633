"""From a path as some file writes it to a file that is there."""

import os
import posixpath
import re
import unicodedata
from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from shardwright import storage
from shardwright.common.private import without_secrets
from shardwright.sources.files import names
from shardwright.sources.files.bundles import Suffixes
from shardwright.sources.files.listing import Tree, stamp
from shardwright.storage import Blob, Entry
from shardwright.text import printable, shorten

_ABSOLUTE = re.compile(r"/|[A-Za-z]:/|[A-Za-z][A-Za-z0-9+.-]+://|data:")
_REMOTE_URL = re.compile(r"(?!file:)[A-Za-z][A-Za-z0-9+.-]+://")
_UNUSUAL = re.compile(r"/[./]|:")
_NEEDS_NORMALISING = re.compile(r"(?:^|/)\.\.?(?:/|$)|//|/$")
_NO_FILE_NAME_HAS = re.compile("[\ud800-\udc7f\udd00-\udfff]")
_LONGEST_SHOWN = 4096


class LocatedFile(NamedTuple):
    path: str
    entry: Entry

    @property
    def is_lossless(self) -> bool:
        return names.extension(self.path) in names.LOSSLESS

    def as_image(self) -> Blob:
        return Blob(self.path, storage.WHOLE, self.entry.size, stamp(self.path, self.entry))

    def as_companion(self) -> Blob:
        return Blob(self.path, storage.WHOLE, self.entry.size)


def with_forward_slashes(written: str) -> str:
    """A path as written, but with forward slashes and no leading `./`."""
    return written.replace("\\", "/").removeprefix("./")


def path_ends(path: str) -> Iterator[str]:
    """`a/b/c` gives `a/b/c`, `b/c` and `c`."""
    steps = [step for step in path.split("/") if step not in ("", ".", "..")]
    return ("/".join(steps[start:]) for start in range(max(0, len(steps) - 32), len(steps)))


def is_absolute(written: str) -> bool:
    return _ABSOLUTE.match(written) is not None


def candidates(written: str, folders: Sequence[str], tree: Tree) -> list[str]:
    """The paths that a name may mean, best first. A URL means none, unless it points into SOURCE.

    No name leads out of an archive: neither the one that SOURCE is, nor the one that the name is written in.
    """
    paths = _paths(written, folders, tree)
    if archive := storage.archive_of(tree.root):
        return [path for path in paths if path.startswith(f"{archive}/")]
    if archives := [f"{archive}/" for archive in map(storage.archive_of, folders) if archive]:
        return [path for path in paths if path.startswith((*archives, f"{tree.root}/"))]
    return paths


def _paths(written: str, folders: Sequence[str], tree: Tree) -> list[str]:
    if written.isascii() and not _UNUSUAL.search(f"/{written}/"):
        return [f"{folder.rstrip('/')}/{written}" for folder in folders]
    written = written.removeprefix("file://")
    if not is_absolute(written):
        paths = [_join(folder, written) for folder in folders]
    elif written.startswith("/") and not storage.is_url(tree.root):
        paths = [posixpath.normpath(written)]
    else:
        inside = tree.relative(written)
        paths = [] if inside is None else [_join(tree.root, inside)]
    if not written.isascii():
        # macOS and Linux spell accents differently.
        paths += [unicodedata.normalize(form, path) for path in paths for form in ("NFC", "NFD")]
        paths = [path for path in paths if not _NO_FILE_NAME_HAS.search(path)]
        if not storage.is_url(tree.root):  # Under an ASCII locale, names on disk are still UTF-8.
            paths = [os.fsdecode(path.encode("utf-8", "surrogateescape")) for path in paths]
    return list(dict.fromkeys(paths))


def _join(folder: str, relative: str) -> str:
    joined = f"{folder.rstrip('/')}/{relative}"
    if not _NEEDS_NORMALISING.search(relative):
        return joined
    if not storage.is_url(folder):
        return posixpath.normpath(joined)
    scheme, _, rest = folder.partition("://")
    bucket, _, prefix = rest.partition("/")
    key = f"{prefix}/{relative}".lstrip("/")
    return f"{scheme}://{bucket}{posixpath.normpath('/' + key)}"


def first_found(choices: Sequence[Sequence[str]]) -> list[LocatedFile | None]:
    """For each list of paths, the first that is a file. Each round is one batch of requests."""
    found: list[LocatedFile | None] = [None] * len(choices)
    for turn in range(max(map(len, choices), default=0)):
        asked = {at: paths[turn] for at, paths in enumerate(choices) if not found[at] and turn < len(paths)}
        if not asked:
            break
        for (at, path), entry in zip(asked.items(), storage.stat_all(list(asked.values()))):
            if entry and not entry.is_dir:
                found[at] = LocatedFile(path, entry)
    return found


def companions_of(
    images: Sequence[LocatedFile | None], suffixes: Suffixes, tree: Tree
) -> list[dict[str, LocatedFile]]:
    """For each image, the files beside it that have its stem and one of these endings, by extension."""
    found: list[dict[str, LocatedFile]] = [{} for _ in images]
    for suffix, extension in suffixes.items():
        paths = [[f"{names.stem(image.path)}.{suffix}"] if image else [] for image in images]
        for files, image, file in zip(found, images, first_found(paths)):
            if file and file != image and not tree.ignores(tree.relative(file.path) or file.entry.name):
                files.setdefault(extension, file)
    return found


def source_name(path: str | None, written: str, tree: Tree) -> str:
    """An image's name for people, which does not depend on where SOURCE lies."""
    if path and (inside := tree.relative(path)):
        return shorten(inside, _LONGEST_SHOWN)
    written = without_secrets(written)
    return shorten(posixpath.basename(written) if is_absolute(written) else written, _LONGEST_SHOWN)


def why_missing(written: str, named_in: str) -> str:
    if _REMOTE_URL.match(written):
        return f"the image is missing: {printable(named_in)} gives a URL, which is never fetched"
    return f"the image is missing: {printable(named_in)} names it, and there is no such file"


class PathSet:
    """A set of `folded` paths, at 8 bytes each. It goes by `hash`, so it stays in its process."""

    def __init__(self, paths: Iterable[str]) -> None:
        import numpy as np

        self._hashes = np.frombuffer(array("q", map(hash, map(names.folded, paths))), np.int64)
        self._hashes.sort()

    def __contains__(self, path: str) -> bool:
        return all(self.contains_each([path]))

    def contains_each(self, paths: Sequence[str]) -> list[bool]:
        wanted = array("q", map(hash, map(names.folded, paths)))
        return list(self._hashes.searchsorted(wanted, "left") < self._hashes.searchsorted(wanted, "right"))
