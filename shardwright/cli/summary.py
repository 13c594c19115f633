"""A dataset in words, for `build` and `info`."""

from collections.abc import Mapping, Sequence

from shardwright.cli import text
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.schema import Schema
from shardwright.features.objects import Objects
from shardwright.inspect import info
from shardwright.text import plain, plural

_CLASSES_SHOWN = 20


def classes_table(classes: Sequence[str], class_counts: Mapping[str, Mapping[str, int]]) -> str:
    """`class_counts` is by split, and then by class."""
    if not classes:
        return "No labels."
    rows = [
        (position, name, *(counts[name] for counts in class_counts.values()))
        for position, name in enumerate(classes[:_CLASSES_SHOWN])
    ]
    more = (
        f"\n  and {len(classes) - len(rows):,} more, which --json lists" if len(classes) > len(rows) else ""
    )
    table = text.table(("index", "class", *class_counts), rows)
    return f"{plural(len(classes), 'class', 'classes')}:\n{table}{more}"


def annotation_facts(schema: Schema, class_counts: Mapping[str, Mapping[str, int]]) -> list[tuple[str, str]]:
    """A line each for boxes, masks and arrays. `class_counts` is as for `classes_table`."""
    facts = []
    for feature in (one for one in schema.spatial if one.has_classes):
        classes = plural(len(feature.class_names()), "class", "classes")
        if not isinstance(feature, Objects):
            counted = (
                "; the table counts the images that have each" if feature is schema.class_feature else ""
            )
            facts.append(("masks", classes + counted))
            continue
        parts = [classes]
        if feature is schema.class_feature:
            parts = [f"{sum(sum(counts.values()) for counts in class_counts.values()):,} in {classes}"]
        if feature.has_corners:
            parts.append("with rotated boxes")
        if feature.has_masks:
            parts.append("with instance masks")
        if feature.num_keypoints:
            parts.append(f"with {plural(feature.num_keypoints, 'keypoint')} each")
        facts.append(("objects", ", ".join(parts)))
    facts += [("array", f"{column.name}: {column.array_type}") for column in schema.array_columns]
    return facts


def print_dataset(folder: str, manifest: Manifest, facts: Sequence[tuple[str, str]] = ()) -> None:
    splits = info.describe(folder, manifest)["splits"]
    recipe = manifest.recipe
    sized = f"shorter side at most {recipe['resize']}" if recipe["resize"] else "size kept"
    if recipe["fit"]:
        sized = f"{recipe['resize']} ({recipe['fit']})"
    if recipe["filter"] != "lanczos":
        sized += f", {recipe['filter']}"
    rejected = f"{manifest.num_rejected:,}" + (", listed in rejected.jsonl" if manifest.num_rejected else "")
    class_counts = {name: split.class_counts for name, split in manifest.splits.items()}
    print_facts(
        [
            *facts,
            *annotation_facts(manifest.schema, class_counts),
            *(
                ("lacks", f"{name} has no {', '.join(split.lacks)}")
                for name, split in manifest.splits.items()
                if split.lacks
            ),
            ("recipe", f"{recipe['format']}, {sized}"),
            ("rejected", rejected),
            ("digest", manifest.digest),
        ]
    )
    rows = [
        (name, split["num_samples"], split["num_shards"], *map(text.size, split["bytes"].values()))
        for name, split in splits.items()
    ]
    print(f"\n{text.table(('split', 'samples', 'shards', *manifest.formats), rows)}")
    print(f"\n{classes_table(manifest.classes, class_counts)}")
    for library, lines in info.loading_code(folder, manifest).items():
        print(f"\n# Load it with {library}", *map(plain, lines), sep="\n")


def print_facts(facts: Sequence[tuple[str, str]]) -> None:
    for name, value in facts:
        print(f"  {name:<9} {plain(value)}")
