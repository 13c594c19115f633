"""Finding the COCO files of a SOURCE, and what each holds."""

import functools
import itertools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.common.private import without_secrets
from shardwright.errors import UsageError
from shardwright.recipe.label_files import LabelFile
from shardwright.sources.files import locate, meanings, names
from shardwright.sources.files.listing import Tree
from shardwright.sources.files.survey import SeenFolder, SourceForm, Survey, flagged_files
from shardwright.sources.files.text import TextFile, decode_loosely
from shardwright.sources.parse.large_json import LargeJson
from shardwright.text import printable

_HEAD_BYTES = 1 << 16
_HEADS_AT_ONCE = 256
_FIRST_ITEMS = 200
_TELLTALE = re.compile(r'"(?:images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_FROM_LABEL_STUDIO = re.compile(rb'"contributor"\s*:\s*"Label Studio"')
_GEOMETRY = {"bbox", "segmentation", "keypoints"}
_USUAL_STEMS = (
    *("_annotations.coco", "annotations", "annotation", "instances", "instances_default"),
    *("coco", "labels", "result", "dataset", "train", "val", "valid", "test"),
)
_COCOS_OWN_NAME = re.compile(
    r"(_annotations\.coco|(instances|person_keypoints|captions)_((train|val)20\d\d|default))\.json"
)
_FIRST_OF_A_FOLDER = 8
_NAME_WORDS = ("annotation", "coco", "instances", "keypoints", "captions")


class CocoContent(Enum):
    """What a file's annotations are. Of the files for one image, the first in this order is the main one."""

    OBJECTS = auto()
    KEYPOINTS = auto()  # Objects that have them.
    LABELS = auto()  # A class for the whole image, as in iNaturalist.
    CAPTIONS = auto()
    NOTHING = auto()  # It only lists images, as for a test set.
    PANOPTIC = auto()


class CocoFile:
    """A file that `open_coco` has found to be COCO's."""

    def __init__(self, lists: LargeJson, first_names: list[str]) -> None:
        self.lists = lists
        self.path = lists.file.path
        self.name = lists.name
        self.first_names = first_names  # Of its first images.
        self.content = _content_of(lists)
        folder, name = posixpath.split(self.name)
        self.split = meanings.split_named(name) or meanings.split_of_path(folder, alone=True)
        self.is_from_label_studio = _is_from_label_studio(self.path)

    def image_names(self) -> Iterator[str]:
        return filter(
            None, (image_name(item) for item in self.lists.items("images") if isinstance(item, dict))
        )


def _may_be_coco(head: bytes) -> bool:
    """Whether a file that starts so is worth a whole pass."""
    text = decode_loosely(head).lstrip()
    return text.startswith("{") and _TELLTALE.search(text) is not None


def open_coco(file: TextFile, name: str) -> CocoFile | None:
    """The file, if it is COCO's. Raises DataError if it is not sound JSON."""
    lists = LargeJson(file, name, ("images", "annotations", "categories"))
    if "images" not in lists or ("annotations" not in lists and "categories" not in lists):
        return None
    images = _first_entries(lists, "images")
    first_names = [written for image in images if "id" in image and (written := image_name(image))]
    if images and not first_names:
        return None
    annotations = _first_entries(lists, "annotations")
    if annotations and not any("image_id" in annotation for annotation in annotations):
        return None
    return CocoFile(lists, first_names)


def image_name(image: dict[str, Any]) -> str | None:
    """The path that an entry of "images" gives."""
    name = image.get("file_name")
    if name is None and isinstance(url := image.get("coco_url"), str):  # As in LVIS.
        name = "/".join(url.partition("?")[0].split("/")[-2:])
    if not isinstance(name, str) or not name or "\0" in name:
        return None
    return locate.with_forward_slashes(without_secrets(name))


def id_key(raw: Any) -> int | str | None:
    """An id, in the one form that 7, 7.0 and "7" share. None for what cannot be an id."""
    if type(raw) is int:
        return raw
    if isinstance(raw, str):
        return int(raw) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", raw) else raw
    return int(raw) if isinstance(raw, float) and raw.is_integer() else None


def _first_entries(lists: LargeJson, key: str) -> list[dict[str, Any]]:
    return [item for item in itertools.islice(lists.items(key), _FIRST_ITEMS) if isinstance(item, dict)]


def _content_of(lists: LargeJson) -> CocoContent:
    if "annotations" not in lists:
        return CocoContent.NOTHING
    annotations = _first_entries(lists, "annotations")
    fields = {field for annotation in annotations for field in annotation}
    if any(annotation.get("keypoints") for annotation in annotations):
        return CocoContent.KEYPOINTS
    if fields & _GEOMETRY or not fields:
        return CocoContent.OBJECTS
    if "segments_info" in fields:
        return CocoContent.PANOPTIC
    if "caption" in fields:
        return CocoContent.CAPTIONS
    has_boxes_later = any(b'"bbox"' in block for block in lists.blocks("annotations"))
    return CocoContent.OBJECTS if has_boxes_later else CocoContent.LABELS


def _is_from_label_studio(path: str) -> bool:
    """It writes "info" last."""
    entry = storage.stat(path)
    size = entry.size if entry else 0
    ends = storage.read_ranges([(path, start, min(size, 1000)) for start in (0, max(size - 1000, 0))])
    return any(_FROM_LABEL_STUDIO.search(end or b"") for end in ends)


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
    # Opening one is a pass over all of it.
    opened = functools.cache(lambda path: open_coco(survey.text(path), survey.name_of(path)))

    def coco_among(paths: Iterable[str]) -> list[CocoFile]:
        return list(filter(None, map(opened, sorted(paths))))

    if splits := dict(named_files(survey)):
        sizes = {path: entry.size for path, entry in zip(splits, storage.stat_all(list(splits))) if entry}
        files = coco_among(_likely(sizes))
        for file in files:
            file.split = splits.pop(file.path) or file.split
        if files and splits:
            raise UsageError(
                f"--labels names {files[0].name}, which is a COCO file, and {printable(min(splits))}, which "
                "is not. Give files of one kind."
            )
        return CocoSearch(files, survey.image_folders())

    in_each_folder = (coco_among(_likely_in_folder(_seen_json(survey, seen))) for seen in survey.seen)
    if not (first := next(filter(None, in_each_folder), None)):
        return CocoSearch([], [])
    # The survey saw only a sample, and a file that it missed would be images lost. So all is listed now.
    json_by_folder: dict[str, dict[str, int]] = defaultdict(dict)
    image_folders = set()
    for folder, entries in survey.tree.all_listings():
        if any(map(names.is_image, entries)):
            image_folders.add(folder.path)
        json_by_folder[folder.path] |= _json_sizes(survey.tree, folder.path, entries.values())
    paths = {file.path for file in first}.union(*map(_likely_in_folder, json_by_folder.values()))
    return CocoSearch(coco_among(paths), sorted(image_folders))


def _seen_json(survey: Survey, seen: SeenFolder) -> dict[str, int]:
    usual_names = [] if "/" in seen.folder.path else [f"{stem}.json" for stem in _USUAL_STEMS]
    return _json_sizes(survey.tree, seen.folder.path, survey.files_in(seen, usual_names).values())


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
    likely = [path for path in sizes if _COCOS_OWN_NAME.fullmatch(storage.name(path))]
    others = [
        (path, 0, min(size, _HEAD_BYTES)) for path, size in sizes.items() if size > 0 and path not in likely
    ]
    for batch in batches_by_size(others, lambda _: 1, _HEADS_AT_ONCE):
        heads = storage.read_ranges(batch)
        likely += [path for (path, _, _), head in zip(batch, heads) if head and _may_be_coco(head)]
    return likely
