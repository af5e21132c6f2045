"""Finds the loops and branches in TensorFlow 1's control flow, which freezing a graph also makes.

A loop is a frame. Each part of its state goes Enter, Merge, Switch, and then to the body and a NextIteration,
or to an Exit. A branch is the nodes behind one port of some Switches, whose results meet in Merges.
"""

import functools
from typing import NamedTuple

from tf2jax_ctrl._library.saved_model.bodies import (
    BACK_EDGES,
    CONTROL,
    ENTERS,
    EXITS,
    MERGES,
    SWITCHES,
    Body,
    Live,
    Ref,
    malformed,
)

Guards = frozenset[tuple[Ref, int]]  # predicates, each with the value that it must have


class Loop(NamedTuple):
    enters: list[Ref]  # all that it takes from outside
    merges: list[str]  # one for each part of the state
    starts: list[Ref]
    nexts: list[Ref]
    switches: dict[str, int]  # by name, the part that each takes
    exits: dict[str, int]
    test: Ref


class Branch(NamedTuple):
    predicate: Ref
    outside: list[Ref]
    switches: list[str]
    merges: list[str]
    arms: tuple[list[Ref], list[Ref]]  # for false and for true, the input of each Merge


class Frames:
    def __init__(self, body: Body, live: Live) -> None:
        self._body, self._live = body, live
        self._guards: dict[str, Guards] = {}

    def _all(self, ops: tuple[str, ...]) -> list[str]:
        return [name for name in self._live if self._body.op(name) in ops]

    def _first(self, name: str) -> Ref:
        return self._body.inputs(name)[0]

    def _frame_of(self, merge: str) -> str | None:
        inputs = [ref.node for ref in self._body.inputs(merge) if ref.port != CONTROL]
        if not any(self._body.op(name) in BACK_EDGES for name in inputs):
            return None
        return next(self._body.nodes[x].attrs["frame_name"] for x in inputs if self._body.op(x) in ENTERS)  # type: ignore[no-any-return]

    def loop_of(self, exit: str) -> Loop:
        body, switch = self._body, self._body.source(self._first(exit)).node
        frame = self._frame_of(self._first(switch).node)
        merges = [name for name in self._all(MERGES) if self._frame_of(name) == frame]
        parts = {name: k for k, name in enumerate(merges)}
        test = body.inputs(switch)[1]
        switches = {x: parts[self._first(x).node] for x in self._all(SWITCHES) if body.inputs(x)[1] == test}
        exits = {
            x: switches[y] for x in self._all(EXITS) if (y := body.source(self._first(x)).node) in switches
        }
        enters = [Ref(x, 0) for x in self._all(ENTERS) if body.nodes[x].attrs["frame_name"] == frame]
        starts, nexts = (
            [next(ref for ref in body.inputs(name) if body.op(ref.node) in ops) for name in merges]
            for ops in (ENTERS, BACK_EDGES)
        )
        return Loop(enters, merges, starts, nexts, switches, exits, test)

    def _own_guard(self, ref: Ref) -> Guards:
        if self._body.op(ref.node) not in SWITCHES or ref.port == CONTROL:
            return frozenset()
        predicate = self._body.source(self._body.inputs(ref.node)[1])
        return (
            frozenset() if self._body.op(predicate.node) == "LoopCond" else frozenset([(predicate, ref.port)])
        )

    def _before(self, name: str) -> list[Ref]:
        if Ref(name, 0) in self._body.args:
            return []
        return [ref for ref in self._body.inputs(name) if self._body.op(ref.node) not in BACK_EDGES]

    def guards(self, ref: Ref) -> Guards:
        """The conditions under which a tensor has a value."""
        known, stack, opened = self._guards, [ref.node], set()
        while stack:
            if (name := stack[-1]) in known:
                stack.pop()
            elif waiting := [x.node for x in self._before(name) if x.node not in known]:
                if name in opened:
                    raise malformed(f"{name} depends on itself")
                opened.add(name)
                stack += waiting
            else:
                is_merge = self._body.op(name) in MERGES
                inputs = [x for x in self._before(name) if not (is_merge and x.port == CONTROL)]
                each = [known[x.node] | self._own_guard(x) for x in inputs] or [frozenset()]
                known[name] = functools.reduce(frozenset.intersection if is_merge else frozenset.union, each)
        return known[ref.node] | self._own_guard(ref)

    def _branch(self, merge: str) -> tuple[Branch, set[str]]:
        """The branch of one Merge alone, and the nodes inside it."""
        body = self._body
        inputs = [ref for ref in body.inputs(merge) if ref.port != CONTROL]
        one, other = map(self.guards, (inputs[0], inputs[-1]))
        choices = [(predicate, port) for predicate, port in one - other if (predicate, 1 - port) in other]
        if len(inputs) != 2 or not choices:
            raise NotImplementedError(f"The Merge {merge} is not that of a tf.cond or a tf.while_loop.")
        predicate, port = choices[0]
        outside, switches, inside = [predicate], [], set()
        pending, seen = list(inputs), set(inputs)
        while pending:
            ref = pending.pop()
            if not any(guard == predicate for guard, _ in self.guards(ref)):
                outside += [ref] * (body.op(ref.node) not in BACK_EDGES)
                continue
            if any(guard == predicate for guard, _ in self._own_guard(ref)):
                switches.append(ref.node)
            else:
                inside.add(ref.node)
            further = [x for x in body.inputs(ref.node) if x not in seen]
            seen.update(further)
            pending += further
        return Branch(predicate, outside, switches, [merge], ([inputs[port]], [inputs[1 - port]])), inside

    @functools.cached_property
    def branches(self) -> dict[str, Branch]:
        """By Merge. Those that share a predicate and some node are one branch, so that the node runs once."""
        groups: dict[Ref, list[tuple[Branch, set[str]]]] = {}
        for merge in self._all(MERGES):
            if self._frame_of(merge) is None and Ref(merge, 0) not in self._body.args:
                branch, inside = self._branch(merge)
                others = groups.setdefault(branch.predicate, [])
                for pair in [pair for pair in others if not inside.isdisjoint(pair[1])]:
                    others.remove(pair)
                    branch, inside = _joined(branch, pair[0]), inside | pair[1]
                others.append((branch, inside))
        return {merge: branch for each in groups.values() for branch, _ in each for merge in branch.merges}


def _joined(one: Branch, other: Branch) -> Branch:
    arms = one.arms[0] + other.arms[0], one.arms[1] + other.arms[1]
    return Branch(
        one.predicate,
        one.outside + other.outside,
        one.switches + other.switches,
        one.merges + other.merges,
        arms,
    )
