"""Which code is the user's. That is hashed and sent to the workers, where a library's is only named."""

import functools
import site
import sys
import sysconfig
from pathlib import Path

import cloudpickle


class OwnCode:
    """All that is not installed, and the step's own package even where it is."""

    def __init__(self, step_module: str) -> None:
        self._package = step_module.partition(".")[0]
        self._answers: dict[str | None, bool] = {}

    def has_module(self, name: str | None) -> bool:
        """Code that is in no module at all, as from `exec`, is a user's too."""
        if name not in self._answers:
            self._answers[name] = self._has_module(name or "")
        return self._answers[name]

    def has_file(self, module_name: str, path: str) -> bool:
        package = module_name.partition(".")[0]
        is_steps_package = package == self._package and package not in {
            "shardwright",
            *sys.stdlib_module_names,
        }
        return is_steps_package or is_own_file(path)

    def _has_module(self, name: str) -> bool:
        module = sys.modules.get(name)
        if module is None or name == "__main__":
            return True
        path = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
        return path is not None and self.has_file(name, path)


def is_own_file(path: str) -> bool:
    return not Path(path).resolve().as_posix().startswith(_library_folders())


@functools.cache
def _library_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    # These two load a step, wherever they lie.
    folders += [str(Path(__file__).parent.parent), *cloudpickle.__path__]
    return tuple(f"{Path(folder).resolve().as_posix()}/" for folder in folders)
