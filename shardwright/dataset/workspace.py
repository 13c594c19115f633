"""`OUT/.shardwright/`: the cache, and a folder for each run that says whose it is."""

import contextlib
import os
import socket

from shardwright import storage
from shardwright.dataset import layout
from shardwright.errors import StorageError, UsageError

_OWNER = "owner"


def cache_folder(out: str) -> str:
    return storage.join(out, layout.PRIVATE, "cache")


def lists_folder(out: str) -> str:
    """For the lists, of classes for example, that a recipe holds in place of their files."""
    return storage.join(out, layout.PRIVATE, "lists")


def run_folder(out: str, name: str = "") -> str:
    return storage.join(out, layout.PRIVATE, "runs", name)


def _machine() -> str:
    """A process id means something only on one host, and in one container."""
    try:
        return f"{socket.gethostname()}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return socket.gethostname()


def signature() -> bytes:
    """This process, in a form that `is_alive` reads."""
    return f"{os.getpid()} {_machine()}".encode()


def is_alive(signed: bytes) -> bool | None:
    """Whether the process that wrote a signature still runs. None where this machine cannot tell."""
    pid, _, machine = signed.decode(errors="replace").partition("\n")[0].partition(" ")
    if machine != _machine() or not pid.isdecimal():
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


def take_ownership(folder: str) -> None:
    storage.write(storage.join(folder, _OWNER), signature())


def _runs(out: str) -> list[tuple[str, bool | None]]:
    """Each run's folder, and whether its owner is alive."""
    folders = [run_folder(out, entry.name) for entry in storage.list_dir(run_folder(out))]
    owners = storage.read_if_there(storage.join(folder, _OWNER) for folder in folders)
    return [(folder, is_alive(owner or b"")) for folder, owner in zip(folders, owners)]


def remove_dead_runs(out: str) -> None:
    """Delete what killed runs on this machine left behind."""
    for folder, alive in _runs(out):
        if alive is False:
            discard(folder)


def discard(folder: str) -> None:
    """Delete, if that is possible. What is left harms no build, and must not hide the error that left it."""
    with contextlib.suppress(StorageError):
        storage.remove(folder)


def is_in_use(out: str) -> bool:
    """Whether a build from this machine is running."""
    return any(alive for _, alive in _runs(out))


def check_idle(out: str) -> None:
    if is_in_use(out):
        raise UsageError(f"a build into {out} is running. Try again when it has ended.")


def clean(out: str) -> int:
    """Delete the cache and all unfinished work. Gives the number of bytes freed."""
    check_idle(out)
    private = storage.join(out, layout.PRIVATE)
    freed = sum(max(entry.size, 0) for _, entry in storage.walk(private))
    storage.remove(private)
    return freed
