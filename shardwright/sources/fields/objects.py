"""The boxes that `--objects-field` names, in a sidecar, a table's row or a record."""

import ast
import contextlib
import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

from shardwright.errors import BadAnnotation, BadRow, DataError, UsageError
from shardwright.features.objects import Objects
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.geometry import SizeWH
from shardwright.sources.fields import boxes, roles
from shardwright.sources.fields.roles import Roles, field_key, named
from shardwright.sources.fields.values import as_list, mark
from shardwright.sources.parse import strict_json
from shardwright.sources.request import NO_LABEL, Request, build_command, choices
from shardwright.text import shorten

BOX_NAMES = ("bbox", "bboxes", "box", "boxes", "boundingbox", "boundingboxes", "bndbox", "coordinates")
UNNAMED_CLASS = "object"

_BOX = "bbox"
_AT_A_LINE = re.compile(r"(?P<file>.*), line (?P<line>[0-9]+)", re.DOTALL)

ObjectFields = dict[str, Any]


def settle_objects(request: Request, records: Sequence[Mapping[str, Any]]) -> Request:
    """The request, with where the first records show each object's class to be. It checks the format."""
    fields = roles.fields_in(records)
    object_fields = roles.object_fields(fields, request)
    if not object_fields:
        return request
    objects = sampled_objects(records, object_fields, request)
    _check_format(request, [box_of(item) for item in objects])
    if inner := roles.class_field_in_objects(request):
        if objects and not roles.named_by_flag(roles.fields_in(objects), inner):
            raise UsageError(
                f"--label-field {request.label_field}: the objects have no such field. "
                f"Theirs are {roles.listed(roles.fields_in(objects))}."
            )
        return dataclasses.replace(request, label_field=None, object_class_field=inner)
    if own := _likeliest_class(roles.fields_in(objects)):
        return dataclasses.replace(request, object_class_field=own)
    if not objects and not _are_columns(object_fields, request):
        return request
    if request.label_field is None and not _likeliest_class(fields):
        _refuse_unnamed_class(request, objects, records)
    return dataclasses.replace(request, label_names_objects=True)


def sampled_objects(
    records: Sequence[Mapping[str, Any]], object_fields: Sequence[str], request: Request
) -> list[ObjectFields]:
    objects = []
    for record in records:
        with contextlib.suppress(BadRow):
            objects += objects_in(record, object_fields, request)
    return objects


def has_row_a_box(records: Sequence[Mapping[str, Any]], fields: Sequence[str], request: Request) -> bool:
    """Whether these records are laid out for one box each, so that an image may have several records."""
    if not fields:
        return False
    if _are_columns(fields, request):
        return True
    values = [record[fields[0]] for record in records if record.get(fields[0])]
    values = [_parse_cell(value) if isinstance(value, str) else value for value in values]
    return bool(values) and all(map(_is_one_box, values))


def _is_one_box(value: Any) -> bool:
    box = box_of(value) if isinstance(value, dict) else value
    numbers = list(box.values()) if isinstance(box, dict) else box
    return isinstance(numbers, list) and bool(numbers) and not isinstance(numbers[0], dict | list)


def feature_settings(
    request: Request, found: Roles, class_names: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, Any]]:
    """A source's `feature_settings`. `class_names` are those that it declares, as for `objects/label`."""
    if not found.objects:
        return {}
    field = found.objects[0].partition("/")[0]
    place = found.label if request.label_names_objects else f"{field}/{request.object_class_field}"
    classes = class_names.get(place or "")
    return {Objects.name: {"classes": classes, "source_ids": range(len(classes))}} if classes else {}


def commands_for_boxes(records: Sequence[Mapping[str, Any]], request: Request) -> dict[str, str]:
    """Where a field seems to hold boxes, the commands that would read them."""
    for field in roles.fields_in(records):
        flagged = dataclasses.replace(request, objects_field=field)
        nested = [{field: record[field]} for record in records if isinstance(record.get(field), dict | list)]
        found = [item for item in sampled_objects(nested, [field], flagged) if named(item, BOX_NAMES)]
        # Any list of four numbers looks like a box, so some name must say that it is one.
        is_named = named([field], BOX_NAMES) or re.search(r"'b?box(es)?':", repr(nested), re.IGNORECASE)
        if found and is_named and (formats := boxes.possible_formats([box_of(item) for item in found])):
            return format_commands(flagged, formats)
    return {}


def with_corner_columns(request: Request, records: Sequence[Mapping[str, Any]]) -> Request:
    """The request, naming a table's `xmin`, `ymin`, `xmax` and `ymax`, whose names say what they are."""
    fields = roles.fields_in(records)
    corners = [field for key in ("xmin", "ymin", "xmax", "ymax") for field in named(fields, [key])]
    says_otherwise = (
        request.objects_field or request.label_field or request.target_field or request.multi_label
    )
    if len(corners) != 4 or says_otherwise:
        return request
    flagged = dataclasses.replace(request, objects_field=",".join(corners))
    found = [box_of(item) for item in sampled_objects(records, corners, flagged)]
    are_fractions = bool(found) and "rel_xyxy" in boxes.possible_formats(found)
    return dataclasses.replace(flagged, box_format="rel_xyxy" if are_fractions else "xyxy")


def read_objects(record: Mapping[str, Any], found: Roles, request: Request, where: str) -> PackedObjects:
    """Raises BadRow."""
    box_format = request.box_format
    if box_format is None:
        raise _format_needed(request, list(boxes.FORMATS))
    objects = objects_in(record, found.objects, request)
    names: list[Any] = [None] * len(objects)
    if request.label_names_objects and objects:
        names = as_list(record.get(found.label)) if found.label else [UNNAMED_CLASS]
        names = names * len(objects) if len(names) == 1 else names
        if len(names) != len(objects):
            raise BadRow(f"has {len(objects)} boxes and {len(names)} classes in {found.label!r}")
    rows = [_object_row(item, name, box_format, request) for item, name in zip(objects, names)]
    # The rows of a table are gathered later, so each box remembers its own line.
    if len(rows) == 1 and (place := _AT_A_LINE.fullmatch(where)):
        where, rows = place["file"], [rows[0]._replace(line=int(place["line"]))]
    try:
        return pack_objects(
            rows, where, stated_wh=_stated_size(record, found, rows), relative=boxes.is_relative(box_format)
        )
    except BadAnnotation as fault:
        raise BadRow(f"has a bad object ({fault})") from None


def objects_in(record: Mapping[str, Any], fields: Sequence[str], request: Request) -> list[ObjectFields]:
    """Each object's own fields, however the record lays them out. Raises BadRow."""
    if _are_columns(fields, request):
        cells = {field: record.get(field) for field in fields}
        if all(cell in (None, "") for cell in cells.values()):
            return []
        # Names such as `XMin,XMax,YMin,YMax` say more than their order does.
        is_named = request.box_format and boxes.coordinate_fields(cells, request.box_format)
        return [{_BOX: cells if is_named else list(cells.values())}]
    if field_key(fields[0]) != field_key(request.objects_field or ""):  # TFDS's objects/bbox, objects/label.
        start = len(request.objects_field or "") + 1
        return _from_parallel_lists({field[start:]: record.get(field) for field in fields})
    value = record.get(fields[0])
    if isinstance(value, str):
        value = _parse_cell(value)
    if value is None or value in ([], {}):
        return []
    if isinstance(value, dict):
        return _from_parallel_lists(value)
    if not isinstance(value, list):
        raise BadRow(f"has {shorten(repr(value))} in {shorten(fields[0])!r}, where boxes should be")
    if not isinstance(value[0], dict | list):
        return [{_BOX: value}]
    return [item if isinstance(item, dict) else {_BOX: item} for item in value]


def box_of(item: ObjectFields) -> Any:
    """An object's box, as the source wrote it. With no field for one, its own fields may be the numbers."""
    return next((item[field] for field in named(item, BOX_NAMES)), item)


def _are_columns(fields: Sequence[str], request: Request) -> bool:
    return len(fields) > 1 and "," in (request.objects_field or "")


def _from_parallel_lists(lists: dict[str, Any]) -> list[ObjectFields]:
    """`{"bbox": [a, b], "label": [1, 2]}` is two objects, and `{"bbox": a, "label": 1}` is one."""
    box = box_of(lists)
    if box is None:
        return []
    if box is lists:
        box = next((value for value in lists.values() if isinstance(value, list)), None)
        is_single = box is None
    else:
        is_single = not isinstance(box, list) or any(not isinstance(item, dict | list) for item in box)
    if is_single:
        return [lists]
    objects: list[ObjectFields] = [{} for _ in box]
    for field, values in lists.items():
        if not isinstance(values, list):
            values = [values] * len(objects)
        elif len(values) != len(objects):
            raise BadRow(f"has {len(objects)} boxes and {len(values)} values of {shorten(field)!r}")
        for item, value in zip(objects, values):
            item[field] = value
    return objects


def _parse_cell(text: str) -> Any:
    """JSON, what pandas writes for a list, or bare numbers."""
    text = text.strip()
    with contextlib.suppress(BadRow):
        return strict_json.loads(text)
    with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return _with_lists(ast.literal_eval(text))
    return re.findall(r"[^\s,;\[\]()]+", text)


def _with_lists(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _with_lists(item) for key, item in value.items()}
    return list(map(_with_lists, value)) if isinstance(value, list | tuple) else value


def _likeliest_class(fields: Sequence[str]) -> str | None:
    return next((field for key in roles.OBJECT_CLASS_NAMES for field in named(fields, [key])), None)


def _object_row(item: ObjectFields, name: Any, box_format: str, request: Request) -> ObjectRow:
    box = boxes.to_xyxy(boxes.four_numbers(box_of(item), box_format), box_format)
    box_fields = named(item, BOX_NAMES)[:1] or boxes.coordinate_fields(item, box_format)
    rest = {field: value for field, value in item.items() if field not in box_fields}

    def take(key: str, *types: type) -> Any:
        fields = [field for field in named(rest, [key]) if isinstance(rest[field], types or object)]
        return rest.pop(fields[0]) if fields else None

    if not request.label_names_objects:
        name = take(field_key(request.object_class_field or _likeliest_class(list(rest)) or ""))
    return ObjectRow(
        name=name,
        box_xyxy=box,
        iscrowd=mark(take("iscrowd")) == 1,
        keypoints=_flat_keypoints(take("keypoints", list)),
        mask=take("segmentation", list, dict),
        id=take("id"),
        # Beside fractions, as in TFDS, an area is still in pixels.
        area=None if boxes.is_relative(box_format) else take("area", int, float),
        fields=rest,
    )


def _flat_keypoints(points: list[Any] | None) -> list[Any] | None:
    """A point with no visibility is visible."""
    if not points or not all(isinstance(point, list) for point in points):
        return points
    return [number for point in points for number in (point if len(point) != 2 else [*point, 2])]


def _stated_size(record: Mapping[str, Any], found: Roles, rows: Sequence[ObjectRow]) -> SizeWH | None:
    """The record's `width` and `height`, unless they are those of its one box."""
    sides = []
    for keys in (("imagewidth", "width"), ("imageheight", "height")):
        fields = [field for key in keys for field in named(record, [key]) if not found.uses(field)]
        text = str(record[fields[0]]).removesuffix(".0") if fields else ""
        if not re.fullmatch("[0-9]{1,9}", text):
            return None
        sides.append(int(text))
    width, height = sides
    if len(rows) == 1 and rows[0].box_xyxy:
        left, top, right, bottom = rows[0].box_xyxy
        if abs(right - left - width) <= 1 and abs(bottom - top - height) <= 1:
            return None
    return width, height


def _check_format(request: Request, sampled_boxes: Sequence[Any]) -> None:
    possible = boxes.possible_formats(sampled_boxes) if sampled_boxes else []
    if request.box_format is None:
        raise _format_needed(request, possible or list(boxes.FORMATS))
    # Where no format fits, the boxes themselves are bad, and each is named as it is read.
    if possible and request.box_format not in possible:
        raise DataError(
            f"the boxes in {request.objects_field!r}, such as {shorten(repr(sampled_boxes[0]))}, cannot be "
            f"{request.box_format}: {boxes.FORMATS[request.box_format]}."
            + choices(format_commands(request, possible))
        )


def format_commands(request: Request, formats: Sequence[str]) -> dict[str, str]:
    return {
        f"read the boxes as {boxes.FORMATS[name]}": build_command(request, box_format=name)
        for name in formats
    }


def _format_needed(request: Request, formats: Sequence[str]) -> UsageError:
    return UsageError(
        f"nothing says what the four numbers of a box in {request.objects_field!r} are."
        + choices(format_commands(request, formats))
    )


def _refuse_unnamed_class(
    request: Request, objects: Sequence[ObjectFields], records: Sequence[Mapping[str, Any]]
) -> None:
    """Stop where the class may lie in a field with an unusual name, rather than give all objects one."""
    inner = [
        f"{request.objects_field}/{field}"
        for item in objects
        for field in roles.unusual_label_fields([_texts_and_whole_numbers(item)])
        if field not in boxes.coordinate_fields(item, request.box_format or "xyxy")
    ]
    if candidates := list(dict.fromkeys(inner)) or roles.label_candidates(
        map(_texts_and_whole_numbers, records), request
    ):
        commands = {
            f"take it from {shorten(field)!r}": build_command(request, label_field=field)
            for field in candidates[:5]
        }
        commands[f"call every one {UNNAMED_CLASS!r}"] = build_command(request, label_field=NO_LABEL)
        raise DataError(f"no field has a usual name for an object's class.{choices(commands)}")


def _texts_and_whole_numbers(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {field: value for field, value in fields.items() if isinstance(value, str | int)}
