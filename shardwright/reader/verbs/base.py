"""What all verbs share."""

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

from shardwright.errors import UsageError
from shardwright.reader.data.left_behind import companion_images, refuse_columns
from shardwright.reader.run.stages import LoaderStage, MapStage
from shardwright.reader.settings import LoaderSettings


class Verbs:
    """Holds a loader's settings, and makes loaders with others."""

    def __init__(self, settings: LoaderSettings) -> None:
        self._settings = settings

    def _with(self, **changes: Any) -> Self:
        return type(self)(replace(self._settings, **changes))

    def _with_stage(self, stage: LoaderStage) -> Self:
        """It works on samples before `batch`, and on batches after it."""
        settings = self._settings
        if settings.plan.batch_size is None:
            return self._with(sample_stages=(*settings.sample_stages, stage))
        return self._with(batch_stages=(*settings.batch_stages, stage))

    def _counting_random_verb(self) -> Self:
        return self._with(random_verbs=self._settings.random_verbs + 1)

    def _moving_pixels(self) -> Self:
        return self._refusing(companion_images(self._settings.data.field_columns))

    def _refusing(self, messages: Mapping[str, str]) -> Self:
        """Refuse these columns now or, if a map may have taken them out, in each sample that has them."""
        if not messages:
            return self
        if not self._settings.has_map:
            raise UsageError(next(iter(messages.values())))
        return self._with_stage(MapStage(functools.partial(refuse_columns, messages), workers=None))
