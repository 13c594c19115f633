"""Which classes each feature may have, and in which order: by the flags, the source and earlier versions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from shardwright.errors import DataError
from shardwright.features import Feature
from shardwright.features.class_changes import ClassChanges
from shardwright.features.spatial.base import PictureFeature
from shardwright.job import Job
from shardwright.recipe.earlier import EarlierVersion

ClassLists = dict[type[Feature], tuple[str, ...]]


def source_classes(features: Iterable[type[Feature]], job: Job) -> ClassLists:
    """The lists that were given, before any fix. `job.classes` is for the first feature that has classes."""
    lists = {}
    with_classes = _with_classes(features)
    for feature in with_classes:
        if job.classes is not None and feature is with_classes[0]:
            lists[feature] = job.classes
        elif classes := job.source.feature_settings.get(feature.name, {}).get("classes"):
            lists[feature] = tuple(classes)
    return lists


def allowed_classes(features: Collection[type[Feature]], job: Job) -> ClassLists:
    """For the features in which a class outside the list is a fault, that list after the fixes."""
    changes = job.fixes.classes
    lists = {}
    for feature, classes in source_classes(features, job).items():
        if _has_users_list(feature, features, job):
            # Where two classes swap their names, the user's list has the new ones.
            lists[feature] = classes if changes.renames_new_names else changes.changed_list(classes)
            _refuse_moved_classes(lists[feature], feature, job)
        elif job.source.lists_all_classes:
            lists[feature] = changes.changed_list(classes)
    return lists


def dataset_feature(
    feature: type[Feature], tallied: Mapping[type[Feature], set[Any]], traits: Collection[Any], job: Job
) -> Feature:
    """A feature as the dataset has it. The earlier version's classes come first, then the source's own."""
    allowed = allowed_classes(tallied, job).get(feature)
    settings = _settings_after_fixes(feature, job)
    found = feature.for_dataset(tallied[feature], allowed, traits, settings)
    if not feature.has_classes or _has_users_list(feature, tallied, job):
        return found
    classes = found.class_names()
    if issubclass(feature, PictureFeature) and allowed is None:
        # They come from its traits, which no fix has touched.
        classes = job.fixes.classes.changed_list(classes)
    listed = job.fixes.classes.changed_list(source_classes(tallied, job).get(feature, ()))
    afresh = tuple(dict.fromkeys((*listed, *classes)))
    ordered = _in_earlier_order(afresh, feature, job.earlier, job.fixes.classes) if job.earlier else afresh
    if ordered != afresh:
        job.report_earlier_needed()
    if ordered == found.class_names():
        return found
    return feature.for_dataset(tallied[feature], ordered, traits, settings)


def _in_earlier_order(
    classes: tuple[str, ...], feature: type[Feature], earlier: EarlierVersion, changes: ClassChanges
) -> tuple[str, ...]:
    """Each class at its earlier index, under its new name if it has one. New classes follow."""
    before = earlier.classes.get(feature.name, ())
    changes = changes.for_classes([*before, *classes])
    source_names = defaultdict(list)
    for old, new in earlier.fixes.classes.renames:
        source_names[new].append(old)
    present, taken = set(classes), set(before)
    ordered, removed = [], set()
    for name in before:
        if name not in present:
            new_names = [changes.new_name(old) for old in (name, *source_names[name])]
            if new_name := next((new for new in new_names if new in present and new not in taken), None):
                name = new_name
                taken.add(name)
            elif changes.new_name(name) != name:
                removed.add(name)
        ordered.append(name)
    ordered += [name for name in classes if name not in taken]
    if not earlier.keeps_indexes:
        return tuple(name for name in ordered if name not in removed)
    # A class that a fix removes stays, with no samples, where the indexes after it would move.
    while ordered and ordered[-1] in removed:
        ordered.pop()
    return tuple(ordered)


def _refuse_moved_classes(classes: tuple[str, ...], feature: type[Feature], job: Job) -> None:
    if job.earlier is None or not job.earlier.is_previous:
        return
    before = {name: index for index, name in enumerate(job.earlier.classes.get(feature.name, ()))}
    for index, name in enumerate(classes):
        if before.get(name, index) != index:
            raise DataError(
                f"--classes {job.options.classes} gives {name!r} the index {index}, and it has "
                f"{before[name]} in {job.earlier.folder}. To keep that, leave out --classes, or list new "
                f"classes last. {job.earlier.way_out}"
            )


def _with_classes(features: Iterable[type[Feature]]) -> list[type[Feature]]:
    with_classes = {feature for feature in features if feature.has_classes}
    return sorted(with_classes, key=lambda feature: (feature.rank, feature.name))


def _has_users_list(feature: type[Feature], features: Iterable[type[Feature]], job: Job) -> bool:
    return bool(job.options.classes) and feature is _with_classes(features)[0]


def _settings_after_fixes(feature: type[Feature], job: Job) -> Mapping[str, Any]:
    """Merged classes have the source's number of the first of them."""
    settings = job.source.feature_settings.get(feature.name, {})
    if not job.fixes.classes or not settings.get("source_ids"):
        return settings
    changes = job.fixes.classes.for_classes(settings["classes"])
    source_ids: dict[str, Any] = {}
    for name, number in zip(settings["classes"], settings["source_ids"]):
        if new_name := changes.new_name(name):
            source_ids.setdefault(new_name, number)
    return {**settings, "classes": list(source_ids), "source_ids": list(source_ids.values())}
