"""Which Parquet files in a folder make one dataset, and their splits, by its card or their names."""

import fnmatch
import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from shardwright import storage
from shardwright.dataset import layout
from shardwright.dataset.sample import Note, warning
from shardwright.errors import BadRow, DataError
from shardwright.sources.fields.values import split_name
from shardwright.sources.files import meanings
from shardwright.sources.files.shards import ShardSet, split_of_shard
from shardwright.sources.parse.classes import distinct
from shardwright.sources.request import Request, build_command, choices
from shardwright.text import printable, shorten

CARD = "README.md"

_LARGEST_CARD = 4 << 20
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\r?\n(.*?)\n---", re.DOTALL)
_HUB_NAME = re.compile(r"(?P<split>\w+(\.\w+)*)-[0-9]{5}-of-[0-9]{5}(-[0-9a-f]+)?\.parquet")
_PARTITION = re.compile(r"(?P<field>\w+)=(?P<value>.*)")
_EMPTY_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_MOST_OFFERED = 8


class HubConfig(NamedTuple):
    name: str
    is_default: bool
    patterns: list[tuple[str | None, str]]  # A split, if one is named, and a pattern for its files.
    class_names: dict[str, tuple[str, ...]]  # By column.

    def splits_with(self, file: str) -> list[str | None]:
        """The splits that list a file, whose path is from the card's folder."""
        return list(dict.fromkeys(split for split, pattern in self.patterns if _matches(file, pattern)))


def read_configs(path: str) -> list[HubConfig]:
    """Empty where there is no such file, or it declares nothing."""
    [data] = storage.read_ranges([(path, 0, _LARGEST_CARD)])
    front_matter = _FRONT_MATTER.match((data or b"").decode("utf-8-sig", "replace"))
    if front_matter is None:
        return []
    import yaml

    try:
        # This loader keeps every value as text, so a class named `no` is not False.
        card = yaml.load(front_matter[1], yaml.BaseLoader) or {}
        infos = {info.get("config_name", "default"): info for info in _listed(card.get("dataset_info"))}
        # Older cards only name their configurations.
        configs = [config for config in _listed(card.get("configs")) if isinstance(config, dict)]
        if not configs and len(infos) == 1:
            configs = [{"config_name": name} for name in infos]
        return [_config(config, infos) for config in configs]
    except (yaml.YAMLError, BadRow, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        cause = " ".join(str(error).split())
        raise DataError(
            f"the YAML at the top of {printable(path)} cannot be read ({printable(cause)}). "
            "Mend it, or move the file away."
        ) from error


def _config(config: dict[str, Any], infos: dict[str, Any]) -> HubConfig:
    name = config.get("config_name", "default")
    folder = config.get("data_dir", "").strip("/")
    patterns: list[tuple[str | None, str]] = []
    for entry in _listed(config.get("data_files")) or ["**"]:
        split = split_name(entry["split"]) if isinstance(entry, dict) else None
        for pattern in _listed(entry["path"] if isinstance(entry, dict) else entry):
            patterns.append((split, f"{folder}/{pattern}".lstrip("/").removeprefix("./")))
    return HubConfig(
        name=name.strip(),
        is_default=name == "default" or config.get("default", "").lower() == "true",
        patterns=patterns,
        class_names=dict(_class_names(_listed(infos.get(name, {}).get("features")))),
    )


def _class_names(features: list[Any]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for feature in features:
        for key in ("dtype", "sequence", "list"):
            if isinstance(feature.get(key), dict) and "class_label" in feature[key]:
                names = feature[key]["class_label"]["names"]
                if isinstance(names, dict):
                    names = [names[str(index)] for index in range(len(names))]
                yield feature["name"], distinct(names)


def _listed(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [value] if value else []


def _matches(file: str, pattern: str) -> bool:
    """As a shell matches: `*` stays in one folder, and `**` does not."""
    if "**" in pattern:
        return fnmatch.fnmatchcase(file, pattern.replace("**/", "*"))
    return file.count("/") == pattern.count("/") and fnmatch.fnmatchcase(file, pattern)


class ParquetLayout:
    """A folder may hold several datasets, such as `cropped/` and `full/`. They are never mixed unasked."""

    def __init__(self, request: Request, shards: ShardSet) -> None:
        self.notes: list[Note] = []
        self.card_file: str | None = None  # Relative to the tree.
        self._request = request
        self._tree = shards.tree
        self._config: HubConfig | None = None
        self._card_folder = ""
        # Files that SOURCE names are all wanted. So are a folder's, once --kind has said so.
        self._takes_all = shards.is_shard is None or request.kind is not None
        self._folders_of_splits = {
            posixpath.dirname(folder)
            for folder in map(posixpath.dirname, shards.known)
            if meanings.split_of_path(posixpath.basename(folder))
        }
        if shards.is_shard is not None:
            self._read_card(shards.known)
        self.files = [file for file in shards.known if self.is_listed(file)]
        hub_names = filter(None, (_HUB_NAME.fullmatch(posixpath.basename(file)) for file in self.files))
        self._names_are_splits = any(meanings.is_split(name["split"]) for name in hub_names)

    @property
    def class_names(self) -> dict[str, tuple[str, ...]]:
        return self._config.class_names if self._config else {}

    @property
    def splits(self) -> tuple[str, ...]:
        patterns = self._config.patterns if self._config else []
        return tuple(dict.fromkeys(split for split, _ in patterns if split))

    def is_listed(self, file: str) -> bool:
        return self._config is None or bool(self._splits_in(self._config, file))

    def splits_of(self, file: str) -> list[str | None]:
        """A card may put one file in several splits. None stands for a split that nothing names."""
        listed = self._splits_in(self._config, file) if self._config else []
        return listed if any(listed) else [self._split_by_name(file)]

    def refuse_several_datasets(self, files: Sequence[str]) -> None:
        """`files` are those known to hold images."""
        folders = sorted({self._dataset_folder(file) for file in files})
        if len(folders) < 2 or self._takes_all or self.splits:
            return
        commands = {}
        for folder in folders[:_MOST_OFFERED]:
            own = [file for file in files if self._dataset_folder(file) == folder]
            commands[f"build {shorten(folder or '.')} alone"] = self._command_for(own, files)
        commands["build them as one"] = build_command(self._request, kind="parquet")
        raise DataError(
            f"{printable(self._tree.root)} has Parquet files in {len(folders)} folders, which may be "
            f"different datasets.{choices(commands)}"
        )

    def _read_card(self, files: Sequence[str]) -> None:
        """The card lies above all the files. Unzipping may have left folders above the card."""
        steps = posixpath.commonpath([posixpath.dirname(file) for file in files]).split("/")
        for count in range(len(steps), -1, -1):
            self._card_folder = "/".join(steps[:count])
            card = posixpath.join(self._card_folder, CARD)
            configs = read_configs(self._tree.path(card))
            # A download may have only some of them.
            present = [item for item in configs if any(self._splits_in(item, file) for file in files)]
            if present:
                self.card_file = card
                self._config = self._one_of(present, files)
                return

    def _one_of(self, configs: list[HubConfig], files: Sequence[str]) -> HubConfig:
        if len(configs) == 1:
            return configs[0]
        commands = {}
        for config in configs[:_MOST_OFFERED]:
            own = [file for file in files if self._splits_in(config, file)]
            commands[f"build {shorten(config.name)!r}"] = self._command_for(own, files)
        several = f"{printable(self.card_file or '')} describes {len(configs)} datasets"
        default = next((config for config in configs if config.is_default), None)
        if default is None:
            raise DataError(f"{several}, and none is the default.{choices(commands)}")
        commands.pop(f"build {shorten(default.name)!r}", None)
        for purpose, command in commands.items():
            self.notes.append(warning(f"{several}, and only its default was read. To {purpose}: {command}"))
        return default

    def _command_for(self, wanted: Sequence[str], files: Sequence[str]) -> str:
        """Gives the folder of the wanted files, or else, where it has others too, a pattern of them."""
        folder = posixpath.commonpath([posixpath.dirname(file) for file in wanted])
        prefix = f"{folder}/".lstrip("/")
        path = folder
        if sum(file.startswith(prefix) for file in files) > len(wanted):
            listed = ",".join(file.removeprefix(prefix) for file in wanted)
            path = wanted[0] if len(wanted) == 1 else f"{prefix}{{{listed}}}"
        return build_command(self._request, path=self._tree.path(path))

    def _splits_in(self, config: HubConfig, file: str) -> list[str | None]:
        prefix = f"{self._card_folder}/".lstrip("/")
        return config.splits_with(file.removeprefix(prefix)) if file.startswith(prefix) else []

    def _split_by_name(self, file: str) -> str | None:
        folder, name = posixpath.split(file)
        above, folder_name = posixpath.split(folder)
        own = None
        hub_name = _HUB_NAME.fullmatch(name)
        if hub_name and self._names_are_splits:
            own = hub_name["split"]
        elif folder and above in self._folders_of_splits and not meanings.split_of_path(file):
            own = folder_name
        own = re.sub(r"[.-]", "_", own.lower()) if own else None
        return own if own and layout.SPLIT.fullmatch(own) else split_of_shard(file)

    def _dataset_folder(self, file: str) -> str:
        """A file's folder, less the folders at its end that only stand for a split or for a field's value."""
        folder = posixpath.dirname(file)
        while folder:
            above, name = posixpath.split(folder)
            is_split = above in self._folders_of_splits and name.lower() == (self._split_by_name(file) or "")
            if not (is_split or meanings.split_of_path(name) or _PARTITION.fullmatch(name)):
                break
            folder = above
        return folder


def partition_fields(file: str) -> dict[str, str]:
    """Spark and pyarrow take a column out of the files, and keep it in their folders' names: `label=cat/`."""
    found = filter(None, map(_PARTITION.fullmatch, file.split("/")[:-1]))
    return {item["field"]: unquote(item["value"]) for item in found if item["value"] != _EMPTY_PARTITION}
