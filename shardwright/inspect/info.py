"""What a dataset holds and how to load it, from its manifest alone."""

import json
import shlex
from typing import Any

from shardwright.dataset import layout, storage
from shardwright.dataset.manifest import Manifest


def tar_urls(folder: str, manifest: Manifest, split: str) -> str | None:
    """A split's tars as one brace pattern that `wds.WebDataset` takes."""
    if layout.WEBDATASET not in manifest.formats:
        return None
    piped = folder.startswith("s3://")  # WebDataset has no S3 client, and hands the command to a shell.
    escaped = "".join(f"\\{c}" if c in "{}\\" else c for c in (shlex.quote(folder) if piped else folder))
    pattern = storage.join(escaped, layout.tar_pattern(manifest.name, split, len(manifest.shards[split])))
    return f"pipe:aws s3 cp {pattern} -" if piped else pattern


def describe(folder: str, manifest: Manifest) -> dict[str, Any]:
    document = manifest.to_json()
    del document["shards"], document["checksums_sha256"]
    for name, split in document["splits"].items():
        files = [item for shard in manifest.shards[name] for item in shard.files.items()]
        split["bytes"] = {
            form: sum(file.bytes for kind, file in files if kind == form) for form in manifest.formats
        }
        split["webdataset"] = tar_urls(folder, manifest, name)
    return {**document, "path": folder}


def loading_code(folder: str, manifest: Manifest) -> dict[str, list[str]]:
    """Lines of Python that load the first split, by library."""
    split = next(iter(manifest.splits))
    code = {}
    if layout.TFRECORD in manifest.formats:
        # `tfds.load` would ignore these files if the name were one of TFDS's own. This form never does.
        supervised = ", as_supervised=True" if manifest.classes else ""
        code["TFDS"] = [
            "import tensorflow_datasets as tfds",
            f'ds = tfds.builder_from_directory({_literal(folder)}).as_dataset(split="{split}"{supervised})',
        ]
    if urls := tar_urls(folder, manifest, split):
        members = (
            f'"{layout.EXTENSIONS[manifest.schema.encoding]}", "{"cls" if manifest.classes else "json"}"'
        )
        code["WebDataset"] = [
            "import webdataset as wds",
            f'ds = wds.WebDataset({_literal(urls)}, shardshuffle=False).decode("rgb8").to_tuple({members})',
        ]
    code["shardwright"] = ["import shardwright as sw", f'ds = sw.open({_literal(folder)}, split="{split}")']
    return code


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False) if text.isprintable() else repr(text)
