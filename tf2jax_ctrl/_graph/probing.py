"""The static shapes of a call's results where some sizes are unknown, found by trying a few.

The op runs in a scratch graph, with a number in place of each unknown size. Once it accepts some numbers,
they are moved, together and singly, and a size of a result is static if it never changes. An op that needs
values gets them too: first the unknown entries of its small integer arguments, then stand-in data. That is a
search and not a proof, so each run of the graph checks the shapes. An op for which the search fails, is
false or is slow has a rule instead.
"""

import collections
import dataclasses
import enum
import inspect
import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._core import dtypes, origins
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.op import Reach
from tf2jax_ctrl._core.registry import ELEMENTWISE, definition_of
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import TensorSpec, frozen
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.abstract import entries_of
from tf2jax_ctrl._graph.steps import Template, dependence
from tf2jax_ctrl._graph.tensors import broadcast_shapes, is_small

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.graph import Graph

F = TypeVar("F", bound=Callable[..., Any])
_BASE = 12
_UP = (lambda n: 3 * n or 1, lambda n: n + 2, lambda n: n + 1)
_DOWN = (lambda _: 1, lambda _: 2, lambda _: 3, lambda n: n // 2)
_SHAPES, _ENTRIES, _DATA = range(3)  # how much of its arguments an op needs
_REMEMBERED = (
    Number,
    str,
    bytes,
    type,
    type(None),
    type(...),
    dtypes.DType,
    TensorShape,
    enum.Enum,
    np.generic,
)
_MOST_ENTRIES, _MOST_KEPT = 16, 4096


def shape_rule(*ops: Callable[..., Any]) -> Callable[[F], F]:
    """Decorates a function from these ops' arguments to their results' TensorSpecs, or NotImplemented.

    Each float result is taken to have a derivative for each float argument.
    """

    def register(rule: F) -> F:
        for op in ops:
            object.__setattr__(definition_of(op), "shape", rule)
        return rule

    return register


@dataclasses.dataclass
class Outcome:
    """What a call gives. Its tensors are TensorSpecs among the `leaves`."""

    structure: _nest.Structure
    leaves: list[Any]
    reach: Reach | None = None  # by the numbers of the template's slots
    stateful: bool = False
    touched: dict[Any, bool] = dataclasses.field(default_factory=dict)  # each cell, and whether it is written
    kernel: Any = None  # the one kernel that takes the slots to the result, if there is such
    passes_on: int | None = None  # the slot that is the result, if the call does nothing


class _Unknown(NamedTuple):
    slot: int
    is_value: bool
    place: int  # from the end


_outcomes: collections.OrderedDict[Hashable, Outcome] = collections.OrderedDict()
_lock = threading.Lock()


def infer(graph: "Graph", op: Any, fn: Callable[..., Any], template: Template) -> Outcome:
    if callable(rule := getattr(op, "shape", None)):
        args, kwargs = template.fill(template.slots)
        if (specs := rule(*args, **kwargs)) is not NotImplemented:
            leaves, structure = composites.flatten(specs)
            outcome = Outcome(structure, leaves, stateful=bool(op.effects) or not any(leaves))
            given = inspect.signature(fn).bind(*args, **kwargs).arguments
            constant = given if op.no_gradient is True else op.no_gradient or ()
            stopped = {
                id(x)
                for name, value in given.items()
                if name in constant
                for x in composites.flatten(value)[0]
            }
            stopped -= {
                id(x)
                for name, value in given.items()
                if name not in constant
                for x in composites.flatten(value)[0]
            }
            outcome.reach = [
                frozenset(k for k, x in enumerate(template.slots) if id(x) not in stopped)
            ] * len(leaves)
            if op.kernel_applies is None or op.kernel_applies(*args, **kwargs):
                outcome.kernel = op.kernel
            if op.resource:
                outcome.touched[given[op.resource]._cell] = True
            return outcome
    key = _key(fn, template)
    if key is not None and (kept := _outcomes.get(key)):
        outcome = kept
    else:
        search = _Search(graph, fn, template)
        outcome = (search.elementwise() if rule is ELEMENTWISE else None) or search.run()
        if key is not None:
            with _lock:
                _outcomes[key] = outcome
                if len(_outcomes) > _MOST_KEPT:
                    _outcomes.popitem(last=False)
    return outcome


def _key(fn: Any, template: Template) -> Hashable | None:
    parts: list[Hashable] = []
    if not all(
        isinstance(x, _REMEMBERED) or (isinstance(x, np.ndarray) and x.size <= 64) for x in template.plain
    ):
        return None
    for slot in template.slots:
        if not isinstance(slot, Tensor) or (slot._known and not is_small(slot, 64) and not _is_float(slot)):
            return None
        value = frozen(origins.evaluate(slot)) if _is_given(slot) else getattr(slot, "_entries", None)
        parts.append((slot.dtype, slot.shape._dims, value))
    return fn, template.key, *parts


def _is_float(tensor: Tensor) -> bool:
    return bool(tensor.dtype._differentiable)


def _is_given(tensor: Tensor) -> bool:
    """Whether a probe gets the tensor's own value."""
    return tensor._known and (is_small(tensor, 64) or not _is_float(tensor))


def _pattern(kind: int, shape: tuple[int, ...], dtype: dtypes.DType) -> np.ndarray:
    count = math.prod(shape)
    flat = [np.ones(count), np.zeros(count), np.arange(count), np.arange(count) % 2, np.full(count, 3)][kind]
    if dtype is dtypes.string:
        return np.array([b"%d" % x for x in flat], object).reshape(shape)
    return flat.reshape(shape).astype(dtype._numpy)


class _Search:
    def __init__(self, graph: "Graph", fn: Callable[..., Any], template: Template) -> None:
        self._graph, self._fn, self._template = graph, fn, template
        self._open = {
            i: t for i, t in enumerate(template.slots) if isinstance(t, Tensor) and not _is_given(t)
        }
        self._found: list[Outcome] = []
        self._error: Exception | None = None
        self._level, self._trusted, self._is_guess = _SHAPES, True, False
        numbers = [x for x in template.plain if type(x) is int]
        for slot in template.slots:
            numbers += [size for size in slot.shape or () if size is not None]
            if isinstance(slot, Tensor) and slot.dtype.is_integer and is_small(slot, _MOST_ENTRIES):
                numbers += [abs(x) for x in entries_of(slot) if x is not None]
        numbers += [n for x in template.plain if isinstance(x, np.ndarray) for n in x.shape]
        self._hints = list(
            dict.fromkeys([_BASE, *(n for n in numbers if 0 < n < 1 << 20), *template.lengths, 1, 2, 3, 4, 0])
        )
        self._largest = max(
            (abs(x) for x in template.plain if type(x) is int and abs(x) < 1 << 14), default=0
        )

    def _probe(self, shapes: dict[int, tuple[int, ...]], values: dict[int, np.ndarray]) -> bool:
        scratch, slots = self._graph.scratch(), self._template.slots
        with scratch.as_default(), setting(created=None), np.errstate(all="ignore"):
            given = [
                (Tensor(values[i]) if i in values else scratch.placeholder(shape_of(shapes[i]), slot.dtype))
                if i in self._open
                else (Tensor(origins.evaluate(slot)) if isinstance(slot, Tensor) else slot)
                for i, slot in enumerate(slots)
            ]
            args, kwargs = self._template.fill(given)
            try:
                result = self._fn(*args, **kwargs)
                leaves, structure = composites.flatten(result)
                specs = [TensorSpec(x._value.shape, x.dtype) if isinstance(x, Tensor) else x for x in leaves]
            except _errors.DynamicShapeError:
                if self._level < _DATA:
                    raise
                self._error = self._error or _errors.DynamicShapeError(
                    f"{self._fn.__name__} cannot be recorded"
                )
                return False
            except Exception as error:
                self._error = self._error or error
                return False
            outcome = Outcome(structure, specs)
            if not self._found:
                self._describe(outcome, scratch, given, [x for x in leaves if isinstance(x, Tensor)], result)
        self._found.append(outcome)
        return True

    def _describe(
        self, outcome: Outcome, scratch: "Graph", given: list[Any], made: list[Tensor], result: Any
    ) -> None:
        sources = [scratch.capture(x) if isinstance(x, Tensor) else x for x in given]
        outcome.reach = dependence(scratch.steps, sources, [scratch.capture(x) for x in made])
        outcome.touched = scratch.touched
        outcome.stateful = not made or any(scratch.touched.values())
        node = getattr(result, "_node", None)
        if node is not None and list(map(id, node.inputs)) == list(map(id, sources)):
            outcome.kernel = node.op.kernel
        if not scratch.steps and self._level == _SHAPES and all(map(_has_rank, self._open.values())):
            outcome.passes_on = next((i for i, x in enumerate(given) if x is result), None)

    def elementwise(self) -> Outcome | None:
        """One try on single elements is enough, since the operands broadcast."""
        if not all(
            np.isscalar(x) or x is None or isinstance(x, dtypes.DType | type) for x in self._template.plain
        ):
            return None
        args, kwargs = self._template.fill(self._template.slots)
        if any(_nest.is_nested(x) or composites.is_composite(x) for x in (*args, *kwargs.values())):
            return None
        self._open = {i: t for i, t in enumerate(self._template.slots) if i in self._open or t.ndim}
        shape = broadcast_shapes(self._fn.__name__, *(slot.shape for slot in self._template.slots))
        if not self._probe(dict.fromkeys(self._open, (1,)), {}):
            assert self._error
            raise self._error
        (outcome,) = self._found
        outcome.leaves = [TensorSpec(shape, spec.dtype) for spec in outcome.leaves]
        return outcome

    def run(self) -> Outcome:
        while True:
            try:
                for dims in self._ranks():
                    self._explore(dims)
                return self._merged()
            except _errors.DynamicShapeError:
                if self._level == _DATA:
                    raise
                self._level, self._found, self._error, self._trusted = self._level + 1, [], None, True

    def _ranks(self) -> Iterator[dict[int, tuple[Any, ...]]]:
        """Each tensor's sizes, for a few ranks of those whose rank is unknown."""
        rankless = [i for i, t in self._open.items() if not _has_rank(t)]
        known = {i: t.shape._dims for i, t in self._open.items() if _has_rank(t)}
        highest = max((slot.shape.rank or 0 for slot in self._template.slots), default=0) + 1
        usual = [(rank,) * len(rankless) for rank in dict.fromkeys([2, 1, 0, 3, 4, 5, highest])]
        if len(rankless) > 1:
            usual += [
                (first, *[rest] * (len(rankless) - 1)) for first in (2, 1, 0, 3, 4) for rest in (1, 0, 2)
            ]
        others = itertools.islice(itertools.product([1, 0, 2, 3, 4], repeat=len(rankless)), 200)
        for number, ranks in enumerate(dict.fromkeys([*usual, *others])):
            if self._found and (number >= len(set(usual)) or self._ranks_differ()):
                return
            self._is_guess = number >= len(set(usual))
            yield {**known, **{i: (None,) * rank for i, rank in zip(rankless, ranks)}}  # type: ignore[dict-item]

    def _ranks_differ(self) -> bool:
        """Whether the tries so far show that no result has a static rank."""
        columns = zip(
            *([x.shape.rank for x in found.leaves if isinstance(x, TensorSpec)] for found in self._found)
        )
        return all(len(set(ranks)) > 1 for ranks in columns)

    def _explore(self, dims: dict[int, tuple[Any, ...]]) -> None:
        entries = {
            i: entries_of(t)
            for i, t in self._open.items()
            if self._level > _SHAPES and t.dtype.is_integer and is_small(t, _MOST_ENTRIES)
        }
        if self._level == _DATA:  # what is no shape, nor a part of one, is data
            entries = {i: found for i, found in entries.items() if self._open[i]._from_shapes}  # type: ignore[attr-defined]
        unknowns = [
            _Unknown(i, is_value, k - len(items))
            for is_value, table in ((False, dims), (True, entries))
            for i, items in table.items()
            for k, item in enumerate(items)
            if item is None
        ]
        worked: list[Sequence[int]] = []

        def attempt(numbers: Sequence[int], patterns: tuple[int, int] = (0, 0)) -> bool:
            at = dict(zip(unknowns, numbers))

            def filled(i: int, is_value: bool, items: Sequence[Any]) -> tuple[int, ...]:
                return tuple(at.get(_Unknown(i, is_value, k - len(items)), x) for k, x in enumerate(items))

            shapes = {i: filled(i, False, sizes) for i, sizes in dims.items()}
            values = {
                i: np.array(filled(i, True, items)).astype(self._open[i].dtype._numpy).reshape(shapes[i])
                for i, items in entries.items()
            }
            for k, (i, t) in enumerate(self._open.items() if self._level == _DATA else ()):
                values.setdefault(i, _pattern(patterns[min(k, 1)], shapes[i], t.dtype))
            if fits := self._probe(shapes, values):
                worked.append(numbers)
            return fits

        starts = [(0, 0), (2, 2), (1, 1), (0, 1), (1, 0)] if self._level == _DATA else [(0, 0)]
        tries = ((numbers, start) for numbers in self._candidates(unknowns) for start in starts)
        base, start = next((each for each in tries if attempt(*each)), (None, (0, 0)))
        if base is None or not all(map(_has_rank, self._open.values())):
            return
        for numbers in self._moves(unknowns, base, worked):
            attempt(numbers, start)
        for patterns in [(1, 1), (2, 2), (3, 3), (0, 4), (4, 0), (0, 1)] if self._level == _DATA else ():
            attempt(base, patterns)
        # A value that could not move alone, as in a permutation, may still be any other.
        if any(u.is_value and len({numbers[k] for numbers in worked}) == 1 for k, u in enumerate(unknowns)):
            self._trusted = False

    def _candidates(self, unknowns: Sequence[_Unknown]) -> Iterator[Sequence[int]]:
        count, hints = len(unknowns), self._hints
        if not all(map(_has_rank, self._open.values())):  # then only the ranks of the results are asked for
            yield from dict.fromkeys(
                (hint,) * count for hint in [3, 1, *(n for n in hints[1:6] if n**count < 1 << 16)]
            )
            yield [-1 - u.place if u.is_value else 2 for u in unknowns]
            yield from (
                itertools.product(dict.fromkeys([*hints[1:4], 2, 3]), repeat=count) if count < 3 else ()
            )
            return
        if count > 4:
            hints = [4, *hints[1:]]
        large = [_BASE] if count > 4 else [4 * _BASE] if count > 2 else [4 * _BASE, 20 * _BASE]
        yield from dict.fromkeys((hint,) * count for hint in [*hints[:10], *hints[-5:], *large])
        if any(u.is_value for u in unknowns):
            for size, value in itertools.product([hints[0], *large], [*hints[:6], 1, 0]):
                yield [value if u.is_value else size for u in unknowns]
            yield [-1 - u.place if u.is_value else hints[0] for u in unknowns]
            yield from self._like_other_shapes(unknowns)
        if count > 1:
            places = sorted({u.place for u in unknowns})
            for sizes in itertools.islice(itertools.product(hints[:4], repeat=len(places)), 64):
                yield [sizes[places.index(u.place)] for u in unknowns]
            for k, hint in itertools.islice(
                itertools.product(range(count), dict.fromkeys([*hints[1:5], 1, 2, 3, 4])), 96
            ):
                yield [hint if j == k else hints[0] for j in range(count)]
            yield from itertools.islice(itertools.product(hints[: 6 if count < 4 else 3], repeat=count), 216)

    def _like_other_shapes(self, unknowns: Sequence[_Unknown]) -> Iterator[Sequence[int]]:
        """The unknown values may be a shape that the other arguments broadcast to: all of them, or one."""
        shapes = [slot.shape._dims or () for slot in self._template.slots]
        shapes = [dims for i, dims in enumerate(shapes) if not any(u[:2] == (i, True) for u in unknowns)]
        shapes += [x.shape for x in self._template.plain if isinstance(x, np.ndarray)]
        for group in [shapes, *([dims] for dims in shapes)]:
            yield [
                max((dims[u.place] or 1 for dims in group if u.is_value and -u.place <= len(dims)), default=1)
                for u in unknowns
            ]

    def _moves(
        self, unknowns: Sequence[_Unknown], base: Sequence[int], worked: list[Any]
    ) -> Iterator[list[int]]:
        """Sizes that must be equal can only move together: all, those of one axis or one value, then each."""
        numbers = range(len(base))

        def moved(group: Sequence[int], to: Callable[[int], int]) -> list[int]:
            return [to(size) if k in group else size for k, size in enumerate(base)]

        def stuck(k: int) -> bool:
            return len({each[k] for each in worked}) == 1

        groups = [tuple(numbers)]
        groups += [tuple(k for k in numbers if base[k] == size) for size in set(base)]
        groups += [tuple(k for k in numbers if unknowns[k][1:] == u[1:]) for u in unknowns]
        groups += [(k,) for k in numbers]
        for group in dict.fromkeys(filter(None, groups)):
            # Up, in a way that keeps a remainder if need be, and down, as x[:3] may be shorter than 3.
            for ways in (_UP, _DOWN):
                count = len(worked)
                for way in ways if len(group) == len(base) or len(base) < 6 or ways is _UP else ():
                    if len(worked) == count and (tried := moved(group, way)) != list(base):
                        yield tried
        for k in numbers:
            for other in [-1, 0, 1, 2, 3] if unknowns[k].is_value and base[k] < _BASE else ():
                yield moved([k], lambda _: other)  # noqa: B023 (it may be an axis)
        for pair in itertools.islice(itertools.combinations_with_replacement(numbers, 2), 36):
            if all(map(stuck, pair)):
                yield moved(pair, lambda size: size + 1)
        if self._largest > _BASE // 2 and self._level < _DATA:  # a large stride or window hides small moves
            for group in [tuple(numbers)] if len(base) < 3 else [(k,) for k in numbers]:
                yield moved(group, lambda size: size * (2 * self._largest // _BASE + 3))

    def _merged(self) -> Outcome:
        if not self._found:
            assert self._error
            raise self._error
        outcome = self._found[0]
        if any(len(other.leaves) != len(outcome.leaves) for other in self._found):
            raise ValueError(
                f"{self._fn.__name__}: the number of results cannot be inferred from a shape that is only "
                "partly known. Pass that number, or use set_shape."
            )
        rankless = not all(map(_has_rank, self._open.values()))
        for j, leaf in enumerate(outcome.leaves):
            if isinstance(leaf, TensorSpec):
                shape = leaf.shape
                for other in self._found[1:]:
                    shape = shape.most_specific_compatible_shape(other.leaves[j].shape)
                if self._is_guess:
                    shape = TensorShape(None)
                if shape.rank is not None and (rankless or not self._trusted):
                    shape = TensorShape([None] * shape.rank)
                outcome.leaves[j] = TensorSpec(shape, leaf.dtype)
        outcome.structure = composites.relaxed(outcome.structure)
        return outcome


def _has_rank(tensor: Tensor) -> bool:
    return tensor.shape._dims is not None
