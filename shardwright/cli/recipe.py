"""`shardwright recipe`."""

import argparse
import sys

from shardwright.cli import arguments, text
from shardwright.dataset import manifest
from shardwright.recipe.config import to_toml
from shardwright.recipe.record import (
    had_own_transforms,
    keywords_of,
    unrecorded_reading,
    unrecorded_transforms,
)
from shardwright.text import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    arguments.add_dataset(parser)


def run(options: argparse.Namespace) -> int:
    _, version = manifest.find(options.dataset)
    lines = [f"# {version.name} {version.version}, with the digest {version.digest}"]
    if version.origin:
        lines.append(f"# Built by shardwright {version.origin.shardwright}")
        lines += [
            f"# from the dataset with the digest {digest}" for digest in version.origin.sources if digest
        ]
    else:
        text.warn(unrecorded_reading(version))
    if had_own_transforms(version):
        lines.append(f"# {unrecorded_transforms(version)}")
        text.warn(unrecorded_transforms(version))
    recipe = "".join(f"{plain(line)}\n" for line in lines) + to_toml(keywords_of(version))
    sys.stdout.buffer.write(recipe.encode(errors="backslashreplace"))  # TOML is UTF-8 in any locale.
    return 0
