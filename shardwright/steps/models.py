"""The model of `--embed`: which files it is, and which revision. Nothing here loads PyTorch."""

import hashlib
import importlib.util
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from shardwright.errors import UsageError
from shardwright.recipe.steps import MODEL_LIBRARIES
from shardwright.text import printable, shorten

_OF_A_FOLDER = "sha256:"
_HUB_NAME = re.compile(r"(\w[\w.-]*/\w[\w.-]*)(?:@(.+))?")
_PREPROCESSING = ("preprocessor_config.json", "processor_config.json")
_SETTINGS = ("config.json", *_PREPROCESSING)
_WEIGHTS = ("model.safetensors", "model-*.safetensors", "model.safetensors.index.json")
_KNOWN_MODEL = "facebook/dinov2-small"
_EXAMPLE = f"Give a Hugging Face name such as {_KNOWN_MODEL}, or a model's folder."


class ModelFiles(NamedTuple):
    recorded: str  # As a recipe has it: `NAME@COMMIT`, or the hash of a folder's files.
    folder: str | None = None  # That of a local model, unless only a recipe has named it.

    @classmethod
    def find(cls, given: str) -> "ModelFiles":
        """Downloads a model that is not here yet. Refuses one that could not be loaded."""
        if absent := [name for name in MODEL_LIBRARIES if importlib.util.find_spec(name) is None]:
            raise UsageError(
                f"--embed needs the embed extra, for {', '.join(absent)}: pip install '.[embed]' in a clone."
            )
        if given.startswith(_OF_A_FOLDER):
            return cls(given)
        folder = Path(given).expanduser()
        if os.path.isdir(folder):
            _check_settings(folder, given)
            _check_weights(folder, given)
            return cls(_hash_of(folder), str(folder.resolve()))
        if not (named := _HUB_NAME.fullmatch(given)):
            raise _refusal(given, f"there is no such folder. {_EXAMPLE}")
        name, revision = named.groups()
        folder = _download(name, revision, _SETTINGS)
        _check_settings(folder, given)
        _check_weights(_download(name, folder.name, _WEIGHTS), given)
        return cls(f"{name}@{folder.name}")

    def unfit(self, what: str, error: Exception) -> UsageError:
        """For a model whose files look right."""
        return _refusal(
            self.folder or self.recorded,
            f"the model {what} ({type(error).__name__}: {_in_one_line(error)}). Nothing was published. "
            f"Give another, such as {_KNOWN_MODEL}.",
        )

    def on_this_machine(self) -> Path:
        """For a worker: the folder that has just the recorded files."""
        if not self.recorded.startswith(_OF_A_FOLDER):
            name, _, commit = self.recorded.partition("@")
            return _download(name, commit, (*_SETTINGS, *_WEIGHTS))
        if self.folder is None:
            raise UsageError(
                "some images have no embedding in the cache, and the recipe knows its model's folder only "
                f"by its hash, {printable(self.recorded)}. Give --embed FOLDER again."
            )
        if _hash_of(Path(self.folder)) != self.recorded:
            raise _refusal(
                self.folder,
                "a worker finds other files there than the build began with, or none. "
                "Give every worker that folder, and leave it alone during the build.",
            )
        return Path(self.folder)


def is_for_timm(folder: Path) -> bool:
    return "architecture" in json.loads((folder / "config.json").read_bytes())


def _refusal(given: str, reason: str) -> UsageError:
    return UsageError(f"--embed {printable(given)}: {reason}")


def _in_one_line(error: Exception) -> str:
    return shorten(" ".join(str(error).split()), 200)


def _download(name: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    """Into Hugging Face's own cache, where the folder is named by the commit."""
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(snapshot_download(name, revision=revision, allow_patterns=list(patterns)))
    except Exception as error:  # Those of its HTTP client share no class with its own.
        raise _refusal(
            f"{name}@{revision}" if revision else name,
            f"there is no such folder, and Hugging Face did not give it ({_in_one_line(error)}). {_EXAMPLE}",
        ) from error


def _check_settings(folder: Path, given: str) -> None:
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        raise _refusal(given, f"it has no config.json that can be read. {_EXAMPLE}") from None
    if "auto_map" in config:
        raise _refusal(
            given, f"its config.json asks to run the model's own code, which is never done. {_EXAMPLE}"
        )
    if not is_for_timm(folder) and not any((folder / name).is_file() for name in _PREPROCESSING):
        raise _refusal(given, f"it has no {_PREPROCESSING[0]}, so it is no model for images. {_EXAMPLE}")


def _check_weights(folder: Path, given: str) -> None:
    whole, _, index = _WEIGHTS
    if not (folder / whole).is_file() and (is_for_timm(folder) or not (folder / index).is_file()):
        raise _refusal(
            given,
            f"it has no {whole}, and pickled weights are never read, since they can run code. "
            "Save the model as safetensors, and give that folder.",
        )


def _hash_of(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.json"), *folder.glob("*.safetensors")]):
        with path.open("rb") as file:
            digest.update(os.fsencode(path.name) + hashlib.file_digest(file, "sha256").digest())
    return _OF_A_FOLDER + digest.hexdigest()
