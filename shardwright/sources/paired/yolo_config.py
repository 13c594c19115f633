"""YOLO's `data.yaml`: classes, keypoints and splits. Its other keys, such as `download`, are never read."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Note, warning
from shardwright.errors import DataError
from shardwright.limits import MAX_CLASSES
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.text import TextFile
from shardwright.sources.files.tree_files import TreeFile
from shardwright.sources.paired.splits import SplitPart
from shardwright.sources.parse.classes import container_classes, distinct, one_class_list
from shardwright.sources.parse.markup import load_yaml
from shardwright.sources.parse.yolo_rows import KeypointShape, YoloClasses
from shardwright.sources.request import build_command, in_doubt
from shardwright.storage import Entry
from shardwright.text import printable, shorten

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")
_USUAL_STEMS = ("data", "dataset")
_NULLS = ("", "~", "null", "Null", "NULL", "None")
_CLASS_LISTS = ("classes.txt", "_darknet.labels")
_NUMBER = re.compile(r"[0-9]{1,7}")
_MOST_YAML_FILES = 32


class YoloConfig(NamedTuple):
    file: TreeFile
    classes: YoloClasses | None
    keypoints: KeypointShape | None
    flip_indexes: tuple[int, ...]
    keypoint_names: tuple[str, ...]
    base: str  # Its `path`.
    split_paths: dict[str, list[str]]  # As they are written.

    @property
    def meaning(self) -> tuple[Any, ...]:
        return self.classes and self.classes.names, self.keypoints, self.flip_indexes


def is_yaml(path: str) -> bool:
    return names.extension(path) in ("yaml", "yml")


def is_class_list(path: str) -> bool:
    return posixpath.basename(path).lower() in _CLASS_LISTS or names.extension(path) == "names"


def find_configs(survey: Survey, files: Sequence[TreeFile]) -> list[YoloConfig]:
    """The configurations nearest to the root, one for each folder. They agree but for their splits."""
    found: list[YoloConfig] = []
    faults = []
    for file in sorted((file for file in files if is_yaml(file.name)), key=_precedence)[:_MOST_YAML_FILES]:
        if found and _precedence(file) > _precedence(found[0].file):
            break
        try:
            if config := read_config(file, survey.request.encoding):
                found.append(config)
        except DataError as fault:
            if _has_usual_name(file):
                raise
            faults += [fault] if file.size else []
    if faults and not found:
        raise faults[0]

    by_folder = {config.file.folder: config for config in found}
    if any(
        config.meaning != found[0].meaning or config.split_paths != by_folder[config.file.folder].split_paths
        for config in found
    ):
        commands = {
            f"go by {printable(file.name)}": build_command(survey.request, path=file.located.path)
            for file, *_ in found
        }
        raise in_doubt(survey.request, "there are YOLO configurations that differ", commands)
    return list(by_folder.values())


def _has_usual_name(file: TreeFile) -> bool:
    return file.stem.lower() in _USUAL_STEMS


def _precedence(file: TreeFile) -> tuple[int, bool]:
    return file.name.count("/"), not _has_usual_name(file)


def read_config(file: TreeFile, encoding: str) -> YoloConfig | None:
    """None for YAML that describes no dataset, such as a model's or a training run's."""
    keys = load_yaml(TextFile(file.located.path, encoding), file.size)
    where = printable(file.located.path)
    if keys is None:
        raise DataError(f"{where} is empty. Give it `names` and `train`, or delete it.")
    if not isinstance(keys, dict):
        return None
    keys = {key: value for key, value in keys.items() if value not in _NULLS}
    if "names" not in keys and "train" not in keys:
        return None
    class_names = _class_names(keys, where)
    base = keys.get("path")
    split_paths = {key: _texts(keys[key], key, where) for key in _SPLIT_KEYS if key in keys}
    return YoloConfig(
        file,
        YoloClasses(class_names, printable(file.name)) if class_names else None,
        _keypoint_shape(keys, where),
        tuple(_whole_numbers(keys.get("flip_idx", []), "flip_idx", where)),
        _keypoint_names(keys, where),
        base if isinstance(base, str) else "",
        split_paths,
    )


def _texts(value: Any, key: str, where: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not all(isinstance(item, str) for item in values):
        raise DataError(f"{where}: `{key}` holds lists or mappings, where plain values should be. Mend it.")
    return values


def _whole_numbers(value: Any, key: str, where: str) -> list[int]:
    texts = _texts(value, key, where)
    for item in texts:
        if not _NUMBER.fullmatch(item) or int(item) > MAX_CLASSES:
            raise DataError(
                f"{where}: `{key}` has {shorten(item)!r}. Give a whole number from 0 to {MAX_CLASSES:,}."
            )
    return list(map(int, texts))


def _class_names(keys: dict[str, Any], where: str) -> dict[int, str]:
    counts = _whole_numbers(keys.get("nc", []), "nc", where)
    listed = keys.get("names")
    if not listed:
        return {number: str(number) for number in range(max(counts, default=0))}
    if isinstance(listed, str):
        raise DataError(f"{where}: `names` is {shorten(listed)!r}. Write a list, such as [cat, dog].")
    if isinstance(listed, dict):
        numbers = _whole_numbers(list(listed), "names", where)
        by_number = dict(sorted(zip(numbers, _texts(list(listed.values()), "names", where))))
    else:
        by_number = dict(enumerate(_texts(listed, "names", where)))
    if counts and counts[0] not in (len(by_number), max(by_number) + 1):
        raise DataError(f"{where}: `nc` is {counts[0]}, and `names` has {len(by_number)}. Make them agree.")
    return dict(zip(by_number, distinct(by_number.values())))


def _keypoint_shape(keys: dict[str, Any], where: str) -> KeypointShape | None:
    if "kpt_shape" not in keys:
        return None
    shape = _whole_numbers(keys["kpt_shape"], "kpt_shape", where)
    if len(shape) != 2 or shape[0] < 1 or shape[1] not in (2, 3):
        raise DataError(f"{where}: `kpt_shape` must be the count of keypoints and 2 or 3, such as [17, 3].")
    return KeypointShape(*shape)


def _keypoint_names(keys: dict[str, Any], where: str) -> tuple[str, ...]:
    """`kpt_names` has a list for each class. A dataset has one, so they must be alike."""
    given = keys.get("kpt_names", [])
    first, *others = (list(given.values()) or [[]]) if isinstance(given, dict) else [given]
    keypoint_names = _texts(first, "kpt_names", where)
    return tuple(keypoint_names) if all(other == keypoint_names for other in others) else ()


def listed_classes(files: Sequence[TreeFile], survey: Survey) -> YoloClasses | None:
    """From the `classes.txt` of labelImg, or the `obj.names` of Darknet."""
    read = {file.name: container_classes(survey.text(file.located.path)) for file in files}
    lists = {name: classes for name, classes in read.items() if classes}
    if not lists:
        return None
    return YoloClasses(dict(enumerate(one_class_list(lists))), printable(next(iter(lists))))


def split_parts(config: YoloConfig, tree: Tree) -> Iterator[SplitPart | Note]:
    """What each split's paths stand for in the tree, or a warning where that is nothing."""
    for key, paths in config.split_paths.items():
        for written in paths:
            if part := _find_part(config, key, written, tree):
                yield part
            else:
                name = printable(config.file.name)
                yield warning(f"{name} gives {key} as {shorten(written, 200)}, which is not in the source.")


def _find_part(config: YoloConfig, key: str, written: str, tree: Tree) -> SplitPart | None:
    """Paths are often those of the author's machine, so each end of one is tried, the longest first."""
    scope = config.file.folder
    path = locate.with_forward_slashes(written)
    from_base = posixpath.join(locate.with_forward_slashes(config.base), path)
    ends = list(locate.path_ends(from_base)) if path.strip("./") else [*locate.path_ends(from_base), ""]
    as_written = posixpath.normpath(posixpath.join(scope, from_base))
    if names.extension(path) == "txt" and _entry_at(as_written, tree):
        is_outside = as_written.startswith(("/", "../"))
        shared = "" if is_outside else posixpath.commonpath([scope, posixpath.dirname(as_written)])
        return SplitPart(key, as_written, is_list=True, scope=shared)
    lies_in_a_split = meanings.split_named(posixpath.basename(posixpath.dirname(path)))
    for end in ends:
        # That `test/images` is missing does not make it `images`.
        if lies_in_a_split and "/" not in end and not meanings.split_named(end):
            continue
        relative = posixpath.join(scope, end).rstrip("/")
        entry = _entry_at(relative, tree)
        if entry and (entry.is_dir or names.extension(relative) == "txt"):
            # The folder's own spelling, such as `valid`, is what other exports of the same data have.
            spellings = filter(None, map(meanings.split_of_folder, end.split("/")))
            split = next((name for name in spellings if meanings.usual(name) == meanings.usual(key)), key)
            return SplitPart(split, relative, is_list=not entry.is_dir, scope=scope)
    if not as_written.startswith(("/", "..")) and (entry := _entry_at(as_written, tree)) and entry.is_dir:
        return SplitPart(key, as_written, is_list=False)
    return None


def _entry_at(path: str, tree: Tree) -> Entry | None:
    is_usable = path.isprintable() and len(path) < 1024
    return storage.stat(posixpath.join(tree.root, path).rstrip("/")) if is_usable else None
