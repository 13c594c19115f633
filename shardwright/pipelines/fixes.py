"""A job's fixes: those of its flags, after those of `--like`."""

import dataclasses
import posixpath
from collections.abc import Sequence

from shardwright import storage
from shardwright.common.private import publishable_id
from shardwright.dataset.exclusions import Exclusion
from shardwright.errors import MissingFileError, UsageError
from shardwright.features.class_changes import ClassChanges
from shardwright.pipelines.versions import Relatives
from shardwright.recipe.fixes import Fixes
from shardwright.recipe.options import Options


def fixes_for(
    sources: Sequence[str], options: Options, relatives: Relatives, is_built: bool
) -> tuple[Fixes, Fixes]:
    """All of a job's fixes, and those among them that no version before has had."""
    fixes = new_fixes = with_stored_ids(_given_fixes(options), sources)
    for version in filter(None, relatives):
        new_fixes = new_fixes.without(with_stored_ids(Fixes.from_recipe(version.manifest.recipe), sources))
    if relatives.liked is None:
        if is_built and relatives.previous:
            # A built SOURCE lacks the excluded samples, but a later version from the raw data would not.
            before = Fixes.from_recipe(relatives.previous.manifest.recipe)
            fixes = with_stored_ids(Fixes(before.excluded), sources).then(fixes)
        return fixes, new_fixes
    liked = with_stored_ids(Fixes.from_recipe(relatives.liked.manifest.recipe), sources)
    if is_built and liked.classes.renames_new_names:
        raise UsageError(
            f"{relatives.liked.folder} was built with a --rename that would change a built dataset's "
            "classes again. Give the raw data as SOURCE, or leave out --like."
        )
    return liked.then(fixes), new_fixes.beyond(liked)


def _given_fixes(options: Options) -> Fixes:
    from shardwright.sources.files.text import TextFile

    lines = TextFile(options.exclude, options.encoding).lines() if options.exclude else ()
    try:
        excluded = frozenset(Exclusion.parse(line) for _, line in lines if line and line.strip())
    except MissingFileError:
        raise UsageError(f"--exclude {options.exclude}: there is no such file. Check the path.") from None
    return Fixes(excluded, ClassChanges(options.rename, options.only_classes))


def with_stored_ids(fixes: Fixes, sources: Sequence[str]) -> Fixes:
    """No id is stored as an absolute path or a signed URL, so no exclusion is either."""
    if not fixes.excluded:
        return fixes
    roots = [_folder_of(source) for source in sources]
    excluded = frozenset(Exclusion(split, _stored_id(written, roots)) for split, written in fixes.excluded)
    return dataclasses.replace(fixes, excluded=excluded)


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
