"""Which kind of source a path is. Each kind is asked, and the best claim wins."""

import dataclasses
from collections import Counter

from shardwright.errors import DataError, ShardwrightError, UsageError
from shardwright.plugins import named_subclasses
from shardwright.sources.base import Claim, Rank, Source
from shardwright.sources.files import names
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.privacy import PrivacyCheck
from shardwright.sources.request import Request
from shardwright.sources.suggest import build_command, choices
from shardwright.text import printable


def source_kinds() -> dict[str, type[Source]]:
    """Every kind of source that is defined, by its name."""
    return named_subclasses(Source, "shardwright.sources.kinds")


def detect(request: Request) -> Source:
    """The source at `request.path`, opened as the kind that a bounded look at it shows.

    For example, `detect(Request("/data/pets")).kind` is "class folders".
    """
    survey, claims = _claims_through_wrapper(Survey(request))
    if not claims and any(names.extension(path) in names.LAST_RESORT_IMAGES for path in survey.other_files()):
        survey = Survey(request)
        survey.tree.rare_images |= names.LAST_RESORT_IMAGES
        claims = best_claims(survey)
    if not claims:
        raise _unclaimed(survey)
    if len(claims) > 1:
        raise _tie(request, claims)
    [(kind, claim)] = claims.items()
    if request.label_pattern is not None and not kind.takes_label_pattern:
        raise _pattern_does_not_apply(survey, kind, claim)
    if request.split_field is not None and kind.name != "table":
        raise UsageError(
            f"--split-field is for label tables, and {printable(request.path)} is read as {kind.name}, "
            f"because {claim.reason}. Give the table with --labels, or leave the flag out."
        )
    source = kind.open(survey, claim)
    source.privacy = PrivacyCheck(survey.tree, survey.request)
    source.reason = claim.reason
    if survey.request.path != request.path:
        source.reason += f", inside {survey.request.path.removeprefix(request.path).strip('/') + '/'!r}"
    return source


def _claims_through_wrapper(survey: Survey) -> tuple[Survey, dict[type[Source], Claim]]:
    """The best claims, on the folder that unpacking left around the data if there is one, else on SOURCE.

    Ids must not depend on this, so containers and folders of images are claimed where SOURCE starts.
    They see through a wrapper on their own, and the paths in flags start there too.
    """
    request = survey.request
    wrapper = survey.wrapper()
    if not wrapper or request.labels or request.label_pattern or request.masks:
        return survey, best_claims(survey)
    if not survey.count_images() and (claims := best_claims(survey)):
        return survey, claims
    given_path = request.given_path or request.path
    inner = Survey(dataclasses.replace(request, path=survey.tree.path(wrapper), given_path=given_path))
    claims = best_claims(inner)
    if any(claim.rank not in (Rank.FOLDER_NAMES, Rank.SIDECARS) for claim in claims.values()):
        return inner, claims
    return survey, best_claims(survey)


def best_claims(survey: Survey) -> dict[type[Source], Claim]:
    """The claims that share the highest rank."""
    claims: dict[type[Source], Claim] = {}
    highest = 0
    for kind in reversed(_kinds_to_ask(survey.request)):
        if kind.best_rank < highest:
            break
        if claim := kind.probe(survey):
            claims[kind] = claim
            highest = max(highest, claim.rank)
    return {kind: claim for kind, claim in claims.items() if claim.rank == highest}


def _kinds_to_ask(request: Request) -> list[type[Source]]:
    """The kind that `--kind` names, or else all, with the weakest first."""
    kinds = source_kinds()
    if request.kind is None:
        fitting = [kind for kind in kinds.values() if kind.takes_masks or not request.asks_for_masks]
        return sorted(fitting, key=lambda kind: kind.best_rank)
    if request.kind not in kinds:
        raise UsageError(f"--kind cannot be {request.kind!r}. Give one of {', '.join(kinds)}.")
    if request.asks_for_masks and not kinds[request.kind].takes_masks:
        raise UsageError(
            f"--kind {request.kind} reads no masks."
            + choices({"read the masks": build_command(request, kind=None)})
        )
    return [kinds[request.kind]]


def _tie(request: Request, claims: dict[type[Source], Claim]) -> DataError:
    commands = {
        f"read it as {kind.name}, because {claim.reason}": build_command(request, kind=kind.name)
        for kind, claim in claims.items()
    }
    return DataError(f"{printable(request.path)} can be read in {len(claims)} ways.{choices(commands)}")


def _pattern_does_not_apply(survey: Survey, kind: type[Source], claim: Claim) -> UsageError:
    request = survey.request
    commands = {"use the labels that it brings": build_command(request, label_pattern=None)}
    if survey.count_images():
        command = build_command(request, kind="folders", labels=None)
        commands["take the labels from the images' paths"] = command
    return UsageError(
        f"--label-pattern is for folders of images, and {printable(request.path)} is read as {kind.name}, "
        f"because {claim.reason}.{choices(commands)}"
    )


def _unclaimed(survey: Survey) -> ShardwrightError:
    request = survey.request
    path = printable(request.path)
    if survey.form is SourceForm.PATTERN:
        first = survey.tree.path(survey.named_files[0])
        return UsageError(
            f"SOURCE {request.path} starts with {first}, and there is no such shard. Check the path."
        )
    if request.kind is not None:
        return DataError(
            f"--kind {request.kind} does not fit {path}. {_looked_for(request)}"
            + choices({"have its kind detected": build_command(request, kind=None)})
        )
    if survey.form is SourceForm.FOLDER:
        return DataError(f"no samples in {path}. {_looked_for(request)}{_other_files(survey)}")
    if request.labels is not None:
        return UsageError(f"with --labels, SOURCE is the folder of the images, and {path} is a file.")
    if names.is_image(path):
        return UsageError(f"SOURCE {path} is one image. Give the folder that holds the images.")
    if names.extension(path) in names.UNREADABLE_ARCHIVES:
        return DataError(
            f"{path} is an archive that cannot be read in place. Unpack it, and give the folder."
        )
    return DataError(f"no samples in {path}. {_looked_for(request)}")


def _looked_for(request: Request) -> str:
    *others, last = [kind.looks_for or kind.name for kind in _kinds_to_ask(request)]
    return f"Looked for {', '.join(others)} and {last}." if others else f"Looked for {last}."


def _other_files(survey: Survey) -> str:
    counts = Counter(names.unused(path).text for path in survey.other_files())
    if not counts:
        return ""
    zips = sorted(path for path in survey.other_files() if names.extension(path) == "zip")
    if zips:
        commands = {
            f"build {printable(path)} alone": build_command(survey.request, path=survey.tree.path(path))
            for path in zips[:4]
        }
        return f" It holds zips. Unpack them to build them together.{choices(commands)}"
    held = ", ".join(f"{count} {extension}" for extension, count in counts.most_common(5))
    return f" It holds other files ({held}): a table among them can be SOURCE."
