"""`shardwright build`: runs a build, and prints what came of it."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from shardwright.cli import build_flags, summary, text
from shardwright.cli.progress import Progress
from shardwright.inspect.info import describe
from shardwright.recipe.options import OPTIONS
from shardwright.recipe.steps import changing_samples
from shardwright.text import plain, plural

if TYPE_CHECKING:
    from shardwright.pipelines.build import BuildOutcome
    from shardwright.result import Result


_FACTS_SHOWN = 8

add_arguments = build_flags.add_arguments


def run(options: argparse.Namespace) -> int:
    given = {name: getattr(options, name) for name in OPTIONS}
    outcome = build(options.source, options.out, given, options.beam_args, verbose=options.verbose)
    if options.json:
        text.print_json(_document(outcome))
    else:
        print_outcome(outcome)
    return 0


def build(*arguments: Any, verbose: bool) -> "BuildOutcome":
    """`run_build`, with its progress and its warnings shown."""
    from shardwright.pipelines.build import run_build

    with Progress() as progress:
        outcome = run_build(*arguments, verbose=verbose, progress=progress, say=text.say)
    for warning in outcome.warnings():
        text.warn(warning)
    return outcome


def _counts(result: "Result") -> dict[str, int]:
    kept = sum(written.num_kept for written in result.shards)
    return {
        "images_processed": result.overview.preparation.processed,
        "images_cached": result.overview.preparation.cached,
        "images_kept": kept,
        "images_reencoded": sum(written.shard.num_samples for written in result.shards) - kept,
    }


def _document(outcome: "BuildOutcome") -> dict[str, Any]:
    published = outcome.published
    if published is None or outcome.result is None:
        return outcome.dry_run_json()
    return {
        **describe(published.folder, published.manifest),
        **_counts(outcome.result),
        **outcome.source_json(),
        "steps": [dataclasses.asdict(counts) for counts in outcome.result.overview.preparation.steps],
        "up_to_date": not published.is_new,
        "warnings": published.warnings,
    }


def _source_facts(outcome: "BuildOutcome") -> list[tuple[str, str]]:
    files = outcome.source_json()
    facts = [("source", f"{outcome.job.source.kind}, because {outcome.job.source.reason}")]
    facts += [(fact["topic"], fact["text"]) for fact in _first_of_each_topic(files["plan"])]
    if fields := files["fields"]:
        facts.append(("fields", "; ".join(f"{role}: {', '.join(names)}" for role, names in fields.items())))
    if unused := files["unused"]:
        common = sorted(unused.items(), key=lambda item: -item[1])
        kinds = ", ".join(f"{count:,} {extension}" for extension, count in common[:10])
        facts.append(("not used", f"{plural(sum(unused.values()), 'file')}: {kinds}"))
    if left_out := files["left_out"]:
        facts.append(
            (
                "left out",
                ", ".join(f"{plural(count, 'sample')} by {flag}" for flag, count in left_out.items()),
            )
        )
    if outside := files["num_outside"]:
        facts.append(("outside", f"{plural(outside, 'file')} read from outside SOURCE"))
    return facts


def _first_of_each_topic(plan: list[dict[str, str]]) -> Iterator[dict[str, str]]:
    for topic in dict.fromkeys(fact["topic"] for fact in plan):
        facts = [fact for fact in plan if fact["topic"] == topic]
        yield from facts[:_FACTS_SHOWN]
        if len(facts) > _FACTS_SHOWN:
            yield {"topic": topic, "text": f"and {len(facts) - _FACTS_SHOWN:,} more, which --json lists"}


def print_outcome(outcome: "BuildOutcome") -> None:
    options, result, published = outcome.job.options, outcome.result, outcome.published
    title = f"{options.name} {options.version}"
    if result is None:
        print(
            f"The job for {title} was written down and not run, as Beam's options ask. Nothing was published."
        )
    elif published is None:
        print(f"Dry run of {title}: no image was decoded, and nothing was written.")
        overview = result.overview
        rejects = [("", f"{source}: {reason}") for source, reason in overview.first_rejects]
        facts = [("format", overview.schema.encoding), ("rejected", f"{overview.num_rejected:,} so far")]
        summary.print_facts([*_source_facts(outcome), *facts, *rejects])
        rows = [(name, split.num_samples) for name, split in overview.splits.items()]
        print(f"\n{text.table(('split', 'samples'), rows)}\n")
        class_counts = {name: split.class_counts for name, split in overview.splits.items()}
        print(summary.classes_table(overview.schema.classes, class_counts))
    else:
        print(
            f"Built {title} in" if published.is_new else f"{title} is up to date in",
            plain(published.folder),
        )
        counts = _counts(result)
        kept, encoded, cached = counts["images_kept"], counts["images_reencoded"], counts["images_cached"]
        images = f"{kept:,} kept as they were, {encoded:,} re-encoded; {cached:,} from the cache"
        facts = [*_source_facts(outcome), ("images", images)]
        facts += [("step", str(counts)) for counts in changing_samples(result.overview.preparation.steps)]
        summary.print_dataset(published.folder, published.manifest, facts)
