"""`shardwright report`."""

import argparse
import textwrap

from shardwright.cli import text
from shardwright.cli.progress import Progress
from shardwright.errors import UsageError

_DEFAULT = "report.html"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="OUT/NAME or OUT/NAME/VERSION")
    parser.add_argument(
        "-o", dest="output", metavar=_DEFAULT, help=f"the page to write (default: {_DEFAULT})"
    )
    parser.add_argument(
        "--json", action="store_true", help="print every finding as JSON; a page only with -o"
    )


def run(options: argparse.Namespace) -> int:
    from shardwright.dataset import storage
    from shardwright.inspect import page
    from shardwright.inspect.findings import findings
    from shardwright.inspect.survey import survey

    output = options.output or (None if options.json else _DEFAULT)
    # Checked before the long part. It also keeps a slip from writing over a shard.
    if output and not output.lower().endswith((".html", ".htm")):
        raise UsageError(f"-o {output}: a report is a web page. End its name in .html.")

    with Progress() as progress:
        result = survey(options.dataset, progress)
        if output:
            storage.write(storage.absolute(output), page.render(result, progress).encode())

    found = findings(result)
    if options.json:
        text.print_json({**result.to_json(), "findings": [finding._asdict() for finding in found]})
    else:
        dataset = result.catalog.manifest
        heading = f"{dataset.name} {dataset.version}: {text.plural(len(result.catalog), 'sample')}"
        print(text.plain(f"{heading}, {text.plural(len(found), 'finding') if found else 'nothing to fix'}"))
        for finding in found:
            print(f"\n{'Fix' if finding.serious else 'Check'}: {text.plain(finding.title)}")
            for sentence in (finding.detail, finding.advice):
                lines = textwrap.wrap(text.plain(sentence), 96, break_on_hyphens=False)
                print(textwrap.indent("\n".join(lines), "  "))
    if output:
        text.say(f"wrote {output}")
    return 0
