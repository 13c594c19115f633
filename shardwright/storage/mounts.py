"""The archives that this process has open as folders, by their paths."""

from typing import Protocol


class Mounted(Protocol):
    """It also has the functions that read, as `local` and `remote` do."""

    path: str
    prefix: str

    def real_path(self, path: str) -> str: ...


_open: dict[str, Mounted] = {}


def add(archive: Mounted) -> None:
    _open[archive.path] = archive


def remove(path: str) -> None:
    _open.pop(path, None)


def any_open() -> bool:
    return bool(_open)


def holding(path: str) -> Mounted | None:
    """The innermost open archive that a path lies inside."""
    innermost = None
    for archive in list(_open.values()):  # A copy, since another thread may add one.
        if path.startswith(archive.prefix) and (innermost is None or archive.path > innermost.path):
            innermost = archive
    return innermost
