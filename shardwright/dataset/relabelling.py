"""The lines that `report` writes and `build --relabel` reads: `SPLIT<tab>ID<tab>LABEL`."""

from typing import NamedTuple

from shardwright.dataset.exclusions import Exclusion, quoted, unquoted
from shardwright.features.classes import clean_label


class Relabel(NamedTuple):
    sample: Exclusion
    label: str

    @classmethod
    def parse(cls, line: str) -> "Relabel":
        """Raises `ValueError` unless it has all three parts."""
        split, sample_id, label = line.strip().split("\t")
        sample = Exclusion.parse(f"{split}\t{sample_id}")
        if not sample.split or not sample.id:
            raise ValueError(line)
        return cls(sample, clean_label(unquoted(label)))

    def line(self) -> str:
        return f"{self.sample.line()}\t{quoted(self.label)}"
