"""What the final census means: the checks on the whole, the classes, and what the summary says."""

from collections import Counter
from typing import Any, NamedTuple

from shardwright.dataset import layout
from shardwright.dataset.manifest import Schema
from shardwright.errors import DataError
from shardwright.job import Job
from shardwright.options import split_rank
from shardwright.transforms.census import Census
from shardwright.transforms.images import recipe_for
from shardwright.transforms.labels import class_warnings, sort_classes


class Overview(NamedTuple):
    schema: Schema
    classes: list[str]
    splits: dict[str, dict[str, Any]]  # Of each: num_samples and class_counts.
    num_rejected: int
    first_rejects: list[tuple[str, str]]
    notes: dict[str, dict[str, int]]  # Counts, by kind and text.
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {**self._asdict(), "schema": vars(self.schema)}


def budget_overrun(census: Census, job: Job) -> str:
    total = census.samples + census.rejects
    budget = job.options.error_budget(total)
    if census.rejects <= budget:
        return ""
    return f"{census.rejects:,} of {total:,} samples are bad, and --max-errors allows {budget:,}"


def check_whole(census: Census, job: Job) -> None:
    listed = "".join(f"  {source}: {reason}\n" for source, reason in census.first_rejects)
    if census.rejects > len(census.first_rejects):
        listed += f"  and {census.rejects - len(census.first_rejects):,} more\n"
    if census.rejects and not census.samples:
        raise DataError(
            f"every sample is bad, so nothing was published:\n{listed}Mend them, and build again."
        )
    if not census.samples:
        raise DataError(f"no samples were found in the source, which was read as {job.source.kind}.")
    if (overrun := budget_overrun(census, job)) and not job.options.dry_run:
        raise DataError(
            f"{overrun}, so nothing was published:\n{listed}"
            f"Mend them, or set them aside with --max-errors {census.rejects}."
        )
    if job.classes is not None and (unknown := census.labels() - set(job.classes)):
        raise DataError(f"the label {min(unknown)!r} is not among the classes. Give them all with classes=.")
    features = Counter(map(layout.companion_feature, census.companions))
    if clashing := sorted(name for name in census.companions if features[layout.companion_feature(name)] > 1):
        raise DataError(
            f"companions ending in {' and '.join(clashing)} would share a TFDS feature. Rename one kind."
        )


def overview_of(census: Census, leaks: Counter[tuple[str, str]], job: Job) -> Overview:
    labels = census.labels()
    classes = list(job.classes or sort_classes(labels)) if labels or job.options.classes else []
    notes: dict[str, dict[str, int]] = {}
    for (kind, text), count in sorted((+census.notes).items()):
        notes.setdefault(kind, {})[text] = count
    # PrepareImages chose the encoding from all that was scanned, and some of that may be gone by now.
    encoding = next(iter(notes.pop("encoding", None) or [recipe_for(job, census).encoding]))
    size = job.options.resize
    shape = [size[1], size[0]] if isinstance(size, tuple) else None

    own, totals = job.source.splits, census.splits()
    order = sorted(totals, key=lambda name: (own.index(name) if name in own else len(own), split_rank(name)))
    splits = {
        split: {
            "num_samples": totals[split],
            "class_counts": {name: census.counts[split, name] for name in classes},
        }
        for split in order
    }

    warnings = [*notes.pop("warning", {}), *(f"{n:,} {text}" for text, n in notes.pop("images", {}).items())]
    warnings += class_warnings(classes)
    for name, _ in job.options.splits:
        if name not in totals:
            warnings.append(
                f"no sample fell into the split {name!r}, so it is left out; --stratify makes shares exact"
            )
    for (first, second), count in sorted(leaks.items()):
        warnings.append(
            f"{first} and {second} share exact copies of {count:,} image{'s' * (count > 1)}, "
            "a leak between splits; `shardwright report` shows them"
        )
    if overrun := budget_overrun(census, job):
        warnings.append(f"{overrun}, so this build would fail")
    schema = Schema(encoding, shape, census.meta, sorted(census.companions))
    return Overview(schema, classes, splits, census.rejects, [*census.first_rejects], notes, warnings)
