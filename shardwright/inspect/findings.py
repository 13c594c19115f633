"""What in a survey deserves attention, worst first, each with what to do about it."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from shardwright.dataset import layout
from shardwright.inspect.survey import Survey

_IMBALANCE = 10  # Largest class over smallest.
_TINY = 4  # The median shorter side over an image's own.


class Finding(NamedTuple):
    section: str  # The part of the page that shows the evidence.
    serious: bool  # It makes a measured accuracy wrong, or teaches the model something false.
    title: str
    detail: str
    advice: str


def findings(survey: Survey) -> list[Finding]:
    found = [finding for look in (_leaks, _copies, _classes, _images) for finding in look(survey)]
    return sorted(found, key=lambda finding: not finding.serious)


def _count(number: int, one: str, many: str) -> str:
    return f"{number:,} {one if number == 1 else many}"


def _leaks(survey: Survey) -> Iterator[Finding]:
    if not (groups := survey.copies.leaks):
        return
    spans, splits = survey.catalog.spans(), survey.catalog.split_numbers()
    leaked = Counter(splits[np.concatenate(groups)].tolist())
    shares = [
        f"{leaked[i]:,} of {len(span):,} in {name} ({_percent(leaked[i] / len(span))})"
        for i, (name, span) in enumerate(spans.items())
        if leaked[i]
    ]
    yield Finding(
        "leaks",
        True,
        f"{_count(len(groups), 'picture leaks', 'pictures leak')} between splits",
        f"Samples with a copy in another split: {', '.join(shares)}. That inflates scores.",
        "Delete the copies from all splits but one, and build a new version. If --splits made the splits, "
        "--group-by keeps related images together.",
    )


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.001 else "under 0.1%"


def _copies(survey: Survey) -> Iterator[Finding]:
    if groups := survey.copies.label_conflicts:
        yield Finding(
            "conflicts",
            True,
            f"{_count(len(groups), 'picture has', 'pictures have')} conflicting labels",
            "Copies of one picture are in different classes, so no model can get them all right.",
            "Choose one label for each picture, and build a new version.",
        )
    if groups := survey.copies.duplicates:
        spare = sum(len(group) - 1 for group in groups)
        yield Finding(
            "duplicates",
            False,
            f"{_count(len(groups), 'picture is', 'pictures are')} repeated within a split",
            f"{_count(spare, 'spare copy adds', 'spare copies add')} weight in training and in scores.",
            "Keep the largest copy of each, unless the repeats are meant.",
        )


def _classes(survey: Survey) -> Iterator[Finding]:
    classes, splits, counts = (
        survey.catalog.manifest.classes,
        list(survey.catalog.spans()),
        survey.class_counts,
    )
    if not classes:
        return

    def named(chosen: np.ndarray) -> str:
        numbers = np.flatnonzero(chosen).tolist()
        more = f" and {len(numbers) - 5:,} more" if len(numbers) > 5 else ""
        return ", ".join(repr(classes[i][:60]) for i in numbers[:5]) + more

    totals = counts.sum(1)
    for split, column in zip(splits, counts.T):
        if column.any() and (absent := (column == 0) & (totals > 0)).any():
            yield Finding(
                "classes",
                split == "train",
                f"{_count(int(absent.sum()), 'class is', 'classes are')} missing from {split}",
                f"Only other splits have {named(absent)}.",
                "Check the labels for misspellings. If --splits made the splits, add --stratify.",
            )
    if (empty := totals == 0).any():
        yield Finding(
            "classes",
            False,
            f"{_count(int(empty.sum()), 'class has', 'classes have')} no samples",
            f"No split has {named(empty)}.",
            "That is harmless if they only hold their indexes. Otherwise, look for them among the rejects.",
        )
    if totals.any() and (most := totals.max()) >= _IMBALANCE * (least := totals[totals > 0].min()):
        yield Finding(
            "classes",
            False,
            f"The largest class is {most / least:,.0f} times the smallest",
            f"From {most:,} samples ({named(totals == most)}) down to {least:,} ({named(totals == least)}).",
            "Weight the loss or the sampling, and judge the model by class, not by overall accuracy.",
        )


def _images(survey: Survey) -> Iterator[Finding]:
    if blank := survey.copies.blank:
        yield Finding(
            "blank",
            False,
            f"{_count(len(blank), 'image is', 'images are')} blank, or nearly",
            "Plain images are often failed downloads or bad exposures.",
            "Look at them, and delete those that show nothing.",
        )
    if tiny := tiny_images(survey):
        yield Finding(
            "tiny",
            False,
            f"{_count(len(tiny), 'image is', 'images are')} far smaller than the rest",
            "Their shorter side is under a quarter of the median. Such files are often icons or previews.",
            "Replace them with the full pictures, or delete them.",
        )
    if rejected := survey.catalog.manifest.num_rejected:
        yield Finding(
            "rejects",
            False,
            f"{_count(rejected, 'sample was', 'samples were')} rejected by the build",
            f"{layout.REJECTED} gives the file and the reason for each.",
            "Mend the files, and build a new version.",
        )


def tiny_images(survey: Survey) -> list[int]:
    """Samples whose source image is far smaller than most, the smallest first."""
    sides = np.minimum(survey.catalog.column("original_width"), survey.catalog.column("original_height"))
    tiny = np.flatnonzero(sides < np.median(sides) / _TINY)
    return list(map(int, tiny[np.argsort(sides[tiny], kind="stable")]))
