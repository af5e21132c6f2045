"""Restoring: a checkpoint's graph is laid over the objects', edge by edge, and its values are assigned.

An edge that the objects lack is left waiting on its parent, and is followed when a child of that name is
attached. Each such step reads and checks all of its values before it assigns any, and is undone if it fails.
"""

import itertools
import logging
import re
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.cells import journaled
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable, has_values
from tf2jax_ctrl._library.checkpoint.object_graph import (
    CheckpointView,
    Children,
    TrackableView,
    nodes_with_values,
    walk,
)
from tf2jax_ctrl._program.function.modes import init_scope

_serials = itertools.count()


def _listed(names: list[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")


class _Unused(dict[int, str]):
    """The nodes whose values no object has taken, each with a key."""

    expected = False

    def warn(self) -> None:
        if self and not self.expected:
            logging.getLogger("tensorflow").warning(
                "A checkpoint was restored, but nothing took its values %s. If that is meant, call "
                "expect_partial() on what restore() returned.",
                _listed(list(self.values())),
            )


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
        self.matched: weakref.WeakValueDictionary[int, Trackable] = weakref.WeakValueDictionary()
        self.matches = 0
        self.unused = _Unused()
        for number, node in enumerate(self._nodes):
            if node.attributes or node.registered_saver.name:
                self.unused[number] = node.registered_saver.name or node.attributes[0].checkpoint_key

    def start(self, root: Trackable, attached: Children, skip_slots: bool) -> None:
        for slot in (slot for node in self._nodes for slot in node.slot_variables) if skip_slots else ():
            self.unused.pop(slot.slot_variable_node_id, None)
        self.restore(0, root, attached)
        weakref.finalize(self, self.unused.warn)

    def restore(self, number: int, trackable: Trackable, attached: Children) -> None:
        if number in self.matched:
            return
        found, waiting = self._match(number, trackable, attached)
        # An object keeps what a later call of `restore` has given it.
        due = {n: x for n, x in found.items() if x._maybe_initialize_trackable().restored < self._serial}
        keys = {n: self._keys(n, x) for n, x in due.items() if has_values(x) and n in self.unused}
        with init_scope():
            values = {n: {name: self._tensor(key) for name, key in keys[n].items()} for n in keys}
            if number == 0:
                self._reader._check(skipping={key for named in keys.values() for key in named.values()})
            with journaled():
                # What is not a Variable cannot be undone, so it comes last.
                for n in sorted(values, key=lambda n: "VARIABLE_VALUE" not in values[n]):
                    self._assign(due[n], values[n], self.unused[n])
        for n, x in found.items():
            if has_values(x):
                self.unused.pop(n, None)
            if n in due:
                x._maybe_initialize_trackable().restored = self._serial
        self.matched.update(found)
        self.matches += len(found)
        for parent, name, child in waiting:
            parent._maybe_initialize_trackable().pending.setdefault(name, []).append(_Waiting(self, child))

    def _match(
        self, start: int, trackable: Trackable, attached: Children
    ) -> tuple[dict[int, Trackable], list[tuple[Trackable, str, int]]]:
        """The objects for the nodes from `start` on, and the edges that lead to none."""
        found, waiting, queue = {start: trackable}, [], [start]
        for number in queue:
            present = {**TrackableView.children(found[number]), **(attached if number == start else {})}
            for name, child in self._view.children(number).items():
                if child in found or child in self.matched:
                    continue
                if name in present:
                    found[child] = present[name]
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

    def _tensor(self, key: str) -> Any:
        array: np.ndarray = self._reader._array(key)
        return convert_to_tensor(array, dtypes.string if array.dtype == object else None)

    def _assign(self, trackable: Trackable, tensors: dict[str, Any], key: str) -> None:
        where = f"Cannot restore {key} from {self._reader._prefix}"
        saved, own = tensors.get("VARIABLE_VALUE"), getattr(trackable, "dtype", None)
        if saved is not None and own is not None and saved.dtype != own:
            message = f"{where}: it is {saved.dtype.name}, but the Variable is {dtypes.as_dtype(own).name}."
            raise _errors.InvalidArgumentError(None, None, message)
        try:
            trackable._restore_from_tensors(tensors)
        except KeyError as error:
            raise _errors.NotFoundError(None, None, f"{where}: it has no value named {error}.") from error
        except ValueError as error:
            raise ValueError(f"{where}: the saved value is incompatible. {error}") from error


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
        matched = set(map(id, self._restored().matched.values()))
        objects = walk(*self._top())
        if missed := [path for x, path, _ in objects if has_values(x) and id(x) not in matched]:
            raise AssertionError(
                f"Found {len(missed)} Python objects that were not bound to checkpointed values, at "
                f"{_listed(missed)}. Compare their names with tf.train.list_variables."
            )
        return self

    def assert_nontrivial_match(self) -> "CheckpointLoadStatus":
        """Something besides the root was matched."""
        if self._restored().matches <= 1:
            raise AssertionError(
                "Nothing except the root object matched a checkpointed value. Compare the objects' names "
                "with tf.train.list_variables."
            )
        return self

    def expect_partial(self) -> "CheckpointLoadStatus":
        """Silences the warning about values that nothing takes."""
        if self._restoration is not None:
            self._restoration.unused.expected = True
        return self

    def run_restore_ops(self, session: Any = None) -> None:
        """Values are assigned as they are matched, so nothing is left to run."""
        self._restored()

    def initialize_or_restore(self, session: Any = None) -> None:
        """Variables start initialized, so nothing is left to run."""
