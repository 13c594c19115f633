"""From what a user gave, to bytes that reach any worker, and back to a step that is set up."""

import contextlib
import functools
import importlib
import importlib.util
import io
import os
import pickle
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from shardwright.errors import DataError, UsageError
from shardwright.recipe.steps import PackedStep
from shardwright.steps.base import FunctionStep, Step, definition_of
from shardwright.steps.fingerprint import fingerprint_of, is_own_file
from shardwright.text import shorten

_ONE_SETUP_AT_A_TIME = threading.Lock()


def pack(given: object) -> PackedStep:
    """`given` is a step, a class of steps, a function of one item, `FILE.py:NAME` or `MODULE:NAME`."""
    if isinstance(given, PackedStep):
        return given
    found = _named_by(given) if isinstance(given, str) else given
    made = _as_step(found)
    definition = definition_of(made)
    name = definition.__name__.strip("<>")
    if type(made.batch_size) is not int or made.batch_size < 1:
        raise UsageError(
            f"the step {name} has the batch_size {made.batch_size!r}. Give a whole number from 1 up."
        )
    digest, own_modules = fingerprint_of(made, own_package=str(definition.__module__).partition(".")[0])
    # For what it imports only once it runs.
    folders = [folder for folder in map(os.path.abspath, sys.path) if is_own_file(f"{folder}/.py")]
    try:
        with _by_value(own_modules):
            return PackedStep(name, digest, made.batch_size, pickle.dumps((folders, _pickled(made))))
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"the step {name} cannot be sent to the workers ({error}). Make that in the `setup` of a Step."
        ) from error


def ready(packed: PackedStep) -> Step:
    """The step, once it is set up. That happens once in a process, however many threads ask."""
    with _ONE_SETUP_AT_A_TIME:
        return _set_up(packed)


@functools.lru_cache(maxsize=16)
def _set_up(packed: PackedStep) -> Step:
    folders, pickled = pickle.loads(packed.pickled)
    for folder in folders:
        _put_on_path(folder)
    try:
        made: Step = pickle.loads(pickled)
        made.setup()
    except Exception as error:
        raise DataError(f"the step {packed.name} could not be set up: {described(error)}") from error
    return made


def described(error: BaseException) -> str:
    """An exception of a user's code, with the line of theirs that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own_file(frame.filename)]
    place = f" (in {own[-1].name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {shorten(str(error), 500)}{place}"


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """A helper under `functools.cache` would go by its name, in a module that workers lack."""
        is_cached = type(value) is type(_set_up)
        if is_cached and value.__module__ in cloudpickle.list_registry_pickle_by_value() | {"__main__"}:
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _pickled(made: Step) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(made)
    return buffer.getvalue()


def _as_step(found: Any) -> Step:
    if isinstance(found, type) and issubclass(found, Step):
        try:
            return found()
        except TypeError as error:
            raise UsageError(
                f"the step {found.__name__} takes arguments ({error}). Give an instance of it."
            ) from error
    if isinstance(found, Step):
        return found
    if not callable(found) or isinstance(found, type):
        raise UsageError(
            f"{shorten(repr(found))} is no step. Give a function of one item, or a shardwright.Step."
        )
    return FunctionStep(found)


def _named_by(text: str) -> object:
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier():
        raise UsageError(f"--step cannot be {text!r}. Give FILE.py:NAME or MODULE:NAME.")
    if place.endswith(".py") and not os.path.isfile(place):
        raise UsageError(f"--step {text}: there is no file {place}. Check the path.")
    try:
        if place.endswith(".py"):
            module = _run_file(Path(place).resolve())
        else:
            _put_on_path(os.getcwd())
            module = importlib.import_module(place)
    except Exception as error:
        raise UsageError(f"--step {text}: {place} cannot be imported. {described(error)}") from error
    if not hasattr(module, name):
        steps = [key for key, value in vars(module).items() if isinstance(value, Step)]
        raise UsageError(
            f"--step {text}: {place} has no {name}. Its steps are: {', '.join(steps) or 'none'}."
        )
    return getattr(module, name)


def _run_file(path: Path) -> ModuleType:
    """Each call reads the file anew, and no compiled copy is used: that goes by whole seconds."""
    module = ModuleType(f"shardwright_step_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    _put_on_path(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


def _put_on_path(folder: str) -> None:
    if folder not in sys.path:
        sys.path.append(folder)


@contextlib.contextmanager
def _by_value(modules: list[ModuleType]) -> Iterator[None]:
    added = [
        module for module in modules if module.__name__ not in cloudpickle.list_registry_pickle_by_value()
    ]
    for module in added:
        cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        for module in added:
            cloudpickle.unregister_pickle_by_value(module)
