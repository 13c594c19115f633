"""`shardwright cache`."""

import argparse
from datetime import UTC, datetime

from shardwright.cli import text
from shardwright.cli.clean import checked_out
from shardwright.dataset import cache_usage, workspace
from shardwright.errors import UsageError
from shardwright.recipe.values import byte_count
from shardwright.text import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("out", metavar="OUT", help="the OUT of a build")
    parser.add_argument(
        "--limit", metavar="SIZE", help="prune it to this size, the least recently used recipe first"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def run(options: argparse.Namespace) -> int:
    out = checked_out(options.out)
    cache, freed = workspace.cache_folder(out), 0
    if options.limit is not None:
        limit = _parse_limit(options.limit)
        workspace.check_idle(out)
        freed = cache_usage.prune(cache, limit)
    recipes = cache_usage.list_recipes(cache)[::-1]
    size = sum(recipe.size for recipe in recipes)

    if options.json:
        rows = [{"flags": one.flags, "bytes": one.size, "last_used": _date(one.last_used)} for one in recipes]
        text.print_json({"path": cache, "bytes": size, "bytes_freed": freed, "recipes": rows})
        return 0
    if options.limit is not None:
        print(f"Freed {text.size(freed)}.")
    print(f"The cache in {plain(options.out)} holds {text.size(size)}.")
    if recipes:
        cells = [(one.flags, text.size(one.size), _date(one.last_used) or "unknown") for one in recipes]
        print(f"\n{text.table(('recipe', 'size', 'last used'), cells)}")
    return 0


def _parse_limit(given: str) -> int:
    try:
        return byte_count(given)
    except (ValueError, KeyError, ZeroDivisionError):
        raise UsageError(
            f"--limit cannot be {given!r}. Give a size such as 10GB. `shardwright clean` empties the cache."
        ) from None


def _date(seconds: float) -> str | None:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else None
