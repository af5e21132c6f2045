"""Runs a graph that has cuts: its host steps one by one, and its pieces compiled when that repays."""

import contextlib
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _config
from tf2jax_ctrl._base._errors import DynamicShapeError
from tf2jax_ctrl._core import tier
from tf2jax_ctrl._core.context import context, runtime, tracing
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.replay import Replay
from tf2jax_ctrl._graph.steps import Step
from tf2jax_ctrl._graph.tensors import stays_on_host
from tf2jax_ctrl._ops.array.gathering import gather_rows
from tf2jax_ctrl._program.function.partition import partition
from tf2jax_ctrl._program.function.pieces import Cut, Piece


class Runner:
    """The parts of one graph. A cut is found when a piece fails to compile, and holds from then on."""

    def __init__(self, graph: Graph, is_taped: bool, is_body: bool) -> None:
        self._graph, self._is_body = graph, is_body
        self._cuts = {k for k, step in enumerate(graph.steps) if _needs_its_own_ops(graph, step, is_taped)}
        if is_taped and not is_body:
            self._cuts.update(sparse_lookups(graph))
        self._stepwise = set(self._cuts)
        self._parts: dict[int, tuple[int, Piece | Step]] = {}  # by where each begins: its end, and itself
        self._divide()

    def _divide(self) -> None:
        graph = self._graph
        edges, alone = partition(graph, self._cuts, self._is_body)
        needed = {id(x): x for x in graph.results}
        parts: dict[int, tuple[int, Piece | Step]] = {}
        for start, end in reversed(list(zip(edges, edges[1:]))):
            steps = graph.steps[start:end]
            if start in alone and not steps[0].loop:
                parts[start] = end, steps[0]
            elif self._parts.get(start, (None,))[0] == end and isinstance(self._parts[start][1], Piece):
                parts[start] = self._parts[start]
            else:
                parts[start] = end, Piece(graph, steps, dict(needed))
            if start in self._stepwise and isinstance(piece := parts[start][1], Piece):
                piece.compiles = False
            needed.update((id(use), use) for step in steps for use in step.uses)
        self._parts = parts

    def cut(self, cut: Cut, hosting: "Hosting") -> None:
        chosen = set(map(id, cut.steps))
        self._cuts |= {k for k, step in enumerate(self._graph.steps) if id(step) in chosen}
        hosting.report(cut.error)
        self._divide()

    def run(self, replay: Replay, hosting: "Hosting", first_at_once: bool = False) -> None:
        place, count = 0, len(self._graph.steps)
        while place < count:
            end, part = self._parts[place]
            if isinstance(part, Step):
                hosting.work += part.weight
                replay.step(part, part.logged)
            elif part.loop is not None:
                hosting.run_loop(part, replay, first_at_once)
            else:
                try:
                    part.run(replay, hosting, first_at_once)
                except Cut as cut:
                    self.cut(cut, hosting)
                    continue
            place = end


def _needs_its_own_ops(graph: Graph, step: Step, is_taped: bool) -> bool:
    """Whether a tape must see inside a step, as JAX would run a custom gradient in it at the wrong time."""
    if is_taped:
        return step.needs_tape or bool(step.late_reads)
    stale = any(graph.touched.get(cell) for cell in step.late_reads)
    return step.logged and step.op.name != "custom_gradient" and (step.needs_tape or stale)


def needs_parts_under_a_tape(graph: Graph) -> bool:
    return any(_needs_its_own_ops(graph, step, True) for step in graph.steps) or bool(sparse_lookups(graph))


def needs_parts(graph: Graph) -> bool:
    if any(map(stays_on_host, (*graph.inputs, *graph.results))):
        return True
    return any(step.cut or _needs_its_own_ops(graph, step, False) for step in graph.steps)


def sparse_lookups(graph: Graph) -> list[int]:
    """The gathers from Variables, and their reads. A tape that sees them gives IndexedSlices."""
    places = {id(step): k for k, step in enumerate(graph.steps)}
    found = []
    for k, step in enumerate(graph.steps):
        read = step.inputs[0]._node if step.op.kernel is gather_rows else None
        if isinstance(read, Step) and id(read) in places and read.reads is not None and read.reads.trainable:
            found += [places[id(read)], k]
    return found


class Hosting:
    """One call of a function that runs in parts. Its loops' bodies and its branches do too."""

    def __init__(self, name: str) -> None:
        self._name, self._observer = name, context.observer
        self._own: dict[Any, Any] = {}
        self.work = 0
        self.can_compile = _config.on_jax()
        # Op by op, an accelerator compiles each op. Determinism asks that counts decide nothing.
        self.at_once = self.can_compile and bool(
            self._observer or tracing() or tier.is_pinned() or not runtime().on_cpu()
        )

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        previous, self.at_once = self.at_once, True
        try:
            yield
        finally:
            self.at_once = previous

    def runner(self, graph: Graph, is_body: bool) -> Runner:
        key = bool(context.recorders), is_body
        runners = self._own.setdefault(graph, {}) if self._observer else graph.runners
        if key not in runners:
            runners[key] = Runner(graph, *key)
            for step in graph.steps:
                if step.cut:
                    self.report(step.cut, step)
        return runners[key]  # type: ignore[no-any-return]

    def run(self, graph: Graph, replay: Replay) -> None:
        self.runner(graph, is_body=True).run(replay, self)

    def run_loop(self, piece: Piece, replay: Replay, first_at_once: bool = False) -> None:
        """A loop that does not compile runs step by step, with its body in parts."""
        at_once = self.at_once
        try:
            return piece.run(replay, self, first_at_once)
        except Cut as cut:
            self.report(cut.error, piece.steps[0])
            if piece.takes_strides:
                return piece.run(replay, self)
            piece.compiles = False
        self.at_once = bool(at_once and self._observer)
        try:
            return piece.run(replay, self)
        finally:
            self.at_once = at_once

    def report(self, error: DynamicShapeError, step: Any = None) -> None:
        if self._observer:
            self._observer.fell_back(self._name, error)
            if step is not None and step.loop:
                self._observer.gave_up(step.loop.loop, error)
