"""From a path to its `Plan`. Each kind is asked, the best claim wins, and its plan is held to account."""

import dataclasses
from collections import Counter

from shardwright.common.plugins import named_subclasses
from shardwright.errors import DataError, ShardwrightError, UsageError
from shardwright.recipe.declare import flag_of
from shardwright.sources.accounting import account
from shardwright.sources.files import names
from shardwright.sources.files.survey import SourceForm, Survey
from shardwright.sources.partners import with_pairs_inside, with_partners
from shardwright.sources.plan import Claim, Kind, Plan, Rank
from shardwright.sources.privacy import PrivacyCheck
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import printable, shorten


def source_kinds() -> dict[str, type[Kind]]:
    """Every kind of source that is defined, by its name."""
    return named_subclasses(Kind, "shardwright.sources.kinds")


def detect(request: Request) -> Plan:
    """The plan for `request.path`, of the kind that a bounded look at it shows.

    For example, `detect(Request("/data/pets")).kind` is "class folders".
    """
    request = with_pairs_inside(request)
    whole = Survey(request)
    survey, claims = _claims_through_wrapper(whole)
    if not claims and any(names.extension(path) in names.LAST_RESORT_IMAGES for path in survey.other_files()):
        survey = Survey(request)
        survey.tree.rare_images |= names.LAST_RESORT_IMAGES
        claims = best_claims(survey)
    if not claims:
        raise _unclaimed(survey)
    if len(claims) > 1:
        raise _tie(request, claims)
    [(kind, claim)] = claims.items()
    _refuse_flags_not_taken(survey, kind, claim)
    plan = account(kind.plan(survey, claim), survey)
    if request.pair:
        plan = with_partners(plan, whole)
    reason = claim.reason
    if survey.request.path != request.path:
        reason += f", inside {survey.request.path.removeprefix(request.path).strip('/') + '/'!r}"
    privacy = PrivacyCheck(survey.tree, survey.request)
    return dataclasses.replace(plan, reason=reason, checks=(*plan.checks, privacy))


def _claims_through_wrapper(survey: Survey) -> tuple[Survey, dict[type[Kind], Claim]]:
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


def best_claims(survey: Survey) -> dict[type[Kind], Claim]:
    """The claims that share the highest rank."""
    claims: dict[type[Kind], Claim] = {}
    highest = 0
    for kind in reversed(_kinds_to_ask(survey.request)):
        if kind.best_rank < highest:
            break
        if claim := kind.probe(survey):
            claims[kind] = claim
            highest = max(highest, claim.rank)
    return {kind: claim for kind, claim in claims.items() if claim.rank == highest}


def _kinds_to_ask(request: Request) -> list[type[Kind]]:
    """The kind that `--kind` names, or else all, with the weakest first."""
    kinds = source_kinds()
    if request.kind is None:
        fitting = [kind for kind in kinds.values() if "masks" in kind.takes or not request.asks_for_masks]
        return sorted(fitting, key=lambda kind: kind.best_rank)
    if request.kind not in kinds:
        raise UsageError(f"--kind cannot be {request.kind!r}. Give one of {', '.join(kinds)}.")
    if request.asks_for_masks and "masks" not in kinds[request.kind].takes:
        raise UsageError(
            f"--kind {request.kind} reads no masks."
            + choices({"read the masks": build_command(request, kind=None)})
        )
    return [kinds[request.kind]]


def _tie(request: Request, claims: dict[type[Kind], Claim]) -> DataError:
    commands = {
        f"read it as {kind.name}, because {claim.reason}": build_command(request, kind=kind.name)
        for kind, claim in claims.items()
    }
    return DataError(f"{printable(request.path)} can be read in {len(claims)} ways.{choices(commands)}")


def _refuse_flags_not_taken(survey: Survey, kind: type[Kind], claim: Claim) -> None:
    request = survey.request
    for name in ("label_pattern", "split_field", "unannotated"):
        if getattr(request, name) is None or name in kind.takes:
            continue
        commands = {"build without it": build_command(request, **{name: None})}
        if name == "label_pattern" and survey.count_images():
            command = build_command(request, kind="folders", labels=None)
            commands["take the labels from the images' paths"] = command
        raise UsageError(
            f"{flag_of(name)} does not apply to {printable(request.path)}, which is read as "
            f"{kind.name}, because {claim.reason}.{choices(commands)}"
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
    counts = Counter(f".{shorten(names.extension(path), 20)}" for path in survey.other_files())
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
