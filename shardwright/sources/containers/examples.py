"""One `tf.train.Example` as a sample: its image in place, and its other features as fields or companions."""

import base64
import math
import re
import zlib
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, cast

from shardwright.dataset.sample import RawLayout
from shardwright.errors import BadRow, DataError
from shardwright.outputs.wire import example
from shardwright.outputs.wire.example import ExampleValues
from shardwright.sources.fields.roles import Roles
from shardwright.sources.fields.rows import Row, read_row
from shardwright.sources.files import names
from shardwright.sources.parse import strict_json
from shardwright.sources.parse.classes import class_name
from shardwright.sources.request import Request

_LONGEST_STEM = 25


class Content(Enum):
    PLAIN = auto()  # Text or numbers.
    IMAGE = auto()
    LABEL = auto()
    BINARY = auto()
    BOOL = auto()


class FeatureSpec(NamedTuple):
    """What a dataset's metadata says about a feature."""

    content: Content = Content.PLAIN
    shape: tuple[int, ...] | None = None  # () for a scalar, with -1 for any length. None if unknown.
    classes: tuple[str, ...] | None = None
    is_box: bool = False  # TFDS's `BBoxFeature`: top, left, bottom and right, as fractions.

    @property
    def holds_bytes(self) -> bool:
        return self.content in (Content.IMAGE, Content.BINARY)


_UNKNOWN = FeatureSpec()


class DecodedRecord(NamedTuple):
    row: Row
    image: bytes
    companions: dict[str, bytes]  # By extension.
    raw: RawLayout | None = None


def parse(data: bytes) -> ExampleValues:
    try:
        return example.parse(data)
    except DataError:
        raise BadRow("is not a tf.train.Example") from None


def is_image(values: Sequence[Any]) -> bool:
    return _is_one_bytes(values) and names.sniff(values[0][:16]) is not None


def decode(
    data: bytes, roles: Roles, specs: dict[str, FeatureSpec], request: Request, where: str
) -> DecodedRecord:
    """Raises BadRow."""
    features = parse(data)
    image = _image_in(features.get(roles.image or "", []))
    record: dict[str, Any] = {name: [] for name in roles.objects}
    files = []
    for name, values in features.items():
        spec = specs.get(name, _UNKNOWN)
        if not roles.uses(name) and _is_file(values, spec):
            content = cast(bytes, values[0])
            files.append((companion_extension(name, names.sniff(content[:16])), content))
        elif name == roles.label and request.multi_hot_width:
            record[name] = values
        elif name != roles.image and (values or not roles.uses(name)):
            record[name] = _as_json(values, spec)
    if roles.label and record.get(roles.label) == -1:
        del record[roles.label]
    row = read_row(record, roles, request, where, specs.get(roles.label or "", _UNKNOWN).classes)
    return DecodedRecord(row, image, dict(sorted(files)), _raw_layout(image, record))


def plain_fields(features: ExampleValues, specs: dict[str, FeatureSpec] | None = None) -> dict[str, Any]:
    """Each feature as a number, a text or a list of them, in the order of their names."""
    return {name: _as_json(features[name], (specs or {}).get(name, _UNKNOWN)) for name in sorted(features)}


def _is_one_bytes(values: Sequence[Any]) -> bool:
    return len(values) == 1 and isinstance(values[0], bytes)


def _image_in(values: Sequence[Any]) -> bytes:
    if not values:
        raise BadRow("has no image")
    if not _is_one_bytes(values):
        raise BadRow(f"has {len(values)} values as its image, and not one of bytes")
    return values[0]


def _is_file(values: Sequence[Any], spec: FeatureSpec) -> bool:
    if not _is_one_bytes(values):
        return False
    return not spec.shape if spec.holds_bytes else not _is_text(values[0])


def _is_text(value: bytes) -> bool:
    try:
        return "\0" not in value.decode()
    except UnicodeDecodeError:
        return False


def companion_extension(name: str, file_type: str | None) -> str:
    """The extension of the companion that a feature or a column becomes, such as `mask.png`."""
    stem = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if not 0 < len(stem) <= _LONGEST_STEM:
        stem = f"{stem[-16:].strip('_')}_{zlib.crc32(name.encode()):08x}".lstrip("_")
    return f"{stem}.{file_type if re.fullmatch('[a-z0-9]{1,4}', file_type or '') else 'bin'}"


def _as_json(values: Sequence[Any], spec: FeatureSpec) -> Any:
    """A feature's values, nested as its shape says."""
    items = _json_items(values, spec)
    if not spec.shape:
        return items[0] if len(items) == 1 else items
    inner = spec.shape[1:]
    if inner and min(inner) > 0 and len(items) % math.prod(inner) == 0:
        for size in reversed(inner):
            items = [items[start : start + size] for start in range(0, len(items), size)]
    return items


def _json_items(values: Sequence[Any], spec: FeatureSpec) -> list[Any]:
    """Class indexes become names, and binary values Base64."""
    first = values[0] if values else None
    if isinstance(first, bytes):
        if spec.holds_bytes or (len(values) > 1 and not all(map(_is_text, values))):
            return [base64.b64encode(value).decode() for value in values]
        return [value.decode("utf-8", "backslashreplace") for value in values]
    if isinstance(first, float):
        return [strict_json.finite(value) for value in values]
    if spec.content is Content.LABEL:
        return [class_name(value, spec.classes) for value in values]
    if spec.content is Content.BOOL:
        return [bool(value) for value in values]
    return list(values)


def _raw_layout(image: bytes, meta: dict[str, Any]) -> RawLayout | None:
    """Bare pixels, as TensorFlow's tutorials store them beside `height` and `width`."""
    height = meta.get("height", meta.get("image/height"))
    width = meta.get("width", meta.get("image/width"))
    if not (isinstance(height, int) and isinstance(width, int) and height > 0 and width > 0):
        return None
    channels, rest = divmod(len(image), height * width)
    if rest or not 1 <= channels <= 4 or is_image([image]):
        return None
    for name in ("depth", "channels", "image/channels"):
        # Grey float32 has the size of 8-bit RGBA.
        if isinstance(meta.get(name), int) and meta[name] != channels:
            raise BadRow(f"has {channels} bytes a pixel and {name} {meta[name]}: bare pixels must be 8-bit")
    return RawLayout(height, width, channels)
