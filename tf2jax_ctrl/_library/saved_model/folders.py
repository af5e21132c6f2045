"""Reads a SavedModel's folder, and nothing outside it."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _errors, _nest
from tf2jax_ctrl._base._wire.protos import protobuf
from tf2jax_ctrl._library.io import filesystem, paths
from tf2jax_ctrl._library.saved_model.bodies import malformed, too_large
from tf2jax_ctrl._library.saved_model.messages import MESSAGES

BINARY, TEXT, ASSETS, VARIABLES = "saved_model.pb", "saved_model.pbtxt", "assets", "variables"
MOST_BYTES = {
    BINARY: 2**31 - 1,
    TEXT: 2**28,
}  # a protocol buffer's own limit, and what text parses in minutes


@contextlib.contextmanager
def reporting_damage() -> Iterator[None]:
    """For code that follows the names and numbers in a file, any of which may lead nowhere."""
    try:
        yield
    except (LookupError, StopIteration, AttributeError, RecursionError) as error:
        raise malformed(f"one part does not fit another ({type(error).__name__}: {error})") from error


class Folder:
    def __init__(self, path: Any) -> None:
        self.path = os.path.realpath(paths.local(path))

    def inside(self, *names: str) -> str:
        """The path of a file, which neither its name nor a link may lead out of the folder."""
        path = os.path.join(self.path, *names)
        if "\0" in path or not os.path.realpath(path).startswith(os.path.join(self.path, "")):
            raise _errors.PermissionDeniedError(
                None,
                None,
                f"A saved model may read only inside its folder, {self.path}, and {path!r} leads out of it. "
                "If that is a link, copy the folder with `cp -rL`.",
            )
        if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
            raise malformed(f"{path} is no plain file")
        return path

    def asset(self, proto: Any) -> str:
        return self.inside(ASSETS, proto.filename)

    def checkpoint(self) -> str | None:
        """The prefix of the Variables' values, if there are any."""
        if not os.path.isdir(directory := self.inside(VARIABLES)):
            return None
        for name in os.listdir(directory):
            self.inside(VARIABLES, name)
        return os.path.join(directory, VARIABLES) if VARIABLES + ".index" in os.listdir(directory) else None

    def message(self) -> Any:
        name = next((name for name in MOST_BYTES if os.path.isfile(self.inside(name))), None)
        if name is None:
            raise OSError(f"SavedModel file does not exist at: {self.path}/{{{TEXT}|{BINARY}}}")
        path, model = self.inside(name), MESSAGES["SavedModel"]()
        if (size := os.path.getsize(path)) > MOST_BYTES[name]:
            raise too_large(f"{path} has {size:,} bytes, and the limit is {MOST_BYTES[name]:,}")
        text_format = protobuf("text_format")
        try:
            if name == BINARY:
                model.ParseFromString(filesystem.read_whole(path))
            else:
                text_format.Parse(filesystem.read_whole(path).decode(), model, allow_unknown_field=True)
        except (
            protobuf("message").DecodeError,
            text_format.ParseError,
            UnicodeError,
            RecursionError,
        ) as error:
            raise OSError(
                f"Cannot parse file {path}, which is cut short, damaged or too deep: {error}"
            ) from None
        if not model.meta_graphs:
            raise OSError(f"Cannot parse file {path}: it is empty or cut short, and holds no graph.")
        return model

    def meta_graph(self, tags: Any = None) -> Any:
        graphs = self.message().meta_graphs
        present = [sorted(graph.meta_info_def.tags) for graph in graphs]
        if tags is None and len(graphs) > 1:
            raise ValueError(f"{self.path} has {len(graphs)} graphs. Pass one of these as `tags`: {present}.")
        wanted = (
            present[0] if tags is None else sorted(set(tags if isinstance(tags, set) else _nest.leaves(tags)))
        )
        if wanted not in present:
            raise RuntimeError(f"{self.path} has no graph with the tags {wanted}. It has {present}.")
        return graphs[present.index(wanted)]
