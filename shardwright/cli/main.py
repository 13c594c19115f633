"""The `shardwright` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import atexit
import gc
import io
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module

import shardwright
from shardwright.cli import text
from shardwright.errors import ShardwrightError, UsageError
from shardwright.text import plain

_COMMANDS = {
    "build": "turn images and labels into TFDS and WebDataset shards",
    "demo": "draw images with labels, boxes and masks, build them and read them back",
    "info": "say what a dataset holds, and how to load it",
    "recipe": "print the TOML with which `build --config` makes a version again",
    "show": "list samples, or draw them on a contact sheet",
    "verify": "check that a dataset is whole",
    "report": "write a page on class balance, duplicates and leaks",
    "diff": "say what changed between two datasets",
    "export": "write a dataset out as YOLO, COCO or class folders",
    "cache": "show the cache of prepared images, or prune it to a size",
    "clean": "delete the cache and unfinished work",
}


def _parser(arguments: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("shardwright", description=shardwright.__doc__, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", dest="show_version", help="print the version")
    verbose = "show tracebacks, and Beam's log"
    parser.add_argument("--verbose", action="store_true", help=verbose)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:  # The other commands' modules are never loaded.
            module = import_module(f"shardwright.cli.{name}")
            module.add_arguments(command)
            command.add_argument("--verbose", action="store_true", default=argparse.SUPPRESS, help=verbose)
            command.set_defaults(run=module.run)
    return parser


def _run(arguments: list[str]) -> int:
    parser = _parser(arguments)
    options, unknown = parser.parse_known_args(arguments)
    if options.show_version:
        print(f"shardwright {shardwright.__version__}")
        return 0
    if options.command is None:
        parser.print_help(sys.stderr)
        return 2
    if options.command == "build":
        options.beam_args = unknown
    elif unknown:
        parser.error(f"unrecognized arguments: {plain(' '.join(unknown))}")
    status: int = options.run(options)
    sys.stdout.flush()
    return status


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    sys.stdout = sys.stdout or io.StringIO()  # There is none after `>&-`.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and little garbage. Looking through them would slow the start and the exit.
    gc.set_threshold(50_000, 20, 100)
    atexit.register(gc.freeze)
    try:
        return _run(arguments)
    except KeyboardInterrupt:
        text.say("interrupted")
        return 130
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if "--verbose" in arguments:
            text.say(traceback.format_exc())
        if isinstance(error, ShardwrightError | OSError):
            text.say(f"error: {error}")
        elif isinstance(error, MemoryError):
            text.say("error: this command ran out of memory. Give it more, and run it again.")
        else:
            text.say(f"error: unexpected {type(error).__name__}: {error}\nAdd --verbose to see where.")
        return 2 if isinstance(error, UsageError) else 1
