"""What compiled code reads and imports, learnt without running it."""

import dis
import functools
import importlib.metadata
import importlib.util
import sys
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType

from shardwright.steps.ownership import OwnCode


def dotted_globals(code: CodeType) -> list[tuple[str, ...]]:
    """Each global that it reads, with the attributes that it takes at once, as in `tools.limits.LOW`."""
    found: list[list[str]] = []
    is_open = False
    for instruction in _instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            found.append([instruction.argval])
            is_open = True
        # After `(one if fast else other)`, an attribute is that of either.
        elif (
            is_open and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and not instruction.is_jump_target
        ):
            found[-1].append(instruction.argval)
        else:
            is_open = False
    return sorted(set(map(tuple, found)))


def imported_packages(code: CodeType, own_package: str) -> list[str]:
    """The first part of each name that it imports. A relative import is one of `own_package`."""
    instructions = [one for one in _instructions(code) if one.opname != "EXTENDED_ARG"]
    names = (
        own_package if level.argval else instruction.argval
        for level, instruction in zip(instructions, instructions[2:])
        if instruction.opname == "IMPORT_NAME"
    )
    return sorted({name.partition(".")[0] for name in names})


def package_contents(package: str, own: OwnCode) -> Iterator[object]:
    """A library's version. Or each file of a user's package, and the same of all that these import."""
    packages = [package]
    for name in packages:  # It grows.
        yield name
        files = _own_files(name, own)
        if not files:
            yield _installed_versions(name)
        for path, file in files.items():
            code = _compiled(file)
            yield from (path, code or file.read_bytes())
            if code:
                packages += [other for other in imported_packages(code, name) if other not in packages]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Its own, and those of the functions in it."""
    for instruction in dis.get_instructions(code):
        if instruction.opname != "EXTENDED_ARG" or instruction.is_jump_target:
            yield instruction
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _own_files(package: str, own: OwnCode) -> dict[str, Path]:
    """By their paths in the package."""
    try:
        spec = importlib.util.find_spec(package)
    except ValueError:  # It is loaded, and came from no file.
        return {}
    if spec is None:
        return {}
    files = {"": Path(spec.origin)} if spec.origin and spec.has_location else {}
    for folder in map(Path, spec.submodule_search_locations or ()):
        if own.has_file(package, str(folder / "__init__.py")):
            files |= {file.relative_to(folder).as_posix(): file for file in sorted(folder.rglob("*.py"))}
    return {path: file for path, file in files.items() if file.is_file() and own.has_file(package, str(file))}


def _compiled(file: Path) -> CodeType | None:
    """None for what is no Python, such as an extension."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return compile(file.read_bytes(), file, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return None


def _installed_versions(package: str) -> list[str]:
    if package in sys.stdlib_module_names or package == "shardwright":
        return []
    return sorted(set(map(importlib.metadata.version, _distributions().get(package, ()))))


@functools.cache
def _distributions() -> Mapping[str, list[str]]:
    return importlib.metadata.packages_distributions()
