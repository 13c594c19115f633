"""A position in the order, as a dict for checkpoints. Every later release must read what this one writes."""

from collections.abc import Mapping
from typing import Any

from shardwright.errors import UsageError
from shardwright.reader.order.epochs import Order

_VERSION = 1
_FIRST_EPOCH = "first_epoch"
_BUCKETS = "buckets"


def state_at(position: int, data_identity: str, order: Order) -> dict[str, Any]:
    epoch, offset = divmod(position, order.span)
    return {
        "version": _VERSION,
        **_what_decides_order(data_identity, order),
        "epoch": epoch,
        "offset": order.progress_at(offset),
    }


def position_in(state: Mapping[str, Any], data_identity: str, order: Order) -> int:
    """The reverse of `state_at`. Raises `UsageError` for a state of other data or of another order."""
    if not isinstance(state, Mapping) or type(state.get("version")) is not int:
        raise _malformed(state)
    if state["version"] > _VERSION:
        raise UsageError(
            f"the state has version {state['version']}, and this shardwright reads up to {_VERSION}. "
            "Upgrade shardwright."
        )
    expected = _what_decides_order(data_identity, order)
    epoch = state.get("epoch")
    if type(epoch) is not int or epoch < 0 or any(key not in state for key in expected.keys() - {_BUCKETS}):
        raise _malformed(state)
    for key, value in {**expected, _BUCKETS: order.buckets}.items():
        if state.get(key) != value:
            raise UsageError(
                f"the state was saved with {key} {state.get(key)!r}, and this loader has {key} {value!r}. "
                "Open the same version and split with the same shuffle() and bucket(), or start without "
                "the state."
            )
    try:
        return epoch * order.span + order.offset_at(state.get("offset"))
    except (TypeError, ValueError):
        raise _malformed(state) from None


def with_pass(state: dict[str, Any], first_position: int, order: Order) -> dict[str, Any]:
    """With the epoch at which a later pass began, since one pass's end is also the next one's start."""
    return {**state, _FIRST_EPOCH: first_position // order.span} if first_position else state


def pass_in(state: Mapping[str, Any], order: Order) -> int:
    """The reverse of `with_pass`, for a state that `position_in` has taken."""
    first_epoch = state.get(_FIRST_EPOCH, 0)
    if type(first_epoch) is not int or not 0 <= first_epoch <= state["epoch"]:
        raise _malformed(state)
    return first_epoch * order.span


def _what_decides_order(data_identity: str, order: Order) -> dict[str, Any]:
    # Runs have no key of their own, which a release that lacks them would pass over.
    shuffle = f"runs of {order.run}" if order.run else order.shuffled
    decisive = {"dataset": data_identity, "shuffle": shuffle, "window": order.window, "seed": order.seed}
    return {**decisive, _BUCKETS: order.buckets} if order.buckets else decisive


def _malformed(state: Any) -> UsageError:
    return UsageError(f"{state!r:.200} is not a loader's state. Give what state_dict() returned, unchanged.")
