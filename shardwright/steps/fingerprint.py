"""A hash of all that a step does: its code, and the helpers, constants and arguments that this reaches.

A user's code is hashed as it was compiled, so comments and unrelated lines do not count. A library's is known
by its name and version.
"""

import dis
import functools
import hashlib
import importlib.util
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, type(...))
# What Python or a copy by cloudpickle adds to a class, and what only describes it.
_NO_BEHAVIOUR = frozenset(
    {"__dict__", "__doc__", "__module__", "__weakref__", "__slotnames__", "__annotations__", "_abc_impl"}
    | {"__dataclass_fields__", "__dataclass_params__", "__firstlineno__"}
)


class Fingerprint(NamedTuple):
    digest: str
    own_modules: list[types.ModuleType]  # The user's that it reaches. Workers may not have their files.


def fingerprint_of(value: object, own_package: str) -> Fingerprint:
    """`own_package` counts as the user's even where it is installed."""
    walk = _Walk(own_package)
    return Fingerprint(walk.hash_of(value).hex()[:32], list(walk.own_modules.values()))


class _Walk:
    def __init__(self, own_package: str) -> None:
        self._own_package = own_package
        self.own_modules: dict[str, types.ModuleType] = {}
        self._open: list[int] = []  # The values that are being hashed, outermost first.

    def hash_of(self, value: Any) -> bytes:
        if type(value) in _PLAIN:
            return hashlib.sha256(ascii(value).encode()).digest()
        if id(value) in self._open:
            return hashlib.sha256(b"%d levels up" % (len(self._open) - self._open.index(id(value)))).digest()
        self._open.append(id(value))
        digest = hashlib.sha256(type(value).__name__.encode())
        for part in self._parts_of(value):
            digest.update(self.hash_of(part))
        self._open.pop()
        return digest.digest()

    def _parts_of(self, value: Any) -> Iterator[Any]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) in (dict, types.MappingProxyType):
            yield from value.items()
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.hash_of, value))
        elif isinstance(value, types.CodeType):
            yield from _parts_of_code(value)
        elif isinstance(value, types.ModuleType):
            yield "a module of one's own" if self._is_own(value.__name__) else _library(value.__name__)
        elif isinstance(value, type | types.FunctionType):
            yield from self._parts_of_definition(value)
        elif isinstance(value, types.MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, property):
            yield from (value.fget, value.fset)
        elif isinstance(value, functools.cached_property):
            yield value.func
        elif hasattr(type(value), "__get__") and hasattr(value, "__wrapped__"):  # Such as `functools.cache`.
            yield value.__wrapped__
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            yield from (value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).digest())
        elif hasattr(type(value), "detach") and hasattr(value, "numpy"):  # A tensor pickles with its address.
            yield value.detach().cpu().double().numpy()
        else:
            yield from _parts_of_object(value)

    def _parts_of_definition(self, value: type | types.FunctionType) -> Iterator[Any]:
        is_own = self._is_own(value.__module__)
        if not is_own:
            yield from (_library(value.__module__), value.__qualname__)
        if isinstance(value, type):
            if is_own:
                yield value.__bases__
                yield {name: member for name, member in vars(value).items() if name not in _NO_BEHAVIOUR}
            return
        # A library's decorator may hold a user's function, and its factory a user's argument.
        yield [_contents(cell) for cell in value.__closure__ or ()] if is_own or _is_local(value) else None
        yield getattr(value, "__wrapped__", None)
        if is_own:
            yield from (value.__code__, value.__defaults__, value.__kwdefaults__, vars(value))
            yield from self._reached_from(value)

    def _reached_from(self, function: types.FunctionType) -> Iterator[Any]:
        """The globals that it names, what it may take from a user's modules, and what it imports."""
        codes = list(_nested(function.__code__))
        names = sorted({name for code in codes for name in code.co_names})
        reached = [function.__globals__.get(name) for name in _operands(codes, "LOAD_GLOBAL", "LOAD_NAME")]
        yield reached
        modules = [*reached, *map(_contents, function.__closure__ or ())]
        for module in modules:  # It grows, for `package.module.name`.
            if isinstance(module, types.ModuleType) and self._is_own(module.__name__):
                members = [vars(module).get(name) for name in names if not name.startswith("__")]
                yield members
                inner = (member for member in members if isinstance(member, types.ModuleType))
                modules += [member for member in inner if not any(member is other for other in modules)]
        yield [_own_source(name, self._own_package) for name in _operands(codes, "IMPORT_NAME")]

    def _is_own(self, module_name: str | None) -> bool:
        """Code that is in no module at all, as from `exec`, is a user's too."""
        module = sys.modules.get(module_name or "")
        if module is None or module_name == "__main__":
            return True
        path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
        is_own = path is not None and _is_own(module.__name__, path, self._own_package)
        if is_own:
            self.own_modules[module.__name__] = module
        return is_own


def _parts_of_code(code: types.CodeType) -> Iterator[Any]:
    yield from (code.co_code, code.co_consts, code.co_names, code.co_varnames, code.co_exceptiontable)
    yield from (code.co_argcount, code.co_kwonlyargcount)


def _parts_of_object(value: Any) -> Iterator[Any]:
    """What pickle would keep of it. What cannot be pickled, such as a lock, is known by its type."""
    yield type(value)
    try:
        reduced = value.__reduce_ex__(4)
    except TypeError:
        return
    if isinstance(reduced, str):
        yield reduced
    else:
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


def _is_local(function: types.FunctionType) -> bool:
    return "<locals>" in function.__code__.co_qualname


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # The variable has no value yet.
        return None


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _operands(codes: list[types.CodeType], *operations: str) -> list[str]:
    instructions = (instruction for code in codes for instruction in dis.get_instructions(code))
    return sorted({instruction.argval for instruction in instructions if instruction.opname in operations})


def _library(module_name: str) -> str:
    package = module_name.partition(".")[0]
    version = "" if package == "shardwright" else getattr(sys.modules.get(package), "__version__", "")
    return f"{module_name} {version}"


def _own_source(module_name: str, own_package: str) -> list[bytes]:
    """The text of a user's module or package that a function imports only once it runs."""
    package = module_name.partition(".")[0]
    spec = importlib.util.find_spec(package) if package and package != "__main__" else None
    if spec is None:
        return []
    folders = [Path(folder) for folder in spec.submodule_search_locations or ()]
    paths = [folder / "__init__.py" for folder in folders] or [Path(spec.origin or "")]
    if not all(path.is_absolute() and _is_own(package, str(path), own_package) for path in paths):
        return []
    files = [file for folder in folders for file in sorted(folder.rglob("*.py"))] or paths
    return [file.read_bytes() for file in files if file.is_file()]


def _is_own(module_name: str, path: str, own_package: str) -> bool:
    return is_own_file(path) or module_name.partition(".")[0] == own_package != "shardwright"


def is_own_file(path: str) -> bool:
    return not Path(path).resolve().as_posix().startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    folders.append(str(Path(__file__).parent.parent))
    return tuple(f"{Path(folder).resolve().as_posix()}/" for folder in folders)
