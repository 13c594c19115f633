"""Which split each sample has in a published version, in 18 bytes a sample."""

from collections.abc import Sequence

import numpy as np

from shardwright.common.private import publishable_id
from shardwright.dataset import index, manifest
from shardwright.dataset.sample import Sample, parent_id
from shardwright.transforms.split.ties import FREE, HashTable, as_array, hash_of, join_tables, ties_of


class EarlierSplits:
    """Reads the indexes of some `splits` of the version in `folder`. A split's number is its position."""

    def __init__(self, folder: str, splits: Sequence[str]) -> None:
        dataset = manifest.load(folder)
        self.number_type = np.min_scalar_type(-len(splits))
        by_id, by_tie = [], []
        for number, split in enumerate(splits):
            for shard in dataset.shards.get(split, ()):
                ids, ties = _hashes_in(index.load(folder, shard), dataset.is_from_steps)
                by_id.append(HashTable(ids, np.full(len(ids), number, self.number_type)))
                by_tie.append(HashTable(ties, np.full(len(ties), number, self.number_type)))
        self._by_id, self._by_tie = join_tables(by_id), join_tables(by_tie)

    def numbers_of(self, samples: Sequence[Sample]) -> list[int]:
        """Each one's split, or FREE for a sample that is new."""
        ids = [(sample.parent or sample).id for sample in samples]
        # Where a user's transform renames samples, the earlier version has only the new ids.
        by_own_id = self._by_id.get(as_array(hash_of(sample.id) for sample in samples), FREE)
        by_id = self._by_id.get(as_array(map(hash_of, ids)), by_own_id).tolist()
        ties = [ties_of(own_id, sample.source, sample.sha256) for own_id, sample in zip(ids, samples)]
        wanted = as_array(tie for own in ties for tie in own)
        hashes, numbers = self._by_tie
        spans = map(
            slice, hashes.searchsorted(wanted).tolist(), hashes.searchsorted(wanted, "right").tolist()
        )
        return [
            _split_number(number, [numbers[next(spans)] for _ in own]) for number, own in zip(by_id, ties)
        ]


def _split_number(by_id: int, by_ties: list[np.ndarray]) -> int:
    """The id decides, unless it has passed to a picture that was elsewhere, as when files are renumbered."""
    for numbers in by_ties:
        if len(numbers):
            position = numbers.searchsorted(numbers.dtype.type(by_id))  # A blank image may have millions.
            return by_id if by_id in numbers[position : position + 1] else int(numbers[0])
    return by_id


def _hashes_in(shard: index.Index, had_steps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Those of its ids, and its ties."""
    ids, ties = [], []
    for sample_id, source, sha256 in zip(shard.ids(), shard.sources(), shard.rows["sha256"].tolist()):
        ids.append(hash_of(sample_id))
        if had_steps and (parent := parent_id(sample_id)) != sample_id:
            ids.append(hash_of(parent))
        # An earlier release stored absolute paths and signed URLs as ids.
        if (stored := publishable_id(sample_id, image="", root="")) != sample_id:
            ids += hash_of(stored), hash_of(source)
        ties += ties_of(sample_id, source, sha256)
    return as_array(ids), as_array(ties)
