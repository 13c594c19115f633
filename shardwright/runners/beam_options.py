"""Checks Beam's pipeline options. Beam itself ignores one that it does not know, which hides a typo."""

import argparse
import difflib
import re
from collections.abc import Sequence
from typing import NoReturn

from apache_beam.options.pipeline_options import PipelineOptions

from shardwright.errors import UsageError
from shardwright.recipe.options import OPTIONS


class _BeamOptionParser(argparse.ArgumentParser):
    """Knows all of Beam's options, and raises an error where argparse would exit."""

    def __init__(self) -> None:
        # Beam passes its own parser to this callback.
        beams_parsers: list[argparse.ArgumentParser] = []
        PipelineOptions([]).get_all_options(add_extra_args_fn=beams_parsers.append)
        super().__init__(parents=beams_parsers, add_help=False, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise UsageError(message)

    def flags(self) -> list[str]:
        return re.findall(r"--[\w-]+", self.format_usage())


def check_beam_options(args: Sequence[str]) -> None:
    """Raise `UsageError` for an option that Beam does not know, or a value that it cannot parse."""
    if not args:
        return
    parser = _BeamOptionParser()
    _, unknown = parser.parse_known_args(args)
    if not unknown:
        return
    word, _, _ = unknown[0].partition("=")
    if not word.startswith("-"):
        raise UsageError(
            f"{word!r} is one argument too many. Give one SOURCE and one OUT, before any Beam option."
        )
    our_flags = ["--json", *(option.flag for option in OPTIONS.values())]
    similar = difflib.get_close_matches(word, [*our_flags, *parser.flags()], n=1, cutoff=0.7)
    hint = f"Did you mean {similar[0]}?" if similar else "See `shardwright build --help`."
    raise UsageError(f"neither shardwright nor Beam knows the option {word}. {hint}")
