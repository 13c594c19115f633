"""`shardwright export`."""

import argparse

from shardwright.cli import arguments, text
from shardwright.cli.progress import Progress
from shardwright.exports.run import LAYOUTS, export
from shardwright.text import plain, plural


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset(parser)
    parser.add_argument("folder", metavar="DIR", help="a new or empty folder")
    parser.add_argument("--as", dest="layout", required=True, choices=LAYOUTS, help="the layout")
    parser.add_argument("--skip-crowds", action="store_true", help="leave out the objects that are crowds")


def run(options: argparse.Namespace) -> int:
    with Progress() as progress:
        done = export(options.dataset, options.folder, options.layout, options.skip_crowds, progress)
    for note in done.notes:
        text.warn(note)
    name = f"{done.dataset.name} {done.dataset.version}"
    print(plain(f"Wrote {plural(done.num_samples, 'image')} of {name} to {done.folder}"))
    return 0
