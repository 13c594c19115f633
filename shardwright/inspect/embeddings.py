"""What a dataset's embeddings suggest: wrong labels, look-alikes across splits, and outliers."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from shardwright.dataset.exclusions import Exclusion
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.relabelling import Relabel
from shardwright.errors import damage
from shardwright.features.arrays import EMBEDDING
from shardwright.features.column import NO_CLASS, Column
from shardwright.inspect.catalog import Catalog, CatalogItem, map_records
from shardwright.inspect.copies import Group
from shardwright.inspect.label_doubts import LabelDoubt, label_doubts
from shardwright.inspect.nearest import Neighbours, load_faiss, nearest_neighbours
from shardwright.inspect.parallel import OnProgress
from shardwright.outputs.base import FetchedRecord

# Models differ in their cosines, so a look-alike goes by the distance to the farthest neighbour.
_OF_ITS_OWN_REACH = 0.5
_OF_THE_USUAL_REACH = 0.25


class LookAlike(NamedTuple):
    samples: list[int]  # Two, in different splits.
    cosine: float


class EmbeddingFacts(NamedTuple):
    """Each list has the strongest case first."""

    doubts: Sequence[LabelDoubt] = ()
    look_alikes: Sequence[LookAlike] = ()
    outliers: Sequence[int] = ()

    def suggestions(self, catalog: Catalog) -> list[Relabel]:
        named = ((catalog[doubt.sample], catalog.manifest.classes[doubt.suggested]) for doubt in self.doubts)
        return [Relabel(Exclusion(item.split, item.id), label) for item, label in named]

    def to_json(self, catalog: Catalog) -> dict[str, Any]:
        classes, labels = catalog.manifest.classes, catalog.column("label")
        names, splits = list(catalog.spans()), catalog.split_numbers()

        def described(number: int) -> dict[str, Any]:
            label = None if labels[number] == NO_CLASS else classes[labels[number]]
            return {"split": names[splits[number]], "id": catalog.ids[number], "label": label}

        return {
            "has_embeddings": embedding_column(catalog.manifest) is not None,
            "label_doubts": [
                {
                    **described(doubt.sample),
                    "suggested": classes[doubt.suggested],
                    "score": round(doubt.score, 3),
                    "neighbours": list(map(described, doubt.neighbours)),
                }
                for doubt in self.doubts
            ],
            "look_alikes": [
                {"samples": list(map(described, pair.samples)), "cosine": round(pair.cosine, 3)}
                for pair in self.look_alikes
            ],
            "outliers": list(map(described, self.outliers)),
        }


def embedding_column(dataset: Manifest) -> Column | None:
    """A user's step may have made it, too."""
    return next((column for column in dataset.schema.array_columns if column.name == EMBEDDING), None)


def read_embeddings(catalog: Catalog, progress: OnProgress) -> np.ndarray | None:
    """A row for each sample, if the dataset has them."""
    if (column := embedding_column(catalog.manifest)) is None:
        return None
    load_faiss()  # Its absence is told before any work.

    def embedding_of(item: CatalogItem, record: FetchedRecord) -> np.ndarray:
        try:
            return column.as_array(item.output.decode(record.data, catalog.manifest.schema)[EMBEDDING])
        except ValueError as error:
            raise damage(item.location.path, f"is damaged: the sample {item.id!r} {error}") from error

    vectors = np.empty((len(catalog), math.prod(filter(None, column.shape))), np.float32)
    items = map(catalog.__getitem__, range(len(catalog)))
    for number, embedding in enumerate(map_records(embedding_of, items, catalog.folder)):
        vectors[number] = embedding.ravel()
        if number % 1024 == 0:
            progress("reading embeddings", number, len(catalog))
    return vectors


def embedding_facts(
    vectors: np.ndarray, labels: np.ndarray, splits: np.ndarray, leaks: Sequence[Group] = ()
) -> EmbeddingFacts:
    """`vectors` are scaled in place. One of zeros, or with a NaN, stands for none."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    samples = np.flatnonzero(np.isfinite(lengths) & (lengths > 0))
    if len(samples) < 2:
        return EmbeddingFacts()
    if len(samples) < len(vectors):
        vectors = vectors[samples]
    vectors /= lengths[samples, None]
    near = nearest_neighbours(vectors)
    return EmbeddingFacts(
        _doubts(vectors, labels[samples], near, samples),
        _look_alikes(near, samples, splits, leaks),
        samples[_outliers(near)].tolist(),
    )


def _doubts(
    vectors: np.ndarray, labels: np.ndarray, near: Neighbours, samples: np.ndarray
) -> list[LabelDoubt]:
    has_label = labels != NO_CLASS
    if has_label.sum() < 2:
        return []
    if not has_label.all():  # The others would take the places of neighbours that can vote.
        vectors, labels, samples = vectors[has_label], labels[has_label], samples[has_label]
        near = nearest_neighbours(vectors)
    return [
        doubt._replace(sample=int(samples[doubt.sample]), neighbours=samples[doubt.neighbours].tolist())
        for doubt in label_doubts(vectors, labels, near)
    ]


def _look_alikes(
    near: Neighbours, samples: np.ndarray, splits: np.ndarray, leaks: Sequence[Group]
) -> list[LookAlike]:
    """For each sample, the nearest in another split, if that is very near and is not a known copy."""
    picture = np.arange(len(splits))
    for group in leaks:
        picture[group] = group[0]
    own, others, reach = samples[:, None], samples[near.rows], near.distances[:, -1:]
    is_close = near.distances < np.maximum(_OF_ITS_OWN_REACH * reach, _OF_THE_USUAL_REACH * np.median(reach))
    is_alike = is_close & (splits[own] != splits[others]) & (picture[own] != picture[others])
    cosines = {}
    for row in np.flatnonzero(is_alike.any(1)):
        place = is_alike[row].argmax()
        pair = sorted([int(samples[row]), int(others[row, place])])
        cosines[tuple(pair)] = 1 - float(near.distances[row, place])
    return [LookAlike(list(pair), cosines[pair]) for pair in sorted(cosines, key=lambda pair: -cosines[pair])]


def _outliers(near: Neighbours) -> np.ndarray:
    """The rows whose mean distance to their neighbours is past Tukey's fence."""
    distances = near.distances.mean(1)
    low, high = np.percentile(distances, [25, 75])
    rows = np.flatnonzero(distances > high + 1.5 * (high - low))
    return rows[np.argsort(-distances[rows], kind="stable")]
