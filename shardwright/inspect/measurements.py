"""Everything that a report says about a dataset, as numbers."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright import storage
from shardwright.dataset import layout
from shardwright.errors import MissingFileError, damage
from shardwright.inspect import copies, parallel
from shardwright.inspect.annotations import MaskFacts, ObjectFacts, mask_facts, object_facts
from shardwright.inspect.catalog import Catalog
from shardwright.inspect.channels import ChannelFacts, channel_facts
from shardwright.inspect.copies import Copies, Group
from shardwright.inspect.embeddings import EmbeddingFacts, embedding_facts, read_embeddings

_EXAMPLES = 5
_TINY = 4  # The median shorter side over an image's own.
# What differs between rejects of one kind: quoted values, details in brackets or after a colon, numbers.
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\([^)]*\)|(?<=: ).+|\b[0-9][0-9,.x]*\b""", re.DOTALL)


@dataclass
class RejectKind:
    """Rejects that share a kind of reason."""

    reason: str
    count: int = 0
    examples: list[tuple[str, str]] = field(default_factory=list)  # (source, full reason)


@dataclass(frozen=True)
class Measurements:
    catalog: Catalog
    copies: Copies
    class_counts: np.ndarray  # Of samples: a row for each class, a column for each split.
    tiny: list[int]  # Samples whose source image is far smaller than most, the smallest first.
    rejects: list[RejectKind]
    channels: ChannelFacts
    located: list[int]  # Samples whose stored image says where it was taken.
    embeddings: EmbeddingFacts
    objects: ObjectFacts | None = None
    masks: MaskFacts | None = None

    def to_json(self) -> dict[str, Any]:
        def listed(group: Group) -> list[dict[str, Any]]:
            return [self.catalog[number].facts() for number in group]

        def named(group: Group) -> list[dict[str, Any]]:
            return [{"split": facts["split"], "id": facts["id"]} for facts in listed(group)]

        manifest = self.catalog.manifest
        return {
            "name": manifest.name,
            "version": manifest.version,
            "digest": manifest.digest,
            "duplicates": [listed(group) for group in self.copies.duplicates],
            "leaks": [listed(group) for group in self.copies.leaks],
            "label_conflicts": [listed(group) for group in self.copies.label_conflicts],
            "blank": named(self.copies.blank),
            "tiny": named(self.tiny),
            "with_location": listed(self.located),
            "channels": self.channels._asdict(),
            "rejects": [{"reason": kind.reason, "count": kind.count} for kind in self.rejects],
            **self.embeddings.to_json(self.catalog),
            **(self.objects.to_json(self.catalog) if self.objects else {}),
            **(self.masks.to_json(self.catalog) if self.masks else {}),
        }


def measure(dataset: str, progress: parallel.OnProgress = parallel.quiet) -> Measurements:
    catalog = Catalog.open(dataset)
    rejects = _rejects(catalog.folder, catalog.manifest.num_rejected)
    vectors = read_embeddings(catalog, progress)
    images = copies.read_images(catalog, progress)
    found = copies.find(catalog, images, progress)
    embeddings = EmbeddingFacts()
    if vectors is not None:
        progress("searching embeddings", 0, 0)
        embeddings = embedding_facts(vectors, catalog.column("label"), catalog.split_numbers(), found.leaks)
    return Measurements(
        catalog=catalog,
        rejects=rejects,
        copies=found,
        embeddings=embeddings,
        channels=channel_facts(catalog),
        located=images.samples_that("has_location"),
        class_counts=_class_counts(catalog),
        tiny=_tiny(catalog),
        objects=object_facts(catalog),
        masks=mask_facts(catalog),
    )


def _class_counts(catalog: Catalog) -> np.ndarray:
    members = catalog.class_members
    counts = np.zeros((len(catalog.manifest.classes), len(catalog.spans())), int)
    np.add.at(counts, (members.classes, catalog.split_numbers()[members.samples]), 1)
    return counts


def _tiny(catalog: Catalog) -> list[int]:
    sides = np.minimum(catalog.column("original_width"), catalog.column("original_height"))
    tiny = np.flatnonzero(sides < np.median(sides) / _TINY)
    return list(map(int, tiny[np.argsort(sides[tiny], kind="stable")]))


def _rejects(folder: str, count: int) -> list[RejectKind]:
    path = storage.join(folder, layout.REJECTED)
    try:
        lines = storage.read(path).splitlines() if count else []
    except MissingFileError as error:
        raise damage(path, "is missing") from error
    if len(lines) != count:
        raise damage(path, "is damaged: it does not have one line for each reject")
    kinds: dict[str, RejectKind] = {}
    for number, line in enumerate(lines, 1):
        try:
            reject = json.loads(line)
            source, reason = str(reject["source"]), str(reject["reason"])
        except (ValueError, KeyError, TypeError) as error:
            raise damage(path, f"is damaged at line {number}") from error
        pattern = _PARTICULARS.sub("…", reason)
        kind = kinds.setdefault(pattern, RejectKind(reason))
        if kind.reason != reason:
            kind.reason = pattern
        kind.count += 1
        if len(kind.examples) < _EXAMPLES:
            kind.examples.append((source, reason))
    return sorted(kinds.values(), key=lambda kind: -kind.count)
