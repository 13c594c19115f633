"""What `table` says of samples, besides their ids and labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

SIZES = ("width", "height", "original_width", "original_height")


class SampleDetails(NamedTuple):
    sizes: np.ndarray  # A row of `SIZES` for each sample; zeros where they are not known.
    meta: dict[str, np.ndarray]  # By field, an object for each sample; None where it lacks the field.

    def picked(self, indices: np.ndarray) -> "SampleDetails":
        meta = {field: values[indices] for field, values in self.meta.items()}
        return SampleDetails(self.sizes[indices], meta)


def by_field(metas: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
    fields = {field for meta in metas for field in meta}
    return {field: np.fromiter((meta.get(field) for meta in metas), object, len(metas)) for field in fields}


def joined_details(parts: Sequence[SampleDetails]) -> SampleDetails:
    meta = {
        field: np.concatenate([part.meta.get(field, np.full(len(part.sizes), None)) for part in parts])
        for field in {field for part in parts for field in part.meta}
    }
    return SampleDetails(np.concatenate([part.sizes for part in parts]), meta)
