"""Pascal VOC: an XML file of boxes for each image, lists in `ImageSets/`, and perhaps class masks."""

import contextlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import Element

from shardwright.dataset.sample import Note
from shardwright.errors import BadAnnotation
from shardwright.features.spatial.frames import stated_size
from shardwright.features.spatial.mask_classes import MaskReading
from shardwright.features.spatial.mask_pixels import distinct_values
from shardwright.features.spatial.packed import PackedObjects
from shardwright.features.spatial.rows import ObjectRow, pack_objects
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.sources.fields.boxes import turned_corners
from shardwright.sources.files import locate, names
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import TreeFile, read_small_files
from shardwright.sources.paired import doubts
from shardwright.sources.paired.mask_files import role_folder
from shardwright.sources.paired.mask_meaning import open_masks
from shardwright.sources.paired.mask_search import VOC_MASKS, MaskEvidence, decoded, find_masks
from shardwright.sources.paired.object_files import ObjectFormat, study_objects
from shardwright.sources.paired.source import PairedKind
from shardwright.sources.parse.markup import line_of, load_xml
from shardwright.sources.plan import Claim, Fact, Plan, Rank
from shardwright.sources.request import SKIP
from shardwright.text import printable, shorten

# The values of the masks in the challenge's own sets, which come with no list.
_CHALLENGE_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa", "train"),
    "tvmonitor",
)
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
# A `part` or a `point` has coordinates, which would follow no resize among an object's fields.
_NO_FIELDS = ("name", "bndbox", "polygon", "part", "point")
_ROOT = re.compile(rb"<annotation[\s>/]", re.IGNORECASE)
_USUAL_TAG = re.compile(rb"<(bndbox|polygon|filename|size)\s*>", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{,8}")


@dataclass(frozen=True)
class VocFormat(ObjectFormat):
    extension = "xml"
    usual_folder = "Annotations"
    noun = "XML file"

    encoding: str = "utf-8"

    def recognises(self, data: bytes) -> bool:
        head = data[: 1 << 16].replace(b"\0", b"")  # Without its zero bytes, a tag reads the same in UTF-16.
        return bool(_ROOT.search(head[:1000]) and _USUAL_TAG.search(head))

    def parse(
        self, data: bytes, name: str, spool: AnnotationSpool | None = None
    ) -> tuple[PackedObjects, list[Note]]:
        root = load_xml(data, self.encoding, name)
        rows = _rows(root, name)
        width, height = (root.findtext(f"size/{side}", "").strip() for side in ("width", "height"))
        return pack_objects(rows, name, stated_wh=stated_size(width, height, name), spool=spool), []


class Voc(PairedKind):
    name = "voc"
    looks_for = "Pascal VOC's XML files"
    best_rank = Rank.TELLTALE
    takes = (*PairedKind.takes, "masks")

    @classmethod
    def probe(cls, survey: Survey) -> Claim | None:
        request = survey.request
        boxes = study_objects(survey, VocFormat())
        has_voc_folders = boxes is not None and _is_in_voc_folders(survey, boxes.files[0])
        if boxes and not (boxes.is_convincing or has_voc_folders or request.kind == cls.name):
            boxes = None
        has_voc_masks = any(VOC_MASKS in path for path in survey.image_folders())
        if not (boxes or has_voc_masks) or not doubts.may_claim(request, cls.name):
            return None
        masks = survey.once(find_masks)
        if boxes:
            reason = f"files such as {boxes.example} hold VOC's XML"
            return Claim(Rank.TELLTALE if has_voc_folders else Rank.PAIRED_FILES, reason, boxes)
        if masks and role_folder(masks.example).startswith(VOC_MASKS):
            return Claim(Rank.PAIRED_FILES, f"{printable(masks.example.folder)}/ holds masks")
        return None

    @classmethod
    def plan(cls, survey: Survey, claim: Claim) -> Plan:
        boxes, found = claim.findings, survey.once(find_masks)
        if boxes:
            doubts.refuse_objects_in_class_folders(survey, boxes, cls.name)
        if claim.rank is not Rank.TELLTALE:
            readings = {"build the masks": "masks"} if found else {}
            if boxes:
                readings["build the boxes, with any masks"] = cls.name
            doubts.refuse_labelled_lists(survey, readings)
        masks = open_masks(survey, found, _challenge_classes(survey, found)) if found else None
        facts = [Fact("labels", f"files such as {boxes.example}")] if boxes else []
        object_format = VocFormat(survey.request.encoding) if boxes else None
        return cls.plan_as("Pascal VOC", survey, object_format, masks, notes=facts, unannotated=SKIP)


def _is_in_voc_folders(survey: Survey, file: TreeFile) -> bool:
    above, found, _ = f"/{file.name}".partition("/Annotations/")
    return bool(found) and any(
        f"/{path}/".startswith(f"{above}/JPEGImages/") for path in survey.image_folders()
    )


def _challenge_classes(survey: Survey, masks: MaskEvidence) -> MaskReading | None:
    """The challenge's names, if those that the sampled masks would then have are in their XML files."""
    agree = []
    for name, mask in decoded(masks.sampled):
        above, _, inner = f"/{name}".rpartition(f"/{VOC_MASKS}")
        path = f"{above}/Annotations/{names.stem(inner.partition('/')[2])}.xml".lstrip("/")
        [located] = locate.first_found([[survey.tree.path(path)]])
        values = set(distinct_values(mask.values)) - {0, 255}
        for xml in read_small_files([TreeFile(path, located)] if located and values else []):
            with contextlib.suppress(BadAnnotation):
                rows = (
                    _rows(load_xml(xml, survey.request.encoding, path), path)
                    if isinstance(xml, bytes)
                    else []
                )
                boxed = {row.name for row in rows}
                agree.append(values <= {at for at, each in enumerate(_CHALLENGE_CLASSES) if each in boxed})
    return MaskReading.of_values(dict(enumerate(_CHALLENGE_CLASSES))) if agree and all(agree) else None


def _rows(root: Element, name: str) -> list[ObjectRow]:
    """Raises `BadAnnotation`."""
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
    return rows


def _row(element: Element) -> ObjectRow:
    class_name = _only(element, "name").text or ""
    if not class_name.strip():
        raise ValueError("the object's <name> is empty")
    polygons = [_points(polygon) for polygon in element.findall("polygon")]
    box = None if polygons and element.find("bndbox") is None else _only(element, "bndbox")
    return ObjectRow(
        name=class_name,
        box_xyxy=None if box is None else [_number(_only(box, corner)) for corner in _CORNERS],
        mask=polygons,
        fields=_fields(element, left_out=_NO_FIELDS),
        line=line_of(element),
    )


def _with_rotation(row: ObjectRow, element: Element) -> ObjectRow:
    """CVAT writes a turned box as it was before the turn."""
    degrees = element.findtext("attributes/attribute[name='rotation']/value", "").strip()
    if not row.box_xyxy or degrees in ("", "0", "0.0"):
        return row
    return row._replace(corners=turned_corners(row.box_xyxy, degrees))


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
