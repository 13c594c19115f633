"""`pairs`: further images of a sample, such as its depth map. Each name is a column, and a field.

A sample's value is a tuple of `Partner`s, sorted by name.
"""

import hashlib
import itertools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from shardwright.errors import BadAnnotation, BadRow, DataError
from shardwright.features.column import Column, ColumnType, Values
from shardwright.features.spatial import partners
from shardwright.features.spatial.base import Canvas, PictureFeature, PictureFile, PreparedPicture
from shardwright.features.spatial.frames import DrawnOn, ImageFacts, size_text
from shardwright.features.spatial.further_images import ASSUMED_STORED
from shardwright.features.spatial.partners import PartnerPixels
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.geometry import SizeWH, View
from shardwright.images.recipe import BadImage
from shardwright.images.strip import stripped
from shardwright.storage import Blob

_ROOM_FOR_A_FILE = 1200
_FIELD_SHAPES = {1: (None, None), 3: (None, None, 3)}


class PairForm(NamedTuple):
    """What all the partners of one name share."""

    name: str
    encoding: str  # "jpeg" or "png".
    channels: int  # 1 or 3.
    dtype: str  # "uint8" or "uint16".
    scale: Fraction  # Of their sides to their images'.

    def __str__(self) -> str:
        colours = "grey" if self.channels == 1 else "RGB"
        return f"{colours} {self.encoding.upper()} of {self.dtype}, at {self.scale} times the image's size"


class Partner(NamedTuple):
    form: PairForm
    file: Blob | bytes
    declared_in: str = ""
    drawn_on: DrawnOn | None = None  # Once it is prepared: the frame that its size proved, if any.
    content_hash: str = ""  # Of a file that is fit to be stored.

    @property
    def name(self) -> str:
        return self.form.name


class IndexedPartner(NamedTuple):
    name: str
    content_hash: str


@dataclass(frozen=True)
class Pairs(PictureFeature):
    name = "pairs"
    rank = 65
    noun = "partner"
    stand_in_warning = ""
    has_one_right_value = False

    forms: tuple[PairForm, ...]  # Sorted by name.

    @staticmethod
    def parse(raw: Iterable[Partner], where: str = "") -> tuple[Partner, ...]:
        return tuple(sorted(raw, key=lambda partner: partner.name))

    @staticmethod
    def files_of(value: Sequence[Partner], image: ImageFacts, source: str) -> list[PictureFile]:
        return [
            PictureFile(one.file, one.declared_in or f"{one.name} of {source}", (one.form, one.drawn_on), one)
            for one in value
        ]

    @staticmethod
    def read(data: bytes, value: Partner, warnings: Counter[str]) -> PartnerPixels:
        pixels = partners.read_partner(data)
        if pixels.values.dtype != value.form.dtype:
            raise BadImage(f"its pixels are {pixels.values.dtype}, and the others' are {value.form.dtype}")
        return partners.with_channels(pixels, value.form.channels)

    @staticmethod
    def prepare(
        pixels: PartnerPixels, value: Partner, image: ImageFacts, warnings: Counter[str]
    ) -> tuple[bytes, Values]:
        form = value.form
        fitting = _fitting_frames(pixels, value, image)
        frame = fitting[0] if len(fitting) == 1 else image.annotations_on or value.drawn_on
        if frame is None:
            warnings[f"paired images {ASSUMED_STORED}"] += 1
        if frame == "upright":
            view = partners.partner_view(image.upright_view, image.upright_wh, pixels.size_wh, form.scale)
        else:
            view = partners.partner_view(image.view, image.stored_wh, pixels.size_wh, form.scale)
        if pixels.plain_file and pixels.format == form.encoding and view.shows_unchanged(pixels.size_wh):
            data = stripped(pixels.plain_file, form.encoding)
        else:
            data = partners.encode_partner(partners.partner_in_view(pixels.values, view), form.encoding)
        is_proof = (
            image.is_turned and len(fitting) == 1 and not (pixels.has_orientation or value.content_hash)
        )
        return data, {"content_hash": _hash_of(data), "drawn_on": frame if is_proof else None}

    @staticmethod
    def prepared(pictures: Sequence[PreparedPicture]) -> tuple[Partner, ...]:
        return tuple(Partner(value.form, file, **facts) for value, file, facts in pictures)

    @staticmethod
    def stand_in(size_wh: SizeWH) -> Any:
        raise BadAnnotation("no pairs, though other samples have them")

    @staticmethod
    def is_stand_in(value: Sequence[Partner]) -> bool:
        return False

    @staticmethod
    def spooled(value: Sequence[Partner], spool: AnnotationSpool) -> tuple[Partner, ...]:
        return tuple(
            one._replace(file=spool.add(one.file)._replace(stamp=one.content_hash))
            if isinstance(one.file, bytes)
            else one
            for one in value
        )

    @staticmethod
    def traits(value: Sequence[Partner]) -> Iterable[PairForm]:
        return (partner.form for partner in value)

    @staticmethod
    def blobs(value: Sequence[Partner]) -> list[Blob]:
        return [partner.file for partner in value if isinstance(partner.file, Blob)]

    @staticmethod
    def is_intact(value: Sequence[Partner], contents: Sequence[bytes]) -> bool:
        expected = [partner.content_hash for partner in value if isinstance(partner.file, Blob)]
        return expected == list(map(_hash_of, contents))

    @classmethod
    def size_bound(cls, value: Sequence[Partner]) -> int:
        lengths = (one.file.length if isinstance(one.file, Blob) else len(one.file) for one in value)
        return sum(_ROOM_FOR_A_FILE + length for length in lengths)

    @staticmethod
    def caption(value: Sequence[Partner | IndexedPartner]) -> str:
        return "with " + ", ".join(partner.name for partner in value)

    @classmethod
    def for_dataset(
        cls,
        tallied: Collection[Any],
        given_classes: Sequence[str] | None,
        traits: Collection[PairForm],
        settings: Mapping[str, Any],
    ) -> Self:
        forms = tuple(sorted(traits))
        for one, other in itertools.pairwise(forms):
            if one.name == other.name:
                raise DataError(
                    f"the pair {one.name!r} is {one} in one SOURCE, and {other} in another. "
                    "Build each by itself."
                )
        return cls(forms)

    @classmethod
    def from_json(cls, settings: dict[str, Any]) -> Self:
        forms = (
            PairForm(name, form["encoding"], form["channels"], form["dtype"], Fraction(form["scale"]))
            for name, form in sorted(settings.items())
        )
        return cls(tuple(forms))

    def to_json(self) -> dict[str, Any]:
        return {
            name: {"encoding": encoding, "channels": channels, "dtype": dtype, "scale": str(scale)}
            for name, encoding, channels, dtype, scale in self.forms
        }

    def columns(self) -> list[Column]:
        return self._columns

    @cached_property
    def _columns(self) -> list[Column]:
        return [
            Column(
                name,
                ColumnType.IMAGE,
                (None, None, channels),
                extension=f"{name}.{'jpg' if encoding == 'jpeg' else 'png'}",
                dtype=dtype,
            )
            for name, encoding, channels, dtype, _ in self.forms
        ]

    def encode(self, value: Sequence[Partner] | None, contents: Sequence[bytes]) -> Values:
        of_blobs = iter(contents)
        files = {one.name: next(of_blobs) if isinstance(one.file, Blob) else one.file for one in value or ()}
        for name in self.field_names():
            if name not in files:
                raise BadRow(f"has no pair {name!r}, though others have one. Build each SOURCE by itself.")
        return files

    def decode(self, stored: Values) -> tuple[Partner, ...]:
        return tuple(
            Partner(form, stored[form.name], content_hash=_hash_of(stored[form.name])) for form in self.forms
        )

    def to_index(self, value: Sequence[Partner] | None, stored: Values) -> Values:
        return {f"{self.name}/{partner.name}": partner.content_hash for partner in value or ()}

    def from_index(self, indexed: Values) -> tuple[IndexedPartner, ...]:
        return tuple(IndexedPartner(name, indexed[f"{self.name}/{name}"]) for name in self.field_names())

    def to_fields(self, stored: Values) -> dict[str, Any]:
        return {name: self._array(stored, name).copy() for name in self.field_names()}

    def field_columns(self) -> list[Column]:
        return [
            Column(name, ColumnType.IMAGE, _FIELD_SHAPES[channels], dtype=dtype, scale=scale)
            for name, _, channels, dtype, scale in self.forms
        ]

    def field_names(self) -> list[str]:
        return [form.name for form in self.forms]

    def fields_in_view(self, stored: Values, size_wh: SizeWH, view: View, with_further: bool) -> Values:
        return {form.name: _moved(self._array(stored, form.name), form, size_wh, view) for form in self.forms}

    def moved_fields(self, sample: Mapping[str, Any], view: View) -> Values:
        present = (form for form in self.forms if form.name in sample)
        return {form.name: _moved(np.asarray(sample[form.name]), form, None, view) for form in present}

    def draw(self, stored: Values, canvas: Canvas) -> None:
        for name in self.field_names():
            canvas.beside(self._array(stored, name), name)

    def _array(self, stored: Values, name: str) -> np.ndarray:
        data, listed_hash = stored[name] or b"", stored.get(f"{self.name}/{name}")
        if listed_hash and listed_hash != _hash_of(data):
            raise ValueError(f"has a damaged {name}")
        try:
            return partners.read_partner(data).values
        except BadImage as error:
            raise ValueError(f"has a {name} that does not decode ({error})") from error


def _hash_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def _moved(values: np.ndarray, form: PairForm, image_wh: SizeWH | None, view: View) -> np.ndarray:
    height, width = values.shape[:2]
    return partners.partner_in_view(
        values, partners.partner_view(view, image_wh, (width, height), form.scale)
    )


def _fitting_frames(pixels: PartnerPixels, partner: Partner, image: ImageFacts) -> list[DrawnOn]:
    """Those of the image that the partner may lie on. Raises `BadImage` if there is none."""
    sizes: dict[DrawnOn, SizeWH] = {"upright": image.upright_wh}
    if image.is_turned and not pixels.has_orientation:
        sizes["stored"] = image.stored_wh
    scale = partner.form.scale
    fitting = [frame for frame, size in sizes.items() if partners.has_scale(pixels.size_wh, size, scale)]
    if not fitting:
        others = "" if scale == 1 else f", where the others are {scale} times their images' size"
        raise BadImage(
            f"it is {size_text(pixels.size_wh)}, and its image is {size_text(image.upright_wh)}{others}"
        )
    return fitting
