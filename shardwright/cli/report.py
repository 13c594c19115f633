"""`shardwright report`."""

import argparse
import textwrap
from typing import TYPE_CHECKING

from shardwright.cli import arguments, text
from shardwright.cli.progress import Progress
from shardwright.errors import UsageError
from shardwright.text import plain, plural

if TYPE_CHECKING:
    from shardwright.inspect.catalog import Catalog

_DEFAULT = "report.html"
_UNDECIDED_SHOWN = 20


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset(parser)
    parser.add_argument(
        "-o", dest="output", metavar=_DEFAULT, help=f"the page to write (default: {_DEFAULT})"
    )
    parser.add_argument(
        "--json", action="store_true", help="print every finding as JSON; a page only with -o"
    )
    parser.add_argument(
        "--exclude-list", metavar="FILE", help="write the spare copies of each picture, for `build --exclude`"
    )
    parser.add_argument(
        "--relabel-list",
        metavar="FILE",
        help="write a suggestion for each label in doubt, for `build --relabel`",
    )


def run(options: argparse.Namespace) -> int:
    from shardwright import storage
    from shardwright.inspect import exclude_list, page
    from shardwright.inspect.findings import findings
    from shardwright.inspect.measurements import measure

    output = options.output
    if output is None and not options.json:
        output = _DEFAULT
    path = None if output is None else arguments.output_path(output, (".html", ".htm"))
    list_path = _list_path("--exclude-list", options.exclude_list, options.dataset)
    labels_path = _list_path("--relabel-list", options.relabel_list, options.dataset)
    if labels_path:
        _check_labels_path(labels_path, (path, list_path), options.dataset)
    with Progress() as progress:
        result = measure(options.dataset, progress)
        if path:
            storage.write(path, page.render(result, progress).encode())

    found = findings(result)
    choice = exclude_list.choose_copies(result.copies, result.catalog)
    if list_path:
        storage.write(list_path, exclude_list.list_text(choice.excluded).encode())
    if labels_path:
        suggestions = result.embeddings.suggestions(result.catalog)
        storage.write(labels_path, exclude_list.list_text(suggestions).encode())
    if options.json:
        spare = [exclusion._asdict() for exclusion in choice.excluded]
        text.print_json(
            {**result.to_json(), "spare_copies": spare, "findings": [finding._asdict() for finding in found]}
        )
    else:
        dataset = result.catalog.manifest
        heading = f"{dataset.name} {dataset.version}: {plural(len(result.catalog), 'sample')}"
        verdict = plural(len(found), "finding") if found else "nothing to fix"
        print(plain(f"{heading}, {verdict}"))
        for finding in found:
            print(f"\n{'Fix' if finding.serious else 'Check'}: {plain(finding.title)}")
            for sentence in (finding.detail, finding.advice):
                lines = textwrap.wrap(plain(sentence), 96, break_on_hyphens=False)
                print(textwrap.indent("\n".join(lines), "  "))
        channels = result.channels
        print(f"\nFor normalize, from {plural(channels.num_images, 'image')} of {channels.split}:")
        print(f"  mean={tuple(channels.mean)}, std={tuple(channels.std)}")
    if output:
        text.say(f"wrote {output}")
    if list_path:
        count = plural(len(choice.excluded), "spare copy", "spare copies")
        text.say(f"wrote {count} to {plain(options.exclude_list)}: {exclude_list.RULE}")
        _say_undecided(choice.undecided, result.catalog)
    if labels_path:
        count = plural(len(suggestions), "suggestion")
        text.say(
            f"wrote {count} to {plain(options.relabel_list)}, the surest first: delete those that are wrong"
        )
    return 0


def _check_labels_path(path: str, other_outputs: tuple[str | None, ...], dataset: str) -> None:
    from shardwright.dataset import manifest
    from shardwright.inspect.embeddings import embedding_column

    if path in other_outputs:
        raise UsageError("--relabel-list names a file that the report also writes. Name another.")
    folder, version = manifest.find(dataset)
    if embedding_column(version) is None:
        raise UsageError(
            f"--relabel-list needs embeddings, and {folder} has none. "
            "Build a version with --embed facebook/dinov2-small, or another model."
        )


def _list_path(flag: str, given: str | None, dataset: str) -> str | None:
    from shardwright.dataset import manifest

    if given is None:
        return None
    path = arguments.writable_path(given, flag)
    folder, _version = manifest.find(dataset)
    if path.startswith(f"{folder}/"):
        raise UsageError(f"{flag} cannot be {given!r}. Name a file outside the published version.")
    return path


def _say_undecided(groups: list[list[int]], catalog: "Catalog") -> None:
    if not groups:
        return
    text.say("These copies have different labels, and none is in the list. Add those that are wrong:")
    for group in groups[:_UNDECIDED_SHOWN]:
        items = map(catalog.__getitem__, group[:_UNDECIDED_SHOWN])
        text.say(plain("  " + "; ".join(f"{item.split} {item.id} ({item.caption})" for item in items)))
    if len(groups) > _UNDECIDED_SHOWN:
        text.say(f"  and {len(groups) - _UNDECIDED_SHOWN:,} more, which --json has as label_conflicts")
