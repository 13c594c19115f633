"""Finding the COCO files of a SOURCE."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from shardwright import storage
from shardwright.errors import UsageError
from shardwright.label_files import LabelFile
from shardwright.sources.coco.file import HEAD_BYTES, CocoFile, may_be_coco, open_coco
from shardwright.sources.files import names
from shardwright.sources.files.flagged import flagged_files
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.survey import SeenFolder, SourceForm, Survey
from shardwright.text import printable

_USUAL_STEMS = (
    *("_annotations.coco", "annotations", "annotation", "instances", "instances_default"),
    *("coco", "labels", "result", "dataset", "train", "val", "valid", "test"),
)
_COCOS_OWN_NAME = re.compile(
    r"(_annotations\.coco|(instances|person_keypoints|captions)_((train|val)20\d\d|default))\.json"
)
_FIRST_OF_A_FOLDER = 8
_NAME_WORDS = ("annotation", "coco", "instances", "keypoints", "captions")


class CocoSearch(NamedTuple):
    files: list[CocoFile]
    image_folders: list[str]  # Relative to the tree. Empty unless SOURCE is a folder.


def named_files(survey: Survey) -> list[LabelFile]:
    """The files that the user gave, as `--labels` or as SOURCE."""
    if survey.form is SourceForm.FOLDER:
        return flagged_files(survey)
    is_source = survey.form is SourceForm.FILE and survey.request.labels is None
    return [LabelFile(survey.request.path)] if is_source else []


def find_files(survey: Survey) -> CocoSearch:
    """The files that the user named, or else all under SOURCE. Raises DataError for one that is broken."""
    tree = survey.tree
    if named := named_files(survey):
        files = _open_named(tree, named)
        return CocoSearch(files, survey.image_folders() if files else [])

    opened: dict[str, CocoFile | None] = {}
    if not any(_open_all(tree, _likely_in_folder(_seen_json(tree, seen)), opened) for seen in survey.seen):
        return CocoSearch([], [])
    # The survey saw only a sample, and a file that it missed would be images lost. So all is listed now.
    json_by_folder: dict[str, dict[str, int]] = {}
    image_folders = set()
    for folder, entries in tree.all_listings():
        if any(map(names.is_image, entries)):
            image_folders.add(folder.path)
        sizes = json_by_folder.setdefault(folder.path, {})
        sizes.update(_json_sizes(tree, folder.path, entries.values()))
    paths = sorted(
        {*opened, *(path for sizes in json_by_folder.values() for path in _likely_in_folder(sizes))}
    )
    return CocoSearch(_open_all(tree, paths, opened), sorted(image_folders))


def _open_named(tree: Tree, named: list[LabelFile]) -> list[CocoFile]:
    """All of them, or none if none is COCO's."""
    splits = dict(named)
    sizes = {path: entry.size for path, entry in zip(splits, storage.stat_all(list(splits))) if entry}
    files = _open_all(tree, _likely(sizes), {})
    for file in files:
        file.split = splits.pop(file.path) or file.split
    if files and splits:
        raise UsageError(
            f"--labels names {files[0].name}, which is a COCO file, and {printable(min(splits))}, which is "
            "not. Give files of one kind."
        )
    return files


def _seen_json(tree: Tree, seen: SeenFolder) -> dict[str, int]:
    folder = seen.folder
    entries = [seen.listing.files[name] for name in seen.others]
    if not seen.is_complete and "/" not in folder.path:
        asked = storage.stat_all([tree.path(folder.path_of(f"{stem}.json")) for stem in _USUAL_STEMS])
        entries += [entry for entry in asked if entry and not entry.is_dir]
    return _json_sizes(tree, folder.path, entries)


def _json_sizes(tree: Tree, folder: str, entries: Iterable[storage.Entry]) -> dict[str, int]:
    return {
        tree.path(posixpath.join(folder, entry.name)): entry.size
        for entry in entries
        if names.extension(entry.name) == "json"
    }


def _likely_in_folder(sizes: Mapping[str, int]) -> list[str]:
    """A folder may have a JSON file for each image, so all are opened only if one of a few is COCO's."""

    def promise(path: str) -> tuple[bool, int]:
        return any(word in storage.name(path).lower() for word in _NAME_WORDS), sizes[path]

    first = sorted(sizes, key=promise, reverse=True)[:_FIRST_OF_A_FOLDER]
    return _likely(sizes) if _likely({path: sizes[path] for path in first}) else []


def _likely(sizes: Mapping[str, int]) -> list[str]:
    """Those that start as COCO's do. A name that only COCO's have will do too: that file may be cut short."""
    named = [path for path in sizes if _COCOS_OWN_NAME.fullmatch(storage.name(path))]
    paths = sorted(path for path, size in sizes.items() if size > 0 and path not in named)
    return sorted(
        named + [path for path, head in zip(paths, _heads(paths, sizes)) if head and may_be_coco(head)]
    )


def _heads(paths: list[str], sizes: Mapping[str, int]) -> Iterator[bytes | None]:
    for start in range(0, len(paths), 256):
        batch = paths[start : start + 256]
        yield from storage.read_ranges([(path, 0, min(sizes[path], HEAD_BYTES)) for path in batch])


def _open_all(tree: Tree, paths: Iterable[str], opened: dict[str, CocoFile | None]) -> list[CocoFile]:
    """Those that are COCO's. `opened` remembers each, since opening one is a pass over all of it."""
    files = []
    for path in paths:
        if path not in opened:
            opened[path] = open_coco(path, tree.relative(path) or storage.name(path))
        if file := opened[path]:
            files.append(file)
    return files
