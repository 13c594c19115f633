"""The last look at all that a source gives, so that nothing private is published by chance."""

import glob
import json
import os
import posixpath
from collections.abc import Iterable, Iterator

from shardwright import storage
from shardwright.common.private import publishable, publishable_id, publishable_json, without_secrets
from shardwright.dataset.sample import Reject, Sample
from shardwright.errors import DataError
from shardwright.features.meta import Meta
from shardwright.sources.files.listing import OUTSIDE, Tree
from shardwright.sources.plan import Found
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import printable

_EXIF = "exif"  # The field into which img2dataset copies a photo's tags, GPS included.


class PrivacyCheck:
    """A `Check`. It also counts the files that are read from outside SOURCE."""

    def __init__(self, tree: Tree, request: Request) -> None:
        self._tree = tree
        self._request = request
        self._are_outside: dict[str, bool] = {}  # By folder.

    def __call__(self, found: Iterable[Found]) -> Iterator[Found]:
        for item in found:
            if isinstance(item, Sample):
                files = [item.image, *(companion.blob for companion in item.companions)]
                yield from (
                    OUTSIDE for blob in files if blob.offset == storage.WHOLE and self._is_outside(blob.path)
                )
                self._refuse_files_from_outside(item)
                yield self._publishable(item)
            elif isinstance(item, Reject):
                yield Reject(publishable(item.source), without_secrets(item.reason))
            else:
                yield item

    def _publishable(self, sample: Sample) -> Sample:
        if (sample_id := publishable_id(sample.id, sample.image.path, self._tree.root)) != sample.id:
            sample = sample._replace(id=sample_id)
        if self._request.strip_metadata and f'"{_EXIF}":' in sample.meta:
            fields = json.loads(sample.meta)
            fields.pop(_EXIF, None)
            sample = sample._replace(meta=Meta.parse(fields))
        if fields := publishable_json(sample.meta):
            sample = sample._replace(meta=Meta.parse(fields))
        return sample

    def _refuse_files_from_outside(self, sample: Sample) -> None:
        """A link in a download may lead to any file. In a tree of links, the image is one too."""
        request = self._request
        for extension, blob in sample.companions:
            flag = extension.removeprefix("companion.")
            is_asked_for = flag in request.companion or flag.partition(".")[0] in request.companion
            if blob.offset == storage.WHOLE and not is_asked_for:
                self._refuse_if_alone_outside(blob.path, sample, companion=(*request.companion, flag))
        if sample.meta and sample.declared_in.lower().endswith(".json") and request.kind is None:
            is_sidecar = posixpath.basename(sample.declared_in).startswith(_stem_of(sample.source))
            if is_sidecar:
                self._refuse_if_alone_outside(self._tree.path(sample.declared_in), sample, kind="sidecars")

    def _refuse_if_alone_outside(self, path: str, sample: Sample, **allowing: object) -> None:
        if self._is_outside(path) and not self._is_outside(sample.image.path):
            request = self._request
            ignore = (*request.ignore, glob.escape(self._tree.relative(path) or storage.name(path)))
            commands = {
                "leave it out": build_command(request, ignore=ignore),
                "publish such files": build_command(request, **allowing),
            }
            raise DataError(
                f"{printable(path)} would be published with {sample.source}, but it leads out of SOURCE, to "
                f"{printable(storage.real_path(path))}." + choices(commands)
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
