"""The lists of classes that tools save beside their masks. Each parser gives None for another form."""

import csv
import posixpath
import re
from collections.abc import Callable

from shardwright.errors import BadRow, DataError
from shardwright.features.spatial.mask_classes import IGNORE, MaskReading, parse_mask_classes
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.classes import distinct

_USUAL_NAME = re.compile(
    r"_?(classes|class_?names|class_dict|class_id_to_name|id2label|labels|label_?map|label_colou?rs"
    r"|codes|meta)"
    r"\.(txt|csv|json)",
    re.IGNORECASE,
)
_NAME = r"(?P<name>\S.*?)"
_RGB = r"(?P<red>[0-9]{1,3})[\s,]+(?P<green>[0-9]{1,3})[\s,]+(?P<blue>[0-9]{1,3})"
_COLOUR_LINES = [
    re.compile(rf"{_NAME}:{_RGB}(:.*)?"),  # CVAT's labelmap.txt.
    re.compile(rf"{_NAME}\s*,\s*{_RGB}"),  # CamVid's class_dict.csv.
    re.compile(rf"{_RGB}\s+{_NAME}"),  # CamVid's label_colors.txt.
]
_HEADER = re.compile(r"#(?![0-9a-f]{6}\b).*|name\s*,\s*r\b.*|pixel value\s*,.*|__ignore__", re.IGNORECASE)
_VALUE = re.compile(r"[0-9]{1,4}")
_NO_CLASS = re.compile(r"_*(void|ignored?|unlabell?ed|ambiguous|border)\b.*|__ignore__", re.IGNORECASE)
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")


def may_list_mask_classes(path: str) -> bool:
    return _USUAL_NAME.fullmatch(posixpath.basename(path)) is not None


def parse_saved_list(content: str) -> MaskReading | None:
    """A list that gives each class's value or colour."""
    parsers: list[Callable[[str], MaskReading | None]] = [_from_json, _from_colour_lines, _from_value_lines]
    reading = next(filter(None, (parse(content) for parse in parsers)), None)
    if not reading or not all(_is_a_name(name) for _, name in reading.names):
        return None
    if not reading.by_colour and _NO_CLASS.fullmatch(dict(reading.names).get(255, "")):
        return MaskReading.of_values(dict(reading.names) | {255: IGNORE})
    return reading


def parse_bare_names(content: str) -> MaskReading | None:
    """A name on each line, taken to be in the order of the values."""
    lines = _lines(content)
    if not lines or any(re.search(r"[,;:\t{\[]|\.\w{3,4}\b", line) for line in lines):
        return None
    return MaskReading.of_values(dict(enumerate(distinct(lines))))


def _is_a_name(name: str) -> bool:
    return len(name.splitlines()) == 1


def _lines(content: str) -> list[str]:
    lines = (line.strip() for line in content.splitlines())
    return [line for line in lines if line and len(line) < 1000 and not _HEADER.fullmatch(line)]


def _from_json(content: str) -> MaskReading | None:
    """`{"0": "road"}`, or Supervisely's `{"classes": [{"title": "road", "color": "#804080"}]}`."""
    try:
        fields = strict_json.loads(content)
    except BadRow:
        return None
    if not isinstance(fields, dict) or not fields:
        return None
    if all(_VALUE.fullmatch(key) and isinstance(name, str) for key, name in fields.items()):
        return MaskReading.of_values({int(key): fields[key] for key in sorted(fields, key=int)})
    entries = fields.get("classes")
    if not isinstance(entries, list) or not entries:
        return None
    names = {}
    for entry in entries:
        if not isinstance(entry, dict) or not _HEX_COLOUR.fullmatch(str(entry.get("color"))):
            return None
        names[int(entry["color"][1:], 16)] = str(entry.get("title", ""))
    return MaskReading.of_colours(names)


def _from_colour_lines(content: str) -> MaskReading | None:
    lines = _lines(content)
    for form in _COLOUR_LINES:
        found = [match for line in lines if (match := form.fullmatch(line))]
        if lines and len(found) == len(lines):
            names = {_colour_of(match): match["name"].strip('"') for match in found}
            return MaskReading.of_colours(names) if len(names) == len(lines) else None
    return None


def _colour_of(match: re.Match[str]) -> int:
    return int(match["red"]) << 16 | int(match["green"]) << 8 | int(match["blue"])


def _from_value_lines(content: str) -> MaskReading | None:
    """As for `--mask-classes`. Roboflow's `_classes.csv` has such lines under a header."""
    rows = csv.reader(_lines(content), skipinitialspace=True)
    try:
        return parse_mask_classes("\n".join(",".join(row) for row in rows), "")
    except (DataError, csv.Error):
        return None
