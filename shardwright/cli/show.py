"""`shardwright show`."""

import argparse

from shardwright.cli import text
from shardwright.errors import UsageError

_COUNT = 16


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="OUT/NAME or OUT/NAME/VERSION")
    parser.add_argument("--split", metavar="S", help="only this split (default: some of each)")
    parser.add_argument("--label", metavar="L", help="only the class with this name")
    parser.add_argument("--id", action="append", default=[], help="only this sample; may be repeated")
    parser.add_argument("-n", type=int, help=f"how many, at most (default: {_COUNT}, or all with --id)")
    parser.add_argument("-o", dest="output", metavar="sheet.png", help="also draw them, as PNG or JPEG")


def run(options: argparse.Namespace) -> int:
    from shardwright.dataset import manifest, storage
    from shardwright.inspect import selection, sheet

    if options.n is not None and options.n < 1:
        raise UsageError(f"-n {options.n} would show nothing. Give 1 or more.")
    extension = (options.output or "").rpartition(".")[2].lower()
    if options.output is not None and extension not in sheet.FORMATS:
        raise UsageError(f"-o {options.output}: a sheet is an image. End its name in .png or .jpg.")

    folder, dataset = manifest.find(options.dataset)
    total = sum(split.num_samples for split in dataset.splits.values())
    count = min(total, options.n or (total if options.id else _COUNT))
    items = selection.select(folder, dataset, count, options.split, options.label, options.id)
    if options.output and len(items) > sheet.MOST_SAMPLES:
        raise UsageError(f"a sheet holds at most {sheet.MOST_SAMPLES:,} samples. Lower -n, or leave out -o.")

    rows = [
        (item.split, item.id, item.label or "-", f"{item.width}x{item.height}", item.source) for item in items
    ]
    print(text.table(("split", "id", "label", "size", "source"), rows, indent=""))
    if options.output:
        picture = sheet.draw(folder, f"{dataset.name} {dataset.version}", items, extension)
        storage.write(storage.absolute(options.output), picture)
        text.say(f"wrote {options.output}")
    return 0
