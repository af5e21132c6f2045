"""`tf.while_loop`, and the loop that AutoGraph's `while` and `for` become."""

import dataclasses
import functools
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _config, _nest, _progress
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.checks import FAILURE, check
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.funnel import record
from tf2jax_ctrl._core.history import History
from tf2jax_ctrl._core.op import Application, Flat, Op
from tf2jax_ctrl._core.operand import unwrapped
from tf2jax_ctrl._core.registry import OpDef, register
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure import packing
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.builder import GraphBuilder, recording
from tf2jax_ctrl._ops.array import zeros_like
from tf2jax_ctrl._program.control import growth, loop_ops, loop_recording
from tf2jax_ctrl._program.control.carry import Carry, FirstStepDiffers
from tf2jax_ctrl._program.control.nested import reaching_outputs
from tf2jax_ctrl._program.control.running import Loop, parts, predicate, through_steps, user_function
from tf2jax_ctrl._program.control.traced_body import TracedBody, trace_body
from tf2jax_ctrl.backend import _checks


@filtered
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
    loop = Loop("while_loop", body, progress, back_prop, name)
    cond, body = user_function(loop.op, "cond", cond), user_function(loop.op, "body", body)
    _checks.require_parallel_iterations(loop.op, parallel_iterations)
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
        carry = carry.holding(
            [convert_to_tensor(x) if isinstance(unwrapped(x), Variable) else x for x in carry.leaves]
        )
    if shape_invariants is not None and loop.strict:
        carry = carry.with_invariants(_invariants(carry, shape_invariants))
    return While(loop, lambda state: cond(*state), step, as_bound(maximum_iterations)).run(carry)


def _invariants(carry: Carry, given: Any) -> list[Any]:
    try:
        return _nest.flatten(carry.value)[1].match(given if _nest.is_nested(given) else [given], shallow=True)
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
        if not self.loop.is_flat:
            self.loop.name_of = carry.name
        if recording() is not None:
            return self.loop.finish(self._recorded(carry))
        return self.loop.finish(self.loop.run(lambda: self._compiled(carry), lambda: self._stepwise(carry)))

    def _stepwise(self, carry: Carry) -> Any:
        loop, taken = self.loop, 0
        bound = None if self.bound is None else max(int(self.bound), 0)
        verdict = self.test(carry.value) if self.verdict is None else self.verdict
        with loop.stepping(carry.value) as state, _progress.track(loop.bar, bound) as report:
            while (predicate(loop.op, verdict) if loop.strict else verdict) and taken != bound:
                state, taken = self.step(state), taken + 1
                if loop.strict:
                    carry = carry.followed_by(state)
                    state = carry.value
                elif not loop.is_flat:
                    carry.match(state)
                loop.stepped(state)
                report(lambda: {"carry": state, "y": None})  # noqa: B023
                verdict = self.test(state)
        if (
            not (taken or _config.on_jax())
            and loop.strict
            and any(type(x) is not History for x in context.recorders)
        ):
            state = self._connected(carry, state)
        return state if loop.is_flat else packing.to_tensors(state)

    def _connected(self, carry: Carry, state: Any) -> Any:
        """The state after no iteration. As in a graph, what the body would use gets zeros for a gradient."""
        whole = dataclasses.replace(self, verdict=None)
        graph = GraphBuilder(self.loop.name).record(lambda: packing.pack(whole._recorded(carry))[1])
        used = [x.read() if isinstance(x, Cell) else x for x in reaching_outputs(graph)]

        def connected(leaf: Any) -> Any:
            if type(leaf) is not Tensor or not leaf.dtype._differentiable:
                return leaf
            twin = Tensor(leaf._value)
            application = Application(Op(self.loop.op, lambda values: values[:1]), [leaf, *used], [twin])
            application.backward = lambda given: [*given, *map(zeros_like, used)]
            record(application)
            return twin

        return _nest.map_leaves(connected, state)

    def _recorded(self, carry: Carry) -> Any:
        with _progress.inside_loop():
            test = loop_recording.test_of(self.loop, carry, self.test)
            try:
                body = loop_recording.Body(self.loop, carry, lambda state, _: (self.step(state), None))
            except FirstStepDiffers as error:
                name, first_step = error.args
                return self._after_first_step(carry, name, first_step, While._recorded, test)
            if body.carry is not carry:
                test = loop_recording.test_of(self.loop, body.carry, self.test)
            return loop_recording.add_while(WHILE, body, test, self.bound, self.verdict)

    def _compiled(self, carry: Carry) -> Any:
        try:
            sizes = growth.growing(carry)
            return self._with_capacity(carry, sizes) if sizes else self._call(*self._trace(carry))
        except FirstStepDiffers as error:
            return self._after_first_step(carry, error.args[0], self.step, While._compiled)

    def _after_first_step(self, carry: Carry, name: str, first_step: Any, rest: Any, test: Any = None) -> Any:
        verdict = self.verdict
        if verdict is None:
            verdict = self.test(carry.value) if test is None else loop_recording.call_on(test, carry)[0]
        verdict = predicate(self.loop.op, verdict)
        if self.bound is not None:
            verdict = verdict & (self.bound > 0)
        if verdict._known and not verdict and test is None:
            return carry.value
        check(
            verdict, f"This loop must take at least one step, to give {name} a value. Set it before the loop."
        )
        carry = carry.followed_by(first_step(carry.value))
        if test is None:
            self.loop.stepped(carry.value)
        bound = None if self.bound is None else self.bound - 1
        return rest(dataclasses.replace(self, bound=bound, verdict=None), carry)

    def _with_capacity(self, carry: Carry, sizes: dict[int, int]) -> Any:
        """For arrays that grow, if their last sizes follow from constants.

        Else only a resumable loop compiles.
        """
        step, test, history = self._trace(growth.with_capacity(carry, sizes))
        sizes, steps = growth.predict(carry, list(sizes), step, history, self.bound)
        loop = self
        if steps is not None and not (test.written or test.has_effects):
            loop = dataclasses.replace(self, test=lambda _: True, bound=as_bound(steps), verdict=None)
        return growth.settled(carry, loop._call(*loop._trace(growth.with_capacity(carry, sizes))), sizes)

    def _trace(self, carry: Carry) -> tuple[TracedBody, Any, list[Tensor]]:
        """The body, the condition, and the condition's traced arguments and result."""
        from tf2jax_ctrl._runtime import staging

        def body(state: Any, _: Any) -> tuple[Any, list[Tensor]]:
            state = self.step(state)
            self.loop.stepped(state)
            return state, []

        def test(args: list[Tensor]) -> list[Tensor]:
            state = step.final(args)
            history.extend([*args, predicate(self.loop.op, self.test(state))])
            return history[-1:]

        history: list[Tensor] = []
        step = trace_body(carry, body)
        return step, staging.stage(test, staging.like(step.init), FAILURE in step.program.written), history

    def _call(self, step: TracedBody, test: Any, _: list[Tensor]) -> Any:
        from tf2jax_ctrl._runtime import staging

        # After a failed check the state may be nonsense, on which the loop might never end.
        after_check = context.trace is not None and context.trace.has_written(FAILURE)
        closure = staging.Closure(step.program, test, carry=[FAILURE] * after_check)
        # A condition with side effects runs at the end of the body, where they can be carried.
        verdicts = []
        if test.written or test.has_effects:
            first = staging.invoke("cond", test, step.init)[0] if self.verdict is None else self.verdict
            verdicts = [predicate(self.loop.op, first)]
        bounds = [] if self.bound is None else [_known_on_host(self.bound)]
        n, n_own = len(step.init), len(step.init) + len(verdicts) + len(bounds)
        written = closure.written

        def run(values: Flat) -> Flat:
            init, verdict, bound, outside = parts(values, n, len(verdicts), len(bounds))

            def holds(carry: Flat) -> Any:
                variables, state, verdict = parts(carry, n, len(written))
                return verdict[0] if verdict else closure.run(test, variables, outside, state)[0][0]

            def body(carry: Flat) -> Flat:
                variables, state, _ = parts(carry, n, len(written))
                variables, state = closure.run(step.program, variables, outside, state)
                verdict, state = closure.run(test, variables, outside, state) if verdicts else ([], state)
                return variables + state + verdict

            def healthy(carry: Flat) -> Any:
                return parts(carry, n)[1][written.index(FAILURE)][0] <= 0

            def view(carry: Flat, _: Any) -> dict[str, Any]:
                variables, state = parts([Tensor(x) for x in carry], n)
                self.loop.cells.update(zip(written, state))
                return {"carry": step.layout.rebuild(variables), "y": None}

            final = self.loop.backend(view).while_loop(
                holds,
                body,
                init + closure.state(outside) + verdict,
                bound[0] if bound else None,
                healthy if FAILURE in written else None,
            )
            return list(final[: n + len(written)])

        op = self.loop.as_op(closure, run, through_steps(closure.reach(step.program, n_own), n))
        return step.final(closure.call(op, [*map(_known_on_host, step.init), *verdicts, *bounds]))


WHILE = register(OpDef("While", functools.partial(loop_ops.run_while, While), tf="While"))


def _known_on_host(tensor: Tensor) -> Tensor:
    """An integer scalar that follows from constants, in the form in which the backend can count with it."""
    if tensor._known and tensor.dtype.is_integer and not tensor.ndim:
        return Tensor(static_value(tensor))
    return tensor
