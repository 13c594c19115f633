"""How features, outputs and kinds of source are found: by being defined, with no list to keep."""

import functools
import pkgutil
from importlib import import_module


@functools.cache
def import_all(package: str) -> None:
    """Import each module in a package's own folder, so that the classes in them exist."""
    for module in pkgutil.iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")


def named_subclasses(base: type, package: str) -> dict[str, type]:
    """The subclasses of `base` that set a `name`, by that name: those in `package`, and any others."""
    import_all(package)
    found: dict[str, type] = {}
    waiting: list[type] = base.__subclasses__()
    while waiting:
        subclass = waiting.pop()
        waiting += subclass.__subclasses__()
        name = vars(subclass).get("name")
        if name is not None and found.setdefault(name, subclass) is not subclass:
            raise TypeError(f"{found[name]} and {subclass} both have the name {name!r}")
    return dict(sorted(found.items()))
