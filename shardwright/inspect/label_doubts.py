"""Labels that the other samples speak against.

Two judges score each class, and neither sees the sample's own label: its nearest neighbours, and a linear
model of all other samples. The first knows small classes and odd corners, and the second is the steadier.
"""

from typing import NamedTuple

import numpy as np

from shardwright.inspect.nearest import Neighbours

_ROWS_AT_ONCE = 2048
_RIDGE = 1.0
_SHARPNESS = 3  # A neighbour at half the distance has eight times the vote.
_LEAST_DISTANCE = 0.01  # Or a copy would have all of the vote.


class LabelDoubt(NamedTuple):
    sample: int
    suggested: int  # A class's index.
    score: float  # By how much that class leads the sample's own, from 0 to about 1.
    neighbours: list[int]


def label_doubts(vectors: np.ndarray, labels: np.ndarray, near: Neighbours) -> list[LabelDoubt]:
    """The most doubtful first. Samples are numbered as the rows of `vectors` are."""
    model = _LinearModel(vectors, labels)
    doubts = []
    for start in range(0, len(vectors), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        # Only its own class and its neighbours' are scored, so the work does not grow with the classes.
        classes = np.column_stack([labels[part], labels[near.rows[part]]])
        weights = (near.distances[part] + _LEAST_DISTANCE) ** -_SHARPNESS
        votes = ((classes[:, :, None] == classes[:, None, 1:]) * weights[:, None]).sum(2)
        scores = (votes / weights.sum(1, keepdims=True) + model.scores(vectors[part], classes)) / 2
        leads = np.where(classes == classes[:, :1], 0, scores - scores[:, :1])
        for row in np.flatnonzero(leads.max(1) > 0).tolist():
            best = leads[row].argmax()
            neighbours = list(dict.fromkeys(near.rows[start + row].tolist()))
            doubts.append(
                LabelDoubt(start + row, int(classes[row, best]), float(leads[row, best]), neighbours)
            )
    return sorted(doubts, key=lambda doubt: -doubt.score)


class _LinearModel:
    """Ridge regression on the classes. What it would say without one sample follows from a single fit."""

    def __init__(self, vectors: np.ndarray, labels: np.ndarray) -> None:
        width = vectors.shape[1] + 1
        products, class_sums = _RIDGE * np.eye(width), np.zeros((labels.max() + 1, width))
        for start in range(0, len(vectors), _ROWS_AT_ONCE):
            rows = _with_constant(vectors[start : start + _ROWS_AT_ONCE])
            products += rows.T @ rows
            np.add.at(class_sums, labels[start : start + _ROWS_AT_ONCE], rows)
        self._inverse = np.linalg.inv(products)
        self._weights = class_sums @ self._inverse

    def scores(self, vectors: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """For each row's `classes`, of which the first is its own, as if it were not among the samples."""
        rows = _with_constant(vectors)
        fitted = np.column_stack([(rows * self._weights[column]).sum(1) for column in classes.T])
        leverage = (rows @ self._inverse * rows).sum(1, keepdims=True)
        return (fitted - leverage * (classes == classes[:, :1])) / (1 - leverage)


def _with_constant(vectors: np.ndarray) -> np.ndarray:
    return np.column_stack([vectors, np.ones(len(vectors))])
