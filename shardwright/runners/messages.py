"""What the launcher and the driver tell each other, besides a build's `Job`."""

import contextlib
import pickle
import threading
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from shardwright.errors import ShardwrightError

if TYPE_CHECKING:
    from shardwright.runners.stages.metrics import MetricValues
    from shardwright.runners.stages.stage import Stage


@dataclass(frozen=True)
class PickledStages:
    """A pipeline for local workers. They alone unpickle its steps, which may import much."""

    outline: list["Stage"]  # Without their steps.
    data: bytes


class WorkerFailure(Exception):
    """An exception in a local worker. Its text is the traceback."""

    pickled_error = b""

    def original(self) -> BaseException:
        """The worker's own exception, if it can be unpickled here."""
        try:
            error: BaseException = pickle.loads(self.pickled_error)
        except Exception:
            return RuntimeError(f"a worker failed.\n{self}")
        error.__cause__ = self
        return error


@dataclass(frozen=True)
class DriverReady:
    """Beam is loaded, and has accepted its options."""


@dataclass(frozen=True)
class UserNotice:
    text: str


@dataclass(frozen=True)
class JobEnded:
    was_run: bool  # False if Beam's options asked only to write the job down.


@dataclass(frozen=True)
class StagesEnded:
    metrics: "MetricValues"
    failure: WorkerFailure | None = None


DriverMessage = DriverReady | UserNotice | JobEnded | StagesEnded | ShardwrightError


class MessageSender:
    """Sends each message whole, from any thread of one process."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._lock = threading.Lock()

    def send(self, message: DriverMessage) -> None:
        # If the receiver has gone, this process is already being ended.
        with self._lock, contextlib.suppress(BrokenPipeError):
            self._connection.send(message)
