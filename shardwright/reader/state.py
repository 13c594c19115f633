"""A saved position. Every later release must read what this one writes."""

from collections.abc import Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader.chain import Chain

_VERSION = 1


def _fixed(chain: Chain) -> dict[str, Any]:
    """All that decides which sample stands at a position."""
    order = chain.order
    return {
        "dataset": chain.source.identity,
        "shuffle": order.shuffled,
        "window": order.window,
        "seed": order.seed,
    }


def save(chain: Chain, position: int) -> dict[str, Any]:
    epoch, offset = divmod(position, chain.order.size)
    return {"version": _VERSION, **_fixed(chain), "epoch": epoch, "offset": offset}


def load(chain: Chain, state: Mapping[str, Any]) -> int:
    """The position in a state, which must be of this chain's data and order."""
    if not isinstance(state, Mapping) or type(state.get("version")) is not int:
        raise _malformed(state)
    if state["version"] > _VERSION:
        raise UsageError(
            f"the state has version {state['version']}, and this shardwright reads up to {_VERSION}. "
            "Upgrade shardwright."
        )
    fixed, epoch, offset = _fixed(chain), state.get("epoch"), state.get("offset")
    if type(epoch) is not int or type(offset) is not int or not fixed.keys() <= state.keys():
        raise _malformed(state)
    for field, value in fixed.items():
        if state[field] != value:
            raise UsageError(
                f"the state was saved with {field} {state[field]!r}, and this loader has {field} {value!r}. "
                "Open the same version and split with the same shuffle(), or start without the state."
            )
    if epoch < 0 or not 0 <= offset < chain.order.size:
        raise _malformed(state)
    return epoch * chain.order.size + offset


def _malformed(state: Any) -> UsageError:
    return UsageError(f"{state!r:.200} is not a loader's state. Give what state_dict() returned, unchanged.")
