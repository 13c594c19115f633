"""What a build changes on the way from the raw data: the samples left out, and the classes."""

from dataclasses import dataclass, field
from typing import Any

from shardwright.dataset.exclusions import Exclusion
from shardwright.features.class_changes import ClassChanges

FIX_OPTIONS = ("exclude", "rename", "only_classes")


@dataclass(frozen=True)
class Fixes:
    excluded: frozenset[Exclusion] = frozenset()
    classes: ClassChanges = field(default_factory=ClassChanges)

    def __bool__(self) -> bool:
        return bool(self.excluded or self.classes)

    def then(self, later: "Fixes") -> "Fixes":
        return Fixes(self.excluded | later.excluded, self.classes.then(later.classes))

    def beyond(self, liked: "Fixes") -> "Fixes":
        """Those that must match the source, and not a class that `liked` makes."""
        made = {new for _, new in liked.classes.renames}
        renames = tuple((old, new) for old, new in self.classes.renames if old not in made)
        return Fixes(self.excluded, ClassChanges(renames, self.classes.kept))

    def without(self, known: "Fixes") -> "Fixes":
        """The entries that `known` lacks."""
        renamed = dict(known.classes.renames)
        renames = tuple((old, new) for old, new in self.classes.renames if old not in renamed)
        kept = tuple(name for name in self.classes.kept if name not in known.classes.kept)
        return Fixes(self.excluded - known.excluded, ClassChanges(renames, kept))

    def to_recipe(self) -> dict[str, Any]:
        """Their keys in the manifest's `recipe`."""
        return {
            "exclude": [exclusion.line() for exclusion in sorted(self.excluded)],
            "rename": dict(self.classes.renames),
            "only_classes": list(self.classes.kept),
        }

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any]) -> "Fixes":
        changes = ClassChanges(tuple(recipe["rename"].items()), tuple(recipe["only_classes"]))
        return cls(frozenset(map(Exclusion.parse, recipe["exclude"])), changes)
