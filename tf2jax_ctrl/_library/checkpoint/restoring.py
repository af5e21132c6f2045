"""Restoring: a checkpoint's graph is laid over the objects', edge by edge, and its values are assigned.

An edge that the objects lack is left waiting on its parent, and is followed when a child of that name is
attached. Each such step checks the checksums, dtypes and shapes of all its values before it assigns any.
Then it reads them one at a time, so that it needs memory only for the largest.
"""

import itertools
import logging
import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from tf2jax_ctrl._base import _config, _errors
from tf2jax_ctrl._core import dtypes, ownership, tier
from tf2jax_ctrl._core.context import runtime
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable, has_values
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.checkpoint.object_graph import (
    GRAPH_KEY,
    CheckpointView,
    Children,
    TrackableView,
    nodes_with_values,
    walk,
)
from tf2jax_ctrl._library.checkpoint.reader import DataFiles
from tf2jax_ctrl._program.function.modes import init_scope

_serials = itertools.count()
_VALUE = "VARIABLE_VALUE"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


def _warn_of(unused: dict[int, str]) -> None:
    logging.getLogger("tensorflow").warning(
        "A checkpoint was restored, but nothing took its values %s. If that is meant, call "
        "expect_partial() on what restore() returned.",
        _listed(list(unused.values())),
    )


def _variable_in(trackable: Trackable) -> Variable | None:
    """The object if it is a Variable, or the Variable that it wraps, as those of Keras do."""
    inner = trackable if isinstance(trackable, Variable) else getattr(trackable, "_value", None)
    if not isinstance(inner, Variable):
        return None
    # A subclass that hands everything on to another, as for mixed precision in Keras 2, has that one's cell.
    return inner if inner._cell.owner is None else inner._cell.owner


def _made_on_demand(parent: Trackable, name: str) -> Any:
    """A library's class may make a child only when it is asked for one by name."""
    is_plain = type(parent)._lookup_dependency is Trackable._lookup_dependency
    return None if is_plain else parent._lookup_dependency(name)


def _adopted(array: np.ndarray) -> Tensor:
    """A tensor that takes `array` over, where `convert_to_tensor` would copy it."""
    dtype = dtypes.as_dtype(array.dtype)
    if not dtypes.X64 and dtypes.narrowed(dtype) is not dtype:
        return convert_to_tensor(array)
    stays = dtype is dtypes.string or not _config.on_jax() or tier.keeps(array)
    return Tensor(array if stays else runtime().to_device(array))


class _Waiting(NamedTuple):
    restoration: "Restoration"
    node: int

    def restore(self, trackable: Trackable) -> None:
        self.restoration.restore(self.node, trackable, {})


class Restoration:
    """One call of `restore`, for as long as a part of it waits."""

    def __init__(self, save_path: str) -> None:
        self._view, self._serial = CheckpointView(save_path), next(_serials)
        self._reader, self._nodes = self._view._reader, self._view._nodes
        self._with_values = nodes_with_values(self._nodes)
        self.matched: dict[int, weakref.ref[Trackable]] = {}
        self.unused: dict[int, str] = {}  # the nodes whose values no object has taken, each with a key
        self._warning: weakref.finalize | None = None
        self._slots = [(n, slot) for n, node in enumerate(self._nodes) for slot in node.slot_variables]
        for number, node in enumerate(self._nodes):
            if node.attributes or node.registered_saver.name:
                self.unused[number] = node.registered_saver.name or node.attributes[0].checkpoint_key

    def start(self, root: Trackable, attached: Children, skip_slots: bool) -> None:
        while skip_slots and self._slots:
            self.unused.pop(self._slots.pop()[1].slot_variable_node_id, None)
        self.restore(0, root, attached)
        if self.unused:
            self._warning = weakref.finalize(self, _warn_of, self.unused)

    def drop_warning(self) -> None:
        if self._warning is not None:
            self._warning.detach()

    def _is_matched(self, number: int) -> bool:
        return number in self.matched and self.matched[number]() is not None

    def restore(self, number: int, trackable: Trackable, attached: Children) -> None:
        if self._is_matched(number):
            return
        found, waiting = self._match(number, trackable, attached)
        due: dict[int, Trackable] = {}
        seen: set[int] = set()
        for n, x in found.items():
            # An object keeps the first of two saved values, and what a later call of `restore` has given it.
            if id(x) not in seen and x._maybe_initialize_trackable().restored < self._serial:
                seen.add(id(x))
                due[n] = x
        keys = {n: self._keys(n, x) for n, x in due.items() if has_values(x) and n in self.unused}
        wanted = {key for named in keys.values() for key in named.values()}
        with init_scope(), DataFiles(self._reader) as files:
            files.verify(None if number == 0 else wanted)
            if number == 0 and waiting:
                files.keep_small_values(skipping=wanted | {GRAPH_KEY})
            self._assign_all([(due[n], named) for n, named in keys.items()], files)
        for n, x in found.items():
            self.matched[n] = weakref.ref(x)
            if has_values(x):
                self.unused.pop(n, None)
            if n in due:
                x._maybe_initialize_trackable().restored = self._serial
        self._restore_slots(found)
        if not self.unused:
            self.drop_warning()
        for parent, name, child in waiting:
            parent._maybe_initialize_trackable().pending.setdefault(name, []).append(_Waiting(self, child))

    def _restore_slots(self, found: dict[int, Trackable]) -> None:
        """A slot is made and restored as soon as both its optimizer and its Variable are matched."""
        for number, slot in self._slots:
            pair = number, slot.original_variable_node_id
            if any(n in found for n in pair) and all(map(self._is_matched, pair)):
                optimizer, original = (cast(Any, self.matched[n]()) for n in pair)
                is_legacy = hasattr(optimizer, "get_slot_names")
                if hasattr(optimizer, "add_slot"):
                    key = self._nodes[slot.slot_variable_node_id].attributes[0].checkpoint_key
                    # A wrapper that scales the loss takes no shape, and nearly every slot has its Variable's.
                    shape = self._reader._spec(key)[1]
                    options = {} if original.shape == shape else {"shape": shape}
                    with init_scope():
                        made = optimizer.add_slot(original, slot.slot_name, **options)
                    self.restore(slot.slot_variable_node_id, made, {})
                elif hasattr(optimizer, "_create_or_restore_slot_variable") and not is_legacy:
                    # A newer optimizer of Keras 2 has no slots, and raises here rather than start afresh.
                    optimizer._create_or_restore_slot_variable(slot_name=slot.slot_name, variable=original)

    def _match(
        self, start: int, trackable: Trackable, attached: Children
    ) -> tuple[dict[int, Trackable], list[tuple[Trackable, str, int]]]:
        """The objects for the nodes from `start` on, and the edges that lead to none."""
        found, waiting, queue = {start: trackable}, [], [start]
        for number in queue:
            present = {**TrackableView.children(found[number]), **(attached if number == start else {})}
            for name, child in self._view.children(number).items():
                if child in found or self._is_matched(child):
                    continue
                own = present[name] if name in present else _made_on_demand(found[number], name)
                if isinstance(own, Trackable):
                    found[child] = own
                    queue.append(child)
                elif child in self._with_values:
                    waiting.append((found[number], name, child))
        return found, [edge for edge in waiting if edge[2] not in found]

    def _keys(self, number: int, trackable: Trackable) -> dict[str, str]:
        node = self._nodes[number]
        if node.registered_saver.name:
            raise NotImplementedError(
                f"{node.registered_saver.name} wrote this object, in a format of its own."
            )
        if group := trackable._saveable_name:
            prefix = node.attributes[0].checkpoint_key.partition("/.ATTRIBUTES/")[0] + f"/.ATTRIBUTES/{group}"
            return {key.removeprefix(prefix): key for key in self._reader._named() if key.startswith(prefix)}
        return {_unescaped(value.name): value.checkpoint_key for value in node.attributes}

    def _assign_all(self, targets: list[tuple[Trackable, dict[str, str]]], files: DataFiles) -> None:
        """Variables come last, and are known to fit, since any other object may still refuse its values."""
        variables, others = [], []
        for trackable, keys in targets:
            if (variable := _variable_in(trackable)) is not None and _VALUE in keys:
                self._check_fit(variable, keys[_VALUE])
                variables.append((trackable, keys))
            else:
                others.append((trackable, keys))
        for trackable, keys in others:
            self._assign(trackable, keys, files)
        with ownership.uninterrupted():
            for trackable, keys in variables:
                self._assign(trackable, keys, files)

    def _check_fit(self, variable: Variable, key: str) -> None:
        where = f"Cannot restore {key} from {self._reader._prefix}"
        dtype, shape = self._reader._spec(key)
        if (dtype if dtypes.X64 else dtypes.narrowed(dtype)) is not variable.dtype:
            message = f"{where}: it is {dtype.name}, but the Variable is {variable.dtype.name}."
            raise _errors.InvalidArgumentError(None, None, message)
        if not variable._shape.is_compatible_with(shape):
            raise ValueError(
                f"{where}: the saved value is incompatible. It has shape {tuple(shape)}, but the Variable "
                f"has shape {variable._shape}."
            )

    def _assign(self, trackable: Trackable, keys: dict[str, str], files: DataFiles) -> None:
        where = f"Cannot restore {_listed([*keys.values()])} from {self._reader._prefix}"
        tensors = {name: _adopted(files.array(key)) for name, key in keys.items()}
        try:
            trackable._restore_from_tensors(tensors)
        except KeyError as error:
            raise _errors.NotFoundError(None, None, f"{where}: it has no value named {error}.") from error
        except ValueError as error:
            raise ValueError(f"{where}: the saved value is incompatible. {error}") from error
        if any(not isinstance(tensor._value, np.ndarray) for tensor in tensors.values()):
            # The old value may have come from NumPy, and JAX frees such an array only at its next transfer.
            runtime().to_device(np.zeros((), np.uint8))


def _unescaped(name: str) -> str:
    return re.sub(r"\.([.S])", lambda match: "/" if match[1] == "S" else ".", name)


class CheckpointLoadStatus:
    """What `restore` returns. Each assertion is about the present, and returns the status."""

    def __init__(
        self, restoration: Restoration | None, top: Callable[[], tuple[Trackable, Children]]
    ) -> None:
        self._restoration, self._top = restoration, top

    def _restored(self) -> Restoration:
        if self._restoration is None:
            raise AssertionError("No checkpoint specified (save_path=None); nothing is being restored.")
        return self._restoration

    def assert_consumed(self) -> "CheckpointLoadStatus":
        """Every value in the checkpoint has an object, and every object with values was restored."""
        if unused := self.assert_existing_objects_matched()._restored().unused:
            raise AssertionError(f"Unresolved object in checkpoint: {_listed(list(unused.values()))}.")
        return self

    def assert_existing_objects_matched(self) -> "CheckpointLoadStatus":
        """Every object with values was restored."""
        matched = {id(reference()) for reference in self._restored().matched.values()}
        objects = walk(*self._top())
        if missed := [path for x, path, _ in objects if has_values(x) and id(x) not in matched]:
            raise AssertionError(
                f"Found {len(missed)} Python objects that were not bound to checkpointed values, at "
                f"{_listed(missed)}. Compare their names with tf.train.list_variables."
            )
        return self

    def assert_nontrivial_match(self) -> "CheckpointLoadStatus":
        """Something besides the root was matched."""
        if len(self._restored().matched) <= 1:
            raise AssertionError(
                "Nothing except the root object matched a checkpointed value. Compare the objects' names "
                "with tf.train.list_variables."
            )
        return self

    def expect_partial(self) -> "CheckpointLoadStatus":
        """Silences the warning about values that nothing takes."""
        if self._restoration is not None:
            self._restoration.drop_warning()
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Values are assigned as they are matched, so nothing is left to run."""
        self._restored()

    def initialize_or_restore(self, session: Any = None) -> None:
        """Variables start initialized, so nothing is left to run."""
