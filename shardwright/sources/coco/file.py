"""One COCO file: whether a file is one, and what it holds."""

import itertools
import json
import posixpath
import re
from enum import Enum, auto
from typing import Any

from shardwright import storage
from shardwright.private import without_secrets
from shardwright.sources.files import folder_names, locate, names
from shardwright.sources.parse.large_json import LargeJson

HEAD_BYTES = 1 << 16
_FIRST_ITEMS = 200
_TELLTALE = re.compile(r'"(?:images|annotations|categories|licenses)"\s*:\s*\[\s*[{\]]')
_FROM_LABEL_STUDIO = re.compile(rb'"contributor"\s*:\s*"Label Studio"')
_SPLIT_WORDS = (*names.CONTAINER_SPLITS, "trainval", "unlabeled")
_GEOMETRY = {"bbox", "segmentation", "keypoints"}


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

    split: str | None  # As its path says.
    first_names: list[str]  # Of its first images.

    def __init__(self, lists: LargeJson, first_names: list[str]) -> None:
        self.lists = lists
        self.path = lists.path
        self.name = lists.name
        self.first_names = first_names
        self.content = _content_of(lists)
        self.split = _split_in_name(self.name) or split_of_folders(posixpath.dirname(self.name))
        self.is_from_label_studio = _is_from_label_studio(self.path)


def may_be_coco(head: bytes) -> bool:
    """Whether a file that starts so is worth a whole pass."""
    text = head.decode(json.detect_encoding(head), "replace").lstrip()
    return text.startswith("{") and _TELLTALE.search(text) is not None


def open_coco(path: str, name: str) -> CocoFile | None:
    """The file, if it is COCO's. Raises DataError if it is not sound JSON."""
    lists = LargeJson(path, name, ("images", "annotations", "categories"))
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


def split_of_folders(folder: str) -> str | None:
    """The split that the last folder to name one names."""
    return next(filter(None, map(folder_names.split_of, reversed(folder.split("/")))), None)


def _split_in_name(path: str) -> str | None:
    words = re.findall("[a-z]+", names.lower_with_spaces(posixpath.basename(path)))
    found = [word for word in words if word in _SPLIT_WORDS]
    if found == ["train", "val"]:
        return "trainval"
    return found[0] if found else None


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
