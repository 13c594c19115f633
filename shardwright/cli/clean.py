"""`shardwright clean`."""

import argparse

from shardwright.cli import text
from shardwright.dataset import storage, workspace


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "out", metavar="OUT", help="the OUT of a build; its published versions are left alone"
    )


def run(options: argparse.Namespace) -> int:
    freed = workspace.clean(storage.absolute(options.out))
    print(f"Freed {text.size(freed)} in {text.plain(options.out)}.")
    return 0
