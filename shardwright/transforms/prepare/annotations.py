"""Annotations meet their prepared images. That comes after the cache, so a box fix decodes no image."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Annotation, Note, NoteKind, Reject, Sample
from shardwright.errors import BadAnnotation
from shardwright.features.objects import Objects
from shardwright.features.segmentation import Segmentation
from shardwright.features.spatial.fitting import count_without_mask
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.masks import blank_mask
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.images.prepare import view_for
from shardwright.images.recipe import Recipe
from shardwright.job import Job
from shardwright.transforms.prepare.companions import CompanionPlan, prepare_companions, read_companions
from shardwright.transforms.prepare.frame_proofs import Proof, must_wait, proofs_of, with_proven_frames
from shardwright.transforms.prepare.loose_coordinates import SHAPES, check_coordinates, with_shapes_moved
from shardwright.transforms.prepare.masks import MaskCache, MaskOutcome, open_mask_cache, prepare_masks
from shardwright.transforms.shared.census import Census
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.memory import ImageMemory

_NO_MASK = 'images have no class mask, and got one in which every pixel is "ignore"'
_NO_INSTANCE_MASK = 'objects in {} have a box and no mask; the reader\'s objects["has_mask"] tells which'


class AnnotationPlan(NamedTuple):
    recipe: Recipe
    annotations_on: str | None
    masked_splits: frozenset[str]  # Those in which some sample has a class mask.
    mask_cache: MaskCache | None
    has_instance_masks: bool
    has_objects_field: bool
    kept_fields: tuple[str, ...]
    companions: CompanionPlan
    scratch: str


class FittedChunk(NamedTuple):
    done: Chunk
    waiting: list[Sample]  # For `fit_waiting`, once all proofs are in.
    proofs: set[Proof]


def plan_annotations(census: Census, recipe: Recipe, cache_folder: str, job: Job) -> AnnotationPlan:
    options, memory = job.options, ImageMemory.of(job)
    masked_splits = frozenset(split for feature, split in census.tallies if feature is Segmentation)
    traits_of_objects = [trait for feature, trait in census.traits if feature is Objects]
    return AnnotationPlan(
        recipe=recipe,
        annotations_on=options.annotations_on,
        masked_splits=masked_splits,
        mask_cache=open_mask_cache(cache_folder, memory, recipe.first_frame) if masked_splits else None,
        has_instance_masks=any(has_masks for _, has_masks, *_ in traits_of_objects),
        has_objects_field=options.objects_field is not None,
        kept_fields=options.keep_field,
        companions=CompanionPlan(recipe.strip_metadata, options.keep_field, memory),
        scratch=storage.join(job.work, "scratch"),
    )


def fit_annotations(chunk: Chunk, plan: AnnotationPlan) -> FittedChunk:
    """Check what each prepared sample has against its image, and move it as that was moved."""
    if not plan.masked_splits and not any(s.annotations or s.meta or s.companions for s in chunk.samples):
        return FittedChunk(chunk, [], set())
    ready: list[Sample] = []
    waiting: list[Sample] = []
    for sample in chunk.samples:
        waits = sample.orientation != 1 and must_wait(sample, _image_facts(sample, plan))
        (waiting if waits else ready).append(sample)
    done = chunk.without_samples()
    return FittedChunk(done, waiting, _fit_into(done, ready, (), plan))


def fit_waiting(chunk: Chunk, proofs: Collection[Proof], plan: AnnotationPlan) -> Chunk:
    """`fit_annotations` for the samples that waited to learn which frame their annotations lie on."""
    done, ready = Chunk(), []
    for sample in chunk.samples:
        try:
            ready.append(with_proven_frames(sample, proofs))
        except BadAnnotation as error:
            done.rejects.append(Reject(sample.source, str(error)))
    _fit_into(done, ready, proofs, plan)
    return done


def _fit_into(
    done: Chunk, samples: list[Sample], known: Collection[Proof], plan: AnnotationPlan
) -> set[Proof]:
    """Add each sample to `done`, or its reject. Gives what they prove."""
    images = [_image_facts(sample, plan) for sample in samples]
    masks = prepare_masks(samples, images, plan.mask_cache) if plan.mask_cache else {}
    files = read_companions(samples, images, plan.companions)
    proofs: set[Proof] = set()
    all_warnings: Counter[str] = Counter()
    with AnnotationSpool(plan.scratch) as spool:
        for position, (sample, image, contents) in enumerate(zip(samples, images, files)):
            mask = masks.get(position)
            warnings: Counter[str] = Counter()
            try:
                fitted = _fitted(sample, image, mask, plan, warnings)
                beside = prepare_companions(sample, contents, image, known, plan.companions, spool, warnings)
            except BadAnnotation as error:
                done.rejects.append(Reject(sample.source, str(error)))
                continue
            done.samples.append(fitted._replace(companions=beside.companions))
            all_warnings.update(warnings)
            if image.is_turned:
                mask_frame = mask.prepared.proven_frame if mask and mask.prepared else None
                proofs.update(proofs_of(sample, image, mask_frame), beside.proofs)
    for text, count in all_warnings.items():
        if count:
            done.notes[Note(NoteKind.COUNTED_WARNING, text)] += count
    return proofs


def _image_facts(sample: Sample, plan: AnnotationPlan) -> ImageFacts:
    upright_wh = (sample.original_width, sample.original_height)
    view = view_for(upright_wh, sample.orientation, plan.recipe)
    upright_view = view if sample.orientation == 1 else view_for(upright_wh, 1, plan.recipe)
    return ImageFacts(upright_wh, view, upright_view, plan.annotations_on)


def _fitted(
    sample: Sample, image: ImageFacts, mask: MaskOutcome | None, plan: AnnotationPlan, warnings: Counter[str]
) -> Sample:
    values = {feature: feature.fit_to_image(value, image, warnings) for feature, value in sample.annotations}
    objects_were_read = Objects in values and not plan.has_objects_field
    kept: Collection[str] = plan.kept_fields
    if objects_were_read and SHAPES not in kept and (moved := with_shapes_moved(sample, image)):
        sample, kept = moved, (*kept, SHAPES)
    check_coordinates(sample, image, kept, objects_were_read, warnings)
    if plan.has_instance_masks and Objects in values:
        warnings[_NO_INSTANCE_MASK.format(sample.split)] += count_without_mask(values[Objects])
    if mask is not None:
        if mask.prepared is None:
            raise BadAnnotation(mask.reason)
        values[Segmentation] = mask.prepared
        for text in mask.warnings:
            warnings[text] = 1  # Its objects may have counted the same image already.
    elif plan.masked_splits:
        # In a set such as VOC, every photo has boxes and only some have a mask.
        if sample.split in plan.masked_splits and Objects not in values:
            raise BadAnnotation(f"no segmentation, though others in {sample.split} have one")
        values[Segmentation] = blank_mask((sample.width, sample.height))
        warnings[_NO_MASK] += 1
    return sample._replace(annotations=tuple(Annotation(*pair) for pair in values.items()))
