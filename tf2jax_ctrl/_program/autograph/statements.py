"""`if`, `while` and `for`. Malt passes each body as a function, with a getter and a setter for its names."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure import composites, packing
from tf2jax_ctrl._core.structure.shallow import flatten_up_to
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array import shape
from tf2jax_ctrl._ops.array.ranges import LazyRange
from tf2jax_ctrl._ops.debugging.values import Assert
from tf2jax_ctrl._ops.ragged.tensor import is_ragged
from tf2jax_ctrl._program.autograph.expressions import Thunk, and_, is_streamed, is_symbolic
from tf2jax_ctrl._program.control.branching import choose
from tf2jax_ctrl._program.control.carry import Carry
from tf2jax_ctrl._program.control.running import Loop, predicate
from tf2jax_ctrl._program.control.while_loop import While, as_bound

Getter = Callable[[], tuple[Any, ...]]
Setter = Callable[[Sequence[Any]], None]


def _label(name: str) -> str:
    return "the return value" if name == "retval_" else f"`{name}`"


def assert_stmt(condition: Any, message: Callable[[], tuple[Any, ...]]) -> None:
    """On a tensor it is `tf.Assert`, if the function has asked for that feature."""
    if is_symbolic(condition) and any(x.name in ("ALL", "ASSERT_STATEMENTS") for x in context.features):
        Assert(condition, list(message()))
    elif not condition:
        raise AssertionError(*message())


def if_stmt(
    condition: Any, body: Thunk, orelse: Thunk, get: Getter, put: Setter, names: Sequence[str], n_out: int
) -> None:
    """The first `n_out` names are read after the statement."""
    if not is_symbolic(condition):
        body() if condition else orelse()
        return
    before = get()

    ends: dict[Thunk, Sequence[Any]] = {}

    def outputs_of(branch: Thunk) -> Sequence[Any]:
        put(before)
        branch()
        ends[branch] = get()[:n_out]
        return ends[branch]

    labels = [_label(name) for name in names[:n_out]]
    after = choose(
        "if", predicate("if", condition), [lambda: outputs_of(orelse), lambda: outputs_of(body)], labels
    )
    if any(x is packing.ABSENT for x in before) and (known := static_value(condition)) is not None:
        # A `return` that a constant condition passes by is known not to have happened.
        taken = ends.get(body if known else orelse, after)
        if any(x is packing.ABSENT for x in taken):
            flags = [x is packing.ABSENT or name.startswith("do_return") for name, x in zip(names, taken)]
            after = [old if is_flag else new for is_flag, old, new in zip(flags, before, after)]
    for name, value in zip(names, after):
        # Reads of a plain name are checked, but those of an attribute or item cannot be.
        if isinstance(value, packing.Undefined) and value.in_a_branch and not name.isidentifier():
            raise value.error()
    put([*(new if new is old else _as_tensors(new) for new, old in zip(after, before)), *before[n_out:]])


def _as_tensors(value: Any) -> Any:
    """The value itself, unless it holds numbers that are not tensors yet."""
    plain = any(
        packing.is_numeric(leaf) and not isinstance(leaf, Tensor) and not composites.is_composite(leaf)
        for leaf in _nest.leaves(value)
    )
    return packing.to_tensors(value) if plain else value


@dataclasses.dataclass
class _Statement:
    """A loop on tensors. Its state is the user's names, after a counter if it has one."""

    op: str
    body: Any
    get: Getter
    put: Setter
    names: Sequence[str]
    options: dict[str, Any]

    def run(
        self,
        test: Callable[..., Any],
        step: Callable[..., Any],
        *own: Tensor,
        verdict: Any = None,
        most: int | None = None,
    ) -> None:
        before, private = self.get(), self.options["own_names"]
        # A name that only the loop reads, and that has no value yet, starts each step without one.
        unset = [type(x) is packing.Undefined and name in private for name, x in zip(self.names, before)]

        def enter(state: Sequence[Any]) -> Sequence[Any]:
            self.put(state[len(own) :])
            return state[: len(own)]

        def take_step(state: Sequence[Any]) -> tuple[Any, ...]:
            counters = step(*enter(state))
            return (*counters, *(old if flag else new for flag, old, new in zip(unset, before, self.get())))

        carry = Carry.of(self.op, ["the counter"] * len(own) + list(self.names), (*own, *before))
        shapes = {
            id(tensor): shape
            for values, invariants in self.options.get("shape_invariants") or ()
            for tensor, shape in zip(
                _nest.leaves(values), flatten_up_to(values, invariants, check_types=False)
            )
        }
        carry = carry.with_invariants([shapes.get(id(leaf)) for leaf in _nest.leaves((*own, *before))])
        loop, bound = Loop(self.op, self.body), self.options.get("maximum_iterations")
        bound = most if bound is None and loop.bar else bound  # a bar shows it as the total
        enter(While(loop, lambda state: test(*enter(state)), take_step, as_bound(bound), verdict).run(carry))


def while_stmt(
    test: Thunk, body: Thunk, get: Getter, put: Setter, names: Sequence[str], options: dict[str, Any]
) -> None:
    """A Python loop for as long as the test is not a tensor."""
    while not is_symbolic(verdict := test()):
        if not verdict:
            return
        body()
        if options.get("maximum_iterations") is not None:
            options = {**options, "maximum_iterations": options["maximum_iterations"] - 1}
    _Statement("while", body, get, put, names, options).run(test, lambda: (body(), ())[1], verdict=verdict)


def for_stmt(
    items: Any,
    goes_on: Thunk | None,
    body: Callable[[Any], None],
    get: Getter,
    put: Setter,
    names: Sequence[str],
    options: dict[str, Any],
) -> None:
    """`goes_on` is false after a `break` or a `return`."""
    if is_streamed(items):
        _streamed(items, goes_on, _Statement("for", body, get, put, names, options))
        return
    if is_ragged(items) and is_symbolic(items.row_splits):
        rows, items = items, array.range(items.nrows())
        for_stmt(items, goes_on, lambda i: body(rows[i]), get, put, names, {**options, "iterate_names": None})
        return
    if not is_symbolic(items):
        _unrolled(items, goes_on, body, get, put, names)
        return
    items = convert_to_tensor(items)
    start, has_more, item_at, stride = _counter(items)

    def test(i: Tensor) -> Any:
        return has_more(i) if goes_on is None else has_more(i) & predicate("for", goes_on())

    def step(i: Tensor) -> tuple[Tensor]:
        body(item_at(i))
        return (i + stride,)

    target = options.get("iterate_names")
    if hasattr(items, "_range") and target in names and target not in options["own_names"]:
        # As in TensorFlow, a counter that is read afterwards has the first value if there is no step.
        put(
            [
                items._range[0] if name == target and type(x) is packing.Undefined else x
                for name, x in zip(names, get())
            ]
        )
    most = None if isinstance(items, LazyRange) else items.shape[0]
    _Statement("for", body, get, put, names, options).run(test, step, start, most=most)


def _streamed(items: Any, goes_on: Thunk | None, statement: _Statement) -> None:
    """Each step first asks for an item. The test takes it, so none is lost when the loop is left early."""
    advance, current = items._graph_loop()

    def test() -> Any:
        return advance() if goes_on is None else and_(goes_on, advance)

    statement.run(test, lambda: (statement.body(current()), ())[1])


def _counter(items: Tensor) -> tuple[Tensor, Callable[[Tensor], Any], Callable[[Tensor], Tensor], Any]:
    """How to count through `items`: the first count, the test, the item for a count, and the stride."""
    if isinstance(items, LazyRange) or (hasattr(items, "_range") and items.shape[0] is None):
        start, limit, delta = items._range
        sign = static_value(delta)
        if sign is None:
            return (
                start,
                lambda i: ((delta > 0) & (i < limit)) | ((delta < 0) & (i > limit)),
                lambda i: i,
                delta,
            )
        return start, lambda i: i < limit if sign > 0 else i > limit, lambda i: i, delta
    if items.ndim == 0:
        raise TypeError("Cannot iterate over a scalar tensor. Use tf.range(n) to count.")
    length = items.shape[0]
    if not items.shape.is_fully_defined():
        count = shape(items)[0]
        return convert_to_tensor(0), lambda i: i < count, lambda i: items[i], 1
    if not hasattr(items, "_range"):
        return convert_to_tensor(0), lambda i: i < length, lambda i: apply(kernels.row, items, i), 1
    start, _, delta = items._range
    plain = static_value(start) == 0 and static_value(delta) == 1
    return (
        convert_to_tensor(0, items.dtype),
        lambda i: i < length,
        lambda i: i if plain else start + i * delta,
        1,
    )


def _unrolled(
    items: Any,
    goes_on: Thunk | None,
    body: Callable[[Any], None],
    get: Getter,
    put: Setter,
    names: Sequence[str],
) -> None:
    """A Python loop. After a `break` that depends on a tensor, each further step is a branch."""
    verdict = True if goes_on is None else goes_on()
    if _is_false(verdict):
        return
    for item in items:
        if is_symbolic(verdict):
            if_stmt(verdict, lambda: body(item), lambda: None, get, put, names, len(names))  # noqa: B023
        else:
            body(item)
        if goes_on is not None and _is_false(verdict := goes_on()):
            return


def _is_false(verdict: Any) -> bool:
    return getattr(verdict, "_known", True) and not verdict
