"""Prepare: look each image up in the cache, then decode, resize, encode and store what is not there."""

import math
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import apache_beam as beam

from shardwright.dataset import cache_usage
from shardwright.errors import UsageError
from shardwright.images.recipe import Recipe, codec_versions
from shardwright.job import BuildStage, Job
from shardwright.transforms.prepare import cache
from shardwright.transforms.prepare.annotations import (
    AnnotationPlan,
    fit_annotations,
    fit_waiting,
    plan_annotations,
)
from shardwright.transforms.prepare.cache import PackCache
from shardwright.transforms.prepare.frame_proofs import Proof
from shardwright.transforms.prepare.stepped_images import SteppedImages, step_setting
from shardwright.transforms.prepare.whole_images import WholeImages
from shardwright.transforms.scan.fixes import ExcludeItems, has_items_to_exclude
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
_MISSING, _WAITING, _PROOFS = "missing", "waiting", "proofs"

# Pillow warns of odd metadata, image by image, in files that it reads well.
warnings.filterwarnings("ignore", module=r"PIL\.")


class ImagePlan(NamedTuple):
    recipe: Recipe
    preparer: WholeImages | SteppedImages
    buckets: int
    batch_size: int
    annotations: AnnotationPlan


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
    recipe, steps = recipe_for(job, census), job.options.steps
    folder = cache.folder_for(job.cache, recipe, job.codecs)
    cache_usage.note_use(folder, recipe)
    job.report_total(BuildStage.PREPARING, census.num_samples)
    whole = WholeImages(recipe, PackCache.open(folder), ImageMemory.of(job))
    fullest_batch = max((step.batch_size for step in steps), default=1)
    return ImagePlan(
        recipe=recipe,
        preparer=SteppedImages(whole, steps, step_setting(census, job)) if steps else whole,
        buckets=bucket_count(census.num_samples, job.workers),
        batch_size=max(_batch_size(census, job.workers), fullest_batch),
        annotations=plan_annotations(census, recipe, folder, job),
    )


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
    done = chunk.without_samples()
    missing = plan.preparer.take_cached(sorted(chunk.samples, key=cache.key_of), done)
    done.preparation.encoding = plan.recipe.encoding
    done.preparation.fit = plan.recipe.fit
    if num_cached := len(chunk.samples) - len(missing):
        done.preparation.cached += num_cached
        job.report_done(BuildStage.PREPARING, f"cached{bucket}", num_cached, done.preparation.steps)
    yield from _fitted(done, plan)

    num_batches = math.ceil(len(missing) / plan.batch_size)
    for number in range(num_batches):
        start, stop = number * len(missing) // num_batches, (number + 1) * len(missing) // num_batches
        yield beam.pvalue.TaggedOutput(_MISSING, Chunk(missing[start:stop]))


def prepare_images(batch: Chunk, plan: ImagePlan, job: Job) -> Iterator[Any]:
    _check_codecs(job)
    done = Chunk()
    plan.preparer.prepare(batch.samples, done)
    done.preparation.processed = len(batch.samples)
    piece = cache.key_of(batch.samples[0]).hex()
    job.report_done(BuildStage.PREPARING, piece, len(batch.samples), done.preparation.steps)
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


def _check_codecs(job: Job) -> None:
    here = codec_versions()
    if here != job.codecs:
        raise UsageError(
            f"a worker has the codecs {here}, and the launcher has {job.codecs}. "
            "They would give other bytes: install the same versions on both."
        )


class PrepareChunks(JobTransform):
    """Decodes each image that the cache lacks, runs the job's steps on it, and resizes and encodes it.

    Samples gain hashes and sizes.
    """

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
        prepared = (found.done, made.done, settled) | beam.Flatten()
        return prepared | ExcludeItems(self.job) if has_items_to_exclude(self.job) else prepared
