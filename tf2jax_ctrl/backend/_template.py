"""A nest of arrays that later values must match: a loop's state, or the result of a branch."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from tf2jax_ctrl import _config, _errors, _nest
from tf2jax_ctrl.backend import _leaves
from tf2jax_ctrl.backend._protocol import Array, Flat

T = TypeVar("T")
Invariant = tuple[int | None, ...] | None  # a shape with open dimensions, or any shape


class _Retyped(Exception):
    """A Python number in a template has taken another dtype, so whatever used it must start again."""


def until_settled(run: Callable[[], T]) -> T:
    """`run()`, repeated if a Python number in one of its templates turns out to need another dtype."""
    while True:
        try:
            return run()
        except _Retyped:
            continue


class Template:
    """Turns nests like `value` into flat lists of arrays and back. None is allowed, and is not carried.

    `name` is what errors call the nest, and `source` is what makes the later values.
    """

    def __init__(self, op: str, name: str, value: Any, source: str = "") -> None:
        self._op, self._name, self._source = op, name, source
        self._given, self.structure = _nest.flatten(value)
        self._places = [k for k, leaf in enumerate(self._given) if leaf is not None]
        self._weak = {k for k in self._places if _leaves.is_weak(self._given[k])}
        self._invariants: dict[int, Invariant] = {}
        self.arrays = [_leaves.as_array(self._given[k], self._where(k)) for k in self._places]

    @functools.cached_property
    def _paths(self) -> list[str]:
        return self.structure.paths(f"{self._op}: {self._name}")

    def _where(self, place: int) -> str:
        return self._paths[place]

    @property
    def names(self) -> list[str]:
        """What to call each array in an error."""
        return [self._where(k) for k in self._places]

    def pack(self, arrays: Flat) -> Any:
        """The nest that holds `arrays`."""
        source = iter(arrays)
        return self.structure.unflatten([None if leaf is None else next(source) for leaf in self._given])

    def relax(self, invariants: Any) -> None:
        """Lets shapes vary within a nest of `invariants`, on NumPy."""
        try:
            shapes = self.structure.match(invariants, shallow=True)
        except _nest.Mismatch as error:
            raise ValueError(
                f"{self._op}: shape_invariants must be nested like {self._name}: {error}."
            ) from None
        for k, array in zip(self._places, self.arrays):
            self._invariants[k] = invariant = as_invariant(shapes[k])
            if not allows(invariant, array.shape):
                raise ValueError(
                    f"{self._where(k)} has shape {array.shape}, but its invariant is {invariant}."
                )

    def match(self, value: Any) -> Flat:
        """The arrays of `value`, which must have the structure, dtypes and shapes of the template."""
        try:
            leaves = self.structure.match(value)
        except _nest.Mismatch as error:
            raise ValueError(
                f"{self._op}: {self._name}{error.path} is {error.expected}, but {self._source} returns "
                f"{error.found} there. Return the same structure."
            ) from None
        for k, (first, later) in enumerate(zip(self._given, leaves)):
            if (first is None) != (later is None):
                was, now = ("None", "an array") if first is None else ("an array", "None")
                raise ValueError(f"{self._where(k)} is {was}, but {self._source} returns {now}. Use zeros.")
        return [self._checked(n, k, leaves[k]) for n, k in enumerate(self._places)]

    def _checked(self, number: int, place: int, leaf: Any) -> Array:
        first, where = self.arrays[number], self._where(place)
        later = _leaves.as_array(leaf, where)
        if later.dtype != first.dtype:
            if _leaves.is_weak(leaf) and _leaves.adapts(later.dtype, first.dtype):
                later = _leaves.as_array(leaf, where, first.dtype)
            elif place in self._weak and _leaves.kind(later.dtype) == _leaves.kind(first.dtype):
                self._weak.remove(place)
                self.arrays[number] = _leaves.as_array(self._given[place], where, later.dtype)
                raise _Retyped
            else:
                raise TypeError(
                    f"{where} is {first.dtype.name}, but {self._source} returns {later.dtype.name}. Cast "
                    "one to the dtype of the other."
                )
        if later.shape != first.shape:
            change = f"{where} has shape {first.shape}, but {self._source} returns shape {later.shape}"
            if not allows(self._invariants.get(place, first.shape), later.shape):
                raise ValueError(f"{change}. Give both the larger shape, by padding or broadcasting.")
            if _config.on_jax():
                raise _errors.DynamicShapeError(change)
        return later


class Results:
    """The results of the calls of a function or of several, where the first sets the template."""

    def __init__(self, op: str, name: str, source: str) -> None:
        self._new = functools.partial(Template, op, name, source=source)
        self._template: Template | None = None

    def match(self, value: Any) -> Flat:
        if self._template is None:
            self._template = self._new(value)
        return self._template.match(value)

    def pack(self, arrays: Flat) -> Any:
        assert self._template is not None, "every backend calls the function at least once"
        return self._template.pack(arrays)


def as_invariant(shape: Any) -> Invariant:
    """`shape` is a sequence of sizes and Nones, a TensorShape, a spec that has one, or None."""
    shape = getattr(shape, "shape", shape)
    return None if shape is None or getattr(shape, "rank", 0) is None else tuple(shape)


def allows(invariant: Invariant, shape: tuple[int, ...]) -> bool:
    if invariant is None:
        return True
    return len(invariant) == len(shape) and all(a is None or a == b for a, b in zip(invariant, shape))
