"""A sample's pixels and arrays, for a user's own transforms, such as a model under `RunInference`."""

from collections.abc import Mapping
from typing import Any

import google_crc32c
import numpy as np

from shardwright import storage
from shardwright.dataset.sample import Annotation, Sample
from shardwright.errors import DataError, UsageError
from shardwright.features.arrays import Array, Arrays, packed_array
from shardwright.images import jpeg, stored
from shardwright.images.cuts import with_cuts


def pixels_of(sample: Sample) -> np.ndarray:
    """Read and decode a sample's image, as the dataset will hold it.

    Args:
        sample: One that has passed `PrepareImages` or `MapImages`.

    Returns:
        RGB `uint8` (height, width, 3).

    Example:
        samples | beam.Map(lambda sample: (sample, pixels_of(sample)))
    """
    if not Sample._make(sample).sha256:
        raise UsageError(
            f"{sample.source} has no pixels yet. Put the transform that calls pixels_of after PrepareImages."
        )
    [whole] = storage.read_blobs([sample.image])
    data = whole and with_cuts(whole, sample.cuts)
    if not data or google_crc32c.value(data) != sample.crc32c:
        raise DataError(
            f"{sample.source} changed during the build, in the source or in the cache. "
            "Build again once nothing else writes there."
        )
    return stored.decode(data, "jpeg" if data.startswith(jpeg.MAGIC) else "png")


def arrays_of(sample: Sample) -> dict[str, np.ndarray]:
    """Read the arrays that steps or `with_arrays` gave a sample.

    Args:
        sample: Any sample.

    Returns:
        Read-only arrays, by name.

    Example:
        samples | beam.Filter(lambda sample: arrays_of(sample)["score"] > 0.5)
    """
    return {name: array.values() for name, array in _by_name(sample).items()}


def with_arrays(sample: Sample, arrays: Mapping[str, Any]) -> Sample:
    """Give a sample typed arrays, such as an embedding.

    Args:
        sample: Any sample.
        arrays: NumPy arrays or numbers, by name. They join those that it has.

    Returns:
        A changed copy.

    Example:
        with_arrays(sample, {"embedding": row.numpy()})
    """
    if not arrays:
        return sample
    by_name = _by_name(sample) | {name: packed_array(name, values) for name, values in arrays.items()}
    values = dict(sample.annotations) | {Arrays: tuple(by_name[name] for name in sorted(by_name))}
    return sample._replace(annotations=tuple(Annotation(*pair) for pair in values.items()))


def _by_name(sample: Sample) -> dict[str, Array]:
    return {array.name: array for array in dict(sample.annotations).get(Arrays, ())}
