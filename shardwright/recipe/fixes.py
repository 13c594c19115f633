"""What a build changes on the way from the raw data: the samples left out, the classes, and labels."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shardwright.dataset.exclusions import Exclusion
from shardwright.dataset.relabelling import Relabel
from shardwright.features.class_changes import ClassChanges

FIX_OPTIONS = ("exclude", "relabel", "rename", "only_classes")


@dataclass(frozen=True)
class Fixes:
    excluded: frozenset[Exclusion] = frozenset()
    classes: ClassChanges = field(default_factory=ClassChanges)
    relabelled: frozenset[Relabel] = frozenset()  # Their labels are named as they are after `classes`.

    def __bool__(self) -> bool:
        return bool(self.excluded or self.classes or self.relabelled)

    @cached_property
    def labels_by_sample(self) -> dict[Exclusion, str]:
        """The samples' names are normalised."""
        return {sample.normalised(): label for sample, label in sorted(self.relabelled)}

    def then(self, later: "Fixes") -> "Fixes":
        renames = dict(later.classes.renames)
        labels = {sample: renames.get(label, label) for sample, label in self.relabelled}
        relabelled = frozenset(map(Relabel._make, (labels | dict(later.relabelled)).items()))
        return Fixes(self.excluded | later.excluded, self.classes.then(later.classes), relabelled)

    def beyond(self, liked: "Fixes") -> "Fixes":
        """Those that must match the source, and not a class that `liked` makes."""
        made = {new for _, new in liked.classes.renames}
        renames = tuple((old, new) for old, new in self.classes.renames if old not in made)
        return Fixes(self.excluded, ClassChanges(renames, self.classes.kept), self.relabelled)

    def without(self, known: "Fixes") -> "Fixes":
        """The entries that `known` lacks."""
        renamed, own = dict(known.classes.renames), dict(self.classes.renames)
        # `then` records a=b and a later b=c as a=c and b=c.
        passed_on = {(made, own.get(old)) for old, made in renamed.items()}
        renames = tuple(pair for pair in own.items() if pair[0] not in renamed and pair not in passed_on)
        kept = tuple(name for name in self.classes.kept if name not in known.classes.kept)
        relabelled = self.relabelled - known.relabelled
        return Fixes(self.excluded - known.excluded, ClassChanges(renames, kept), relabelled)

    def to_recipe(self) -> dict[str, Any]:
        """Their keys in the manifest's `recipe`."""
        return {
            "exclude": [exclusion.line() for exclusion in sorted(self.excluded)],
            "relabel": [relabel.line() for relabel in sorted(self.relabelled)],
            "rename": dict(self.classes.renames),
            "only_classes": list(self.classes.kept),
        }

    @classmethod
    def from_recipe(cls, recipe: dict[str, Any]) -> "Fixes":
        changes = ClassChanges(tuple(recipe["rename"].items()), tuple(recipe["only_classes"]))
        relabelled = frozenset(map(Relabel.parse, recipe["relabel"] or ()))
        return cls(frozenset(map(Exclusion.parse, recipe["exclude"])), changes, relabelled)
