"""Look up in the cache, then decode, resize, encode and stash what is not there."""

import contextlib
import hashlib
import warnings
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import apache_beam as beam

from shardwright.dataset import storage
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.errors import UsageError
from shardwright.images.prepare import prepare_image
from shardwright.images.recipe import BadImage, Recipe, codec_versions
from shardwright.job import IMAGES, Job
from shardwright.sources.names import is_image
from shardwright.transforms import cache
from shardwright.transforms.cache import Outcome
from shardwright.transforms.census import Census, TakeCensus
from shardwright.transforms.chunks import Chunk, JobTransform
from shardwright.transforms.grouping import Regroup, bucket_count, bucket_of, by_bucket
from shardwright.transforms.reading import read_samples
from shardwright.transforms.splits import check_splits

# A runner may deal batches out once and never move them, so each worker gets many.
_BATCHES_PER_WORKER = 48
_BATCH_BYTES = 128 << 20
_LEFT_BEHIND = "images were resized or turned, and their companion images were not"

# Pillow warns of odd metadata, image by image, in files that it reads well.
warnings.filterwarnings("ignore", module=r"PIL\.")


class ImagePlan(NamedTuple):
    recipe: Recipe
    folder: str  # Of the packs.
    packs: list[str]
    buckets: int
    batch_size: int


def recipe_for(job: Job, census: Census) -> Recipe:
    options = job.options
    encoding = options.format if options.format != "auto" else "png" if census.lossless else "jpeg"
    return Recipe(options.resize, options.fit, encoding, options.quality)


def plan_images(census: Census, job: Job) -> ImagePlan:
    check_splits(census, job)  # Now, and not after hours of decoding.
    recipe, total = recipe_for(job, census), census.samples
    folder = cache.folder_for(job.cache, recipe, job.codecs)
    fitting = _BATCH_BYTES * total // max(census.image_bytes, 1)
    # Each batch costs three files, so small images come in batches of a megabyte where there are enough.
    least = min(fitting // 128, total // (4 * job.workers))
    batch_size = max(1, min(max(total // (_BATCHES_PER_WORKER * job.workers), least), fitting, 2000))
    job.mark(IMAGES, "total", total)
    return ImagePlan(recipe, folder, cache.list_packs(folder), bucket_count(total, job.workers), batch_size)


def _by_cache_key(chunk: Chunk, plan: ImagePlan) -> Iterator[tuple[int, Chunk]]:
    return by_bucket(chunk, lambda sample: bucket_of(cache.key_of(sample), plan.buckets))


def look_up(keyed: tuple[int, Chunk], plan: ImagePlan, job: Job) -> Iterator[Any]:
    """One chunk of what the cache has, and batches of the rest under the tag "missing"."""
    bucket, chunk = keyed
    keys = [cache.key_of(sample) for sample in chunk.samples]
    cached = cache.look_up(keys, plan.folder, plan.packs)
    done, missing = chunk.with_samples(()), []
    for key, sample in sorted(zip(keys, chunk.samples), key=lambda pair: pair[0]):
        if key in cached:
            _settle(done, sample, *cached[key])
        else:
            missing.append(sample)
    if hits := len(keys) - len(missing):
        done.notes[Note("count", "cached")] += hits
        job.mark(IMAGES, f"cached{bucket}", hits)
    done.notes[Note("encoding", plan.recipe.encoding)] = 1
    yield done
    batches = -(-len(missing) // plan.batch_size)
    for i in range(batches):
        batch = Chunk(missing[i * len(missing) // batches : (i + 1) * len(missing) // batches])
        yield beam.pvalue.TaggedOutput("missing", batch)


def prepare_images(batch: Chunk, plan: ImagePlan, job: Job) -> Chunk:
    """Prepare a batch into one pack. A bad image is set aside; a storage error is raised, to be retried."""
    _check_codecs(job)
    keys = [cache.key_of(sample) for sample in batch.samples]
    pack, outcomes, done = cache.pack_name(plan.folder, keys), {}, Chunk()
    with contextlib.ExitStack() as stack:
        stash = _Stash(f"{pack}.pack", stack)
        for key, (sample, [data]) in zip(keys, read_samples(batch.samples, companions=False)):
            if data is None:
                done.rejects.append(Reject(sample.source, "missing file"))
                continue
            outcome = stash_image(data, sample, plan.recipe, stash)
            if len(data) == sample.length:  # Else the file has changed since its key was made.
                outcomes[key] = outcome
            _settle(done, sample, pack, outcome)
    cache.save_list(pack, outcomes)
    job.mark(IMAGES, keys[0].hex(), len(keys))
    done.notes[Note("count", "processed")] += len(keys)
    return done


class _Stash:
    """Appends to a pack, which is made only if some image is not kept."""

    def __init__(self, path: str, stack: contextlib.ExitStack) -> None:
        self._path, self._stack, self._size = path, stack, 0
        self._file: BinaryIO | None = None

    def append(self, data: bytes) -> int:
        self._file = self._file or self._stack.enter_context(storage.create(self._path))
        self._file.write(data)
        self._size += len(data)
        return self._size - len(data)


def stash_image(data: bytes, sample: Sample, recipe: Recipe, stash: _Stash) -> Outcome:
    try:
        encoded, size, original_size, turned, notes = prepare_image(data, recipe, sample.raw)
    except BadImage as error:
        return Outcome(reason=str(error))
    stored, offset = (data, None) if encoded is None else (encoded, stash.append(encoded))
    return Outcome(
        "", offset, len(stored), hashlib.sha256(stored).hexdigest(), size + original_size, turned, notes
    )


def _settle(done: Chunk, sample: Sample, pack: str, outcome: Outcome) -> None:
    if outcome.reason:
        done.rejects.append(Reject(sample.source, outcome.reason))
        return
    width, height, original_width, original_height = outcome.sizes
    kept = outcome.offset is None
    done.samples.append(
        sample._replace(
            path=sample.path if kept else f"{pack}.pack",
            offset=sample.offset if outcome.offset is None else outcome.offset,
            length=outcome.length,
            stamp="",
            raw=None,
            sha256=bytes.fromhex(outcome.sha256),
            width=width,
            height=height,
            original_width=original_width,
            original_height=original_height,
            pack=pack,
        )
    )
    for note in outcome.notes:
        done.notes[Note(*note)] += 1
    if sample.companions and (outcome.turned or (width, height) != (original_width, original_height)):
        done.notes[Note("images", _LEFT_BEHIND)] += any(is_image(f".{c[0]}") for c in sample.companions)


def _check_codecs(job: Job) -> None:
    here = codec_versions()
    if here != job.codecs:
        raise UsageError(
            f"a worker has the codecs {here}, and the launcher has {job.codecs}. "
            "They would give other bytes: install the same versions on both."
        )


class PrepareImages(JobTransform):
    """Decodes, resizes and encodes each image that the cache lacks. Samples gain hashes and sizes."""

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        plan = chunks | TakeCensus() | beam.Map(plan_images, self.job)
        known = beam.pvalue.AsSingleton(plan)
        found = (
            chunks
            | Regroup(_by_cache_key, plan)  # (bucket, Chunk)
            | beam.FlatMap(look_up, known, self.job).with_outputs("missing", main="cached")
        )
        prepared = found.missing | beam.Reshuffle() | beam.Map(prepare_images, known, self.job)
        return (found.cached, prepared) | beam.Flatten()
