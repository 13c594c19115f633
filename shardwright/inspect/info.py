"""What a dataset holds and how to load it, from its manifest alone."""

from typing import Any

from shardwright.dataset.manifest import Manifest
from shardwright.outputs import all_outputs, output_named
from shardwright.outputs.base import python_literal


def describe(folder: str, manifest: Manifest) -> dict[str, Any]:
    """What `info --json` prints."""
    document = manifest.to_json()
    del document["shards"], document["checksums_sha256"], document["origin_sha256"]
    for split, facts in document["splits"].items():
        shards = manifest.shards[split]
        facts["bytes"] = {name: sum(shard.files[name].bytes for shard in shards) for name in manifest.formats}
        for output in all_outputs().values():
            facts |= output.split_facts(folder, manifest, split)
    features = {feature.name: feature.to_json() for feature in manifest.schema.supervised}
    return {**document, "features": features, "path": folder}


def loading_code(folder: str, manifest: Manifest) -> dict[str, list[str]]:
    """Lines of Python that load the first split, by library."""
    split = next(iter(manifest.splits))
    code: dict[str, list[str]] = {}
    for name in manifest.formats:
        code |= output_named(name).loading_code(folder, manifest, split)
    ours = f'ds = sw.open({python_literal(folder)}, split="{split}")'
    return {**code, "shardwright": ["import shardwright as sw", ours]}
