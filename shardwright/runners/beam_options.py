"""Beam's pipeline options. Beam itself passes over one that it does not know, which hides a typing slip."""

import difflib
from collections.abc import Callable
from typing import Any, NoReturn

import apache_beam as beam
from apache_beam.options import pipeline_options

from shardwright.errors import UsageError
from shardwright.job import Job
from shardwright.options import Options
from shardwright.runners.options import Runner

Wire = Callable[[beam.Pipeline, Job], None]


class _Parser(pipeline_options._BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def check(runner: Runner) -> None:
    parser = _Parser(add_help=False, allow_abbrev=False, conflict_handler="resolve")
    for group in pipeline_options.PipelineOptions.__subclasses__():
        group._add_argparse_args(parser)
    unknown = parser.parse_known_args(runner.args)[1]
    if not unknown:
        return
    word = unknown[0].partition("=")[0]
    if not word.startswith("-"):
        raise UsageError(
            f"{word!r} is one argument too many. Give one SOURCE and one OUT, before any Beam option."
        )
    ours = [f"--{name.replace('_', '-')}" for name in (*Options.__annotations__, "json", "runner")]
    close = difflib.get_close_matches(word, [*ours, *parser._option_string_actions], 1, 0.7)
    hint = f"Did you mean {close[0]}?" if close else "See `shardwright build --help`."
    raise UsageError(f"neither shardwright nor Beam knows the option {word}. {hint}")


def make_pipeline(wire: Wire, job: Job, runner: Runner, **defaults: Any) -> beam.Pipeline:
    """The job's pipeline. The user's own options win over `defaults`."""
    defaults = {"save_main_session": False, **defaults}
    unset = {
        name: value for name, value in defaults.items() if value is not None and runner.option(name) is None
    }
    options = pipeline_options.PipelineOptions(list(runner.args), runner=runner.name, **unset)
    try:
        pipeline = beam.Pipeline(options=options)
    except ValueError as error:
        raise UsageError(f"Beam refuses the options. {error}") from error
    wire(pipeline, job)
    return pipeline
