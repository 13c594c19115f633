"""Annotated images whose labels may be wanted instead, or as well."""

import itertools
import posixpath
import re
from collections.abc import Collection, Mapping

from shardwright.errors import UsageError
from shardwright.recipe.declare import flag_of
from shardwright.sources.files import meanings, names
from shardwright.sources.files.survey import Survey
from shardwright.sources.files.tree_files import common_folder, paired_role, seen_files
from shardwright.sources.folders import patterns
from shardwright.sources.paired.object_files import ObjectEvidence
from shardwright.sources.paired.splits import list_parts
from shardwright.sources.request import Request, build_command, choices, command_adding, in_doubt, some
from shardwright.text import printable

_LABEL_FLAGS = (
    *("labels", "label_field", "label_separator", "multi_label", "literal_labels", "target_field"),
    *("id_field", "image_field", "columns"),
)
_NAME_THEN_NUMBERS = re.compile(r"\S+(\s+-?[0-9]+)+")
_LINES_READ = 5


def is_asked_for(request: Request) -> bool:
    return request.kind is not None or request.asks_for_masks or request.unannotated is not None


def may_claim(request: Request, kind: str) -> bool:
    """A flag about labels' fields says that the user wants those, and not the annotations."""
    given = [name for name in _LABEL_FLAGS if getattr(request, name)]
    if given and is_asked_for(request):
        flags = " and ".join(map(flag_of, given))
        defaults = {name: getattr(Request(""), name) for name in given}
        raise UsageError(
            f"{flags} cannot be used with a source that is read as {kind}."
            + choices({"read its annotations": build_command(request, **defaults)})
        )
    return not given


def refuse_labelled_lists(survey: Survey, kinds: Mapping[str, str]) -> None:
    """Oxford's pets have breeds in their split lists, beside boxes and masks. Any may be what is wanted.

    `kinds` has the kind to ask for, by what that does.
    """
    request = survey.request
    if is_asked_for(request) or request.label_pattern:
        return
    for part in list_parts(survey.once(seen_files).others, ""):
        rows = list(itertools.islice(survey.text(survey.tree.path(part.path)).filled_lines(), _LINES_READ))
        if part.is_of_one_class or not rows or not all(map(_NAME_THEN_NUMBERS.fullmatch, rows)):
            continue
        commands = {purpose: build_command(request, kind=kind) for purpose, kind in kinds.items()}
        if examples := patterns.labels_in_names(survey.seen):
            first_purpose, first_kind = next(iter(kinds.items()))
            purpose = f"{first_purpose}, and take labels such as {some(examples)} from the file names"
            command = build_command(request, kind=first_kind, label_pattern=patterns.NAME_THEN_NUMBER)
            commands = {purpose: command, **commands}
        cause = f"the images have annotations, and {printable(part.path)} may give each a label"
        raise in_doubt(request, f"{cause}. For the labels alone, give that file with --labels", commands)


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
    pattern = patterns.parent_folder(never=neutral, passed_over=neutral)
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
    example = evidence.example
    commands = {
        "read them as objects": build_command(request, kind=kind),
        **labels_in_paths(survey, [file.name for file in evidence.files], kind),
        "take only the folders for classes": command_adding(
            request, "ignore", f"*.{names.extension(example)}"
        ),
    }
    cause = f"the images lie in folders that may be classes, and files such as {example} hold their boxes"
    raise in_doubt(request, cause, commands)
