"""A hash of all that a step does: its code, and the helpers, constants and arguments that this reaches.

A user's code is hashed as it was compiled, so comments and unrelated lines do not count. A library's is known
by its name and version.
"""

import functools
import hashlib
import logging
import os
import random
import sys
import types
from collections.abc import Iterator
from typing import Any

import cloudpickle
import numpy as np

from shardwright.steps.compiled import dotted_globals, imported_packages, package_contents
from shardwright.steps.ownership import OwnCode

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, type(...))
# Whether two equal ones are the same object is up to the compiler.
_CONSTANTS = (tuple, frozenset, types.CodeType)
_DEFINITIONS = (type, types.FunctionType, types.ModuleType)
# What Python, pydantic or a copy by cloudpickle adds to a class or a module, and what only describes it.
_NO_BEHAVIOUR = frozenset(
    {"__dict__", "__doc__", "__module__", "__weakref__", "__slotnames__", "__annotations__", "_abc_impl"}
    | {"__dataclass_fields__", "__dataclass_params__", "__firstlineno__", "__signature__"}
    | {"__builtins__", "__cached__", "__file__", "__loader__", "__path__", "__spec__", "__warningregistry__"}
    | {"__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"}
    | {"__pydantic_decorators__", "__pydantic_parent_namespace__", "__pydantic_setattr_handlers__"}
)
# They differ in each process. `from random import choice` reaches one, where `random.choice` does not.
_PROCESS_STATE = (os.environ, random.seed.__self__, np.random.rand.__self__)  # type: ignore[attr-defined]
# In a transform of albumentations: a dict in the order of a set, and what it makes of its `seed`.
_OF_EACH_PROCESS = ("_key2func", "random_generator", "py_random")


def fingerprint_of(value: object, own: OwnCode) -> str:
    return _Walk(own).hash_of(value)[:32]


class _Walk:
    """Each value is numbered where it is first met, and hashed once, however many others lead to it."""

    def __init__(self, own: OwnCode) -> None:
        self._own = own
        self._digest = hashlib.sha256()
        self._met: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._packages: dict[str, list[object]] = {}

    def hash_of(self, root: Any) -> str:
        self._add(root)
        for value in self._met:  # It grows.
            self._add_parts(value)
        return self._digest.hexdigest()

    def _add(self, value: Any) -> None:
        if type(value) in _PLAIN:
            self._digest.update(f"{value!a},".encode())
        elif type(value) in _CONSTANTS:
            self._add_parts(value)
        else:
            if id(value) not in self._numbers:
                self._numbers[id(value)] = len(self._met)
                self._met.append(value)
            self._digest.update(b"#%d," % self._numbers[id(value)])

    def _add_parts(self, value: Any) -> None:
        self._digest.update(f"{type(value).__name__}(".encode())
        for part in self._parts_of(value):
            self._add(part)
        self._digest.update(b")")

    def _parts_of(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) in (dict, types.MappingProxyType):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from (type(value), *self._in_order(value))
        elif isinstance(value, types.CodeType):
            yield from _parts_of_code(value)
        elif isinstance(value, types.ModuleType):
            yield _members(value) if self._own.has_module(value.__name__) else _library(value.__name__)
        elif isinstance(value, type):
            yield from self._parts_of_class(value)
        elif isinstance(value, types.FunctionType):
            yield from self._parts_of_function(value)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif self._is_a_librarys_wrapper(value):
            yield value.__wrapped__
        else:
            yield from _parts_of_object(value)

    def _in_order(self, members: set[Any] | frozenset[Any]) -> list[Any]:
        def place(member: Any) -> str:
            return ascii(member) if type(member) in _PLAIN else _Glance(self._own).hash_of(member)

        return sorted(members, key=place)

    def _is_a_librarys_wrapper(self, value: Any) -> bool:
        """Such as `functools.cache` or `staticmethod`."""
        kind = type(value)
        is_wrapper = hasattr(kind, "__get__") and hasattr(value, "__wrapped__")
        return is_wrapper and not self._own.has_module(kind.__module__)

    def _parts_of_class(self, value: type) -> Iterator[Any]:
        if self._own.has_module(value.__module__):
            yield from (value.__name__, type(value), value.__bases__, _members(value))
        else:
            yield from (_library(value.__module__), value.__qualname__)

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        # Its `__module__` and `__qualname__` may be another's, after `functools.wraps`.
        module, code = function.__globals__.get("__name__"), function.__code__
        closure = tuple(map(_contents, function.__closure__ or ()))
        if not self._own.has_module(module):
            yield from (_library(str(module)), code.co_qualname, getattr(function, "__wrapped__", None))
            # A library's decorator may hold a user's function, and its factory a user's argument.
            yield closure if "<locals>" in code.co_qualname else None
            return
        yield from (function.__name__, code, closure, vars(function))
        yield from (function.__defaults__, function.__kwdefaults__)
        for name, *attributes in dotted_globals(code):
            yield self._member_of(function.__globals__.get(name), attributes)
        for package in imported_packages(code, function.__globals__.get("__package__") or ""):
            if package not in self._packages:
                self._packages[package] = list(package_contents(package, self._own))
            yield self._packages[package]

    def _member_of(self, value: Any, attributes: list[str]) -> Any:
        """Of a user's module, only what is taken from it by name. One that is passed on counts whole."""
        for name in attributes:
            is_own_module = isinstance(value, types.ModuleType) and self._own.has_module(value.__name__)
            if not is_own_module or name not in vars(value):
                break
            value = vars(value)[name]
        return value


class _Glance(_Walk):
    """Enough to put a set's members in order. It does not follow what may lead back to the set."""

    def _parts_of(self, value: Any) -> Iterator[Any]:
        if isinstance(value, _DEFINITIONS):
            yield value.__name__
        elif isinstance(value, set | frozenset):
            yield from sorted(ascii(member) for member in value if type(member) in _PLAIN)
        else:
            yield from super()._parts_of(value)


def _members(value: type | types.ModuleType) -> dict[str, Any]:
    return {name: member for name, member in vars(value).items() if name not in _NO_BEHAVIOUR}


def _parts_of_code(code: types.CodeType) -> Iterator[Any]:
    yield from (code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_exceptiontable)
    yield from (code.co_argcount, code.co_kwonlyargcount)


def _parts_of_object(value: Any) -> Iterator[Any]:
    yield type(value)
    if isinstance(value, logging.Logger) or any(value is state for state in _PROCESS_STATE):
        return
    if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        yield from (str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).digest())
    elif hasattr(type(value), "detach") and hasattr(value, "numpy"):  # A tensor pickles with its address.
        tensor = value.detach().cpu().to_dense()
        yield from (str(tensor.dtype), (tensor.double() if tensor.is_floating_point() else tensor).numpy())
    elif hasattr(type(value), "set_random_seed") and hasattr(value, "py_random"):
        yield {name: member for name, member in vars(value).items() if name not in _OF_EACH_PROCESS}
    else:
        yield from _pickled_parts(value)


def _pickled_parts(value: Any) -> Iterator[Any]:
    """What the workers get of it. What cannot be pickled, such as a lock, has no parts."""
    reduce = cloudpickle.Pickler.dispatch_table.get(type(value))
    try:
        reduced = reduce(value) if reduce else value.__reduce_ex__(4)
    except TypeError:
        return
    if isinstance(reduced, str):
        yield from (_library(getattr(value, "__module__", None) or ""), reduced)
    else:
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _library(module_name: str) -> str:
    package = module_name.partition(".")[0]
    version = "" if package == "shardwright" else getattr(sys.modules.get(package), "__version__", "")
    return f"{module_name} {version}"
