"""The report as one HTML page with no link outwards. Its size is bounded for any dataset."""

import base64
import hashlib
import io
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

import jinja2
import numpy as np
from PIL import Image

from shardwright.dataset.exclusions import Exclusion, quoted
from shardwright.inspect import charts
from shardwright.inspect.catalog import Catalog, CatalogItem
from shardwright.inspect.copies import Group
from shardwright.inspect.findings import findings
from shardwright.inspect.measurements import Measurements
from shardwright.inspect.overlay import map_pictures
from shardwright.inspect.parallel import OnProgress, quiet
from shardwright.text import plain

_GROUPS = 60  # Of each kind.
_MEMBERS = 4  # Of each group.
_ODD_IMAGES = 24
_ANNOTATED_IMAGES = 12
_DOUBTS = 100
_NEIGHBOURS = 4  # Of each doubt.
_CLASSES = 2000
_CLASS_TILES = 2000
_EVIDENCE_BYTES = 2_000_000  # Of thumbnails, before Base64 adds a third.
_GALLERY_BYTES = 3_000_000
_REVIEW_BYTES = 2_000_000
_LONGEST_TEXT = 160


class Card(NamedTuple):
    """One group of copies."""

    shown: list[int]
    size: int
    exact: bool


class ClassRow(NamedTuple):
    number: int
    name: str
    counts: list[int]  # By split.
    examples: list[int]


def render(measured: Measurements, progress: OnProgress = quiet) -> str:
    catalog, copies = measured.catalog, measured.copies
    progress("drawing the page", 0, 0)
    cards = {
        "leaks": _cards(copies.leaks, catalog, lambda item: item.split),
        "label_conflicts": _cards(copies.label_conflicts, catalog, lambda item: item.caption),
        "duplicates": _cards(copies.duplicates, catalog, lambda item: item.caption),
    }
    odd = {"blank": copies.blank, "tiny": measured.tiny, "locations": measured.located}
    odd["outliers"] = list(measured.embeddings.outliers)
    look_alikes = measured.embeddings.look_alikes[:_ODD_IMAGES]
    if measured.objects:
        odd |= {kind: list(counts) for kind, counts in measured.objects.odd_boxes.items()}
        odd["empty_images"] = measured.objects.empty
    if measured.masks:
        odd["empty_masks"] = measured.masks.unmasked
    annotated = _annotated_examples(catalog)
    evidence = [number for of_kind in cards.values() for card in of_kind for number in card.shown]
    evidence += [number for numbers in odd.values() for number in numbers[:_ODD_IMAGES]]
    evidence += annotated
    evidence += [number for pair in look_alikes for number in pair.samples]
    classes = _class_rows(measured)
    all_unlabelled = _unlabelled(catalog)
    unlabelled = all_unlabelled[:_ODD_IMAGES].tolist()
    gallery = [*unlabelled, *(number for row in classes for number in row.examples)]
    return _template().render(
        measured=measured,
        catalog=catalog,
        manifest=catalog.manifest,
        splits={name: len(span) for name, span in catalog.spans().items()},
        findings=findings(measured),
        cards=cards,
        odd=odd,
        odd_shown=_ODD_IMAGES,
        classes=classes,
        profile=charts.class_profile(measured.class_counts),
        unlabelled=unlabelled,
        num_unlabelled=len(all_unlabelled),
        annotated=annotated,
        annotation_charts=charts.annotation_counts(measured),
        feature_charts=charts.feature_measures(catalog),
        image_sizes=charts.image_sizes(catalog),
        shards=charts.shard_sizes(catalog),
        large=_thumbnails(catalog, evidence, 256, _EVIDENCE_BYTES),
        small=_thumbnails(catalog, gallery, 144 if len(gallery) <= 500 else 80, _GALLERY_BYTES),
        look_alikes=look_alikes,
        **_review(measured),
    )


def _review(measured: Measurements) -> dict[str, Any]:
    """What `review.html` needs. The page allows no script but the one with this hash."""
    catalog = measured.catalog
    doubts = [
        doubt._replace(neighbours=doubt.neighbours[:_NEIGHBOURS])
        for doubt in measured.embeddings.doubts[:_DOUBTS]
    ]
    shown = [number for doubt in doubts for number in (doubt.sample, *doubt.neighbours)]
    items = [catalog[doubt.sample] for doubt in doubts]
    script = resources.files("shardwright.inspect").joinpath("templates/review.js").read_text("utf-8")
    return {
        "doubts": doubts,
        "labels": catalog.column("label"),
        "reviewed": _thumbnails(catalog, shown, 256, _REVIEW_BYTES),
        "review_data": {
            "samples": [Exclusion(item.split, item.id).line() for item in items],
            "classes": [
                {"shown": _visible(name), "written": quoted(name)} for name in catalog.manifest.classes
            ],
        },
        "script": script,
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }


def _cards(groups: list[Group], catalog: Catalog, contrast: Callable[[CatalogItem], object]) -> list[Card]:
    """A few of each group. Those that differ in `contrast` come first, since that is the finding."""
    hashes = catalog.column("sha256")
    cards = []
    for group in groups[:_GROUPS]:
        first_of_each: dict[object, int] = {}
        for number in group:
            first_of_each.setdefault(contrast(catalog[number]), number)
            if len(first_of_each) == _MEMBERS:
                break
        shown = list(dict.fromkeys([*first_of_each.values(), *group[:_MEMBERS]]))[:_MEMBERS]
        is_exact = len(np.unique(hashes[group])) == 1
        cards.append(Card(sorted(shown), len(group), is_exact))
    return cards


def _class_rows(measured: Measurements) -> list[ClassRow]:
    """Classes from the largest to the smallest. Of too many, both ends are kept."""
    totals = measured.class_counts.sum(1)
    order = np.argsort(-totals, kind="stable").tolist()
    if len(order) > _CLASSES:
        order = order[: _CLASSES // 2] + order[-_CLASSES // 2 :]
    most_examples = min(8, _CLASS_TILES // max(1, len(order)))
    members = measured.catalog.class_members
    samples_by_class = members.samples[np.argsort(members.classes, kind="stable")]
    starts = np.cumsum(totals) - totals
    names = measured.catalog.manifest.classes
    rows = []
    for number in order:
        start = starts[number]
        examples = samples_by_class[start : start + min(most_examples, totals[number])]
        rows.append(
            ClassRow(number, names[number], measured.class_counts[number].tolist(), examples.tolist())
        )
    return rows


def _annotated_examples(catalog: Catalog) -> list[int]:
    """Samples to show boxes and masks on, taken evenly from those that have a class."""
    if not catalog.manifest.schema.spatial:
        return []
    numbers = np.unique(catalog.class_members.samples)
    picks = np.linspace(0, len(numbers) - 1, min(_ANNOTATED_IMAGES, len(numbers))).round().astype(int)
    return list(numbers[picks].tolist())


def _unlabelled(catalog: Catalog) -> np.ndarray:
    """The samples that have no class and, where there are no classes, no other value to predict."""
    schema = catalog.manifest.schema
    is_labelled = np.zeros(len(catalog), bool)
    is_labelled[catalog.class_members.samples] = True
    for feature in () if schema.class_feature else schema.indexed_features:
        is_labelled |= [value is not None for value in catalog.values(feature)]
    return np.flatnonzero(~is_labelled)


def _thumbnails(catalog: Catalog, numbers: list[int], side: int, budget: int) -> dict[int, str]:
    """Data URLs by sample. Each is made smaller until it fits its share of the budget."""

    def data_url(image: Image.Image) -> str:
        while len(encoded := _webp(image)) > budget / len(numbers) and max(image.size) > 16:
            image.thumbnail((max(image.size) * 3 // 4,) * 2)
        return "data:image/webp;base64," + base64.b64encode(encoded).decode()

    enlarge = bool(catalog.manifest.schema.spatial)  # Or lines and names would be larger than a tiny image.
    distinct = sorted(set(numbers))
    items = (catalog[number] for number in distinct)
    return dict(zip(distinct, map_pictures(data_url, items, catalog.folder, catalog.manifest, side, enlarge)))


def _webp(image: Image.Image) -> bytes:
    file = io.BytesIO()
    image.save(file, "WEBP", quality=70, method=2)  # A JPEG's tables alone would be half of a small tile.
    return file.getvalue()


def _visible(text: str) -> str:
    """A user's text with control characters spelled out, and cut in the middle if it is very long."""
    text = plain(text)
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]}…{text[-half:]}"


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shardwright.inspect"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(visible=_visible, n="{:,}".format)
    return environment.get_template("report.html")
