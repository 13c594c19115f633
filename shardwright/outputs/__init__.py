"""The file formats that a dataset is written in: one file for each. `base.py` is the interface."""

from shardwright.common.plugins import named_subclasses
from shardwright.dataset import layout
from shardwright.errors import DataError
from shardwright.outputs.base import Output, Record

__all__ = ["Output", "Record", "all_outputs", "output_named"]


def all_outputs() -> dict[str, Output]:
    """Every output that is defined, by its name. The defaults come first."""
    types = named_subclasses(Output, __name__)
    return {name: types[name]() for name in (*layout.DEFAULT_FORMATS, *types)}


def output_named(name: str) -> Output:
    """The output that a manifest names."""
    known = all_outputs()
    if name not in known:
        raise DataError(
            f"the dataset has the format {name!r}, which this shardwright does not know. "
            "Upgrade shardwright, or import the module that defines it."
        )
    return known[name]
