"""Steps as options hold them, and as a manifest records them. A manifest has no code, and names no file."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from shardwright.errors import UsageError
from shardwright.text import printable

MODEL_LIBRARIES = ("torch", "torchvision", "timm", "transformers", "huggingface_hub", "safetensors")
"""What `--embed` needs on each worker."""


class PackedStep(NamedTuple):
    """A step on its way to the workers."""

    name: str
    fingerprint: str
    batch_size: int
    pickled: bytes

    def __repr__(self) -> str:
        return f"{self.name} {self.fingerprint}"


def listed(value: Any) -> tuple[Any, ...]:
    """Of one step or several, in any of their forms."""
    steps = value if type(value) in (list, tuple) else [value]
    return tuple(os.fspath(step) if isinstance(step, os.PathLike) else step for step in steps)


def as_json(steps: Sequence[Any]) -> list[dict[str, str]]:
    """The user's own. A built-in step is recorded as its flags."""
    return [{"name": step.name, "fingerprint": step.fingerprint} for step in steps if not is_built_in(step)]


def is_built_in(step: Any) -> bool:
    """Such a one is named by its flag."""
    return bool(step.name.startswith("--"))


def changing_samples(steps: Sequence[Any]) -> list[Any]:
    """Those that may drop, make or label samples. `--embed` only adds an array to each."""
    return [step for step in steps if step.name != "--embed"]


def has_steps(recipe: Mapping[str, Any]) -> bool:
    return bool(recipe.get("steps") or recipe.get("tile"))


def recorded_in(steps: Any) -> list[Mapping[str, Any]]:
    """Those that only name a step."""
    return [step for step in listed(steps or ()) if isinstance(step, Mapping)]


def check_given_again(recorded: Sequence[Mapping[str, Any]], given: Sequence[PackedStep], where: str) -> None:
    """Refuses `given` unless it has each recorded step, in order. Others may stand among them."""
    rest = iter(given)
    for step in recorded:
        if any(as_json([own]) == [dict(step)] for own in rest):
            continue
        name = printable(str(step.get("name")))
        names = printable(", ".join(str(one.get("name")) for one in recorded))
        if all(own.name != step.get("name") for own in given):
            fault = f"A dataset holds no code, so give each again, in that order: --step FILE.py:{name}"
        elif any(as_json([own]) == [dict(step)] for own in given):
            fault = "Give them in that order."
        else:
            fault = (
                f"The {name} that was given is another: its code, a helper, a constant, an argument or the "
                "version of Python or of a library differs. Give it as it was."
            )
        raise UsageError(
            f"{where} has the steps {names}. {fault}\nTo build with other steps, save what "
            "`shardwright recipe DATASET` prints, change its `steps`, and give it to --config."
        )
