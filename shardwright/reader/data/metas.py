"""The `meta` of many samples, as a column for each field. None stands where a sample lacks the field."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

MetaColumns = dict[str, np.ndarray]


def by_field(metas: Sequence[Mapping[str, Any]]) -> MetaColumns:
    fields = {field for meta in metas for field in meta}
    return {field: np.fromiter((meta.get(field) for meta in metas), object, len(metas)) for field in fields}


def end_to_end(parts: Sequence[MetaColumns], lengths: Sequence[int]) -> MetaColumns:
    return {
        field: np.concatenate(
            [part.get(field, np.full(length, None)) for part, length in zip(parts, lengths)]
        )
        for field in {field for part in parts for field in part}
    }
