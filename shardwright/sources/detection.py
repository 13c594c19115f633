"""Which kind of source a path is. It runs on the launcher, so it only ever samples."""

from shardwright.dataset import storage
from shardwright.errors import DataError, UsageError
from shardwright.sources import fields, folders, names
from shardwright.sources.base import Request, Source
from shardwright.sources.survey import Survey
from shardwright.sources.tree import Tree


def choose(request: Request) -> Source:
    if storage.stat(request.path) is None:
        raise UsageError(f"SOURCE {request.path} does not exist. Check the path.")
    survey = Survey(Tree(request.path, request.out), names.companion_suffixes(request.companions))
    source, records = folders.detect(request, survey)
    if source is None:
        raise DataError(f"no samples in {request.path}. Looked for images and JSON sidecars.")
    fields.check_flags({name: None for record in records for name in record}, request, "the sidecars")
    return source
