"""One compile for a loop of any length: the host drives a compiled chunk of a few iterations.

A chunk is the resumable while loop, with a limit that is an argument. It gets a fixed number of rows of each
stream (see `_runtime/streams.py`), and gives as many. The host cuts and joins those by ordinary ops, so to a
tape the loop is those ops and one more for each chunk. The backward pass runs each chunk again.
"""

import dataclasses
import functools
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import cachetools
import numpy as np

from tf2jax_ctrl._base import _progress
from tf2jax_ctrl._base._errors import DynamicShapeError, OpError
from tf2jax_ctrl._core import kernels
from tf2jax_ctrl._core.checks import check
from tf2jax_ctrl._core.context import context, setting
from tf2jax_ctrl._core.funnel import apply
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph.node import replaced
from tf2jax_ctrl._graph.tensors import is_flow
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array import buffers
from tf2jax_ctrl._program.control.tensor_array import TensorArray
from tf2jax_ctrl._program.control.while_loop import WHILE
from tf2jax_ctrl._runtime import policy
from tf2jax_ctrl._runtime.executor import Executor
from tf2jax_ctrl._runtime.interpreter import Instruction, Program
from tf2jax_ctrl._runtime.policy import CHUNK
from tf2jax_ctrl._runtime.segments import MOST_SHAPES, Entry, can_be_compiled, packed, type_key
from tf2jax_ctrl._runtime.streams import Parts, has_static_size, run_keeping

_ENDLESS = 2**31 - 1


class _Unsuited(Exception):
    """The rest of this run is left to the plain loop, which also raises whatever error is due."""


def _count(number: int) -> Tensor:
    return Tensor(np.asarray(number, np.int32))


class ChunkedLoop:
    """The node of a while loop or a scan, taken apart."""

    def __init__(self, program: Program, instruction: Instruction) -> None:
        self.instruction, self.attrs = instruction, instruction.node.attrs
        self.name, self.loop = program.graph.name, self.attrs["loop"]
        body, cond, carried = self.attrs["body"], self.attrs.get("cond"), self.loop.carried
        rows = range(len(self.attrs["state"]), len(body.graph.inputs))
        self.cond: Any = cond and Parts(program.children[cond.graph], carried)
        self.body = Parts(program.children[body.graph], [*carried, *rows], carried)
        self.writes = {k: each for k, each in self.body.writes.items() if not self._is_tested(k)}
        # The state that stays in the compiled code, with its plain tensors first.
        self.kept = sorted(set(carried) - set(self.writes), key=lambda k: is_flow(body.graph.inputs[k]))
        self.has_streams = bool(rows or self.body.reads or self.writes)
        self._entries: cachetools.LRUCache[Hashable, Entry] = cachetools.LRUCache(MOST_SHAPES)
        self._lock = threading.Lock()
        self.compiles = True

    def _is_tested(self, k: int) -> bool:
        return bool(self.cond) and any(self.cond.program.parameters[k] in x.inputs for x in self.cond.rest)

    @classmethod
    def of(cls, program: Program, instruction: Instruction) -> "ChunkedLoop | None":
        """None for a loop of static length, and for one that cannot be stopped and taken up again."""
        attrs = instruction.node.arguments()
        if "state" not in attrs or attrs["loop"].returned or attrs["caption"] is not None:
            return None
        chunked = cls(program, instruction)
        if "rows" in attrs:
            return chunked if all(x.shape[0] is None for x in attrs["rows"]) else None
        tested = [chunked.cond.program.values[slot] for slot in chunked.cond.inputs]
        limits = [x for x in (*tested, attrs["bound"]) if x is not None and not x._known]
        arrays = [attrs["state"][k] for k in chunked.writes]
        varies = (
            chunked.body.reads or not all(map(has_static_size, arrays)) or any(x._from_shapes for x in limits)
        )
        return chunked if varies else None

    def run(self, values: list[Any], executor: Executor) -> Sequence[Any]:
        """The node's outputs."""
        with setting(depth=context.depth + 1), _progress.inside_loop():
            return _Run(self, values, executor).outputs()

    def entry(self, key: Hashable, iterations: int, executor: Executor) -> Entry | None:
        """The entry for a chunk of these shapes, if it is time to compile that."""
        with self._lock:
            is_first = executor.compiles_first_call and not self._entries
            entry = self._entries.setdefault(key, Entry())
        node = self.instruction.node
        entry.work += iterations * min(node.cost, policy.MOST_ITERATION_COST)
        cost = policy.compile_cost(node.cost, 1, with_gradient=False)
        return entry if entry.compiled or is_first or entry.work > cost else None

    def chunk(self, state: list[Any], fixed: list[Any], streams: list[Tensor], limit: Tensor) -> list[Any]:
        """Traces at most `limit` iterations.

        Gives the state, the rows that go out, their count, and the test.

        `fixed` has the body's inputs and cells, the condition's, and the size of each array that is written.
        """
        body, cond, given, count = self.body, self.cond, iter(fixed), len(state)
        filled = [dict(zip((*parts.inputs, *parts.cells), given)) if parts else {} for parts in (body, cond)]
        sizes = dict(zip(self.writes, given))

        def slots_of(parts: Parts, own: dict[int, Any], leaves: Sequence[Any]) -> list[Any]:
            slots = parts.program.slots()
            for slot, value in (*own.items(), *zip((parts.program.parameters[k] for k in self.kept), leaves)):
                slots[slot] = value
            return slots

        def test(leaves: Sequence[Any]) -> list[Tensor]:
            if cond is None:
                return [Tensor(np.asarray(True))]
            slots = slots_of(cond, filled[1], leaves)
            for each in cond.rest:
                each.step(slots)
            return [slots[cond.program.outputs[0]]]

        def step(leaves: Sequence[Any]) -> list[Any]:
            slots, (place, *outgoing) = slots_of(body, filled[0], leaves), leaves[count:]
            rows = self._iterate(slots, [apply(kernels.row, x, place) for x in streams], sizes)
            after = [slots[body.program.outputs[k]] for k in self.kept]
            return [*after, place + 1, *(x._with_row(place, row) for x, row in zip(outgoing, rows))]

        outgoing = [x for each in self.writes.values() for x in each.node.inputs[1:]]
        outgoing += body.program.graph.outputs[len(self.attrs["state"]) :]
        start = [*state, _count(0), *(TensorArray(x.dtype, CHUNK) for x in outgoing)]
        attrs = dataclasses.replace(
            self.loop,
            carried=tuple(range(len(start))),
            names=(),
            element_shapes=(None,) * len(start),
            bar=None,
        )
        bound, yes = _count(CHUNK) if self.has_streams else None, Tensor(np.asarray(True))
        *leaves, taken, goes_on = WHILE.run(start, test, step, attrs, bound, yes, limit=limit)
        return [*leaves[:count], *(x.stack() for x in leaves[count + 1 :]), taken, goes_on]

    def _iterate(self, slots: list[Any], rows: list[Tensor], sizes: dict[int, Tensor]) -> list[Tensor]:
        """Runs the body on a row of each stream that comes in, and gives a row of each that goes out."""
        body, count = self.body, len(self.attrs["state"])
        read, written = dict(zip(body.reads, rows)), {each: k for k, each in self.writes.items()}
        for slot, row in zip(body.program.parameters[count:], rows[len(read) :]):
            slots[slot] = row
        outgoing = {}
        for each in body.rest:
            if each in written:
                outgoing[each] = index, _ = slots[each.inputs[1]], slots[each.inputs[2]]
                size = sizes[written[each]]
                with each.running():
                    check(
                        apply(buffers.within, index, size),
                        "TensorArray.write: an index is not in [0, {detail}).",
                        size,
                    )
            elif each in read:
                each.step(
                    slots, instead=functools.partial(_from_row, each, read[each], body.reads[each].axis)
                )
            else:
                each.step(slots)
        pairs = [x for each in self.writes.values() for x in outgoing[each]]
        return pairs + [slots[k] for k in body.program.outputs[count:]]


def _from_row(instruction: Instruction, row: Tensor, axis: int, _: Any) -> Sequence[Any]:
    """A read, on a tensor that has nothing but the row that it wants."""
    if is_flow(instruction.node.inputs[0]):
        return [row]
    return instruction.run([array.expand_dims(row, axis), _count(0)])


class _Run:
    """One run of a chunked loop."""

    def __init__(self, chunked: ChunkedLoop, values: list[Any], executor: Executor) -> None:
        self._chunked, self._values, self._executor = chunked, values, executor
        self._given = given = {
            key: replaced(x, lambda at: values[at.index]) for key, x in chunked.attrs.items()
        }
        shapes = chunked.loop.element_shapes
        self._state = [x if shape is None else x._knowing(shape) for x, shape in zip(given["state"], shapes)]
        self._rows: list[Tensor] = given.get("rows", [])
        self._done, self._goes_on = 0, given.get("verdict")
        self._written: dict[int, list[tuple[np.ndarray, Tensor]]] = {k: [] for k in chunked.writes}
        self._stacked: list[list[Tensor]] = []  # for each chunk, the scan's outputs

    def outputs(self) -> Sequence[Any]:
        try:
            self._in_chunks()
        except _Unsuited:
            return self._finished_plainly()
        return [*self._last_state(), *self._joined([])]

    def _in_chunks(self) -> None:
        chunked, given = self._chunked, self._given
        lengths = {len(x) if x.ndim else 0 for x in self._rows}
        most = _ENDLESS**2 if given.get("bound") is None else int(given["bound"])
        most = min(lengths) if lengths else most
        if len(lengths) > 1 or most <= 0:
            raise _Unsuited
        try:
            tested = chunked.cond.hoist(self._state, given["cond"].captures) if chunked.cond else []
            if chunked.cond and self._goes_on is None:
                with setting(executor=None, recorders=()):
                    self._goes_on = chunked.cond.program(self._state, given["cond"].captures)[0]
            if self._goes_on is not None and not self._goes_on:
                return
            slots = chunked.body.hoist([*self._state, *self._rows], given["body"].captures)
        except (OpError, ValueError):
            raise _Unsuited from None
        with _progress.track(chunked.loop.bar, most if most < _ENDLESS else None) as report:
            while self._done < most:
                for streams, limit in self._pieces(slots, most - self._done):
                    taken = self._call(slots, tested, streams, limit, most)
                    for _ in range(taken if chunked.loop.bar else 0):
                        report(dict)
                    if not self._goes_on:
                        return

    def _pieces(self, slots: list[Any], left: int) -> Iterator[tuple[list[Tensor], int]]:
        """The rows and the limit for each of the next chunks."""
        streams, count = self._streams(slots, left)
        if not self._chunked.has_streams:
            return iter([([], count)])
        sizes = (
            [min(CHUNK, count - start) for start in range(0, count, CHUNK)]
            if streams
            else [min(count, CHUNK)]
        )
        pieces = [array.split(x, sizes) if len(sizes) > 1 else [x] for x in streams]
        return (([buffers.resized(x[k], CHUNK) for x in pieces], size) for k, size in enumerate(sizes))

    def _streams(self, slots: list[Any], left: int) -> tuple[list[Tensor], int]:
        """The rows for as many of the next iterations as are sure to read within range, and that number."""
        body, count = self._chunked.body, min(left, _ENDLESS)
        rows = [x[::-1] if self._given["reverse"] else x for x in self._rows]
        rows = [x[self._done :] if self._done else x for x in rows]
        if not body.reads:
            return rows, count
        try:
            reads = [(slots[read.source], read) for read in body.reads.values()]
            sizes = [
                x._static_size("read") if isinstance(x, TensorArray) else x.shape[r.axis] for x, r in reads
            ]
            count = min(count, max(*sizes, CHUNK))
            listed, indices = self._ahead(slots, count), []
            for (_, read), size in zip(reads, sizes):
                at = listed[read.index]._value
                is_inside = (at >= (-size if read.wraps else 0)) & (at < size)
                count = min(count, len(at) if is_inside.all() else int(is_inside.argmin()))
                indices.append(np.where(at < 0, at + size, at))
            if not count:
                raise _Unsuited
            taken = [_rows_at(x, at[:count], read.axis) for (x, read), at in zip(reads, indices)]
        except (OpError, ValueError):
            raise _Unsuited from None
        return taken + [x[:count] for x in rows], count

    def _ahead(self, slots: list[Any], count: int) -> list[Any]:
        """The slots, where each index is a vector of its values on the next iterations."""
        body, listed = self._chunked.body, slots.copy()
        with setting(recorders=()):
            for slot, end in body.counters.items():
                start = listed[slot] = self._state[body.program.parameters.index(slot)]
                first, stride = (
                    np.asarray(start),
                    np.asarray(end.run([listed[k] for k in end.inputs])[0] - start),
                )
                listed[slot] = Tensor(first + stride * np.arange(count).astype(first.dtype))
            for each in body.indexing:
                run_keeping(each, listed)
        return [
            Tensor(np.asarray(x)) if k in {r.index for r in body.reads.values()} else x
            for k, x in enumerate(listed)
        ]

    def _call(self, slots: list[Any], tested: list[Any], streams: list[Tensor], limit: int, most: int) -> int:
        """Runs one chunk, and gives the number of its iterations."""
        chunked, state = self._chunked, [self._state[k] for k in self._chunked.kept]
        if not self._done:
            self._prepare(slots, tested, state, streams, most)
        tensors = [*packed(state)[1], *self._fixed, *streams, _count(limit)]
        try:
            *results, taken, self._goes_on = self._compiled(tensors)
        except DynamicShapeError:
            raise _Unsuited from None
        taken = int(taken)
        for k, value in zip(chunked.kept, results):
            self._state[k] = value
        outgoing = iter(results[len(state) :])
        for parts, indices, rows in zip(self._written.values(), outgoing, outgoing):
            at = np.asarray(indices)[:taken]
            if (at == at[0]).all():  # only the last of them stays
                parts.append((at[:1], apply(buffers.between, rows, start=taken - 1, stop=taken)))
            else:
                parts.append((at, buffers.resized(rows, taken)))
        self._stacked.append(
            [buffers.resized(x, taken) for x in results[len(state) + 2 * len(self._written) :]]
        )
        self._done += taken
        self._executor.work += policy.CHUNK_CALL
        return taken

    def _prepare(
        self, slots: list[Any], tested: list[Any], state: list[Any], streams: list[Tensor], most: int
    ) -> None:
        """Finds the compiled chunk, and the tensors that it takes every time."""
        chunked, fixed, flags = self._chunked, list[Any](), list[bool]()
        for parts, own in ((chunked.body, slots), (chunked.cond, tested)):
            fixed += [own[slot] for slot in (*parts.inputs, *parts.cells)] if parts else []
            flags += [*parts.specialized, *[False] * len(parts.cells)] if parts else []
        arrays = [self._state[k] for k in chunked.writes]
        fixed += [_count(_ENDLESS) if x.dynamic_size else x.size() for x in arrays]
        flags += [False] * len(arrays)
        values, flags = [*state, *fixed, *streams], [False] * len(state) + flags + [False] * len(streams)
        # A while loop's length is not known ahead. It is likely to be one of the numbers that it looks at.
        counts = [int(x) for x in fixed if isinstance(x, Tensor) and x.dtype.is_integer and not x.ndim]
        likely = most if most < _ENDLESS else max([n for n in counts if n < _ENDLESS], default=CHUNK)
        entry = chunked.entry(tuple(map(type_key, values, flags)), likely, self._executor)
        if entry is None or not can_be_compiled(values):
            raise _Unsuited
        if entry.compiled is None:
            entry.compiled = self._compile(values, flags, len(state), len(fixed))
        self._compiled, self._fixed = entry.compiled, packed(fixed, flags[len(state) :])[1]

    def _compile(self, values: list[Any], flags: list[bool], kept: int, fixed: int) -> Any:
        from tf2jax_ctrl._runtime.compiled import Compiled

        chunked, (forms, tensors) = self._chunked, packed([*values, _count(1)], [*flags, False])
        shape_checks: list[DynamicShapeError] = []

        def trace(args: list[Tensor]) -> list[Any]:
            given = iter(args)
            *inner, limit = (form.rebuild(given) for form in forms)
            return chunked.chunk(inner[:kept], inner[kept : kept + fixed], inner[kept + fixed :], limit)

        try:
            with setting(in_function=True, convert=None, loose_shapes=True, shape_checks=shape_checks):
                compiled = Compiled(chunked.name, trace, tensors)
        except DynamicShapeError:
            chunked.compiles = False
            raise _Unsuited from None
        except (OpError, ValueError):
            raise _Unsuited from None
        # An array that gets its buffer in the first chunk is another kind of state in the second.
        arrays = [x for x in values[:kept] if isinstance(x, TensorArray)]
        if (shape_checks and compiled.program.has_effects) or not all(x._has_shape() for x in arrays):
            chunked.compiles = False
            raise _Unsuited
        compiled.feed_back(kept - len(arrays))
        return compiled

    def _last_state(self) -> list[Any]:
        state = self._state.copy()
        for k, parts in self._written.items():
            if parts:
                at, rows = np.concatenate([at for at, _ in parts]), _joined([rows for _, rows in parts])
                state[k] = _with_rows(state[k], at, rows)
        return [state[k] for k in self._chunked.loop.carried]

    def _joined(self, rest: Sequence[Tensor]) -> list[Tensor]:
        """A scan's outputs. `rest` are those of the iterations after the chunks."""
        is_reversed = self._given.get("reverse")
        columns = zip(*self._stacked, *([[x[::-1] if is_reversed else x for x in rest]] if rest else []))
        return [x[::-1] if is_reversed else x for x in map(_joined, columns)]

    def _finished_plainly(self) -> Sequence[Any]:
        chunked, values, done = self._chunked, self._values.copy(), self._done
        attrs, count = chunked.attrs, len(chunked.loop.carried)
        if not done:
            return chunked.instruction.run(values)
        for k, value in zip(chunked.loop.carried, self._last_state()):
            values[attrs["state"][k].index] = value
        for at in attrs.get("rows", ()):
            values[at.index] = values[at.index][:-done] if attrs["reverse"] else values[at.index][done:]
        if attrs.get("bound"):
            values[attrs["bound"].index] -= done
        if attrs.get("verdict"):
            values[attrs["verdict"].index] = self._goes_on
        outputs = chunked.instruction.run(values)
        return [*outputs[:count], *self._joined(outputs[count:])]


def _joined(parts: Sequence[Tensor]) -> Tensor:
    return array.concat(list(parts), 0) if len(parts) > 1 else parts[0]


def _with_rows(target: TensorArray, indices: np.ndarray, rows: Tensor) -> TensorArray:
    """The array after these writes, in their order."""
    count, size = len(indices), target._static_size("write")
    if (count == size or target.dynamic_size and count > size) and (indices == np.arange(count)).all():
        return target.unstack(rows)
    if target._shapes() <= {rows.shape[1:]}:
        return target.scatter(indices, rows)
    for index, row in zip(indices, array.unstack(rows)):
        target = target.write(index, row)
    return target


def _rows_at(source: Any, indices: np.ndarray, axis: int) -> Tensor:
    if isinstance(source, TensorArray):
        source = source.stack()
    if axis:
        source = array.transpose(source, [axis, *(k for k in range(source.ndim) if k != axis)])
    first, last, step = int(indices[0]), int(indices[-1]), np.diff(indices)
    if (step == 1).all():
        return source if len(indices) == len(source) else source[first : last + 1]
    return source[last : first + 1][::-1] if (step == -1).all() else array.picked(source, indices)
