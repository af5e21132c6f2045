"""A directory of checkpoints, and its file `checkpoint`, which lists them."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._base._wire.protos import Schema, protobuf
from tf2jax_ctrl._library.checkpoint import bundle
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader
from tf2jax_ctrl._library.io import filesystem, paths

_PROTOS = Schema(
    __name__,
    {
        "CheckpointState": """string model_checkpoint_path = 1;
            repeated string all_model_checkpoint_paths = 2;
            repeated double all_model_checkpoint_timestamps = 3; double last_preserved_timestamp = 4"""
    },
)
_LOGGER = logging.getLogger("tensorflow")


def record(directory: str, kept: Sequence[str], times: Sequence[float] = (), preserved: float = 0) -> None:
    """Lists the prefixes `kept`, the newest last. They are relative, so the directory can be moved."""
    relative = [paths.relative(prefix, directory) for prefix in kept]
    state = _PROTOS["CheckpointState"](
        model_checkpoint_path=relative[-1],
        all_model_checkpoint_paths=relative,
        all_model_checkpoint_timestamps=times,
        last_preserved_timestamp=preserved,
    )
    text = protobuf("text_format").MessageToString(state)
    filesystem.write_whole(paths.join(directory, "checkpoint"), text.encode())


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The directory's list, as a CheckpointState message. None if it has none that can be read."""
    directory, text_format = paths.as_text(checkpoint_dir), protobuf("text_format")
    path = paths.join(directory, latest_filename or "checkpoint")
    if not filesystem.exists(path):
        return None
    try:
        state = text_format.Merge(filesystem.read_whole(path).decode(), _PROTOS["CheckpointState"]())
    except (_errors.OpError, UnicodeError, text_format.ParseError) as error:
        _LOGGER.warning("%s is ignored: %s", path, error)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"{path} names no checkpoint. Delete it, or restore a checkpoint by its prefix.")
    state.model_checkpoint_path = paths.join(directory, state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = [paths.join(directory, p) for p in state.all_model_checkpoint_paths]
    return state


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the newest checkpoint in the directory's list, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if not bundle.exists(state.model_checkpoint_path):
        _LOGGER.error("The latest checkpoint, %s, has no files.", state.model_checkpoint_path)
        return None
    return state.model_checkpoint_path


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bundle.exists(paths.as_text(checkpoint_prefix))


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader of the checkpoint at a prefix, or of a directory's latest."""
    path = paths.as_text(ckpt_dir_or_file)
    prefix = latest_checkpoint(path) if filesystem.isdir(path) else path
    if prefix is None:
        raise ValueError(f"Couldn't find a 'checkpoint' file or checkpoints in the directory {path}.")
    return CheckpointReader(prefix)


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """Each key and its shape, sorted."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """The latest checkpoint, whenever there is a new one, until `timeout_fn()` is true or a wait runs out."""
    last = None
    while True:
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        while (path := latest_checkpoint(checkpoint_dir)) in (
            None,
            last,
        ) and time.monotonic() + 1 <= deadline:
            time.sleep(1)
        if path is not None and path != last:
            last, due = path, time.monotonic() + min_interval_secs
            yield path
            time.sleep(max(0, due - time.monotonic()))
        elif timeout_fn is None:
            return
        if timeout_fn is not None and timeout_fn():
            return
