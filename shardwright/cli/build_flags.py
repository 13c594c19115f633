"""The flags of `shardwright build`, as `recipe/options.py` declares them."""

import argparse
import re
from typing import Any

from shardwright.recipe.declare import Group, Kept, Option
from shardwright.recipe.options import OPTIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s SOURCE [SOURCE ...] OUT [options] [Beam's pipeline options]"
    # Before Python 3.14, argparse takes the value in `--pixel-range -1,1` for a flag.
    parser._negative_number_matcher = re.compile(r"-\.?\d")
    parser.add_argument(
        "source",
        metavar="SOURCE",
        nargs="+",
        help="images, a label table or a dataset; a path or a URL. Several are joined.",
    )
    parser.add_argument("out", metavar="OUT", help="a folder, s3:// or gs://; the result is OUT/NAME/VERSION")
    groups = {group: parser.add_argument_group(group.value) for group in Group}
    for option in OPTIONS.values():
        about = option.help.replace("%", "%%")
        groups[option.group].add_argument(
            option.flag, dest=option.name, default=None, help=about, **_way_to_give(option)
        )
    groups[Group.RUNNING].add_argument("--json", action="store_true", help="print one JSON object")


def _way_to_give(option: Option) -> dict[str, Any]:
    if option.placeholder:
        return {"action": "append" if option.repeats else "store", "metavar": option.placeholder}
    # What a recipe has switched on, `--no-...` switches off.
    return {"action": "store_true" if option.kept is Kept.NOWHERE else argparse.BooleanOptionalAction}
