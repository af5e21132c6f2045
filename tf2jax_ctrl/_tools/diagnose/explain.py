"""`explain`: how each loop of a function is lowered."""

import dataclasses
from collections.abc import Callable
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._program.control.loop_ops import LoopAttrs
from tf2jax_ctrl._program.control.running import Loop
from tf2jax_ctrl._runtime.policy import CHUNK
from tf2jax_ctrl._tools.diagnose.observer import Observer, as_function, rehearsal


@dataclasses.dataclass(frozen=True)
class LoopReport:
    """One loop. `gradient_bytes` estimates what its gradient keeps, and is None for a Python loop."""

    file: str
    line: int
    op: str
    forward: str
    gradient: str
    bound: str
    gradient_bytes: int | None

    def __str__(self) -> str:
        memory = (
            "every step's tensors" if self.gradient_bytes is None else f"about {_size(self.gradient_bytes)}"
        )
        rows = {
            "forward": self.forward,
            "gradient": self.gradient,
            "bound": self.bound,
            "gradient memory": memory,
        }
        return "\n".join(
            [f"{self.file}:{self.line}: {self.op}", *(f"  {k + ':':17}{v}" for k, v in rows.items())]
        )


def _size(count: int) -> str:
    power = min(max(len(str(count)) - 1, 0) // 3, 4)
    return f"{count / 1000**power:.3g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """What `explain` found. Print it."""

    name: str
    loops: tuple[LoopReport, ...]
    fallbacks: tuple[str, ...]
    replicas: tuple[str, ...] = ()  # how each `strategy.run` runs

    def __repr__(self) -> str:
        head = list(self.fallbacks) or [f"{self.name} compiles whole, with no graph break."]
        head += self.replicas
        return "\n".join(
            [*head, *map(str, self.loops)] if self.loops else [*head, "It has no loop on tensors."]
        )


class _Explainer(Observer):
    def __init__(self) -> None:
        self.loops: dict[Any, LoopReport] = {}
        self.fallbacks: dict[Any, str] = {}
        self.replicas: dict[Any, str] = {}
        self._chunked: set[Any] = set()

    def note(self, loop: Loop | LoopAttrs, forward: str, gradient: str, bound: str, size: int | None) -> None:
        if not loop.back_prop:
            gradient, size = "none, as back_prop=False", 0
        if loop.key in self._chunked and size is not None:
            forward = (
                f"compiled chunks of {CHUNK} iterations, at any length; for one that keeps coming, {forward}"
            )
        self.loops[loop.key] = LoopReport(*loop.site, loop.op, forward, gradient, bound, size)

    def backend(self, loop: Loop, impl: Any) -> Any:
        return _Describing(self, loop, impl)

    def gave_up(self, loop: Loop | LoopAttrs, error: DynamicShapeError) -> None:
        self.note(
            loop, f"a Python loop, as {error.cause} ({error.site})", "op by op, from the tape", "-", None
        )

    def runs_in_chunks(self, loop: LoopAttrs) -> None:
        self._chunked.add(loop.key)

    def ran_replicas(self, site: Any, how: str) -> None:
        self.replicas[site] = f"{site}: strategy.run {how}."

    def fell_back(self, name: str, error: DynamicShapeError) -> None:
        self.fallbacks.setdefault(
            (error.site, error.cause), f"{name} has a graph break where {error.cause} ({error.site})."
        )


@dataclasses.dataclass
class _Describing:
    """A backend that notes what it is asked to lower."""

    explainer: _Explainer
    loop: Loop
    impl: Any

    def while_loop(self, cond: Any, body: Any, init: Any, bound: Any = None, healthy: Any = None) -> Any:
        from tf2jax_ctrl.backend._jax.plan import describe_while

        plan = describe_while(cond, body, init, bound)
        limit = "none" if plan.steps is None else f"{plan.steps} steps"
        if bound is not None:
            limit = (
                "maximum_iterations, known at run time"
                if runtime().is_tracer(bound)
                else f"{int(bound)} steps"
            )
        self.explainer.note(self.loop, plan.forward, plan.gradient, limit, plan.gradient_bytes)
        return self.impl.while_loop(cond, body, init, bound, healthy)

    def scan(self, step: Any, init: Any, xs: Any, length: int, reverse: bool = False) -> Any:
        size = length * _footprint(
            lambda values: sum(step(values[: len(init)], values[len(init) :]), []), init, xs
        )
        self.explainer.note(
            self.loop, f"lax.scan of {length} steps", "the same scan, in reverse", f"{length} steps", size
        )
        return self.impl.scan(step, init, xs, length, reverse)

    def pfor(self, lane: Any, xs: Any, length: int, mesh: Any = None) -> Any:
        forward = f"jax.vmap over {length} lanes" + ("" if mesh is None else ", split by jax.shard_map")
        self.explainer.note(
            self.loop, forward, "the same lanes", f"{length} lanes", length * _footprint(lane, [], xs)
        )
        return self.impl.pfor(lane, xs, length, mesh)


def _footprint(fn: Any, state: Any, xs: Any) -> int:
    from tf2jax_ctrl.backend._jax.plan import step_bytes

    return step_bytes(fn, state, xs)


def explain(fn: Callable[..., Any], *args: Any, **kwargs: Any) -> Report:
    """Reports how `tf.function(fn)(*args)` runs on JAX: each loop's lowering, and each graph break.

    It only traces `fn`, unless there is a break. Then it runs `fn`, and undoes its assignments.
    """
    explainer, function = _Explainer(), as_function(fn)
    with _config.use_backend("jax"), rehearsal(explainer):
        if not function._compiles_whole(args, kwargs):
            function(*args, **kwargs)
    return Report(
        function.name,
        tuple(sorted(explainer.loops.values(), key=lambda r: (r.file, r.line))),
        tuple(explainer.fallbacks.values()),
        tuple(explainer.replicas.values()),
    )
