"""The finaliser: checks what the workers wrote, adds the metadata, and promotes it all."""

import json
from dataclasses import dataclass
from typing import Any

from shardwright.dataset import layout, manifest, storage, tfds_metadata
from shardwright.dataset.manifest import File, Manifest, Schema, Shard, Split
from shardwright.dataset.promotion import promote
from shardwright.errors import DataError, MissingFileError, ShardwrightError, StorageError, UsageError
from shardwright.images.recipe import HEIF
from shardwright.job import Job

Result = dict[str, Any]
"""What the pipeline's last step saved: an Overview, and an entry for each shard."""


@dataclass(frozen=True)
class Published:
    folder: str
    manifest: Manifest
    is_new: bool
    warnings: list[str]


def load_result(job: Job) -> Result:
    try:
        result: Result = json.loads(storage.read(job.result_path))
    except MissingFileError:
        raise UsageError(
            f"the pipeline left no result in {job.work}. It must end in WriteShards and run to its end, "
            "on workers that share OUT with the launcher: on a cluster, give an s3:// or gs:// URL."
        ) from None
    return result


def stale_sources(result: Result) -> list[str]:
    """Samples whose bytes were not those that had been checked. Their cache entries are gone by now."""
    return sorted(source for entry in result.get("shards", ()) for source in entry["stale"])


def publish(job: Job, result: Result) -> Published:
    if stale := stale_sources(result):
        raise DataError(
            f"{', '.join(stale[:3])} changed during the build, in the source or in the cache. "
            "Nothing was published. Build again once nothing else writes there."
        )
    options, schema = job.options, Schema(**result["schema"])
    shards: dict[str, list[Shard]] = {}
    written: dict[File, str] = {}
    for entry in result["shards"]:
        shards.setdefault(entry["split"], []).append(shard := manifest.shard_from_json(entry["shard"]))
        written.update({file: storage.join(entry["folder"], file.path) for file in shard.files.values()})
    splits = {name: Split(num_shards=len(shards[name]), **split) for name, split in result["splits"].items()}
    try:
        _check(written, shards, splits)
    except StorageError:
        # Or a later launcher would take the job for done, and fail the same way.
        storage.remove(job.result_path)
        raise

    rejects = result["rejects_folder"]
    small = {layout.REJECTED: storage.read(storage.join(rejects, layout.REJECTED)) if rejects else b""}
    if layout.TFRECORD in options.formats:
        small |= tfds_metadata.metadata_files(
            options.name, options.version, schema, result["classes"], shards
        )
    described = [manifest.describe(path, data) for path, data in small.items()]
    small[layout.CHECKSUMS] = manifest.checksums_text([*written, *described])
    files = {file.path: place for file, place in written.items()}
    for path, data in small.items():
        files[path] = storage.join(job.work, "metadata", path)
        storage.write(files[path], data)

    new = Manifest(
        name=options.name,
        version=options.version,
        formats=list(options.formats),
        schema=schema,
        recipe=_recipe(job, schema),
        # Merely having the heif extra must not change a digest.
        codecs={
            name: v
            for name, v in job.codecs.items()
            if name != HEIF or HEIF in result["notes"].get("codec", ())
        },
        classes=result["classes"],
        num_rejected=result["num_rejected"],
        splits=splits,
        shards=shards,
        checksums_sha256=manifest.describe(layout.CHECKSUMS, small[layout.CHECKSUMS]).sha256,
    ).sealed()
    is_new = promote(new, files, job.out, job.work, overwrite=options.overwrite)
    warnings = [*result["warnings"], *moved_classes(job, new.classes)]
    if layout.TFRECORD in new.formats and tfds_metadata.is_built_in(new.name):
        warnings.append(
            f"TFDS has a dataset of its own named {new.name!r}, which tfds.load would download instead; "
            "load this one with tfds.builder_from_directory, or give another --name"
        )
    return Published(storage.join(job.out, new.name, new.version), new, is_new, warnings)


def _check(written: dict[File, str], shards: dict[str, list[Shard]], splits: dict[str, Split]) -> None:
    for (file, place), entry in zip(written.items(), storage.stat_all(list(written.values()))):
        if entry is None or entry.size != file.bytes:
            raise StorageError(f"{place} is not as a worker wrote it. Nothing was published. Build again.")
    for name, split in splits.items():
        if sum(shard.num_samples for shard in shards[name]) != split.num_samples:
            raise DataError(f"the shards of {name!r} do not hold what was planned. Nothing was published.")


def _recipe(job: Job, schema: Schema) -> dict[str, Any]:
    options = job.options
    exact = isinstance(options.resize, tuple)
    return {
        "resize": "{}x{}".format(*options.resize) if isinstance(options.resize, tuple) else options.resize,
        "fit": options.fit if exact else None,
        "format": schema.encoding,
        "quality": options.quality if schema.encoding == "jpeg" else None,
        "splits": {name: float(share) for name, share in options.splits} or None,
        "group_by": options.group_by,
        "stratify": options.stratify,
        "shard_size": options.shard_size,
        "samples_per_shard": options.samples_per_shard,
        "seed": options.seed,
    }


def moved_classes(job: Job, classes: list[str]) -> list[str]:
    """A warning if a class has another index than in the version before."""
    root, this = storage.join(job.out, job.options.name), manifest.version_key(job.options.version)
    for version in manifest.versions(root):
        if manifest.version_key(version) >= this:
            continue
        try:
            before = {name: i for i, name in enumerate(manifest.load(storage.join(root, version)).classes)}
        except ShardwrightError:
            continue
        moved = [
            f"{name!r} {before[name]} -> {i}" for i, name in enumerate(classes) if before.get(name, i) != i
        ]
        advice = "a model trained on that version would mislabel them; --classes keeps an order"
        return [f"class indexes moved since {version} ({', '.join(moved[:5])}): {advice}"] if moved else []
    return []


def publish_job(job: Job) -> dict[str, Any]:
    """Publish what a finished pipeline wrote, all or nothing. Returns the manifest."""
    return publish(job, load_result(job)).manifest.to_json()
