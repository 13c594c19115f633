"""Reading: `open` or `from_arrays`, then a chain of verbs. It loads no framework until asked to.

`verbs/` has the verbs, which only fill in `settings.py`. `choosing/` picks and joins samples,
`order/` says which of them a step takes, `data/` reads them, `run/` takes them through the stages, and
`adapters/` hands them to a framework.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from shardwright import storage
from shardwright.errors import UsageError
from shardwright.reader import arguments
from shardwright.reader.choosing import picks
from shardwright.reader.choosing.joined import JoinedData
from shardwright.reader.data.arrays import ArrayData
from shardwright.reader.data.cache import DiskCache
from shardwright.reader.data.shards import ShardData
from shardwright.reader.loader import Loader
from shardwright.reader.settings import LoaderSettings
from shardwright.reader.verbs.choices import data_with_no_verbs

__all__ = ["Loader", "concat", "from_arrays", "from_folder", "mix", "open"]


def open(
    dataset: str | os.PathLike[str],
    split: str | Sequence[str] | None = None,
    *,
    decode: bool = True,
    fields: Iterable[str] = (),
    keypoint_pairs: Sequence[tuple[int | str, int | str]] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_size: int | str | None = None,
    workers: int | None = None,
) -> Loader:
    """Open a split of a built dataset, or several as one.

    Args:
        dataset: `OUT/NAME` for its highest version, or `OUT/NAME/VERSION`; a path or a URL.
        split: By default the only split, or else "train". A list gives its splits one after another.
        decode: False gives each image's stored bytes.
        fields: Further fields to give: "meta", companions by their TFDS names, such as "txt", arrays by
            their names, "masks" for each object's mask, and "to_source" for the matrix back to the
            source's coordinates.
        keypoint_pairs: The left and right keypoints that a flip exchanges, by name or index, where the
            dataset does not say. An empty list says that they need no exchange.
        cache_dir: A local folder that keeps whole shards. Ranks and datasets may share it.
        cache_size: The most that `cache_dir` may hold, in bytes or as in "50GB". The default is no limit.
        workers: The number of decoding threads. By default, this rank's share of the cores.

    Returns:
        A loader of dicts: `image` (RGB, uint8, HWC), what there is to predict, such as `label`, and `id`.

    Example:
        train = sw.open("out/pets", split="train")
        print(train.classes[train[0]["label"]])
    """
    disk_cache = _disk_cache(cache_dir, cache_size)
    workers = arguments.optional_integer("workers", workers)
    splits: list[Any] = list(split) if isinstance(split, (list, tuple)) else [split]
    if not splits or len(set(splits)) < len(splits):
        raise UsageError(f"split must name one split or more, each once, not {split!r}.")
    fields = [fields] if isinstance(fields, str) else list(fields)
    parts = [
        ShardData(
            os.fspath(dataset),
            name,
            decode=decode,
            fields=fields,
            disk_cache=disk_cache,
            keypoint_pairs=keypoint_pairs,
        )
        for name in splits
    ]
    data = parts[0] if len(parts) == 1 else JoinedData(parts)
    return Loader(LoaderSettings.for_data(data, workers))


def _disk_cache(cache_dir: str | os.PathLike[str] | None, cache_size: int | str | None) -> DiskCache | None:
    if cache_dir is None:
        if cache_size is not None:
            raise UsageError("cache_size is the limit of a cache_dir. Give a folder too, or leave it out.")
        return None
    folder = storage.absolute(cache_dir)
    if storage.is_url(folder):
        raise UsageError(f"cache_dir must be a local folder, not {folder}.")
    return DiskCache(
        folder, None if cache_size is None else arguments.size_in_bytes("cache_size", cache_size)
    )


def from_arrays(data: Any, *, workers: int | None = None) -> Loader:
    """Load the rows of arrays. Memory-mapped arrays stay on disk.

    Args:
        data: An array, or a tuple or dict of arrays of one length. The image, for `resize` and `crop`,
            is the only array, a tuple's first, or a dict's "image".
        workers: The number of threads. By default, this rank's share of the cores.

    Returns:
        A loader whose samples are laid out as `data` is, with a row in place of each array.

    Example:
        for image_batch, label_batch in sw.from_arrays((images, labels)).shuffle().batch(32):
            ...
    """
    workers = arguments.optional_integer("workers", workers)
    return Loader(LoaderSettings.for_data(ArrayData(data), workers))


def from_folder(
    folder: str | os.PathLike[str], *, fields: Iterable[str] = (), workers: int | None = None
) -> Loader:
    """Load the images in a folder and below it, with no build. It is meant for inference.

    Args:
        folder: A path or a bucket's URL. Hidden files, and files that are not named as images, are left out.
        fields: May be ["to_source"], for the matrix back to the pixels of the upright image.
        workers: The number of decoding threads. By default, this rank's share of the cores.

    Returns:
        A loader of dicts, sorted by `id`, which is the path within the folder. Each `image` is upright RGB.

    Example:
        for batch in sw.from_folder("new_photos").resize(256).crop(224).batch(32):
            print(batch["id"], predict(batch["image"]))
    """
    from shardwright.reader.data.folder import FolderData  # It loads the build's decoders.

    workers = arguments.optional_integer("workers", workers)
    return Loader(LoaderSettings.for_data(FolderData(os.fspath(folder), fields), workers))


def concat(loaders: Iterable[Loader]) -> Loader:
    """Join datasets end to end. Their classes are matched by name.

    Args:
        loaders: With the same fields, and no verbs yet but those that choose samples.

    Returns:
        A loader of all their samples. Its `classes` are the first's, and then any that only later ones have.

    Example:
        sw.concat([sw.open("out/pets"), sw.open("out/strays")]).shuffle()
    """
    return _joined(_settings_of(loaders, "concat"))


def mix(loaders: Iterable[Loader], weights: Sequence[float] | None = None, *, seed: int = 0) -> Loader:
    """Draw from datasets in given shares. Their classes are matched by name.

    Args:
        loaders: As for `concat`.
        weights: Each dataset's share of the samples, in any unit. By default they are equal.
        seed: Decides which samples come once more, where a dataset does not divide its share.

    Returns:
        A loader whose epoch is just long enough to hold every sample. Each repeat has a crop of its own.

    Example:
        sw.mix([real, synthetic], weights=[3, 1]).shuffle()
    """
    parts = _settings_of(loaders, "mix")
    shares = (1.0,) * len(parts) if weights is None else arguments.numbers(weights)
    if len(shares) != len(parts) or min(shares) < 0 or max(shares) == 0:
        raise UsageError(
            f"weights must be {len(parts)} numbers, one for each loader, with none below 0 and some above, "
            f"not {weights!r}."
        )
    sizes = [part.order.size for part in parts]
    return _joined(parts).select(picks.mixed(sizes, shares, arguments.integer("seed", seed, least=None)))


def _settings_of(loaders: Iterable[Loader], verb: str) -> list[LoaderSettings]:
    given = list(loaders) if isinstance(loaders, Iterable) and not isinstance(loaders, Loader) else []
    if not given or not all(isinstance(loader, Loader) for loader in given):
        raise UsageError(f"{verb}() needs a list of loaders, as in {verb}([first, second]).")
    for loader in given:
        data_with_no_verbs(loader._settings, verb)
    return [loader._settings for loader in given]


def _joined(parts: Sequence[LoaderSettings]) -> Loader:
    workers = max((part.workers for part in parts if part.workers), default=None)
    return Loader(LoaderSettings.for_data(JoinedData([part.data for part in parts]), workers))
