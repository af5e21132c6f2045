"""`tf.while_loop`, and the loop that AutoGraph's `while` and `for` become."""

import dataclasses
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tf2jax_ctrl import _errors, _nest, _progress
from tf2jax_ctrl._control import growth, packing
from tf2jax_ctrl._control.carry import Carry, FirstStepDiffers
from tf2jax_ctrl._control.running import Loop, predicate, through_steps, user_function
from tf2jax_ctrl._control.step import Step, trace_step
from tf2jax_ctrl._control.tensor_array import BufferFullError
from tf2jax_ctrl._core.checks import FAILURE, check
from tf2jax_ctrl._core.context import context, runtime, tracing
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.op import Flat
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.tensor import Tensor, TensorLike


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: TensorLike = None,
    name: str | None = None,
    *,
    progress: Any = None,
) -> Any:
    """Repeats `loop_vars = body(*loop_vars)` while `cond(*loop_vars)` holds.

    Eagerly it is a Python loop. Under `tf.function` or a JAX transformation it is compiled, and it can be
    differentiated with or without `maximum_iterations`. `parallel_iterations` and `swap_memory` are hints.
    """
    loop = Loop("while_loop", body, progress, back_prop)
    cond, body = user_function(loop.op, "cond", cond), user_function(loop.op, "body", body)
    if parallel_iterations < 1:
        raise TypeError(f"while_loop: parallel_iterations must be positive, not {parallel_iterations}.")
    # A record that can be unpacked, such as an attrs class with `__iter__`, keeps its class.
    is_record = _nest.is_nested(loop_vars) and not isinstance(loop_vars, Collection)
    if not (is_record or isinstance(loop_vars, list | tuple)):
        loop_vars = list(loop_vars)
    if not loop_vars:
        raise ValueError("while_loop: loop_vars is empty. Pass at least one variable.")

    def step(state: Any) -> Any:
        result = body(*state)
        if is_record:
            return type(state)(*result) if isinstance(result, list | tuple) else result
        if len(state) == 1 and not (isinstance(result, list | tuple) and len(result) == 1):
            return [result]
        return result

    if loop.strict:
        carry = Carry.of(loop.op, "loop_vars", loop_vars)
    else:
        carry = Carry(loop.op, "loop_vars", *reversed(_nest.flatten(loop_vars)))  # type: ignore[arg-type]
    if shape_invariants is not None and loop.strict:
        carry = carry.with_invariants(_invariants(carry, shape_invariants))
    return While(loop, lambda state: cond(*state), step, as_bound(maximum_iterations)).run(carry)


def _invariants(carry: Carry, given: Any) -> list[Any]:
    try:
        return carry.structure.match(given if _nest.is_nested(given) else [given], shallow=True)
    except _nest.Mismatch as mismatch:
        raise ValueError(
            f"while_loop: shape_invariants must be nested as loop_vars is, but {mismatch}."
        ) from None


def as_bound(maximum_iterations: TensorLike) -> Tensor | None:
    if maximum_iterations is None:
        return None
    if type(maximum_iterations) is int:
        maximum_iterations = min(max(maximum_iterations, 0), np.iinfo(np.int64).max)
    bound = convert_to_tensor(maximum_iterations)
    if bound.ndim:
        raise ValueError(f"while_loop: maximum_iterations must be a scalar, not of shape {bound.shape}.")
    if not bound.dtype.is_integer:
        raise TypeError(f"while_loop: maximum_iterations must be an integer, not {bound.dtype.name}.")
    return bound


@dataclasses.dataclass(frozen=True)
class While:
    """`test` and `step` take the whole state. `verdict` is the first test, if that has run already."""

    loop: Loop
    test: Callable[[Any], Any]
    step: Callable[[Any], Any]
    bound: Tensor | None = None
    verdict: Any = None

    def run(self, carry: Carry) -> Any:
        self.loop.name_of = carry.name
        return self.loop.finish(self.loop.run(lambda: self._compiled(carry), lambda: self._stepwise(carry)))

    def _stepwise(self, carry: Carry) -> Any:
        loop, state, taken = self.loop, carry.value, 0
        bound = None if self.bound is None else max(int(self.bound), 0)
        verdict = self.test(state) if self.verdict is None else self.verdict
        with _progress.track(loop.bar, bound) as report:
            while (predicate(loop.op, verdict) if loop.strict else verdict) and taken != bound:
                state, taken = self.step(state), taken + 1
                if loop.strict:
                    carry = carry.followed_by(state)
                    state = carry.value
                else:
                    carry.match(state)
                loop.stepped(state)
                report(lambda: {"carry": state, "y": None})  # noqa: B023
                verdict = self.test(state)
        return packing.to_tensors(state)

    def _compiled(self, carry: Carry) -> Any:
        try:
            sizes = growth.growing(carry)
            if not sizes:
                return self._call(*self._trace(carry))
            return (
                self._with_predicted_room(carry, sizes)
                if tracing()
                else self._with_growing_room(carry, sizes)
            )
        except FirstStepDiffers as error:
            return self._after_first_step(carry, name=error.args[0])

    def _after_first_step(self, carry: Carry, name: str) -> Any:
        verdict = predicate(self.loop.op, self.test(carry.value) if self.verdict is None else self.verdict)
        if self.bound is not None:
            verdict = verdict & (self.bound > 0)
        if verdict._known and not verdict:
            return carry.value
        check(
            verdict, f"This loop must take at least one step, to give {name} a value. Set it before the loop."
        )
        carry = carry.followed_by(self.step(carry.value))
        self.loop.stepped(carry.value)
        bound = None if self.bound is None else self.bound - 1
        return dataclasses.replace(self, bound=bound, verdict=None)._compiled(carry)

    def _with_predicted_room(self, carry: Carry, sizes: dict[int, int]) -> Any:
        step, _, history = self._trace(growth.with_room(carry, sizes))
        try:
            sizes = growth.predict(carry, list(sizes), step, history, self.bound)
        except _errors.DynamicShapeError:
            if context.room is None or not FAILURE.writable():
                raise
            return self._call(*self._trace(context.room.given_to(carry, sizes)))
        return growth.settled(carry, self._call(*self._trace(growth.with_room(carry, sizes))), {**sizes})

    def _with_growing_room(self, carry: Carry, sizes: dict[int, int]) -> Any:
        known, key = context.fallback.rooms, self.loop.key
        while True:
            step, test, history = self._trace(known.setdefault(key, growth.Room()).given_to(carry, sizes))
            if step.program.has_effects or test.has_effects or self.loop.bar:
                raise _errors.DynamicShapeError("a TensorArray grows in a loop that cannot be run twice")
            try:
                return growth.settled(carry, self._call(step, test, history), dict.fromkeys(sizes))
            except BufferFullError:
                known[key] = known[key].enlarged()

    def _trace(self, carry: Carry) -> tuple[Step, Any, list[Tensor]]:
        """The body, the condition, and the condition's traced arguments and result."""
        from tf2jax_ctrl._tracing import staging

        def body(state: Any, _: Any) -> tuple[Any, list[Tensor]]:
            state = self.step(state)
            self.loop.stepped(state)
            return state, []

        def test(args: list[Tensor]) -> list[Tensor]:
            state = step.final(args)
            history.extend([*args, predicate(self.loop.op, self.test(state))])
            return history[-1:]

        history: list[Tensor] = []
        step = trace_step(carry, body)
        return step, staging.stage(test, staging.like(step.init)), history

    def _call(self, step: Step, test: Any, _: list[Tensor]) -> Any:
        from tf2jax_ctrl._tracing import staging

        # After a failed check the state may be nonsense, on which the loop might never end.
        after_check = context.frame is not None and context.frame.has_written(FAILURE)
        closure = staging.Closure(step.program, test, carry=[FAILURE] * after_check)
        # A condition with side effects runs at the end of the body, where they can be carried.
        verdicts = []
        if test.written or test.has_effects:
            first = staging.invoke("cond", test, step.init)[0] if self.verdict is None else self.verdict
            verdicts = [predicate(self.loop.op, first)]
        bounds = [] if self.bound is None else [_known_on_host(self.bound)]
        n, n_state, n_own = len(step.init), len(closure.written), len(step.init) + len(verdicts) + len(bounds)
        may_specialise = not context.fallback

        def run(values: Flat) -> Flat:
            if not may_specialise:
                # On the device, an integer that differs in the next call compiles nothing again.
                values = [runtime().to_device(x) if type(x) is np.ndarray else x for x in values]
            outside = values[n_own:]

            def holds(carry: Flat) -> Any:
                return carry[-1] if verdicts else closure.run(test, carry[:n], outside, carry[n:])[0][0]

            def body(carry: Flat) -> Flat:
                new, state = closure.run(step.program, carry[:n], outside, carry[n : n + n_state])
                verdict, state = closure.run(test, new, outside, state) if verdicts else ([], state)
                return new + state + verdict

            def healthy(carry: Flat) -> Any:
                return carry[n + closure.written.index(FAILURE)][0] <= 0

            backend = self.loop.backend(
                lambda c, _: {"carry": step.layout.rebuild(map(Tensor, c)), "y": None}
            )
            init = values[:n] + closure.state(outside) + values[n : n + len(verdicts)]
            bound = values[n_own - 1] if bounds else None
            final = backend.while_loop(
                holds, body, init, bound, healthy if FAILURE in closure.written else None
            )
            return list(final[: n + n_state])

        op = self.loop.as_op(closure, run, through_steps(closure.reach(step.program, n_own), n))
        return step.final(closure.call(op, [*map(_known_on_host, step.init), *verdicts, *bounds]))


def _known_on_host(tensor: Tensor) -> Tensor:
    """An integer scalar that follows from constants, in the form in which the backend can count with it."""
    if tensor._known and tensor.dtype.is_integer and not tensor.ndim and not context.fallback:
        return Tensor(static_value(tensor))
    return tensor
