"""What a user writes: a function under `@step`, or a subclass of `Step`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, overload

from shardwright.steps.item import Item

Outcome = Item | Iterable[Item] | None
"""What becomes of one item: itself or another, several, or none."""


class Reject(Exception):
    """Raise it in a step to set a sample aside, under the error budget. Its text is the reason."""


class Step:
    """A step that has something to load, or that takes many items at once.

    Its attributes are its arguments, and are part of its fingerprint. So load a model in `setup`.

    Example:
        class Score(Step):
            batch_size = 32

            def setup(self):
                self.model = load_model()

            def process(self, items):
                scores = self.model([item.image for item in items])
                return [item.replace(arrays={"score": row}) for item, row in zip(items, scores)]
    """

    batch_size: int = 1
    """The most items that `process` is given."""

    version: object = None
    """Change it when something changes that the fingerprint cannot see, such as a file of weights."""

    def setup(self) -> None:
        """Called once in each worker process, before its first item."""

    def process(self, items: Sequence[Item]) -> Iterable[Outcome]:
        """A result for each item, in order: an item, None to drop it, or a list of items."""
        raise NotImplementedError(f"{type(self).__name__} has no method `process`")


class FunctionStep(Step):
    """A function of one item. It can still be called as that function."""

    def __init__(self, function: Callable[[Item], Outcome], version: object = None) -> None:
        self.function = function
        self.version = version

    def __call__(self, *arguments: Any, **keywords: Any) -> Outcome:
        return self.function(*arguments, **keywords)

    def process(self, items: Sequence[Item]) -> Iterable[Outcome]:
        return [self.function(item) for item in items]


@overload
def step(function: Callable[[Item], Outcome], *, version: object = None) -> FunctionStep: ...
@overload
def step(*, version: object = None) -> Callable[[Callable[[Item], Outcome]], FunctionStep]: ...
def step(function: Callable[[Item], Outcome] | None = None, *, version: object = None) -> Any:
    """Make a step of a function that takes an `Item`, and gives an item, None, or several.

    Args:
        function: The function. It may be a generator.
        version: Change it when something changes that the fingerprint cannot see.

    Returns:
        A step for `build(steps=[...])`.

    Example:
        @step
        def sharp(item):
            return item if item.image.std() > 20 else None
    """
    return functools.partial(step, version=version) if function is None else FunctionStep(function, version)


def definition_of(given: Step) -> Any:
    """The function or the class that the user wrote."""
    inner: Any = given
    while isinstance(inner, functools.partial | FunctionStep):
        inner = inner.func if isinstance(inner, functools.partial) else inner.function
    return inner if hasattr(inner, "__name__") else type(inner)
