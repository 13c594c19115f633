"""A job's fixes: those of its flags, after those of `--like`."""

import posixpath
from collections.abc import Sequence

from shardwright import storage
from shardwright.common.private import publishable_id
from shardwright.dataset.exclusions import Exclusion
from shardwright.dataset.relabelling import Relabel
from shardwright.errors import MissingFileError, UsageError
from shardwright.features.class_changes import ClassChanges
from shardwright.pipelines.versions import Relatives
from shardwright.recipe.fixes import Fixes
from shardwright.recipe.options import Options
from shardwright.text import shorten


def fixes_for(
    sources: Sequence[str], options: Options, relatives: Relatives, is_built: bool
) -> tuple[Fixes, Fixes]:
    """All of a job's fixes, and those among them that no version before has had."""
    fixes = new_fixes = with_stored_ids(_given_fixes(options), sources)
    for version in filter(None, relatives):
        new_fixes = new_fixes.without(with_stored_ids(Fixes.from_recipe(version.manifest.recipe), sources))
    if relatives.liked is None:
        if is_built and relatives.previous:
            # A built SOURCE has had these fixes, but a later version from the raw data would need them.
            before = Fixes.from_recipe(relatives.previous.manifest.recipe)
            fixes = with_stored_ids(Fixes(before.excluded, relabelled=before.relabelled), sources).then(fixes)
        return fixes, new_fixes
    liked = with_stored_ids(Fixes.from_recipe(relatives.liked.manifest.recipe), sources)
    if is_built and liked.classes.renames_new_names:
        raise UsageError(
            f"{relatives.liked.folder} was built with a --rename that would change a built dataset's "
            "classes again. Give the raw data as SOURCE, or leave out --like."
        )
    return liked.then(fixes), new_fixes.beyond(liked)


def _given_fixes(options: Options) -> Fixes:
    excluded = frozenset(
        Exclusion.parse(line) for _, line in _lines_of("--exclude", options.exclude, options)
    )
    return Fixes(excluded, ClassChanges(options.rename, options.only_classes), _given_labels(options))


def _lines_of(flag: str, path: str | None, options: Options) -> list[tuple[int, str]]:
    """Those that are not blank, each after its number."""
    from shardwright.sources.files.text import TextFile

    lines = TextFile(path, options.encoding).lines() if path else ()
    try:
        return [(number, line) for number, line in lines if line and line.strip()]
    except MissingFileError:
        raise UsageError(f"{flag} {path}: there is no such file. Check the path.") from None


def _given_labels(options: Options) -> frozenset[Relabel]:
    """A line may have a class's name from before `--rename`, unless another class now has that name."""
    renames = dict(options.rename)
    passed_on = {name for name in renames.values() if renames.get(name, name) != name}
    labels: dict[Exclusion, str] = {}
    for number, line in _lines_of("--relabel", options.relabel, options):
        where = f"--relabel {options.relabel}, line {number}"
        try:
            sample, label = Relabel.parse(line)
        except ValueError:
            raise UsageError(
                f"{where}: {shorten(line.strip())!r} is not SPLIT<tab>ID<tab>LABEL. Write all three, "
                "with one tab between them."
            ) from None
        if label in passed_on and options.like:
            raise UsageError(
                f"{where}: {label!r} is one class before --rename, and another after it. "
                "Give --relabel for this version, and --rename for the next."
            )
        label = label if label in passed_on else renames.get(label, label)
        if labels.setdefault(sample, label) != label:
            raise UsageError(
                f"{where}: {sample.id!r} gets the label {label!r}, and {labels[sample]!r} in a line before. "
                "Keep one of them."
            )
    return frozenset(map(Relabel._make, labels.items()))


def with_stored_ids(fixes: Fixes, sources: Sequence[str]) -> Fixes:
    """No id is stored as an absolute path or a signed URL, so none in a fix is either."""
    if not fixes.excluded and not fixes.relabelled:
        return fixes
    roots = [_folder_of(source) for source in sources]

    def stored(sample: Exclusion) -> Exclusion:
        return Exclusion(sample.split, _stored_id(sample.id, roots))

    relabelled = frozenset(Relabel(stored(sample), label) for sample, label in fixes.relabelled)
    if len(dict(relabelled)) < len(relabelled):
        raise UsageError(
            "--relabel gives a sample one label by its id, and another by its path. Keep one line."
        )
    return Fixes(frozenset(map(stored, fixes.excluded)), fixes.classes, relabelled)


def _folder_of(source: str) -> str:
    entry = storage.stat(source)
    return source if entry is None or entry.is_dir else posixpath.dirname(source)


def _stored_id(written: str, roots: Sequence[str]) -> str:
    for root in roots:
        if written.startswith(f"{root}/"):
            return written.removeprefix(f"{root}/")
    stored = publishable_id(written, written if written.startswith("/") else "", roots[0])
    if stored == written or storage.is_url(written):
        return stored
    # A table may have another machine's paths, whose ends lead to the images in SOURCE.
    parts = written.replace("\\", "/").split("/")
    ends = ("/".join(parts[start:]) for start in range(1, len(parts)))
    return next((end for end in ends for root in roots if storage.stat(storage.join(root, end))), stored)
