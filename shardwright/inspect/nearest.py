"""Each embedding's nearest neighbours by cosine, found with Faiss. The same rows give the same answer."""

from collections.abc import Iterator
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
    """`vectors` has two or more rows of length 1."""
    faiss, count = load_faiss(), len(vectors)
    faiss.omp_set_num_threads(1)  # With more, the rounding depends on how many.
    wanted = min(_NEIGHBOURS, count - 1)
    best = faiss.ResultHeap(count, wanted + 1, keep_max=True)
    for members, queries in _cells(vectors):
        cell = vectors[members]
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            some = queries[start : start + _QUERIES_AT_ONCE]
            cosines, places = faiss.knn(
                vectors[some], cell, min(wanted + 1, len(cell)), faiss.METRIC_INNER_PRODUCT
            )
            best.add_result_subset(some, cosines, members[places])
    best.finalize()
    is_other = (np.arange(count)[:, None] != best.I) & (best.I >= 0)
    ranks = np.minimum(np.arange(wanted), is_other.sum(1, keepdims=True) - 1).clip(0)
    chosen = np.take_along_axis(np.argsort(~is_other, axis=1, kind="stable"), ranks, 1)
    distances = 1 - np.take_along_axis(best.D, chosen, 1)
    return Neighbours(np.take_along_axis(best.I, chosen, 1), distances.clip(0))


def _cells(vectors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows of each cluster, and the rows that are near enough to be compared with them.

    Faiss's own inverted index does the same a query at a time, which is slower than a product of matrices.
    """
    count, width = vectors.shape
    if count <= _MOST_COMPARED_WITH_ALL:
        yield np.arange(count), np.arange(count)
        return
    clusters = load_faiss().Kmeans(
        width, count // _CELL_SIZE, niter=10, spherical=True, max_points_per_centroid=50
    )
    clusters.train(vectors)
    _, nearest_cells = clusters.index.search(vectors, _CELLS_SEARCHED)
    cells = nearest_cells.ravel()
    for entries in np.split(np.argsort(cells, kind="stable"), np.cumsum(np.bincount(cells))):
        rows, ranks = np.divmod(entries, _CELLS_SEARCHED)
        if (ranks == 0).any():
            yield rows[ranks == 0], rows
