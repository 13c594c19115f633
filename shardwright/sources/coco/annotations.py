"""What the COCO files say of one image, with their categories joined by name."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import orjson

from shardwright.dataset.sample import Annotation, Sample
from shardwright.errors import BadAnnotation, BadRow, DataError
from shardwright.features.captions import Captions
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.features.objects import Objects
from shardwright.features.spatial.frames import stated_size
from shardwright.features.spatial.packed import PackedObjects, place_of
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.limits import MAX_CLASSES
from shardwright.sources.coco.files import CocoContent, CocoFile, id_key
from shardwright.sources.coco.groups import Mention
from shardwright.sources.fields.boxes import turned_corners
from shardwright.sources.plan import Fact
from shardwright.text import shorten

T = TypeVar("T")

_USES_CATEGORY_0 = re.compile(rb'"category_id"\s*:\s*"?0\b')
_USED_OF_AN_IMAGE = ("id", "file_name", "width", "height")
_USED_OF_AN_OBJECT = frozenset(
    {"id", "image_id", "category_id", "bbox", "area", "segmentation"}
    | {"iscrowd", "is_crowd", "keypoints", "num_keypoints"}
)
_CROWD_VALUES = {None: False, 0: False, 1: True, "0": False, "1": True}


class Category(NamedTuple):
    name: str
    keypoint_places: tuple[int, ...] = ()  # For each of its keypoints, the index among the dataset's.


class Categories:
    """Files may number their categories differently, so classes are joined by name."""

    def __init__(self, files: Sequence[CocoFile], is_case_kept: bool) -> None:
        self._is_case_kept = is_case_kept
        self.by_file: dict[str, dict[int | str, Category]] = {}
        self.facts: list[Fact] = []
        self._source_ids: dict[str, int | str] = {}  # By class, in order.
        self._keypoints: dict[tuple[str, int], int] = {}  # Indexes, by name and how often it came before.
        self._skeleton: dict[tuple[int, int], None] = {}
        self._label_classes: dict[str, None] = {}
        for file in sorted(files, key=lambda file: (file.content.value, file.split != "train")):
            has_classes = file.content in (CocoContent.OBJECTS, CocoContent.KEYPOINTS, CocoContent.LABELS)
            self.by_file[file.name] = self._read(file) if has_classes else {}

    @property
    def num_keypoints(self) -> int:
        return len(self._keypoints)

    def feature_settings(self) -> dict[str, dict[str, Any]]:
        objects = {
            "classes": list(self._source_ids),
            "source_ids": list(self._source_ids.values()),
            "keypoint_names": [name for name, _ in self._keypoints],
            "skeleton": list(self._skeleton),
        }
        return {"objects": objects, "label": {"classes": list(self._label_classes)}}

    def _read(self, file: CocoFile) -> dict[int | str, Category]:
        entries = _entries_by_id(file)
        if _has_unused_parent(file, entries):
            del entries[0]
        names = {number: _name_of(entry, file) for number, entry in entries.items()}
        spellings = self._earlier_spellings(set(names.values()))
        categories = {}
        for number in sorted(entries, key=lambda number: (isinstance(number, str), number)):
            name = spellings.get(names[number], names[number])
            categories[number] = Category(name, self._add_keypoints(entries[number]))
            if file.content is CocoContent.LABELS:
                self._label_classes[name] = None
            elif self._source_ids.setdefault(name, number) != number:
                self.facts.append(Fact("classes", "categories with one name and several ids are one class"))
        return categories

    def _earlier_spellings(self, names: set[str]) -> dict[str, str]:
        """For a file's names that earlier files have in another letter case, where none has both."""
        known = {*self._source_ids, *self._label_classes}
        by_case = defaultdict(list)
        for name in (*(known - names), *(names - known), *(names & known)):
            by_case[name.casefold()].append(name)
        pairs = (group for group in by_case.values() if len(group) == 2 and not self._is_case_kept)
        spellings = {new: old for old, new in pairs if old not in names and new not in known}
        self.facts += [
            Fact("classes", f"{new!r} is read as {old!r}") for new, old in sorted(spellings.items())
        ]
        return spellings

    def _add_keypoints(self, entry: dict[str, Any]) -> tuple[int, ...]:
        names = entry.get("keypoints")
        if not isinstance(names, list):
            return ()
        places = []
        repeats: dict[str, int] = {}
        for name in map(str, names):
            repeats[name] = repeats.get(name, -1) + 1
            places.append(self._keypoints.setdefault((name, repeats[name]), len(self._keypoints)))

        lines = entry.get("skeleton")
        pairs = [line for line in lines if _is_pair(line)] if isinstance(lines, list) else []
        first = 0 if any(0 in pair for pair in pairs) else 1  # COCO counts from 1, and some tools from 0.
        place_of = dict(enumerate(places, first))
        for one, other in pairs:
            if one in place_of and other in place_of:
                self._skeleton[place_of[one], place_of[other]] = None
        return tuple(places)


def _entries_by_id(file: CocoFile) -> dict[int | str, dict[str, Any]]:
    entries: dict[int | str, dict[str, Any]] = {}
    for position, entry in enumerate(file.lists.items("categories"), 1):
        number = id_key(entry.get("id")) if isinstance(entry, dict) else None
        if number is None:
            raise DataError(
                f'{file.name}: item {position} of "categories" has no id. Give each an id and a name.'
            )
        if entries.setdefault(number, entry).get("name") != entry.get("name"):
            raise DataError(
                f"{file.name}: two categories have the id {shorten(str(number))}. Give each its own."
            )
        if position > MAX_CLASSES:
            raise DataError(f"{file.name} has more categories than the limit of {MAX_CLASSES:,}. Merge some.")
    return entries


def _name_of(entry: dict[str, Any], file: CocoFile) -> str:
    raw = entry.get("name")
    try:
        name = Label.parse(raw, file.name) if isinstance(raw, str | int) else None
    except BadRow:
        name = None
    if name is None:
        raise DataError(
            f"{file.name}: category {shorten(str(entry['id']))} has the name {shorten(repr(raw))}. "
            "Give it a name on one line."
        )
    return name


def _has_unused_parent(file: CocoFile, entries: dict[int | str, dict[str, Any]]) -> bool:
    """Roboflow puts the project's name first, as the supercategory of all the real classes."""
    parent = entries.get(0)
    if parent is None or parent.get("supercategory") != "none" or len(entries) == 1:
        return False
    if any(
        entry.get("supercategory") != parent.get("name") for entry in entries.values() if entry is not parent
    ):
        return False
    return not any(map(_USES_CATEGORY_0.search, file.lists.blocks("annotations")))


def _is_pair(line: Any) -> bool:
    return isinstance(line, list) and len(line) == 2 and all(type(end) is int for end in line)


class _Said(NamedTuple):
    """What one file says of the image."""

    file: CocoFile
    entry: dict[str, Any]
    annotations: list[dict[str, Any]]


class ImageReader:
    """Reads the images of one group of files."""

    def __init__(self, files: Sequence[CocoFile], categories: Categories, spool: AnnotationSpool) -> None:
        self._files = files
        self._categories = categories
        self._spool = spool

    def annotated(self, sample: Sample, mentions: Sequence[Mention]) -> Sample:
        """The sample, with what the files say of its image. Raises BadAnnotation."""
        said: dict[CocoContent, _Said] = {}
        for file_number, entry, annotations, fault in mentions:
            if fault:
                raise BadAnnotation(fault)
            file = self._files[file_number]
            of_content = said.setdefault(file.content, _Said(file, orjson.loads(entry), []))
            of_content.annotations.extend(orjson.loads(annotations))

        values = []
        if main := said.get(CocoContent.OBJECTS) or said.get(CocoContent.KEYPOINTS):
            values.append(Annotation(Objects, self._objects(main, said.get(CocoContent.KEYPOINTS))))
        if CocoContent.CAPTIONS in said:
            values.append(Annotation(Captions, _captions(said[CocoContent.CAPTIONS])))
        label = self._label(said[CocoContent.LABELS]) if CocoContent.LABELS in said else None

        entry_fields = next(iter(said.values())).entry
        meta = {field: value for field, value in entry_fields.items() if field not in _USED_OF_AN_IMAGE}
        meta["image_id"] = entry_fields["id"]
        return sample._replace(label=label, annotations=tuple(values), meta=Meta.parse(meta))

    def _objects(self, main: _Said, with_keypoints: _Said | None) -> PackedObjects:
        rows = self._each(main, self._row)
        if with_keypoints and with_keypoints is not main:
            _add_keypoints(rows, self._each(with_keypoints, self._row), main.file, with_keypoints.file)
        return pack_objects(
            rows,
            main.file.name,
            stated_wh=stated_size(main.entry.get("width"), main.entry.get("height"), main.file.name),
            drawn_on="always upright" if main.file.is_from_label_studio else None,
            spool=self._spool,
        )

    def _each(self, said: _Said, read: Callable[[dict[str, Any], Category], T]) -> list[T]:
        """What `read` makes of each annotation and its category."""
        categories = self._categories.by_file[said.file.name]
        values = []
        for position, annotation in enumerate(said.annotations):
            raw = annotation.get("category_id")
            try:
                if (number := id_key(raw)) is None:
                    raise ValueError("it has no category_id")
                if number not in categories:
                    raise ValueError(f'its category_id is {shorten(repr(raw))}, which "categories" lacks')
                values.append(read(annotation, categories[number]))
            except ValueError as error:
                raise _bad(said.file, position, annotation.get("id"), error) from None
        return values

    def _row(self, annotation: dict[str, Any], category: Category) -> ObjectRow:
        get = annotation.get
        mask = get("segmentation") or None
        keypoints = self._keypoints(get("keypoints"), category)
        crowd = get("iscrowd", get("is_crowd"))
        if isinstance(crowd, list | dict) or crowd not in _CROWD_VALUES:
            raise ValueError(f"iscrowd is {shorten(repr(crowd))}, where 0 or 1 should be")
        fields = None
        if not _USED_OF_AN_OBJECT.issuperset(annotation):
            fields = {field: value for field, value in annotation.items() if field not in _USED_OF_AN_OBJECT}
        box = _box(get("bbox"), has_shape=bool(mask or keypoints))
        degrees = _rotation(fields) if fields and not mask else None
        return ObjectRow(
            name=category.name,
            box_xyxy=box,
            corners=turned_corners(box, degrees) if box and degrees else None,
            iscrowd=_CROWD_VALUES[crowd],
            keypoints=keypoints,
            mask=mask,
            id=get("id"),
            area=_area(get("area")),
            fields=fields,
        )

    def _keypoints(self, raw: Any, category: Category) -> Any:
        """In the dataset's order, which differs from the category's where categories have their own."""
        places = category.keypoint_places
        if not raw or not places or not isinstance(raw, list):
            return raw or None
        if len(raw) != 3 * len(places):
            raise ValueError(
                f"its keypoints are {len(raw)} numbers, and its category needs {3 * len(places)}"
            )
        keypoints = [0] * (3 * self._categories.num_keypoints)
        for index, place in enumerate(places):
            keypoints[3 * place : 3 * place + 3] = raw[3 * index : 3 * index + 3]
        return keypoints

    def _label(self, said: _Said) -> str:
        labels = set(self._each(said, lambda _, category: category.name))
        if len(labels) != 1:
            raise BadAnnotation(
                f"{said.file.name} has no boxes, and gives this image {len(labels)} classes, not one"
            )
        return labels.pop()


def _box(raw: Any, has_shape: bool) -> tuple[float, float, float, float] | None:
    # A tool that draws only masks or keypoints may leave the box empty.
    if not raw or (has_shape and raw == [0, 0, 0, 0]):
        return None
    try:
        left, top, width, height = map(float, raw if isinstance(raw, list) else ())
    except (TypeError, ValueError):
        raise ValueError(
            f"the bbox is {shorten(repr(raw))}, where x, y, width and height should be"
        ) from None
    return left, top, left + width, top + height


def _area(raw: Any) -> Any:
    """Some tools write it as text."""
    return (float(raw or 0) if isinstance(raw, str) else raw) or None


def _rotation(fields: dict[str, Any]) -> Any:
    attributes = fields.get("attributes")
    return attributes.get("rotation") if isinstance(attributes, dict) else None


def _add_keypoints(rows: list[ObjectRow], posed: list[ObjectRow], main: CocoFile, other: CocoFile) -> None:
    """A keypoints file repeats objects of the instances file. They go by class and box, as ids may repeat."""
    free = defaultdict(list)
    for index, row in enumerate(rows):
        free[row.name, row.box_xyxy].append(index)
    for position, row in enumerate(posed):
        same = free[row.name, row.box_xyxy]
        if not same:
            raise _bad(other, position, row.id, f"{main.name} has no object of its class with its box")
        index = next((index for index in same if rows[index].id == row.id), same[0])
        same.remove(index)
        rows[index] = rows[index]._replace(keypoints=row.keypoints)


def _captions(said: _Said) -> tuple[str, ...]:
    try:
        return Captions.parse([annotation.get("caption") for annotation in said.annotations], said.file.name)
    except BadRow as fault:
        raise BadAnnotation(f"{said.file.name}, image {shorten(str(said.entry['id']))} {fault}") from None


def _bad(file: CocoFile, position: int, annotation_id: Any, fault: object) -> BadAnnotation:
    return BadAnnotation(f"{shorten(place_of(file.name, position, 0, annotation_id), 300)}: {fault}")
