"""What flows through a build: samples, rejects and notes. None of them holds an image's bytes."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Any, NamedTuple

from shardwright.features import Feature
from shardwright.features.companions import Companion, Companions
from shardwright.features.label import Label
from shardwright.features.meta import Meta
from shardwright.geometry import View
from shardwright.images.cuts import Cut
from shardwright.storage import Blob

_ITEM_NUMBERS = re.compile(r"(#[0-9]+)+$")


class RawLayout(NamedTuple):
    """How bare 8-bit pixels are laid out."""

    height: int
    width: int
    channels: int  # With 2 or 4, the last is alpha.
    planar: bool = False  # A whole channel comes at a time, and not a whole pixel.


class Annotation(NamedTuple):
    """A sample's value for a feature that has no field of its own in `Sample`."""

    feature: type[Feature]
    value: Any


class ImageOrigin(NamedTuple):
    """Where an image comes from that is itself made of another, as one in a built dataset is."""

    size_wh: tuple[int, int]  # Of the first source's image, upright.
    to_source: bytes  # From this image's pixels: see `features.spatial.to_source`.


class Parent(NamedTuple):
    """The source's sample of which steps made this one."""

    id: str
    window: View | None = None  # From its upright image to the pixels that the steps gave, if not all of it.
    pixels_hash: bytes = b""  # Of that image, where there is a window.
    file_hash: bytes = b""  # Of its bytes in the source. Steps may treat two copies differently.


def item_id(taken_id: str, number: int) -> str:
    """That of one of the several items that a step gave."""
    return f"{taken_id}#{number}"


def parent_id(sample_id: str) -> str:
    """The reverse of any number of `item_id`."""
    return _ITEM_NUMBERS.sub("", sample_id)


class Sample(NamedTuple):
    """One image and what is known about it. Change one with `_replace`.

    `id`, `split`, `label`, `source`, `meta`, the hash and the four sizes are public; the rest may change.
    """

    id: str
    split: str
    label: str | None  # The class's name.
    source: str  # The image's name for people: relative to SOURCE, so the same wherever SOURCE lies.

    image: Blob
    lossless: bool = False  # What `--format auto` goes by.
    raw: RawLayout | None = None  # For an image that is not encoded.

    meta: str = ""  # Further fields, as the text of a JSON object; "" for none.
    companions: tuple[Companion, ...] = ()
    annotations: tuple[Annotation, ...] = ()
    declared_in: str = ""  # The sidecar or table row, for messages. It never reaches the output.
    row_number: int = 0  # In its table. The rows of one image are gathered in this order.
    origin: ImageOrigin | None = None  # PrepareImages carries it into the original size and `to_source`.
    parent: Parent | None = None  # None where that is the sample itself, with all of its image.

    # Set by PrepareImages.
    sha256: bytes = b""
    crc32c: int | None = None  # It shows, at a tenth of the hash's cost, that the bytes are still the same.
    width: int = 0
    height: int = 0
    original_width: int = 0
    original_height: int = 0
    to_source: bytes = b""  # From the prepared image's pixels.
    orientation: int = 1  # EXIF's, by which the source's image was turned.
    pack: str = ""  # The pack in the cache that lists this image.
    cuts: tuple[Cut, ...] = ()  # The personal metadata in `image`. The hash is of the bytes without it.

    before: "Sample | None" = None  # While a user's transforms have it: as it was given to them.

    @property
    def window(self) -> View | None:
        return self.parent.window if self.parent else None

    def features(self) -> dict[type[Feature], Any]:
        """The value of each feature that this sample has."""
        values: dict[type[Feature], Any] = dict(self.annotations)
        if self.label is not None:
            values[Label] = self.label
        if self.meta:
            values[Meta] = self.meta
        if self.companions:
            values[Companions] = self.companions
        return values

    def with_values(self, changed: Mapping[type[Feature], Any]) -> "Sample":
        """With other values for its label or for annotations that it has. None takes one away."""
        pairs = ((feature, changed.get(feature, value)) for feature, value in self.annotations)
        annotations = tuple(Annotation(feature, value) for feature, value in pairs if value is not None)
        return self._replace(label=changed.get(Label, self.label), annotations=annotations)


class Reject(NamedTuple):
    """A bad sample: one line of `rejected.jsonl`. Neither field may depend on where SOURCE lies."""

    source: str
    reason: str


class NoteKind(StrEnum):
    WARNING = "warning"  # The text is a sentence. It is shown once.
    COUNTED_WARNING = "counted warning"  # The text follows the count: "images are dark".
    UNUSED = "unused"  # A file that is no part of any sample. The text is its extension.
    OUTSIDE = "outside"  # A file that was read from outside SOURCE.
    LEFT_OUT = "left out"  # A sample that the user did not want. The text is the flag that says so.
    FIELD = "field"  # The text is the name of a source's field, and the role is what it served as.


class Note(NamedTuple):
    """Something for the summary, which never decides a byte of the dataset.

    Equal notes are counted, so `text` must not differ from file to file.
    """

    kind: NoteKind
    text: str = ""
    role: str = ""


def warning(text: str) -> Note:
    return Note(NoteKind.WARNING, text)
