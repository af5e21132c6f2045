"""`tf.train.Checkpoint` and `CheckpointManager`."""

import contextlib
import dataclasses
import inspect
import os
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import setting
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tracking.attributes import AutoTrackable
from tf2jax_ctrl._core.tracking.containers import as_trackable, wrap
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.checkpoint import bundle, object_graph
from tf2jax_ctrl._library.checkpoint.directory import get_checkpoint_state, record
from tf2jax_ctrl._library.checkpoint.restoring import CheckpointLoadStatus, Restoration
from tf2jax_ctrl._library.io import filesystem, paths
from tf2jax_ctrl._program.function.function import Function
from tf2jax_ctrl._program.function.modes import executing_eagerly, init_scope


@dataclasses.dataclass
class CheckpointOptions:
    """The device, the sharding and asynchrony are hints: a save has written one shard when it returns."""

    experimental_io_device: str | None = None
    experimental_enable_async_checkpoint: bool = False
    experimental_write_callbacks: list[Callable[..., Any]] | None = None
    enable_async: bool = False
    experimental_skip_slot_variables: bool = False
    experimental_sharding_callback: Any = None


def _call_back(options: CheckpointOptions | None, path: Any) -> None:
    for callback in (options and options.experimental_write_callbacks) or ():
        callback(*[path][: len(inspect.signature(callback).parameters)])


def _node(name: str, value: Any) -> Trackable:
    node = as_trackable(value() if isinstance(value, weakref.ref) else value)
    if node is None and not isinstance(value, Function):
        raise ValueError(
            f"Checkpoint: {name} is a {type(value).__name__}, which is not trackable. Pass Variables, "
            "Modules, Keras objects or Generators, or lists and dicts of them. Keep a number in a Variable."
        )
    return Trackable() if node is None else node


class Checkpoint(AutoTrackable):
    """Saves and restores objects under the given names, in TensorFlow's format.

    With `root`, the checkpoint's top level is that object's children, and the named objects join them.
    """

    _root: Trackable | None
    _save_counter: Any

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        top = None if root is None else _node("root", root)
        counter = None if top is None else top._lookup_dependency("save_counter")
        vars(self).update(_root=top, _save_counter=counter)
        for name, value in sorted({**kwargs, **({} if root is None else {"root": top})}.items()):
            value = wrap(value)
            node = _node(name, value)
            if top is not None and (own := top._lookup_dependency(name)) is not None and own is not node:
                raise ValueError(f"Checkpoint: root has another child named {name!r}. Use a new name.")
            setattr(self, name, value)
            self._track_trackable(node, name, overwrite=True)

    def _top(self) -> tuple[Trackable, object_graph.Children]:
        return (self, {}) if self._root is None else (self._root, self._trackable_children())

    @property
    def save_counter(self) -> Variable:
        """How often `save` has been called."""
        if self._save_counter is None:
            with init_scope(), setting(name_scope=""):
                counter = Variable(0, dtype=dtypes.int64, trainable=False, name="save_counter")
            vars(self)["_save_counter"] = self._track_trackable(counter, "save_counter", overwrite=True)
            self._top()[0]._maybe_initialize_trackable().attached("save_counter", counter)
        return self._save_counter

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Writes a checkpoint with no number, and lists it nowhere. Returns the prefix."""
        tensors, graph = object_graph.serialize(*self._top())

        def write(prefix: Any, *arrays: Any) -> str:
            prefix = paths.as_text(prefix)
            bundle.write(prefix, {**dict(zip(tensors, arrays)), object_graph.GRAPH_KEY: graph})
            _call_back(options, prefix)
            return prefix

        if executing_eagerly():
            return write(file_prefix, *tensors.values())
        path = os.fspath(file_prefix) if isinstance(file_prefix, os.PathLike) else file_prefix
        inputs = [convert_to_tensor(path), *tensors.values()]

        def write_on_host(prefix: np.ndarray, *arrays: Any) -> list[str]:
            return [write(prefix.item(), *arrays)]

        return on_host("Checkpoint.write", write_on_host, inputs, [TensorSpec([], dtypes.string)], True)[0]

    @contextlib.contextmanager
    def _counting(self) -> Iterator[int]:
        """Gives the number of the next save, and takes it back if the block fails."""
        if not executing_eagerly():
            raise NotImplementedError(
                "A numbered save cannot be made inside tf.function. Call it outside, or use Checkpoint.write."
            )
        self.save_counter.assign_add(1)
        try:
            yield int(self.save_counter)
        except BaseException:
            self.save_counter.assign_sub(1)
            raise

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Writes `file_prefix-N`, and makes it its directory's latest checkpoint. Returns that prefix."""
        with self._counting() as number:
            path = self.write(f"{paths.as_text(file_prefix)}-{number}")
            record(paths.split(path)[0], [path])
        _call_back(options, path)
        return path

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> CheckpointLoadStatus:
        """Like `restore`, but makes no `save_counter`."""
        restoration = None
        if save_path is not None:
            restoration = Restoration(paths.as_text(save_path))
            restoration.start(*self._top(), bool(options and options.experimental_skip_slot_variables))
        return CheckpointLoadStatus(restoration, self._top)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> CheckpointLoadStatus:
        """Assigns the values whose objects exist, and each of the others when its object is attached.

        `save_path` is a prefix, a SavedModel's directory, or None to restore nothing.
        """
        if save_path is not None:
            save_path = paths.as_text(save_path)
            if any(filesystem.exists(paths.join(save_path, f"saved_model.{end}")) for end in ("pb", "pbtxt")):
                save_path = paths.join(save_path, "variables", "variables")
        status = self.read(save_path, options)
        _ = self.save_counter
        return status

    def sync(self) -> None:
        """Every save has finished when it returns, so there is nothing to wait for."""


class CheckpointManager:
    """Numbers the checkpoints in a directory, and deletes all but the newest."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep is {max_to_keep}. Pass a positive number, or None to keep all.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("checkpoint_interval needs a step_counter: pass the Variable that counts steps.")
        self._checkpoint, self._directory = checkpoint, paths.as_text(directory)
        self._prefix = paths.join(self._directory, checkpoint_name)
        self._max_to_keep, self._hours, self._init_fn = max_to_keep, keep_checkpoint_every_n_hours, init_fn
        self._step_counter, self._interval = step_counter, checkpoint_interval
        self._last_step = last_checkpoint_step
        now, state = time.time(), get_checkpoint_state(self._directory)
        self._latest: str | None = state and state.model_checkpoint_path
        # A checkpoint that is no newer than this is never deleted.
        self._preserved: float = now - 1 if state is None else min(state.last_preserved_timestamp, now)
        listed = zip(state.all_model_checkpoint_paths, state.all_model_checkpoint_timestamps) if state else ()
        self._times = {path: min(when, now) for path, when in listed if min(when, now) > self._preserved}

    @property
    def checkpoint(self) -> Checkpoint:
        return self._checkpoint

    @property
    def directory(self) -> str:
        return self._directory

    @property
    def checkpoint_interval(self) -> int | None:
        return self._interval

    @property
    def latest_checkpoint(self) -> str | None:
        return self._latest

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes that may yet be deleted, the oldest first."""
        return list(self._times)

    def _step(self) -> int | None:
        return None if self._interval is None else int(self._step_counter.numpy())

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Saves, and returns the prefix. Returns None if `checkpoint_interval` says that none is due."""
        step, last = self._step(), self._last_step
        waited = None if step is None or last is None else step - last
        if waited == 0 or (waited is not None and check_interval and waited < (self._interval or 0)):
            return None
        with self._checkpoint._counting() as number:
            number = number if checkpoint_number is None else int(checkpoint_number)
            path = self._checkpoint.write(f"{self._prefix}-{number}")
            times = {
                **{p: when for p, when in self._times.items() if not bundle.is_same(p, path)},
                path: time.time(),
            }
            preserved, expired = self._preserved, []
            for old in list(times)[: -self._max_to_keep] if self._max_to_keep else ():
                when = times.pop(old)
                if self._hours and when - self._hours * 3600 >= preserved:
                    preserved = when
                else:
                    expired.append(old)
            record(self._directory, list(times), list(times.values()), preserved)
        self._latest, self._times, self._preserved, self._last_step = path, times, preserved, step
        for old in expired:
            if not any(bundle.is_same(old, kept) for kept in times):
                bundle.remove(old)
        _call_back(options, path)
        return path

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and returns its prefix. If there is none, calls `init_fn`."""
        if self._latest is not None:
            self._checkpoint.restore(self._latest)
            self._last_step = self._step()
        elif self._init_fn is not None:
            self._init_fn()
        return self._latest

    def sync(self) -> None:
        """Every save has finished when it returns, so there is nothing to wait for."""
