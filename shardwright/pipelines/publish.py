"""The end of a build: checks what the workers wrote, adds the metadata, and publishes it all."""

import dataclasses
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from shardwright import storage
from shardwright.dataset import layout, manifest
from shardwright.dataset.manifest import File, Manifest, Shard, Split
from shardwright.dataset.promotion import WAYS_PAST_A_VERSION, promote
from shardwright.errors import DataError, StorageError, UsageError
from shardwright.images.recipe import OPTIONAL_CODECS
from shardwright.job import Job
from shardwright.outputs import all_outputs
from shardwright.pipelines.versions import (
    changes_since_last_version,
    check_like_can_be_replayed,
    naming_earlier_version,
    what_like_lacks,
)
from shardwright.recipe import steps
from shardwright.recipe.declare import flag_of
from shardwright.recipe.record import recipe_of
from shardwright.result import Result


@dataclass(frozen=True)
class Published:
    folder: str
    manifest: Manifest
    is_new: bool
    warnings: list[str]


def publish_job(job: Job) -> dict[str, Any]:
    """Publish what a finished pipeline wrote: all of it, or nothing.

    Args:
        job: The one from `open_job` that the pipeline's transforms were given.

    Returns:
        The manifest, as `manifest.json` has it.

    Example:
        with open_job("raw", "out") as job:
            ...  # Run a pipeline that ends in WriteDataset(job).
            print(publish_job(job)["digest"])
    """
    result = job.load_result()
    if not job.has_own_transforms():
        check_like_can_be_replayed(job)
    return publish(job, result).manifest.to_json()


def publish(job: Job, result: Result) -> Published:
    if result.stale:
        raise DataError(
            f"{', '.join(result.stale[:3])} changed during the build, in the source or in the cache. "
            "Nothing was published. Build again once nothing else writes there."
        )
    draft = naming_earlier_version(_draft_manifest(job, result), job)
    shard_locations = {
        file: storage.join(written.folder, file.path)
        for written in result.shards
        for file in written.shard.files.values()
    }
    try:
        _check_shards(shard_locations, draft)
    except StorageError:
        # Or a later launcher would take the job for done, and fail the same way.
        storage.remove(job.result_path)
        raise

    small_files = {layout.REJECTED: storage.read(result.rejects_path) if result.rejects_path else b""}
    for output in job.outputs:
        small_files |= output.metadata_files(draft)
    described = [manifest.describe(path, data) for path, data in small_files.items()]
    small_files[layout.CHECKSUMS] = checksums = manifest.checksums_text([*shard_locations, *described])

    locations = {file.path: location for file, location in shard_locations.items()}
    for path, data in small_files.items():
        locations[path] = storage.join(job.work, "metadata", path)
        storage.write(locations[path], data)

    checksums_sha256 = manifest.describe(layout.CHECKSUMS, checksums).sha256
    new = dataclasses.replace(draft, checksums_sha256=checksums_sha256).sealed()
    # The version that this one replaces may have had other outputs.
    last = [path for output in all_outputs().values() for path in output.visible_after]
    is_new = promote(new, locations, job.out, job.work, last=last, overwrite=job.options.overwrite)

    warnings = [*result.overview.warnings, *what_like_lacks(job), *changes_since_last_version(new, job)]
    for output in job.outputs:
        warnings += output.warnings(new)
    folder = storage.join(job.out, new.name, new.version)
    # One that was there already keeps its own origin.
    return Published(folder, new if is_new else manifest.load(folder), is_new, warnings)


def check_version_is_free(job: Job) -> None:
    """Refuse now what `publish` is sure to refuse after all the work."""
    options = job.options
    if options.overwrite or options.dry_run:
        return
    folder = storage.join(job.out, options.name)
    if (entry := storage.stat(folder)) and not entry.is_dir:
        raise UsageError(f"{folder} is a file, where the dataset's folder would be. Give another --name.")
    target = storage.join(folder, options.version)
    if storage.stat(storage.join(target, layout.MANIFEST)) is None:
        return
    old = manifest.load(target)
    if old.format_version < manifest.LATEST_FORMAT:
        raise DataError(
            f"{target} is in format {old.format_version}, from an older release, and a version never "
            "changes. It can be read as it is. To build a version that keeps its class indexes and splits, "
            "give --version next. To replace it, give --overwrite."
        )
    encoding = old.schema.encoding if options.format == "auto" else options.format
    asked = recipe_of(options, job.fixes, encoding, options.fit or old.recipe["fit"])
    differing = [flag_of(name) for name, value in asked.items() if old.recipe.get(name) != value]
    if set(old.formats) != set(options.formats):
        differing.append("--formats")
    if differing:
        raise DataError(
            f"{target} is published with other content, and a version never changes: it has another "
            f"{', '.join(differing)}. {WAYS_PAST_A_VERSION}"
        )


def _draft_manifest(job: Job, result: Result) -> Manifest:
    """All of the manifest but its checksums and its digest."""
    overview = result.overview
    shards: dict[str, list[Shard]] = {}
    for written in result.shards:
        shards.setdefault(written.split, []).append(written.shard)
    # Merely having an optional codec installed must not change a digest.
    unused_codecs = OPTIONAL_CODECS - overview.preparation.optional_codecs
    codecs = {name: version for name, version in job.codecs.items() if name not in unused_codecs}
    codecs |= {library: metadata.version(library) for output in job.outputs for library in output.libraries}
    recipe = recipe_of(job.options, job.fixes, overview.schema.encoding, overview.preparation.fit)
    if overview.preparation.steps:  # `MapImages` has its own, which the job lacks.
        recipe["steps"] = steps.as_json(overview.preparation.steps)
    return Manifest(
        name=job.options.name,
        version=job.options.version,
        formats=[output.name for output in job.outputs],
        schema=overview.schema,
        recipe=recipe,
        codecs=codecs,
        num_rejected=overview.num_rejected,
        splits={
            name: Split(counts.num_samples, len(shards[name]), counts.class_counts, counts.lacks)
            for name, counts in overview.splits.items()
        },
        shards=shards,
        checksums_sha256="",
        origin=dataclasses.replace(
            job.origin,
            own_transforms=job.has_own_transforms(),
            from_steps=job.origin.from_steps or steps.has_steps(recipe),
        ),
    )


def _check_shards(locations: dict[File, str], draft: Manifest) -> None:
    for (file, location), entry in zip(locations.items(), storage.stat_all(list(locations.values()))):
        if entry is None or entry.size != file.bytes:
            raise StorageError(f"{location} is not as a worker wrote it. Nothing was published. Build again.")
    for name, split in draft.splits.items():
        if sum(shard.num_samples for shard in draft.shards[name]) != split.num_samples:
            raise DataError(f"the shards of {name!r} do not hold what was planned. Nothing was published.")
