"""Each embedding's nearest neighbours by cosine, found with Faiss. The same rows give the same answer."""

from types import ModuleType
from typing import NamedTuple

import numpy as np

from shardwright.errors import UsageError

_NEIGHBOURS = 10
_MOST_COMPARED_WITH_ALL = 25_000
_CELL_SIZE = 200
_CELLS_SEARCHED = 16
_QUERIES_AT_ONCE = 4096


class Neighbours(NamedTuple):
    """For each row, the nearest first. Where too few were found, the farthest is repeated."""

    rows: np.ndarray
    distances: np.ndarray  # One less the cosine.


def load_faiss() -> ModuleType:
    try:
        import faiss
    except ImportError:
        raise UsageError(
            "the dataset has embeddings, and a report needs Faiss to search them. Run: pip install faiss-cpu"
        ) from None
    return faiss


def nearest_neighbours(vectors: np.ndarray) -> Neighbours:
    """`vectors` has two or more rows of length 1. Of very many, each is compared only with nearby cells."""
    faiss = load_faiss()
    count, width = vectors.shape
    index, order = faiss.IndexFlatIP(width), np.arange(count)
    if count > _MOST_COMPARED_WITH_ALL:
        cells = index
        index = faiss.IndexIVFFlat(cells, width, count // _CELL_SIZE, faiss.METRIC_INNER_PRODUCT)
        index.cp.max_points_per_centroid, index.nprobe = 50, _CELLS_SEARCHED
        index.train(vectors)
        # Queries from one cell read the same memory, so they go together.
        order = np.argsort(cells.assign(vectors, 1).ravel(), kind="stable")
    index.add(vectors)
    wanted = min(_NEIGHBOURS, count - 1)
    found = Neighbours(np.empty((count, wanted), np.int64), np.empty((count, wanted), np.float32))
    for start in range(0, count, _QUERIES_AT_ONCE):
        queries = order[start : start + _QUERIES_AT_ONCE]
        cosines, rows = index.search(vectors[queries], wanted + 1)
        is_other = (rows != queries[:, None]) & (rows >= 0)
        places = np.argsort(~is_other, axis=1, kind="stable")
        ranks = np.minimum(np.arange(wanted), is_other.sum(1, keepdims=True) - 1).clip(0)
        chosen = np.take_along_axis(places, ranks, 1)
        found.rows[queries] = np.take_along_axis(rows, chosen, 1)
        found.distances[queries] = (1 - np.take_along_axis(cosines, chosen, 1)).clip(0)
    return found
