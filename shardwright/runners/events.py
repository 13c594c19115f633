"""What the driver and its workers tell the launcher: one JSON object a line."""

import json
import os
import re
from typing import Any

from shardwright.errors import ShardwrightError

# A worker's exception reaches us only as the text of its traceback, with Beam's additions.
_OURS = re.compile(
    r"^(?:\w*Error: )*shardwright\.errors\.(\w+): (.*?)(?: \[while running '|\n\n|\n?\Z)",
    re.MULTILINE | re.DOTALL,
)
_LONGEST = 4000


class Events:
    def __init__(self) -> None:
        # Standard output becomes ours alone: whatever a library prints goes to the log.
        self._pipe = os.dup(1)
        os.dup2(2, 1)

    def send(self, **event: Any) -> None:
        os.write(self._pipe, json.dumps(event).encode() + b"\n")

    def fail(self, error: BaseException | str) -> None:
        kind, message = explain(error)
        self.send(error=kind, message=message[:_LONGEST])


def explain(error: BaseException | str) -> tuple[str, str]:
    """The name of the class of our own error that lies in a runner's, and its message."""
    if isinstance(error, ShardwrightError):
        return type(error).__name__, str(error).partition(" [while running '")[0]
    text = str(error).strip()
    if found := _OURS.findall(text):
        return found[-1]
    last = text.splitlines()[-1] if text else type(error).__name__
    return ShardwrightError.__name__, f"the pipeline failed: {last}\nAdd --verbose to see Beam's log."
