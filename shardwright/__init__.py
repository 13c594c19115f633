"""Build reproducible TFDS and WebDataset shards from images, and read them back."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shardwright.errors import DataError, ShardwrightError, StorageError, UsageError

if TYPE_CHECKING:
    from shardwright.pipelines.build import build
    from shardwright.reader import Loader, concat, from_arrays, from_folder, mix, open
    from shardwright.steps import Item, Reject, Step, step

__all__ = [
    "DataError",
    "Item",
    "Loader",
    "Reject",
    "ShardwrightError",
    "Step",
    "StorageError",
    "UsageError",
    "build",
    "concat",
    "from_arrays",
    "from_folder",
    "mix",
    "open",
    "step",
]

_HOMES = {
    "build": "pipelines.build",
    **dict.fromkeys(("Loader", "concat", "from_arrays", "from_folder", "mix", "open"), "reader"),
    **dict.fromkeys(("Item", "Reject", "Step", "step"), "steps"),
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `--help` pays for neither NumPy nor the codecs.
    if name in _HOMES:
        return getattr(import_module(f"shardwright.{_HOMES[name]}"), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("shardwright")
    raise AttributeError(f"module 'shardwright' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
