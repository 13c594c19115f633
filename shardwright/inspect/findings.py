"""What in a dataset's measurements deserves attention, worst first, each with what to do about it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardwright.dataset import layout
from shardwright.inspect.measurements import Measurements
from shardwright.text import plural

_EXCLUDE_COPIES = (
    "`report --exclude-list FILE` chooses one copy of each, and `build --exclude FILE` leaves the rest out."
)
_MEND = "Mend the annotations, and build a new version."
_DROP = "Mend the annotations, or drop the smallest with `build --min-box`."
_ODD_BOXES = {
    "repeated_boxes": (
        "box repeats another",
        "boxes repeat another",
        "Each lies on another box of its class. Finding the object once is then scored as a miss.",
        _MEND,
    ),
    "conflicting_boxes": (
        "box has two classes",
        "boxes have two classes",
        "Each lies on a box of another class. Unless classes are meant to overlap, one of the two is wrong.",
        _MEND,
    ),
    "slivers": (
        "box is a sliver",
        "boxes are slivers",
        "Such a box is often a slip, or a crop's remnant.",
        _DROP,
    ),
    "tiny_boxes": (
        "box is a pixel or two",
        "boxes are a pixel or two",
        "Such a box is often a stray click, and no model can learn from it.",
        _DROP,
    ),
}
_IMBALANCE = 10  # Largest class over smallest.


class Finding(NamedTuple):
    kind: str  # For programs, so it never changes.
    serious: bool  # It makes a measured accuracy wrong, or teaches the model something false.
    title: str
    detail: str
    advice: str


def findings(measured: Measurements) -> list[Finding]:
    found = [
        *_leaks(measured),
        *_copies(measured),
        *_embeddings(measured),
        *_classes(measured),
        *_annotations(measured),
        *_images(measured),
    ]
    return sorted(found, key=lambda finding: not finding.serious)


def _leaks(measured: Measurements) -> Iterator[Finding]:
    if not (groups := measured.copies.leaks):
        return
    spans, splits = measured.catalog.spans(), measured.catalog.split_numbers()
    leaked = Counter(splits[np.concatenate(groups)].tolist())
    shares = [
        f"{leaked[i]:,} of {len(span):,} in {name} ({_percent(leaked[i] / len(span))})"
        for i, (name, span) in enumerate(spans.items())
        if leaked[i]
    ]
    yield Finding(
        "leaks",
        True,
        f"{plural(len(groups), 'picture leaks', 'pictures leak')} between splits",
        f"Samples with a copy in another split: {', '.join(shares)}. That inflates scores.",
        f"{_EXCLUDE_COPIES} If --splits made the splits, --group-by keeps related images together.",
    )


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _copies(measured: Measurements) -> Iterator[Finding]:
    if groups := measured.copies.label_conflicts:
        yield Finding(
            "label_conflicts",
            True,
            f"{plural(len(groups), 'picture has', 'pictures have')} conflicting labels",
            "Copies of one picture are in different classes, so no model can get them all right.",
            "Choose the right label for each picture, and list the other copies for `build --exclude`.",
        )
    if groups := measured.copies.duplicates:
        spare = sum(len(group) - 1 for group in groups)
        yield Finding(
            "duplicates",
            False,
            f"{plural(len(groups), 'picture is', 'pictures are')} repeated within a split",
            f"{plural(spare, 'spare copy adds', 'spare copies add')} weight in training and in scores.",
            f"That is harmless if they are meant. {_EXCLUDE_COPIES}",
        )


def _embeddings(measured: Measurements) -> Iterator[Finding]:
    if doubts := measured.embeddings.doubts:
        yield Finding(
            "label_doubts",
            False,
            f"{plural(len(doubts), 'label is', 'labels are')} in doubt",
            "The images that are most like each have another label. Some will be hard, and not wrong.",
            "Judge them in the page, or in the file of `report --relabel-list FILE`. "
            "Then give that to `build --relabel FILE`.",
        )
    if pairs := measured.embeddings.look_alikes:
        yield Finding(
            "look_alikes",
            False,
            f"{plural(len(pairs), 'pair looks', 'pairs look')} alike across splits",
            "They may be one scene or an edited copy, which inflates scores, or just similar.",
            "Look at them. Of a true pair, list one for `build --exclude`.",
        )
    if outliers := measured.embeddings.outliers:
        yield Finding(
            "outliers",
            False,
            f"{plural(len(outliers), 'image is', 'images are')} unlike the rest",
            "The model finds no other image near them. They may be rare cases, or not belong here.",
            "Look at them, and list those that do not belong for `build --exclude`.",
        )


def _classes(measured: Measurements) -> Iterator[Finding]:
    classes, counts = measured.catalog.manifest.classes, measured.class_counts
    if not classes:
        return

    def named(chosen: np.ndarray) -> str:
        numbers = np.flatnonzero(chosen).tolist()
        more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
        return ", ".join(repr(classes[i][:60]) for i in numbers[:5]) + more

    totals = counts.sum(1)
    for split, column in zip(measured.catalog.spans(), counts.T):
        if column.any() and (absent := (column == 0) & (totals > 0)).any():
            yield Finding(
                "missing_classes",
                split in ("train", "training"),
                f"{plural(int(absent.sum()), 'class is', 'classes are')} missing from {split}",
                f"Only other splits have {named(absent)}.",
                "If a class is misspelt, --rename merges it. If --splits made the splits, add --stratify.",
            )
    if (empty := totals == 0).any():
        yield Finding(
            "empty_classes",
            False,
            f"{plural(int(empty.sum()), 'class has', 'classes have')} no samples",
            f"No split has {named(empty)}.",
            "That is harmless if they only hold their indexes. Otherwise, look for them among the rejects.",
        )
    if not totals.any():
        return
    most, least = totals.max(), totals[totals > 0].min()
    if most >= _IMBALANCE * least:
        yield Finding(
            "imbalance",
            False,
            f"The largest class is {most / least:,.0f} times the smallest",
            f"From {most:,} samples ({named(totals == most)}) down to {least:,} ({named(totals == least)}).",
            "Weight the loss or the sampling, and judge the model by class, not by overall accuracy.",
        )


def _annotations(measured: Measurements) -> Iterator[Finding]:
    objects, masks = measured.objects, measured.masks
    for kind, counts in objects.odd_boxes.items() if objects else ():
        if counts:
            one, several, detail, advice = _ODD_BOXES[kind]
            title = f"{plural(sum(counts.values()), one, several)}, in {plural(len(counts), 'image')}"
            yield Finding(kind, kind == "conflicting_boxes", title, detail, advice)
    if objects and objects.empty:
        yield Finding(
            "empty_images",
            False,
            f"{plural(len(objects.empty), 'image has', 'images have')} no objects",
            "A model learns that all in them is background.",
            "Look at them. If they were only never annotated, list them for `build --exclude`.",
        )
    if masks and masks.unmasked:
        yield Finding(
            "empty_masks",
            False,
            f"{plural(len(masks.unmasked), 'image has', 'images have')} no pixel with a class",
            'Their masks are absent or all "ignore", so they teach a segmenter nothing.',
            "That is harmless if they are there for their boxes. Otherwise, list them for `build --exclude`.",
        )


def _images(measured: Measurements) -> Iterator[Finding]:
    if blank := measured.copies.blank:
        yield Finding(
            "blank",
            False,
            f"{plural(len(blank), 'image is', 'images are')} blank, or nearly",
            "Plain images are often failed downloads or bad exposures.",
            "Look at them, and list those that show nothing for `build --exclude`.",
        )
    if tiny := measured.tiny:
        yield Finding(
            "tiny",
            False,
            f"{plural(len(tiny), 'image is', 'images are')} far smaller than the rest",
            "Their shorter side is under a quarter of the median. Such files are often icons or previews.",
            "Replace them with the full pictures, or list them for `build --exclude`.",
        )
    if located := measured.located:
        yield Finding(
            "locations",
            False,
            f"{plural(len(located), 'image has', 'images have')} a GPS location",
            "Whoever gets the dataset can read where they were taken.",
            "Build a new version without --no-strip-metadata, and it is taken out with no re-encoding.",
        )
    if rejected := measured.catalog.manifest.num_rejected:
        yield Finding(
            "rejects",
            False,
            f"{plural(rejected, 'sample was', 'samples were')} rejected by the build",
            f"{layout.REJECTED} gives the file and the reason for each.",
            "Mend the files, and build a new version.",
        )
