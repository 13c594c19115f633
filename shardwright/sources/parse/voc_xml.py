"""Pascal VOC's XML: an `<annotation>` with the image's `<size>`, and an `<object>` for each box."""

import re
from collections.abc import Collection
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from shardwright.errors import BadAnnotation
from shardwright.features.spatial.frames import stated_size
from shardwright.features.spatial.rows import ObjectRow
from shardwright.geometry import SizeWH
from shardwright.sources.parse.bounded_xml import line_of, load_xml
from shardwright.sources.parse.boxes import around_turned
from shardwright.text import shorten

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# A `part` or a `point` has coordinates, which would follow no resize among an object's fields.
_NO_FIELDS = ("name", "bndbox", "polygon", "part", "point")
_ROOT = re.compile(rb"<annotation[\s>/]", re.IGNORECASE)
_USUAL_TAG = re.compile(rb"<(bndbox|filename|size)\s*>", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{,8}")


class VocContent(NamedTuple):
    rows: list[ObjectRow]
    stated_wh: SizeWH | None


def looks_like_voc(data: bytes) -> bool:
    head = data[: 1 << 16].replace(b"\0", b"")  # Without its zero bytes, a tag reads the same in UTF-16.
    return bool(_ROOT.search(head[:1000]) and _USUAL_TAG.search(head))


def parse_voc(data: bytes, name: str) -> VocContent:
    """Raises `BadAnnotation`."""
    root = load_xml(data, name)
    if root.tag != "annotation":
        raise BadAnnotation(f"{name} starts with <{shorten(root.tag)}>, where VOC has <annotation>")
    elements = root.findall("object") + root.findall("objects/object")
    if len(elements) < sum(1 for _ in root.iter("object")) or (not elements and list(root.iter("bndbox"))):
        raise BadAnnotation(f"{name} has boxes that are not in an <object> right under <annotation>")
    counts_from_one = all(map(_counts_from_one, elements))
    rows = []
    for element in elements:
        try:
            row = _counted_from_zero(_row(element)) if counts_from_one else _row(element)
            rows.append(_with_rotation(row, element))
        except ValueError as error:
            raise BadAnnotation(f"{name}, line {line_of(element)}: {error}") from error
    width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
    return VocContent(rows, stated_size(width, height, name))


def _row(element: Element) -> ObjectRow:
    class_name = _only(element, "name").text or ""
    if not class_name.strip():
        raise ValueError("the object's <name> is empty")
    box = _only(element, "bndbox")
    return ObjectRow(
        name=class_name,
        box_xyxy=[_number(_only(box, corner)) for corner in _CORNERS],
        mask=[_points(polygon) for polygon in element.findall("polygon")],
        fields=_fields(element, left_out=_NO_FIELDS),
        line=line_of(element),
    )


def _with_rotation(row: ObjectRow, element: Element) -> ObjectRow:
    """CVAT writes a turned box as it was before the turn."""
    degrees = element.findtext("attributes/attribute[name='rotation']/value", "").strip()
    if not row.box_xyxy or degrees in ("", "0", "0.0"):
        return row
    return row._replace(box_xyxy=around_turned(row.box_xyxy, degrees))


def _only(parent: Element, tag: str) -> Element:
    found = parent.findall(tag)
    if len(found) != 1:
        raise ValueError(f"<{parent.tag}> has {len(found) or 'no'} <{tag}>, where one should be")
    return found[0]


def _number(element: Element) -> float:
    written = (element.text or "").strip()
    try:
        return float(written.replace("_", " "))  # Python would read 1_0 as 10.
    except ValueError:
        raise ValueError(f"<{element.tag}> is {shorten(written)!r}, where a number should be") from None


def _points(polygon: Element) -> list[float]:
    """Roboflow writes `<x1>`, `<y1>`, `<x2>` and so on."""
    by_tag = {child.tag: child for child in polygon}
    tags = [f"{axis}{count}" for count in range(1, len(by_tag) // 2 + 1) for axis in "xy"]
    if set(tags) != by_tag.keys():
        raise ValueError("the <polygon> is not a list of <x1>, <y1>, <x2>, <y2> and so on")
    return [_number(by_tag[tag]) for tag in tags]


def _fields(element: Element, left_out: Collection[str] = ()) -> dict[str, Any]:
    """A tag that repeats gives a list."""
    values: dict[str, list[Any]] = {}
    for child in element:
        if child.tag not in left_out:
            values.setdefault(child.tag, []).append(_fields(child) if len(child) else _plain_value(child))
    return {tag: each if len(each) > 1 else each[0] for tag, each in values.items()}


def _plain_value(element: Element) -> int | str:
    written = (element.text or "").strip()
    return int(written) if _WHOLE_NUMBER.fullmatch(written) else written


def _counts_from_one(element: Element) -> bool:
    """VOC's own files number the pixels from 1. Tools that count from 0 write a 0, or decimals."""
    corners = [element.findtext(f"bndbox/{corner}", "").strip() for corner in _CORNERS]
    return all(corner.isdecimal() and float(corner) > 0 for corner in corners)


def _counted_from_zero(row: ObjectRow) -> ObjectRow:
    """Pixel 1 spans 0 to 1. A box that ends where it starts is a stray click, and still has no area."""
    assert row.box_xyxy is not None
    left, top, right, bottom = row.box_xyxy
    if left >= right or top >= bottom:
        return row
    return row._replace(box_xyxy=(left - 1, top - 1, right, bottom))
