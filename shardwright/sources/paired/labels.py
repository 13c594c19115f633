"""Annotated images that may also have a label each, which is never dropped in silence."""

import dataclasses
import itertools
import posixpath
import re
from collections.abc import Collection, Mapping

from shardwright.errors import DataError
from shardwright.sources.files import meanings, names
from shardwright.sources.files.pairs import common_folder, paired_role
from shardwright.sources.files.survey import Survey
from shardwright.sources.folders import patterns
from shardwright.sources.paired.evidence import ObjectEvidence, is_asked_for, seen_files
from shardwright.sources.paired.splits import list_parts
from shardwright.sources.request import build_command, choices, some
from shardwright.text import printable

_NAME_THEN_NUMBERS = re.compile(r"\S+(\s+-?[0-9]+)+")
_LINES_READ = 5


def refuse_labelled_lists(survey: Survey, kinds: Mapping[str, str]) -> None:
    """Oxford's pets have breeds in their split lists, beside boxes and masks. Any may be what is wanted.

    `kinds` has the kind to ask for, by what that does.
    """
    request = survey.request
    if is_asked_for(request) or request.label_pattern:
        return
    for part in list_parts(seen_files(survey).others, ""):
        rows = list(itertools.islice(survey.text(survey.tree.path(part.path)).filled_lines(), _LINES_READ))
        if part.is_of_one_class or not rows or not all(map(_NAME_THEN_NUMBERS.fullmatch, rows)):
            continue
        commands = {purpose: build_command(request, kind=kind) for purpose, kind in kinds.items()}
        if examples := patterns.labels_in_names(survey.seen):
            labelled = dataclasses.replace(request, label_pattern=patterns.NAME_THEN_NUMBER)
            first_purpose, first_kind = next(iter(kinds.items()))
            purpose = f"{first_purpose}, and take labels such as {some(examples)} from the file names"
            commands = {purpose: build_command(labelled, kind=first_kind), **commands}
        raise DataError(
            f"in {printable(request.path)}, the images have annotations, and {printable(part.path)} may give "
            f"each a label. For the labels alone, give that file with --labels.{choices(commands)}"
        )


def labels_in_paths(survey: Survey, images: Collection[str], kind: str) -> dict[str, str]:
    """The command that gives annotated images a label too, if their folders or their names seem to hold one.

    `benign/` and `malignant/` do, and `Tile 1/` and `Tile 2/` do not.
    """
    if survey.request.label_pattern:
        return {}
    steps = {step for image in images for step in posixpath.dirname(image).split("/") if step}
    neutral = {step for step in steps if paired_role(step) or meanings.split_of_folder(step)}
    found = {
        next((step for step in reversed(posixpath.dirname(image).split("/")) if step not in neutral), "")
        for image in images
    } - {""}
    skipped = patterns.any_of(neutral)
    pattern = f"(?:^|/)(?!(?:{skipped})/)([^/]+)/(?:(?:{skipped})/)*[^/]+$" if neutral else "([^/]+)/[^/]+$"
    if len({re.sub(r"[0-9]+", "", name) for name in found}) < 2:
        found, pattern = set(patterns.labels_in_paths(images)), patterns.NAME_THEN_NUMBER
    command = build_command(survey.request, kind=kind, label_pattern=pattern)
    return {f"have labels such as {some(found)} too": command} if len(found) > 1 else {}


def refuse_objects_in_class_folders(survey: Survey, evidence: ObjectEvidence, kind: str) -> None:
    """Files of objects beside images in class folders: the boxes may be wanted, or the folders' names."""
    request = survey.request
    if is_asked_for(request) or request.label_pattern or not evidence.lie_beside_images:
        return
    folders = {file.folder for file in evidence.files}
    shared = common_folder(folders)
    paths = [folder[len(shared) :].strip("/").split("/") for folder in folders]
    splits = meanings.splits_among(path[0] for path in paths)
    inner = [path[1:] if path[0] in splits else path for path in paths]
    if len({path[0] for path in inner if path and path[0] and not paired_role(path[0])}) < 2:
        return
    example = evidence.files[0].name
    commands = {
        "read them as objects": build_command(request, kind=kind),
        **labels_in_paths(survey, [file.name for file in evidence.files], kind),
        "take only the folders for classes": build_command(
            request, ignore=(*request.ignore, f"*.{names.extension(example)}")
        ),
    }
    raise DataError(
        f"in {printable(request.path)}, the images lie in folders that may be classes, and files such as "
        f"{printable(example)} hold their boxes.{choices(commands)}"
    )
