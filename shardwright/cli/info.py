"""`shardwright info`."""

import argparse

from shardwright.cli import summary, text
from shardwright.dataset import manifest
from shardwright.inspect.info import describe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="OUT/NAME or OUT/NAME/VERSION; a path or a URL")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> int:
    folder, found = manifest.find(options.dataset)
    if options.json:
        text.print_json(describe(folder, found))
    else:
        print(f"{found.name} {found.version} in {text.plain(folder)}")
        summary.print_dataset(folder, found)
    return 0
