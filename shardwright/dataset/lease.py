"""A lock for object stores, which cannot rename a folder. It needs only consistent listings.

Each contender writes a file of its own and then lists the folder. Whoever sees no other holds the lock.
A holder rewrites its file all the time, so one that stays the same for long has lost its owner.
"""

import contextlib
import os
import random
import threading
import time
from collections.abc import Callable, Iterator

from shardwright.dataset import storage, workspace
from shardwright.errors import StorageError

_SECONDS = 30.0


@contextlib.contextmanager
def lease(folder: str, seconds: float = _SECONDS) -> Iterator[Callable[[], None]]:
    """Hold the lock. It gives a function that raises if the lock has been taken away since."""
    mine = storage.join(folder, os.urandom(8).hex())
    released = threading.Event()

    def beat() -> None:
        storage.write(mine, workspace.signature() + b"\n" + os.urandom(8).hex().encode())

    def confirm() -> None:
        if storage.stat(mine) is None:
            raise StorageError(f"another build took the lock {folder} while this one stalled. Run it again.")

    def keep() -> None:
        with contextlib.suppress(StorageError):
            while not released.wait(seconds / 6):
                confirm()
                beat()

    keeper = threading.Thread(target=keep, daemon=True)
    try:
        seen: dict[bytes, float] = {}
        while True:
            if not _live_others(folder, mine, seen, seconds):
                beat()
                if not _live_others(folder, mine, seen, seconds):
                    break
                storage.remove(mine)
            time.sleep(random.uniform(0.1, 0.6))
        keeper.start()
        yield confirm
    finally:
        released.set()
        if keeper.is_alive():
            keeper.join()
        workspace.discard(mine)


def _live_others(folder: str, mine: str, seen: dict[bytes, float], seconds: float) -> bool:
    others = [
        path for entry in storage.list_dir(folder) if (path := storage.join(folder, entry.name)) != mine
    ]
    live = False
    for path, content in zip(others, storage.read_ranges([(path, storage.WHOLE, 0) for path in others])):
        if content is None:
            continue
        silent_for = time.monotonic() - seen.setdefault(content, time.monotonic())
        if workspace.is_alive(content) is False or silent_for > seconds:
            storage.remove(path)
        else:
            live = True
    return live
