"""What the final census means: the checks on the whole, the schema, and what the summary says."""

from collections import Counter, defaultdict

import apache_beam as beam

from shardwright.dataset import layout
from shardwright.dataset.sample import NoteKind
from shardwright.dataset.schema import Schema, in_order
from shardwright.errors import DataError
from shardwright.features.classes import class_warnings
from shardwright.features.label import Label
from shardwright.images import ranges
from shardwright.job import Job
from shardwright.limits import MAX_CLASSES
from shardwright.recipe.steps import changing_samples
from shardwright.result import Overview, Result, SourceUse, SplitCounts
from shardwright.sources.request import NO_LABEL
from shardwright.text import plural
from shardwright.transforms.label.doubts import unshared_class_warnings
from shardwright.transforms.prepare.images import recipe_for
from shardwright.transforms.scan.fixes import check_fixes_of_mask_values
from shardwright.transforms.shared.census import Census, CountSplits, TakeCensus, too_many_classes
from shardwright.transforms.shared.chunks import JobTransform
from shardwright.transforms.shared.class_lists import allowed_classes, dataset_feature
from shardwright.transforms.write.order import OrderSamples


def make_overview(census: Census, leaks: Counter[tuple[str, str]], job: Job) -> Overview:
    """Raises `DataError` if the dataset as a whole must not be published."""
    _check_counts(census, job)
    _check_split_sizes(census, job)
    _check_pixel_ranges(census, job)
    check_fixes_of_mask_values(census, job)
    schema = _schema_of(census, job)
    _check_column_names(schema)
    _check_lost_features(schema, job)
    return Overview(
        schema=schema,
        splits={split: _counts_of(split, census, schema) for split in _splits_in_order(census, job)},
        num_rejected=census.num_rejects,
        first_rejects=census.first_rejects,
        preparation=census.preparation,
        source_use=_source_use(census),
        warnings=_warnings(census, leaks, schema, job),
    )


def _budget_overrun(census: Census, job: Job) -> str | None:
    # A filter must not tighten the budget.
    total = census.num_samples + census.num_rejects + sum(step.dropped for step in census.preparation.steps)
    if job.is_own_pipeline:
        total = max(total, census.preparation.processed + census.preparation.cached)
    budget = job.options.error_budget(total)
    if census.num_rejects <= budget:
        return None
    return f"{census.num_rejects:,} of {total:,} samples are bad, and --max-errors allows {budget:,}"


def _check_counts(census: Census, job: Job) -> None:
    listed = "".join(f"  {source}: {reason}\n" for source, reason in census.first_rejects)
    if unlisted := census.num_rejects - len(census.first_rejects):
        listed += f"  and {unlisted:,} more\n"
    if not census.num_samples and (steps := [step for step in census.preparation.steps if step.dropped]):
        raise DataError(
            f"no sample is left, so nothing was published: {', '.join(map(str, steps))}. Keep some."
        )
    if census.num_rejects and not census.num_samples:
        raise DataError(
            f"every sample is bad, so nothing was published:\n{listed}Mend them, and build again."
        )
    if not census.num_samples and (flags := _source_use(census).left_out):
        raise DataError(
            f"every sample was left out by {' and '.join(flags)}, so nothing was published. Keep some."
        )
    if not census.num_samples and job.has_own_transforms():
        raise DataError("no sample came out of your transforms, so nothing was published. Keep some.")
    if not census.num_samples:
        raise DataError(f"no samples were found in the source, which was read as {job.source.kind}.")
    if (overrun := _budget_overrun(census, job)) and not job.options.dry_run:
        raise DataError(
            f"{overrun}, so nothing was published:\n{listed}"
            f"Mend them, or set them aside with --max-errors {census.num_rejects}."
        )


def _empty_split(census: Census, job: Job) -> str | None:
    for name, share in job.options.splits:
        if name not in census.split_sizes:
            samples = plural(sum(census.split_sizes[split] for split, _ in job.options.splits), "sample")
            return f"--splits gives {name!r} a share of {float(share):g}, and none of {samples} fell into it"
    return None


def _check_split_sizes(census: Census, job: Job) -> None:
    if (empty := _empty_split(census, job)) is None or job.options.dry_run:
        return
    if job.earlier and job.earlier.is_previous:
        raise DataError(f"{empty}, as those of {job.earlier.folder} keep their splits. {job.earlier.way_out}")
    exact = "" if job.options.stratify else ", with --stratify to make the shares exact"
    raise DataError(f"{empty}. Give it a larger share{exact}. Copies and groups are never divided.")


def _check_lost_features(schema: Schema, job: Job) -> None:
    """A later version may trade one kind of label for another, but loses one only if a flag says so."""
    earlier, options = job.earlier, job.options
    if earlier is None or not earlier.is_previous:
        return
    if {NO_LABEL, ""} & {options.label_field, options.objects_field, options.masks}:
        return
    before, now = set(earlier.supervised), {feature.name for feature in schema.supervised}
    if now < before:
        raise DataError(
            f"the samples of {earlier.folder} have {' and '.join(sorted(before - now))}, and these would "
            f"not. Give the flags that say how to read SOURCE again. {earlier.way_out}"
        )


def _check_pixel_ranges(census: Census, job: Job) -> None:
    if job.options.pixel_range is None and (conflict := ranges.conflict(census.preparation.extreme_ranges)):
        raise DataError(conflict)


def _schema_of(census: Census, job: Job) -> Schema:
    tallied = census.tallied()
    with_classes = [feature for feature in tallied if feature.has_classes]
    given = allowed_classes(tallied, job)
    for feature in with_classes:
        if len(tallied[feature]) > MAX_CLASSES:
            raise too_many_classes()
        if feature in given and (unknown := tallied[feature] - set(given[feature])):
            raise DataError(
                f"the label {min(unknown)!r} is not among the classes. Give them all with classes=."
            )
    if job.options.classes and not with_classes:
        tallied[Label] = set()  # A test set with no labels still has the classes that it was given.
    features = [dataset_feature(feature, tallied, census.traits_of(feature), job) for feature in tallied]

    # PrepareImages chose the encoding from all that was scanned, and some of that may be gone by now.
    encoding = census.preparation.encoding or recipe_for(job, census).encoding
    shape_hw = None
    if isinstance(job.options.resize, tuple):
        width, height = job.options.resize
        shape_hw = height, width
    return Schema(encoding, shape_hw, in_order(features))


def _check_column_names(schema: Schema) -> None:
    for array in schema.array_columns:
        for other in schema.columns:
            if other is not array and (other.name == array.name or other.extension == array.extension):
                raise DataError(
                    f"the array {array.name!r} and the files that end in .{other.extension} would share a "
                    "name in the shards. Give the array another name."
                )
    for pair in (column for column in schema.columns if column.is_further_image):
        for other in schema.columns:
            if other is not pair and (other.name == pair.name or other.extension == pair.extension):
                raise DataError(
                    f"the pair {pair.name!r} and the field {other.name!r} would share a name in the shards. "
                    "Give --pair another NAME."
                )
    holders = defaultdict(list)
    for column in schema.columns:
        holders[column.name].append(column.extension or column.name)
    for name, clashing in holders.items():
        if len(clashing) > 1:
            raise DataError(
                f"{' and '.join(clashing)} would share a TFDS feature, {name!r}. "
                "Give one kind of companion file another ending."
            )


def _splits_in_order(census: Census, job: Job) -> list[str]:
    """First those that the source puts in an order, then the others."""
    ordered = [split for split in job.source.splits if split in census.split_sizes]
    return [*ordered, *sorted(census.split_sizes.keys() - set(ordered), key=layout.split_rank)]


def _counts_of(split: str, census: Census, schema: Schema) -> SplitCounts:
    class_counts = {}
    if schema.class_feature:
        counts = census.tallies.get((type(schema.class_feature), split), Counter())
        class_counts = {name: counts[name] for name in schema.classes}
    return SplitCounts(census.split_sizes[split], class_counts, census.lacking_in(split))


def _source_use(census: Census) -> SourceUse:
    fields: dict[str, list[str]] = {}
    unused = {}
    left_out = {}
    num_outside = 0
    for note in sorted(census.notes, key=lambda note: (note.role, note.text)):
        if note.kind == NoteKind.FIELD:
            fields.setdefault(note.role, []).append(note.text)
        elif note.kind == NoteKind.UNUSED:
            unused[note.text] = census.notes[note]
        elif note.kind == NoteKind.OUTSIDE:
            num_outside += census.notes[note]
        elif note.kind == NoteKind.LEFT_OUT:
            left_out[note.text] = census.notes[note]
    return SourceUse(fields, unused, num_outside, left_out)


def _warnings(census: Census, leaks: Counter[tuple[str, str]], schema: Schema, job: Job) -> list[str]:
    notes = sorted(census.notes.items())
    warnings = [note.text for note, _ in notes if note.kind == NoteKind.WARNING]
    warnings += [f"{count:,} {note.text}" for note, count in notes if note.kind == NoteKind.COUNTED_WARNING]
    warnings += [warning for archive in job.archives for warning in archive.warnings]
    for feature in schema.features:
        warnings += class_warnings(feature.class_names()) + feature.warnings()
    warnings += unshared_class_warnings(census)
    if job.options.dry_run and changing_samples(job.options.steps):
        warnings.append("a dry run runs no step, so it counts the samples that the steps would be given")
    elif empty := _empty_split(census, job):
        warnings.append(f"{empty}, so this build would fail")
    for (first, second), count in sorted(leaks.items()):
        warnings.append(
            f"{first} and {second} share exact copies of {plural(count, 'image')}, "
            "a leak between the source's own splits; `shardwright report --exclude-list` lists the spare ones"
        )
    if overrun := _budget_overrun(census, job):
        warnings.append(f"{overrun}, so this build would fail")
    return warnings


def save_overview(census: Census, job: Job) -> None:
    job.save_result(Result(make_overview(census, Counter(), job)))


class SaveOverview(JobTransform):
    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        ordered = chunks | OrderSamples(self.job, chunks | CountSplits())  # It finds repeated ids.
        return ordered | beam.Values() | TakeCensus() | beam.Map(save_overview, self.job)
