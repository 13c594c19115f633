"""Annotations meet their prepared images. That comes after the cache, so a box fix decodes no image."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from shardwright import storage
from shardwright.dataset.sample import Annotation, Note, NoteKind, Reject, Sample
from shardwright.errors import BadAnnotation
from shardwright.features import Feature
from shardwright.features.spatial.base import PictureFeature, SpatialFeature
from shardwright.features.spatial.fitting import OF_EACH_ITEM
from shardwright.features.spatial.frames import ImageFacts
from shardwright.features.spatial.spool import AnnotationSpool
from shardwright.features.spatial.to_source import chained, matrix_back, packed, unpacked
from shardwright.images.recipe import Recipe
from shardwright.job import Job
from shardwright.transforms.prepare.companions import CompanionPlan, prepare_companions, read_companions
from shardwright.transforms.prepare.frame_proofs import Proof, must_wait, proofs_of, with_proven_frames
from shardwright.transforms.prepare.loose_coordinates import with_coordinates_checked
from shardwright.transforms.prepare.pictures import PictureCache, PictureOutcomes, prepare_pictures
from shardwright.transforms.shared.census import Census
from shardwright.transforms.shared.chunks import Chunk
from shardwright.transforms.shared.memory import ImageMemory


class AnnotationPlan(NamedTuple):
    recipe: Recipe
    annotations_on: str | None
    min_visible: float
    min_box: int
    pictured_splits: dict[type[PictureFeature], set[str]]  # Those in which some sample has the picture.
    picture_cache: PictureCache | None
    traits: dict[type[Feature], set[Any]]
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
    pictured_splits: dict[type[PictureFeature], set[str]] = {}
    for feature, split in sorted(census.tallies, key=lambda pair: pair[0].name):
        if issubclass(feature, PictureFeature):
            pictured_splits.setdefault(feature, set()).add(split)
    return AnnotationPlan(
        recipe=recipe,
        annotations_on=options.annotations_on,
        min_visible=options.min_visible or 0,
        min_box=options.min_box or 0,
        pictured_splits=pictured_splits,
        picture_cache=PictureCache.open(cache_folder, memory, recipe.first_frame)
        if pictured_splits
        else None,
        traits={feature: census.traits_of(feature) for feature, _ in census.tallies},
        has_objects_field=options.objects_field is not None,
        kept_fields=options.keep_field,
        companions=CompanionPlan(recipe.strip_metadata, options.keep_field, memory),
        scratch=storage.join(job.work, "scratch"),
    )


def fit_annotations(chunk: Chunk, plan: AnnotationPlan) -> FittedChunk:
    """Check what each prepared sample has against its image, and move it as that was moved."""
    are_plain = not any(s.annotations or s.meta or s.companions or s.origin for s in chunk.samples)
    if are_plain and not plan.pictured_splits:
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
    cache = plan.picture_cache
    pictures = prepare_pictures(samples, images, cache) if cache else [{}] * len(samples)
    files = read_companions(samples, images, plan.companions)
    proofs: set[Proof] = set()
    all_warnings: Counter[str] = Counter()
    of_parents: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    with AnnotationSpool(plan.scratch) as spool:
        for sample, image, own_pictures, contents in zip(samples, images, pictures, files):
            warnings: Counter[str] = Counter()
            try:
                fitted = _fitted(sample, image, own_pictures, plan, warnings)
                beside = prepare_companions(sample, contents, image, known, plan.companions, spool, warnings)
            except BadAnnotation as error:
                done.rejects.append(Reject(sample.source, str(error)))
                continue
            done.samples.append(fitted._replace(companions=beside.companions))
            all_warnings.update(_gaps_of(fitted, plan))
            if sample.parent:  # What was mended in an image counts once, however many items steps made of it.
                all_warnings.update({text: warnings.pop(text, 0) for text in OF_EACH_ITEM})
                of_parents[sample.split, sample.source, sample.parent.id] |= warnings
            else:
                all_warnings.update(warnings)
            if image.is_turned:
                proofs.update(proofs_of(sample, image, fitted), beside.proofs)
    for warnings in of_parents.values():
        all_warnings.update(warnings)
    for text, count in all_warnings.items():
        if count:
            done.notes[Note(NoteKind.COUNTED_WARNING, text)] += count
    return proofs


def _gaps_of(fitted: Sample, plan: AnnotationPlan) -> Counter[str]:
    gaps: Counter[str] = Counter()
    for feature, value in fitted.annotations:
        if issubclass(feature, SpatialFeature):
            gaps.update(feature.gaps(value, plan.traits[feature], fitted.split))
    return gaps


def _image_facts(sample: Sample, plan: AnnotationPlan) -> ImageFacts:
    upright_wh = (sample.original_width, sample.original_height)
    image = ImageFacts.of(upright_wh, sample.orientation, sample.window, plan.recipe, plan.annotations_on)
    return image._replace(min_visible=plan.min_visible, min_box=plan.min_box)


def _fitted(
    sample: Sample, image: ImageFacts, pictures: PictureOutcomes, plan: AnnotationPlan, warnings: Counter[str]
) -> Sample:
    values, to_source = dict(sample.annotations), sample.to_source
    for feature, value in sample.annotations:
        if issubclass(feature, SpatialFeature):
            values[feature] = fitted = feature.fit_to_image(value, image, warnings)
            if view := feature.own_view(fitted):
                to_source = packed(matrix_back(view))
    sample = with_coordinates_checked(sample, image, plan.kept_fields, plan.has_objects_field, warnings)
    for feature in plan.pictured_splits:
        values[feature] = _picture_of(feature, sample, pictures, plan, warnings)
    if sample.origin:
        width, height = sample.origin.size_wh
        to_source = packed(chained(unpacked(sample.origin.to_source), unpacked(to_source)))
        sample = sample._replace(origin=None, original_width=width, original_height=height)
    annotations = tuple(Annotation(*pair) for pair in values.items())
    return sample._replace(annotations=annotations, to_source=to_source)


def _picture_of(
    feature: type[PictureFeature],
    sample: Sample,
    pictures: PictureOutcomes,
    plan: AnnotationPlan,
    warnings: Counter[str],
) -> Any:
    if outcome := pictures.get(feature):
        if outcome.value is None:
            raise BadAnnotation(outcome.reason)
        for text in outcome.warnings:
            warnings[text] = 1  # Another feature may have counted the same image already.
        return outcome.value
    if sample.split in plan.pictured_splits[feature]:
        # In a set such as VOC, every photo has boxes and only some have a mask.
        if not any(other.is_spatial for other, _ in sample.annotations):
            raise BadAnnotation(f"no {feature.name}, though others in {sample.split} have one")
        warnings[feature.stand_in_warning] += 1
    return feature.stand_in((sample.width, sample.height))
