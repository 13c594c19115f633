"""One split of a built dataset as a loader's data."""

import copy
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shardwright import storage
from shardwright.common.batching import batches_by_size
from shardwright.dataset import manifest
from shardwright.dataset.index import NO_IMAGE_ID, SIZES, Index, LocationParser, SampleLocation
from shardwright.dataset.schema import ID, IMAGE
from shardwright.errors import DataError, UsageError
from shardwright.features import Column, ColumnType, Values
from shardwright.features.meta import Meta
from shardwright.geometry import View
from shardwright.images import stored
from shardwright.images.resize import Filter, Work, rendering
from shardwright.images.scratch import DECODED
from shardwright.outputs import output_named
from shardwright.outputs.base import FetchedRecord, FileFault, RecordLocation
from shardwright.reader.data.base import LoaderData, Slots
from shardwright.reader.data.cache import DamagedFileError, DatasetFiles, DiskCache
from shardwright.reader.data.fields import FieldChoice, labels_in
from shardwright.reader.data.locate import SampleLocator, unreadable_sample
from shardwright.reader.data.metas import MetaColumns, by_field, end_to_end
from shardwright.reader.data.views import ViewVerb, filter_of, view_for

if TYPE_CHECKING:
    from shardwright.reader.data.pixel_cache import PixelCache

_BAD_FIELDS = "is damaged: the sample's further fields cannot be read"
_RECORDS_AT_ONCE = 1024
_PIXELS_AT_ONCE = 4_000_000


class UndecodedSample(NamedTuple):
    sample_index: int
    location: SampleLocation
    image: bytes  # Checked against its hash. It is empty where the pixels are cached.
    values: Values


class ShardData(LoaderData[UndecodedSample]):
    """Reads the first of a dataset's outputs, by byte ranges. The arguments are those of `open`."""

    def __init__(
        self,
        dataset: str,
        split: str | None,
        *,
        decode: bool,
        fields: Iterable[str],
        disk_cache: DiskCache | None,
        keypoint_pairs: Any = None,
    ) -> None:
        folder, version = manifest.find(dataset)
        splits = list(version.splits)
        if split is None:
            split = splits[0] if len(splits) == 1 else "train"
        if split not in splits:
            raise UsageError(f"{folder} has no split {split!r}. Choose split= from {splits}.")
        shards = version.shards[split]
        output_name = version.formats[0]

        self._files = DatasetFiles(folder, disk_cache)
        self._pixel_cache: PixelCache | None = None
        self._shard_files = [shard.files[output_name] for shard in shards]
        self._locator = SampleLocator(self._files, shards, output_name)
        self._encoding = version.schema.encoding
        self._schema = version.schema
        self._class_feature = version.schema.class_feature
        self._output = output_named(output_name)
        self._fields = FieldChoice(version, split, self._output, fields, folder, keypoint_pairs)

        self.identity = f"{version.digest[:16]}/{split}"
        self.name = f"{version.name} {version.version} {self.identity}"
        self.shard_sizes = tuple(shard.num_samples for shard in shards)
        self.classes = version.classes
        self.supervised_features = self._fields.supervised_features
        self.lacking = self._fields.lacking
        self.field_columns = [Column(IMAGE, ColumnType.IMAGE), *self._fields.columns]
        if self.supervised_features:
            first = self.supervised_features[0].field_columns()[0]
            self.supervised_field = first.group or first.name
        if self._fields.spatial.names:
            self.spatial = self._fields.spatial
        self.decodes_images = decode
        self.gives_encoded_images = not decode
        self.image_shape_hw = version.schema.shape_hw
        if storage.is_url(folder):
            self.remote_sample_bytes = sum(file.bytes for file in self._shard_files) // sum(self.shard_sizes)

    def read(self, indices: Sequence[int]) -> list[UndecodedSample]:
        locations = dict(zip(indices, self._locator.locate(indices)))
        samples = {}
        if self._pixel_cache and not self._fields.needs_record:
            for index in set(itertools.compress(indices, self._pixel_cache.has(indices))):
                location = locations.pop(index)
                values = self._fields.stored_values(location, b"")
                samples[index] = UndecodedSample(index, location, b"", values)
        if locations:
            samples |= self._read_with_retry(locations)
        return [samples[index] for index in indices]

    def decode(
        self, raws: Sequence[UndecodedSample], verbs: Sequence[ViewVerb], seeds: Sequence[int], outs: Slots
    ) -> list[Any]:
        views = [_view_of(raw.location, verbs, seed) for raw, seed in zip(raws, seeds)]
        all_fields = list(map(self._fields_in_view, raws, views))
        images: list[Any] = [raw.image for raw in raws]
        if self.decodes_images:
            images = [stored.new_image(view) if out is None else out for view, out in zip(views, outs)]
            self._decode_into(images, raws, views, filter_of(verbs))
        return [{IMAGE: image, **fields} for image, fields in zip(images, all_fields)]

    def describe(self, index: int) -> str:
        [location] = self._locator.locate([index])
        return f"sample {location.id!r}"

    def ids(self) -> np.ndarray:
        return np.array([name for index in self._locator.each_index() for name in index.ids()], object)

    def labels(self) -> np.ndarray:
        if self._class_feature is None:
            return super().labels()
        return np.concatenate([labels_in(index, self._class_feature) for index in self._locator.each_index()])

    def with_pixel_cache(self, budget: int) -> "ShardData":
        from shardwright.reader.data.pixel_cache import PixelCache  # It is for Linux alone.

        cached = copy.copy(self)
        cached._pixel_cache = PixelCache(self.identity, sum(self.shard_sizes), budget)
        return cached

    def for_a_crop(self, gives_masks: bool) -> "ShardData":
        changed = copy.copy(self)
        changed._fields = self._fields.for_a_crop(gives_masks)
        return changed

    def sizes(self) -> np.ndarray:
        all_rows = (index.rows for index in self._locator.each_index())
        sizes = [np.column_stack([rows[name] for name in SIZES]) for rows in all_rows]
        return np.concatenate(sizes, dtype=np.int64)

    def image_ids(self) -> np.ndarray:
        """The source's own, unless some are missing or repeat, as the tiles of one image do."""
        own = np.concatenate([index.image_ids() for index in self._locator.each_index()])
        return own if NO_IMAGE_ID not in own and len(np.unique(own)) == len(own) else super().image_ids()

    def metas(self) -> MetaColumns:
        if not self._schema.has(Meta):
            return {}
        indexes = enumerate(self._locator.each_index())
        parts = [by_field(list(self._each_meta(shard, index))) for shard, index in indexes]
        return end_to_end(parts, self.shard_sizes)

    def _each_meta(self, shard: int, index: Index) -> Iterator[dict[str, Any]]:
        """From the shard where it lies, since a cache would fetch all of its images."""
        path = self._files.original_path(self._shard_files[shard])
        parser = LocationParser(index.rows.dtype, self._output.name)
        for start in range(0, len(index), _RECORDS_AT_ONCE):
            rows = index.rows[start : start + _RECORDS_AT_ONCE].tolist()
            locations = [parser.locate(shard, numbers, index.text) for numbers in rows]
            wanted = [_record_at(path, at) for at in locations]
            for location, values in zip(locations, self._output.fetch_fields(wanted, self._schema)):
                if isinstance(values, FileFault):
                    raise self._unreadable(location, values.value)
                if values[ID] != location.id:
                    raise self._unreadable(location, _BAD_FIELDS)
                try:
                    yield json.loads(values[Meta.name])
                except ValueError as error:
                    raise self._unreadable(location, _BAD_FIELDS) from error

    def _fields_in_view(self, raw: UndecodedSample, view: View) -> dict[str, Any]:
        try:
            return self._fields.in_view(raw.values, raw.location, view)
        except ValueError as error:
            raise self._unreadable(raw.location, _BAD_FIELDS) from error

    def _decode_into(
        self, outs: list[np.ndarray], raws: Sequence[UndecodedSample], views: list[View], filter: Filter
    ) -> None:
        images = [
            stored.Viewed(raw.image, (raw.location.width, raw.location.height), view, out)
            for raw, view, out in zip(raws, views, outs)
        ]
        all_works: Iterator[Sequence[Work]] = stored.decoding(images, self._encoding, filter)
        if cache := self._pixel_cache:
            all_works = (self._through(cache, raw, image, filter) for raw, image in zip(raws, images))
        # A thread that finds the GIL taken sleeps far longer than it is held. So the calls of many images are
        # made ready first, and no Python stands between them. Large images each take memory for that.
        sized = zip(raws, all_works)
        for group in batches_by_size(
            sized, lambda one: one[0].location.width * one[0].location.height, _PIXELS_AT_ONCE
        ):
            for raw, works in group:
                try:
                    for work in works:
                        work()
                except UsageError:  # It is a ValueError too.
                    raise
                except stored.UNDECODABLE as error:
                    fault = f"holds an image that does not decode ({error})"
                    raise self._unreadable(raw.location, fault) from error

    def _through(
        self, cache: "PixelCache", raw: UndecodedSample, image: stored.Viewed, filter: Filter
    ) -> Sequence[Work]:
        """The cache holds just what the decoder would give for this view, so it changes no pixel."""
        index, (data, stored_wh, view, out) = raw.sample_index, image
        factor = stored.shrink_factor(self._encoding, stored_wh, view)
        size_wh = stored.shrunk_size(stored_wh, factor)
        shrunk_view = view.of_shrunk_source(factor)
        if whole := cache.get(index, factor, size_wh):
            return rendering(whole, shrunk_view, out, filter)
        data = data or self._read_with_retry({index: raw.location})[index].image
        if (start := cache.reserve(size_wh)) is None:
            return next(stored.decoding([image._replace(data=data)], self._encoding, filter))
        whole = DECODED.surface(size_wh, 4)
        return (
            partial(stored.decode_into, whole.pixels, data, self._encoding, factor),
            partial(cache.put, index, factor, whole.pixels, start),
            *rendering(whole, shrunk_view, out, filter),
        )

    def _read_with_retry(self, locations: dict[int, SampleLocation]) -> dict[int, UndecodedSample]:
        try:
            return self._read_at(locations)
        except DataError:
            if not self._files.has_cache:
                raise
        # The damage may be only in the cache.
        self._files.delete_damaged_copies({self._shard_files[at.shard] for at in locations.values()})
        return self._read_at(locations)

    def _read_at(self, by_index: dict[int, SampleLocation]) -> dict[int, UndecodedSample]:
        locations = list(by_index.values())
        paths = self._shard_paths(locations)
        wanted = [_record_at(paths[at.shard], at) for at in locations]
        records = self._output.fetch(wanted, images_only=not self._fields.needs_record)
        return {
            index: self._checked(index, by_index[index], record) for index, record in zip(by_index, records)
        }

    def _shard_paths(self, locations: list[SampleLocation]) -> dict[int, str]:
        """Where to read the shards that hold these samples, by the shard's number."""
        shards = sorted({location.shard for location in locations})
        try:
            paths = self._files.readable_paths([self._shard_files[shard] for shard in shards])
        except DamagedFileError as error:
            location = next(at for at in locations if self._shard_files[at.shard] == error.file)
            raise self._unreadable(location, "is damaged: it does not match the manifest") from None
        return dict(zip(shards, paths))

    def _checked(
        self, index: int, location: SampleLocation, record: FetchedRecord | FileFault
    ) -> UndecodedSample:
        if isinstance(record, FileFault):
            raise self._unreadable(location, record.value)
        if not location.is_of(record.image):
            raise self._unreadable(location, "is damaged: the image does not match its hash")
        try:
            values = self._fields.stored_values(location, record.data)
        except ValueError as error:
            raise self._unreadable(location, _BAD_FIELDS) from error
        return UndecodedSample(index, location, record.image, values)

    def _unreadable(self, location: SampleLocation, fault: str) -> DataError:
        path = self._files.original_path(self._shard_files[location.shard])
        return unreadable_sample(repr(location.id), path, fault)


def _view_of(location: SampleLocation, verbs: Sequence[ViewVerb], seed: int) -> View:
    try:
        return view_for(verbs, (location.width, location.height), seed)
    except UsageError as error:
        raise UsageError(f"sample {location.id!r}: {error}") from None


def _record_at(path: str, at: SampleLocation) -> RecordLocation:
    return RecordLocation(path, at.record_offset, at.record_length, at.image_offset, at.image_length)
