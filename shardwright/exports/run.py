"""An export from start to end. It streams, and its folder appears whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from shardwright import storage
from shardwright.dataset import manifest
from shardwright.dataset.manifest import Manifest
from shardwright.errors import UsageError, damage
from shardwright.exports.coco import CocoFiles
from shardwright.exports.folders import FoldersOfClasses
from shardwright.exports.layout import Layout, StoredSample
from shardwright.exports.yolo import YoloBoxes, YoloCorners, YoloPolygons
from shardwright.inspect.catalog import Catalog, CatalogItem, IndexedShard, load_index, map_records
from shardwright.outputs.base import FetchedRecord

LAYOUTS: dict[str, type[Layout]] = {
    "yolo": YoloBoxes,
    "yolo-seg": YoloPolygons,
    "yolo-obb": YoloCorners,
    "coco": CocoFiles,
    "folders": FoldersOfClasses,
}


class Exported(NamedTuple):
    dataset: Manifest
    folder: Path
    num_samples: int
    notes: list[str]


def export(
    dataset: str, target: str, layout_name: str, skips_crowds: bool, progress: Callable[[str, int, int], None]
) -> Exported:
    folder, found = manifest.find(dataset)
    root = _free_folder(target)
    if pairs := [column.name for column in found.schema.columns if column.is_further_image]:
        raise UsageError(
            f"--as {layout_name} has no place for the pair {pairs[0]!r}. Nothing was written. To export "
            "the rest, build the raw data with --ignore for those files in place of --pair. To have them "
            "as files, unpack the dataset's WebDataset tars."
        )
    layout = LAYOUTS[layout_name](found, skips_crowds)
    total, done = sum(split.num_samples for split in found.splits.values()), 0

    def counted(samples: Iterator[StoredSample]) -> Iterator[StoredSample]:
        nonlocal done
        for sample in samples:
            yield sample
            done += 1
            if done % 100 == 0 or done == total:
                progress("exporting", done, total)

    with _all_or_nothing(root) as unfinished:
        for split in found.splits:
            layout.write_split(split, counted(_samples_of(split, folder, found)), unfinished)
        layout.finish(unfinished)
    if others := [feature.name for feature in found.schema.features if feature != layout.feature]:
        layout.notes.append(f"this layout has no place for {', '.join(others)}")
    return Exported(found, root, total, layout.notes)


def _free_folder(target: str) -> Path:
    if storage.is_url(target) or not target:
        raise UsageError(f"DIR cannot be {target!r}. Give a folder on this machine.")
    root = Path(target).expanduser().resolve()
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise UsageError(f"{root} is there already, and an export writes over nothing. Give a new DIR.")
    if root == Path.cwd() or root.is_mount():
        raise UsageError(f"{root} cannot be replaced in one move. Give a new folder in it as DIR.")
    return root


@contextlib.contextmanager
def _all_or_nothing(root: Path) -> Iterator[Path]:
    unfinished = root.with_name(f".unfinished-export-{os.urandom(4).hex()}")
    unfinished.mkdir(parents=True)
    try:
        yield unfinished
        unfinished.rename(root)  # It fails if something has come to be there.
    finally:
        shutil.rmtree(unfinished, ignore_errors=True)


def _samples_of(split: str, folder: str, dataset: Manifest) -> Iterator[StoredSample]:
    def stored(item: CatalogItem, record: FetchedRecord) -> StoredSample:
        try:
            values = item.output.decode(record.data, dataset.schema)
        except ValueError as error:
            raise damage(item.location.path, f"is damaged: the sample {item.id!r} {error}") from None
        return StoredSample(split, item.id, (item.width, item.height), record.image, values)

    for shard in dataset.shards[split]:  # One index at a time, so that memory does not grow with the dataset.
        catalog = Catalog(folder, dataset, [IndexedShard(split, shard, load_index(folder, shard))])
        yield from map_records(stored, (catalog[number] for number in range(len(catalog))), folder)
