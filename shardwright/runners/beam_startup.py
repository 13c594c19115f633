"""Makes Beam start sooner. It is for the driver's own process, and never for a caller's."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

# Beam imports these if it can, and does without. They are most of its import time. A local run uses none.
_UNUSED_LOCALLY = (
    "apache_beam.io.gcp.bigquery",
    "apache_beam.io.gcp.gcsfilesystem",
    "apache_beam.io.gcp.gcsio",
    "apitools",
    "bson",
    "google.api_core",
    "google.auth",
    "google.cloud",
    "pyarrow",
    "pymongo",
)
_WHOLE = "whole"


def load_beam(*, local: bool) -> None:
    hidden = [
        name for name in _UNUSED_LOCALLY if local and sys.argv[-1] != _WHOLE and name not in sys.modules
    ]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        beam = import_module("apache_beam")
    except ImportError:
        if not hidden:
            raise
        os.execv(sys.executable, [*sys.orig_argv, _WHOLE])  # This Beam needs one of them: start afresh.
    for name in hidden:
        del sys.modules[name]
    # For our pipeline Beam parses its options 700 times and reads 17,000 signatures, mostly the same ones.
    with contextlib.suppress(AttributeError):
        options, core = beam.options.pipeline_options.PipelineOptions, beam.transforms.core
        options.view_as = _remembered(options.view_as, lambda self, view: (id(self._all_options), view))
        core.get_function_args_defaults = _remembered(core.get_function_args_defaults, _function_of)


def _function_of(function: Any) -> tuple[int, bool]:
    return id(getattr(function, "__func__", function)), hasattr(function, "__func__")


def _remembered(function: Callable[..., Any], key: Callable[..., Any]) -> Callable[..., Any]:
    known = {}

    @functools.wraps(function)
    def remembering(*arguments: Any) -> Any:
        if (name := key(*arguments)) not in known:
            known[name] = function(*arguments), arguments  # Kept alive, so that no id is used again.
        return known[name][0]

    return remembering
