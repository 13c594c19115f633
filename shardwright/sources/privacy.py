"""The last look at all that a source gives, so that nothing private is published by chance."""

import os
import posixpath
from collections.abc import Iterable, Iterator

from shardwright import storage
from shardwright.dataset.sample import Note, Reject, Sample
from shardwright.errors import DataError
from shardwright.features.meta import Meta
from shardwright.private import publishable, publishable_json, without_secrets
from shardwright.sources.files.listing import Tree
from shardwright.sources.request import Request
from shardwright.sources.suggest import build_command, choices
from shardwright.text import printable


class PrivacyCheck:
    def __init__(self, tree: Tree, request: Request) -> None:
        self._tree = tree
        self._request = request
        self._are_outside: dict[str, bool] = {}  # By folder.

    def applied_to(self, found: Iterable[Sample | Reject | Note]) -> Iterator[Sample | Reject | Note]:
        for item in found:
            if isinstance(item, Sample):
                self._refuse_files_from_outside(item)
                yield self._publishable(item)
            elif isinstance(item, Reject):
                yield Reject(publishable(item.source, self._tree.root), without_secrets(item.reason))
            else:
                yield item

    def _publishable(self, sample: Sample) -> Sample:
        root = self._tree.root
        if (sample_id := publishable(sample.id, root)) != sample.id:
            sample = sample._replace(id=sample_id)
        if fields := publishable_json(sample.meta, root):
            sample = sample._replace(meta=Meta.parse(fields))
        return sample

    def _refuse_files_from_outside(self, sample: Sample) -> None:
        """A link in a download may lead to any file. In a tree of links, the image is one too."""
        request = self._request
        for extension, blob in sample.companions:
            flag = extension.removeprefix("companion.")
            is_asked_for = flag in request.companions or flag.partition(".")[0] in request.companions
            if blob.offset == storage.WHOLE and not is_asked_for:
                self._refuse_if_alone_outside(blob.path, sample, companions=(*request.companions, flag))
        if sample.meta and sample.declared_in.lower().endswith(".json") and request.kind is None:
            is_sidecar = posixpath.basename(sample.declared_in).startswith(_stem_of(sample.source))
            if is_sidecar:
                self._refuse_if_alone_outside(self._tree.path(sample.declared_in), sample, kind="sidecars")

    def _refuse_if_alone_outside(self, path: str, sample: Sample, **allowing: object) -> None:
        if self._is_outside(path) and not self._is_outside(sample.image.path):
            command = build_command(self._request, **allowing)
            raise DataError(
                f"{printable(path)} would be published with {sample.source}, but it leads out of SOURCE, to "
                f"{printable(storage.real_path(path))}. Delete it if that file is private."
                + choices({"publish such files": command})
            )

    def _is_outside(self, path: str) -> bool:
        if os.path.islink(path):
            return self._tree.is_outside(path)
        folder = posixpath.dirname(path)
        if folder not in self._are_outside:
            self._are_outside[folder] = self._tree.is_outside(folder)
        return self._are_outside[folder]


def _stem_of(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]
