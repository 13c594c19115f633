"""Prepare: look each image up in the cache, then decode, resize, encode and store what is not there."""

import hashlib
import math
import warnings
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, NamedTuple

import apache_beam as beam
import google_crc32c

from shardwright.dataset import cache_usage
from shardwright.dataset.sample import Note, NoteKind, Reject, Sample
from shardwright.errors import UsageError
from shardwright.features.spatial.to_source import matrix_back, packed
from shardwright.geometry import SizeWH
from shardwright.images import ranges
from shardwright.images.cuts import with_cuts
from shardwright.images.prepare import prepare_image, view_for
from shardwright.images.recipe import BadImage, Recipe, codec_versions
from shardwright.job import BuildStage, Job
from shardwright.storage import Blob
from shardwright.transforms.prepare import cache
from shardwright.transforms.prepare.annotations import (
    AnnotationPlan,
    fit_annotations,
    fit_waiting,
    plan_annotations,
)
from shardwright.transforms.prepare.cache import CacheEntry, CacheHit, PackCache, PackTask
from shardwright.transforms.prepare.frame_proofs import Proof
from shardwright.transforms.shared.census import Census, TakeCensus
from shardwright.transforms.shared.chunks import Chunk, JobTransform
from shardwright.transforms.shared.grouping import Regroup, bucket_count, bucket_of, by_bucket
from shardwright.transforms.shared.memory import ImageMemory
from shardwright.transforms.split.splits import check_splits

# A runner may share batches out once and never move them, so each worker gets many.
_BATCHES_PER_WORKER = 48
_FEWEST_BATCHES_PER_WORKER = 4
# Each batch costs three files, so small images come a megabyte at a time where there are enough.
_SMALL_BATCH_BYTES = 1 << 20
_LARGEST_BATCH_BYTES = 128 << 20
_LARGEST_BATCH = 2000
_RANGE_NOT_APPLIED = Note(
    NoteKind.COUNTED_WARNING, "images were read as 8 bits a channel, so --pixel-range left them as they were"
)
_DARK = Note(NoteKind.COUNTED_WARNING, ranges.DARK)
_MISSING, _WAITING, _PROOFS = "missing", "waiting", "proofs"

# Pillow warns of odd metadata, image by image, in files that it reads well.
warnings.filterwarnings("ignore", module=r"PIL\.")


class ImagePlan(NamedTuple):
    recipe: Recipe
    packs: PackCache
    buckets: int
    batch_size: int
    annotations: AnnotationPlan
    memory: ImageMemory


def recipe_for(job: Job, census: Census) -> Recipe:
    options = job.options
    encoding = options.format
    if encoding == "auto":
        encoding = "png" if 2 * census.num_lossless > census.num_samples else "jpeg"
    # A crop would cut objects away unasked.
    usual_fit = "pad" if any(feature.is_spatial for feature, _ in census.tallies) else "crop"
    fit = (options.fit or usual_fit) if isinstance(options.resize, tuple) else "crop"
    return Recipe(
        resize=options.resize,
        fit=fit,
        encoding=encoding,
        quality=options.quality,
        pixel_range=options.pixel_range,
        strip_metadata=options.strip_metadata,
        filter=options.filter,
        first_frame=options.first_frame,
    )


def plan_images(census: Census, job: Job) -> ImagePlan:
    check_splits(census, job)  # Now, and not after hours of decoding.
    recipe = recipe_for(job, census)
    folder = cache.folder_for(job.cache, recipe, job.codecs)
    cache_usage.note_use(folder, recipe)
    job.report_total(BuildStage.PREPARING, census.num_samples)
    buckets = bucket_count(census.num_samples, job.workers)
    batch_size = _batch_size(census, job.workers)
    annotations = plan_annotations(census, recipe, folder, job)
    return ImagePlan(recipe, PackCache.open(folder), buckets, batch_size, annotations, ImageMemory.of(job))


def _batch_size(census: Census, workers: int) -> int:
    def images_in(size: int) -> int:
        return size * census.num_samples // max(census.image_bytes, 1)

    per_worker = census.num_samples // workers
    least = min(images_in(_SMALL_BATCH_BYTES), per_worker // _FEWEST_BATCHES_PER_WORKER)
    most = min(images_in(_LARGEST_BATCH_BYTES), _LARGEST_BATCH)
    wanted = max(per_worker // _BATCHES_PER_WORKER, least)
    return max(1, min(wanted, most))


def _by_cache_key(chunk: Chunk, plan: ImagePlan) -> Iterator[tuple[int, Chunk]]:
    return by_bucket(chunk, lambda sample: bucket_of(cache.key_of(sample), plan.buckets))


def look_up(keyed: tuple[int, Chunk], plan: ImagePlan, job: Job) -> Iterator[Any]:
    """What `_fitted` gives of all that the cache has, and batches of the rest under the tag "missing"."""
    bucket, chunk = keyed
    keys = [cache.key_of(sample) for sample in chunk.samples]
    hits = plan.packs.look_up(keys)
    done, missing = chunk.without_samples(), []
    for position in sorted(range(len(keys)), key=keys.__getitem__):
        if hit := hits.get(keys[position]):
            _add_prepared(done, chunk.samples[position], hit, plan.recipe)
        else:
            missing.append(chunk.samples[position])
    done.preparation.encoding = plan.recipe.encoding
    done.preparation.fit = plan.recipe.fit
    if num_cached := len(keys) - len(missing):
        done.preparation.cached += num_cached
        job.report_done(BuildStage.PREPARING, f"cached{bucket}", num_cached)
    yield from _fitted(done, plan)

    num_batches = math.ceil(len(missing) / plan.batch_size)
    for number in range(num_batches):
        start, stop = number * len(missing) // num_batches, (number + 1) * len(missing) // num_batches
        yield beam.pvalue.TaggedOutput(_MISSING, Chunk(missing[start:stop]))


def prepare_images(batch: Chunk, plan: ImagePlan, job: Job) -> Iterator[Any]:
    """Prepare a batch into one pack. A bad image is set aside; a storage error is raised, to be retried."""
    _check_codecs(job)
    tasks = [
        PackTask(cache.key_of(sample), sample.image, partial(_prepare, sample, plan))
        for sample in batch.samples
    ]
    done = Chunk()
    for sample, hit in zip(batch.samples, plan.packs.fill(tasks)):
        if hit is None:
            done.rejects.append(Reject(sample.source, "missing file"))
        else:
            _add_prepared(done, sample, hit, plan.recipe)
    job.report_done(BuildStage.PREPARING, tasks[0].key.hex(), len(tasks))
    done.preparation.processed = len(tasks)
    yield from _fitted(done, plan)


def _fitted(chunk: Chunk, plan: ImagePlan) -> Iterator[Any]:
    """The chunk with its annotations moved. Samples that must wait, and proofs for them, come under tags."""
    done, waiting, proofs = fit_annotations(chunk, plan.annotations)
    yield done
    if waiting:
        yield beam.pvalue.TaggedOutput(_WAITING, Chunk(waiting))
    if proofs:
        yield beam.pvalue.TaggedOutput(_PROOFS, sorted(proofs))


def _fit_waiting(chunk: Chunk, proofs: list[list[Proof]], plan: ImagePlan) -> Chunk:
    return fit_waiting(chunk, {proof for some in proofs for proof in some}, plan.annotations)


def _prepare(sample: Sample, plan: ImagePlan, data: bytes) -> tuple[CacheEntry, bytes | None]:
    try:
        prepared = prepare_image(data, plan.recipe, sample.raw, partial(plan.memory.reserve, sample.source))
    except BadImage as error:
        return CacheEntry(reason=str(error)), None
    stored = with_cuts(data, prepared.cuts) if prepared.data is None else prepared.data
    width, height = prepared.size
    original_width, original_height = prepared.original_size
    entry = CacheEntry(
        length=len(data),
        sha256=hashlib.sha256(stored).hexdigest(),
        crc32c=google_crc32c.value(stored),
        width=width,
        height=height,
        original_width=original_width,
        original_height=original_height,
        orientation=prepared.orientation,
        optional_codec=prepared.optional_codec,
        warnings=prepared.warnings,
        value_range=prepared.value_range,
        cuts=prepared.cuts,
    )
    return entry, prepared.data


def _add_prepared(done: Chunk, sample: Sample, hit: CacheHit, recipe: Recipe) -> None:
    """Add a sample to `done`, pointing at its prepared image, or add its reject."""
    pack, entry = hit
    if entry.reason:
        done.rejects.append(Reject(sample.source, entry.reason))
        return
    if entry.offset is None:
        image = Blob(sample.image.path, sample.image.offset, entry.length)
    else:
        image = Blob(cache.images_path(pack), entry.offset, entry.length)
    done.samples.append(
        sample._replace(
            image=image,
            raw=None,
            sha256=bytes.fromhex(entry.sha256),
            crc32c=entry.crc32c,
            width=entry.width,
            height=entry.height,
            original_width=entry.original_width,
            original_height=entry.original_height,
            to_source=_way_back((entry.original_width, entry.original_height), recipe),
            orientation=entry.orientation,
            pack=pack,
            cuts=entry.cuts,
        )
    )
    if entry.optional_codec:
        done.preparation.optional_codecs.add(entry.optional_codec)
    done.preparation.extreme_ranges.add_image(sample.source, entry.value_range)
    if entry.value_range and entry.value_range.is_dark:
        done.notes[_DARK] += 1
    if recipe.pixel_range and not entry.value_range and not sample.raw:
        done.notes[_RANGE_NOT_APPLIED] += 1
    for text in entry.warnings:
        done.notes[Note(NoteKind.COUNTED_WARNING, text)] += 1


@lru_cache(maxsize=4096)
def _way_back(upright_wh: SizeWH, recipe: Recipe) -> bytes:
    return packed(matrix_back(view_for(upright_wh, 1, recipe)))


def _check_codecs(job: Job) -> None:
    here = codec_versions()
    if here != job.codecs:
        raise UsageError(
            f"a worker has the codecs {here}, and the launcher has {job.codecs}. "
            "They would give other bytes: install the same versions on both."
        )


class PrepareImages(JobTransform):
    """Decodes, resizes and encodes each image that the cache lacks. Samples gain hashes and sizes."""

    def _census(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | TakeCensus()

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        plan = self._census(chunks) | beam.Map(plan_images, self.job)
        plan_input = beam.pvalue.AsSingleton(plan)
        found = (
            chunks
            | Regroup(_by_cache_key, plan)  # (bucket, Chunk)
            | beam.FlatMap(look_up, plan_input, self.job).with_outputs(
                _MISSING, _WAITING, _PROOFS, main="done"
            )
        )
        made = (
            found[_MISSING]
            | beam.Reshuffle()
            | beam.FlatMap(prepare_images, plan_input, self.job).with_outputs(_WAITING, _PROOFS, main="done")
        )
        waiting = (found[_WAITING], made[_WAITING]) | "AllWaiting" >> beam.Flatten()
        proofs = (found[_PROOFS], made[_PROOFS]) | "AllProofs" >> beam.Flatten()
        settled = waiting | beam.Map(_fit_waiting, beam.pvalue.AsList(proofs), plan_input)
        return (found.done, made.done, settled) | beam.Flatten()
