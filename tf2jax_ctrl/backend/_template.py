"""A nest of arrays that later values must match: a loop's state, or the result of a branch."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from tf2jax_ctrl._base import _config, _errors, _nest
from tf2jax_ctrl.backend import _leaves
from tf2jax_ctrl.backend._protocol import Array, Flat

T = TypeVar("T")
Invariant = tuple[int | None, ...] | None  # a shape with open dimensions, or any shape


class _Type(NamedTuple):
    dtype: Any
    shape: tuple[int, ...]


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
        leaves, self.structure = _nest.flatten(value)
        self._wheres = self.structure.paths(f"{op}: {name}")
        self._weak = {k for k, leaf in enumerate(leaves) if _leaves.is_weak(leaf)}
        # Each of these has an entry for the place of every leaf but the Nones.
        self._given = {k: leaf for k, leaf in enumerate(leaves) if leaf is not None}
        self._arrays = {k: _leaves.as_array(leaf, self._wheres[k]) for k, leaf in self._given.items()}
        self._types = {k: _Type(array.dtype, array.shape) for k, array in self._arrays.items()}
        self._invariants: dict[int, Invariant] = {k: array.shape for k, array in self._arrays.items()}

    @property
    def arrays(self) -> Flat:
        """The arrays of the first value."""
        return list(self._arrays.values())

    @property
    def names(self) -> list[str]:
        """What to call each array in an error."""
        return [self._wheres[k] for k in self._types]

    def release(self) -> None:
        """Forgets the first value, whose tracers must not outlive their trace."""
        self._given, self._arrays = {}, {}

    def pack(self, arrays: Flat) -> Any:
        """The nest that holds `arrays`."""
        return self.structure.unflatten(map(dict(zip(self._types, arrays)).get, range(len(self._wheres))))

    def relax(self, invariants: Any) -> None:
        """Lets shapes vary within a nest of `invariants`, on NumPy."""
        try:
            shapes = self.structure.match(invariants, shallow=True)
        except _nest.Mismatch as error:
            raise ValueError(
                f"{self._op}: shape_invariants must be nested like {self._name}: {error}."
            ) from None
        for k, (_, shape) in self._types.items():
            self._invariants[k] = invariant = as_invariant(shapes[k])
            if not allows(invariant, shape):
                raise ValueError(f"{self._wheres[k]} has shape {shape}, but its invariant is {invariant}.")

    def match(self, value: Any) -> Flat:
        """The arrays of `value`, which must have the structure, dtypes and shapes of the template."""
        try:
            leaves = self.structure.match(value)
        except _nest.Mismatch as error:
            raise ValueError(
                f"{self._op}: {self._name}{error.path} is {error.expected}, but {self._source} returns "
                f"{error.found} there. Return the same structure."
            ) from None
        for k, (where, leaf) in enumerate(zip(self._wheres, leaves)):
            if (k in self._types) == (leaf is None):
                was, now = ("an array", "None") if leaf is None else ("None", "an array")
                raise ValueError(f"{where} is {was}, but {self._source} returns {now}. Use zeros for None.")
        return [self._checked(k, leaves[k]) for k in self._types]

    def _checked(self, place: int, leaf: Any) -> Array:
        first, where = self._types[place], self._wheres[place]
        later = _leaves.as_array(leaf, where)
        if later.dtype != first.dtype:
            if _leaves.is_weak(leaf) and _leaves.adapts(later.dtype, first.dtype):
                later = _leaves.as_array(leaf, where, first.dtype)
            elif place in self._weak and _leaves.kind(later.dtype) == _leaves.kind(first.dtype):
                self._weak.remove(place)
                self._types[place] = first._replace(dtype=later.dtype)
                if place in self._given:
                    self._arrays[place] = _leaves.as_array(self._given[place], where, later.dtype)
                raise _Retyped
            else:
                raise TypeError(
                    f"{where} is {first.dtype.name}, but {self._source} returns {later.dtype.name}. Cast "
                    "one to the dtype of the other."
                )
        if later.shape != first.shape:
            change = f"{where} has shape {first.shape}, but {self._source} returns shape {later.shape}"
            if not allows(self._invariants[place], later.shape):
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
            self._template.release()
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
