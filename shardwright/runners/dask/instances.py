"""The stages that a worker has set up. They wait here between tasks, so that a model is loaded once."""

import contextlib
import pickle
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator

from shardwright.runners.stages.stage import Stage

# By the id of the run's client, and the stage's name. No two threads may use one DoFn, so a stage has a list.
_idle: defaultdict[tuple[str, str], list[Stage]] = defaultdict(list)
_lock = threading.Lock()


@contextlib.contextmanager
def borrowed_stage(client_id: str, name: str, pickled_stage: bytes) -> Iterator[Stage]:
    """One that has failed is torn down, and not lent again."""
    with _lock:
        idle = _idle[client_id, name]
        stage = idle.pop() if idle else None
    stage = stage or pickle.loads(pickled_stage)
    try:
        yield stage
    except BaseException:
        with contextlib.suppress(Exception):  # The first error is the one to tell.
            stage.tear_down()
        raise
    with _lock:
        _idle[client_id, name].append(stage)


def tear_down_stages(has_ended: Callable[[str], bool]) -> None:
    """Those of each run for whose client's id `has_ended` is true."""
    with _lock:
        keys = [(client_id, name) for client_id, name in _idle if has_ended(client_id)]
        stages = [stage for key in keys for stage in _idle.pop(key)]
    for stage in stages:
        stage.tear_down()
