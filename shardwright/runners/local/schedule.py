"""Which of a pipeline's stages a free local worker takes up, and the elements that wait for each stage.

Elements are only bytes here. A stage that groups nothing starts on its first element, so that while one
worker lists a large folder or file, the others already read what it has found.
"""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from shardwright.runners.stages.stage import Link, Move, Stage

StageWork = list[bytes]
"""What a worker is given at a time: one element, one key's pairs, or all of a gathered collection."""


class BundleStart(NamedTuple):
    """A bundle is one worker's turn at one stage. It lasts while the stage has work waiting."""

    position: int
    side_inputs: list[list[bytes]]
    first_work: StageWork


@dataclass
class _StageProgress:
    stage: Stage
    side_inputs: list[list[bytes]]
    ready: deque[StageWork] = field(default_factory=deque)
    groups: dict[bytes, list[bytes]] = field(default_factory=dict)  # They wait until every source has ended.
    open_bundles: int = 0
    has_ended: bool = False


class Schedule:
    def __init__(self, stages: list[Stage], impulse: bytes) -> None:
        self._progress = [_StageProgress(stage, [[] for _ in stage.side_inputs]) for stage in stages]
        self._readers: defaultdict[Link, list[_StageProgress]] = defaultdict(list)
        self._side_readers: defaultdict[Link, list[list[bytes]]] = defaultdict(list)
        for progress in self._progress:
            if not progress.stage.sources:
                progress.ready.append([impulse])
            for link in progress.stage.sources:
                self._readers[link].append(progress)
            for links, side_input in zip(progress.stage.side_inputs, progress.side_inputs):
                for link in links:
                    self._side_readers[link].append(side_input)

    @property
    def has_ended(self) -> bool:
        return all(progress.has_ended for progress in self._progress)

    def start_bundle(self) -> BundleStart | None:
        """In the earliest stage that can run now, if there is one."""
        for position, progress in enumerate(self._progress):
            if progress.ready and all(map(self._have_ended, progress.stage.side_inputs)):
                progress.open_bundles += 1
                return BundleStart(position, progress.side_inputs, progress.ready.popleft())
        return None

    def next_work(self, position: int) -> StageWork | None:
        ready = self._progress[position].ready
        return ready.popleft() if ready else None

    def add(self, link: Link, key: bytes, data: bytes) -> None:
        """Take an element that a stage gave out."""
        for side_input in self._side_readers[link]:
            side_input.append(data)
        for reader in self._readers[link]:
            if reader.stage.move in (Move.GROUP, Move.GATHER):
                reader.groups.setdefault(key, []).append(data)
            else:
                reader.ready.append([data])

    def end_bundle(self, position: int) -> None:
        self._progress[position].open_bundles -= 1
        for progress in self._progress[position:]:  # Each comes after all that it reads.
            if not self._have_ended(progress.stage.sources):
                continue
            progress.ready.extend(progress.groups.values())
            progress.groups.clear()
            progress.has_ended = not progress.ready and not progress.open_bundles

    def _have_ended(self, links: Iterable[Link]) -> bool:
        return all(self._progress[link.stage].has_ended for link in links)
