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
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from shardwright.errors import DataError, UsageError
from shardwright.recipe.steps import PackedStep, is_built_in
from shardwright.steps.base import FunctionStep, Step, definition_of
from shardwright.steps.fingerprint import fingerprint_of
from shardwright.steps.ownership import OwnCode, is_own_file
from shardwright.text import shorten

USERS_ERRORS = (Exception, SystemExit)  # A script may call `sys.exit`, or parse arguments as it is imported.
_ONE_SETUP_AT_A_TIME = threading.Lock()


def pack(given: object) -> PackedStep:
    """`given` is a step, a class of steps, a function of one item, `FILE.py:NAME` or `MODULE:NAME`."""
    if isinstance(given, PackedStep):
        return given
    if isinstance(given, str):
        with _named_by(given) as found:
            return _packed(_as_step(found))
    return _packed(_as_step(given))


def _packed(made: Step) -> PackedStep:
    definition = definition_of(made)
    name = definition.__name__.strip("<>")
    if type(made.batch_size) is not int or made.batch_size < 1:
        raise UsageError(
            f"the step {name} has the batch_size {made.batch_size!r}. Give a whole number from 1 up."
        )
    own = OwnCode(str(definition.__module__))
    # For what it imports only once it runs.
    folders = [folder for folder in map(os.path.abspath, sys.path) if is_own_file(f"{folder}/.py")]
    try:
        pickled = _pickled(made, own)
        digest = fingerprint_of(made, own)
    except Exception as error:  # Any object's own code may refuse.
        raise UsageError(
            f"the step {name} cannot be sent to the workers ({error}). Make that in the `setup` of a Step."
        ) from error
    return PackedStep(name, digest, made.batch_size, pickle.dumps((folders, pickled)))


def ready(packed: PackedStep) -> Step:
    """The step, once it is set up. That happens once in a process, however many threads ask."""
    with _ONE_SETUP_AT_A_TIME:
        return _set_up(packed)


@functools.lru_cache(maxsize=16)
def _set_up(packed: PackedStep) -> Step:
    folders, pickled = pickle.loads(packed.pickled)
    sys.path[:0] = [folder for folder in folders if folder not in sys.path]
    try:
        made: Step = pickle.loads(pickled)
        made.setup()
    except USERS_ERRORS as error:
        if isinstance(error, UsageError) and is_built_in(packed):
            raise
        raise DataError(f"the step {packed.name} could not be set up: {described(error)}") from error
    return made


def described(error: BaseException) -> str:
    """An exception of a user's code, with the line of theirs that raised it."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if is_own_file(frame.filename)]
    place = f" (in {own[-1].name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {shorten(str(error), 500)}{place}"


class _Pickler(cloudpickle.Pickler):
    """The user's code goes by value, since workers may lack its files."""

    def __init__(self, file: io.BytesIO, own: OwnCode, afterwards: contextlib.ExitStack) -> None:
        super().__init__(file)
        self._own = own
        self._afterwards = afterwards

    def reducer_override(self, value: Any) -> Any:
        if type(value) is type(_set_up) and self._own.has_module(value.__module__):
            return _cached, (value.__wrapped__, value.cache_parameters())  # It would go by its name.
        if isinstance(value, ModuleType):
            self._send_by_value_if_own(value.__name__)
        elif isinstance(value, type | FunctionType):
            self._send_by_value_if_own(value.__module__)
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented and len(reduced) > 2:
            # With the id that cloudpickle gives a class, loading it would overwrite the methods of
            # the original, or of an earlier build's copy, and with them the globals that they see.
            make, (*arguments, _, extra), *state = reduced
            return make, (*arguments, None, extra), *state
        return reduced

    def _send_by_value_if_own(self, name: str) -> None:
        is_new = name in sys.modules and name not in cloudpickle.list_registry_pickle_by_value()
        if is_new and self._own.has_module(name):
            cloudpickle.register_pickle_by_value(sys.modules[name])
            self._afterwards.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _pickled(made: Step, own: OwnCode) -> bytes:
    buffer = io.BytesIO()
    with contextlib.ExitStack() as afterwards:
        _Pickler(buffer, own, afterwards).dump(made)
    return buffer.getvalue()


def _as_step(found: Any) -> Step:
    if isinstance(found, FunctionStep) and isinstance(found.function, type):
        raise UsageError(
            f"@step is for functions, and {found.function.__name__} is a class. "
            "Take it away, and make the class a subclass of shardwright.Step."
        )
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


@contextlib.contextmanager
def _named_by(text: str) -> Iterator[object]:
    place, _, name = text.rpartition(":")
    if not place or not name.isidentifier():
        raise UsageError(f"--step cannot be {text!r}. Give FILE.py:NAME or MODULE:NAME.")
    if place.endswith(".py") and not os.path.isfile(place):
        raise UsageError(f"--step {text}: there is no file {place}. Check the path.")
    with _importing_from(Path(place).resolve().parent if place.endswith(".py") else Path.cwd()):
        yield _found_in(place, name)


def _found_in(place: str, name: str) -> object:
    text = f"{place}:{name}"
    try:
        module = _run_file(Path(place).resolve()) if place.endswith(".py") else importlib.import_module(place)
    except USERS_ERRORS as error:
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
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """What is imported from it is then forgotten, since the next step's helpers may have the same names."""
    loaded = set(sys.modules)
    is_added = str(folder) not in sys.path
    if is_added:
        sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        added = sys.modules.keys() - loaded
        packages = {name for name in added if "." not in name and _lies_in(folder, sys.modules[name])}
        for name in added:
            if name.partition(".")[0] in packages:
                del sys.modules[name]
        if is_added:
            sys.path.remove(str(folder))


def _lies_in(folder: Path, module: ModuleType) -> bool:
    paths = getattr(module, "__path__", None) or [getattr(module, "__file__", None) or ""]
    return any(Path(path).parent == folder for path in paths)
