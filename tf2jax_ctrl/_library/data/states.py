"""An iterator's state as plain data: a vector of strings, of which the first is JSON.

The other strings are the contents of arrays. Nothing in it is code. The JSON is an object with these keys:

    version    3
    types      the elements' dtypes and shapes
    position   how many elements have been read
    stream     the state of the last stage, with that of its sources inside it; null after the end
    memory     the positions of the functions' random streams, nested as the stages are
    places     for each use of a stage, its parent's place, and either its index among that one's sources or
               an inner dataset. Place 0 is the last stage
    datasets   the pipeline, then each inner dataset. Each has the names of its `stages`, and the state that
               their iterators have `shared`. An inner one also has its `elements`, or its `origin`: the place
               that made it, what it was made of, and its index in the result

A value is null, a boolean, an integer, a string, a list, or one of these:

    {"array": [dtype, shape, n]}    the raw bytes in string `n`. An array of strings has one for each item
    {"dict": [[key, value], ...]}   a dict
    {"stream": [place, fields]}     a pass over a stage
    {"dataset": n}                  an entry of `datasets`
    {"error": [class, message]}     an error that waits in a buffer
"""

import json
import math
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes, text
from tf2jax_ctrl._library.data.pipeline import Listed, Pipeline, Place, Shared, Stream

VERSION = 3


def cannot_save(what: str, advice: str) -> Exception:
    return _errors.UnimplementedError(None, None, f"Cannot save an iterator {what}. {advice}")


def _misfit(saved: Any, own: Any) -> Exception:
    message = (
        f"Cannot restore the iterator: it was saved with {saved}, but this one has {own}. Build the dataset "
        "as it was, or leave the iterator out of the Checkpoint and call expect_partial()."
    )
    return _errors.FailedPreconditionError(None, None, message)


def _names(pipeline: Pipeline) -> list[str]:
    return [stage.name for stage in pipeline.stages()]


class _Encoder:
    def __init__(self, root: Place) -> None:
        self._root = root
        self.strings: list[bytes] = []
        self.places: list[Any] = [None]  # the root is the first of each table
        self.datasets: list[dict[str, Any]] = [{}]
        self.pipelines = [root.pipeline]
        self._seen: dict[int, tuple[Any, Any]] = {}  # by id: the object, which keeps that id, and its code

    def value(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, str):
            return value
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, dict):
            return {"dict": [[key, self.value(item)] for key, item in value.items()]}
        if isinstance(value, Stream):
            return {"stream": [self._place(value.place), self.value(value.save())]}
        if isinstance(value, BaseException):
            kind = type(value).__name__ if isinstance(value, _errors.OpError) else "UnknownError"
            return {"error": [kind, str(value)]}
        if id(value) not in self._seen:
            self._seen[id(value)] = value, self._object(value)
        return self._seen[id(value)][1]

    def _object(self, value: Any) -> Any:
        if isinstance(value, Pipeline):
            return {"dataset": self._dataset(value)}
        if hasattr(value, "sharding"):  # it has gone ahead to a device
            value = np.asarray(value)
        if not isinstance(value, np.ndarray | np.generic):
            raise cannot_save(f"that holds a {type(value).__name__}", "Keep that state in tensors.")
        first = len(self.strings) + 1
        self.strings += value.ravel().tolist() if value.dtype == object else [value.tobytes()]
        return {"array": [dtypes.as_dtype(value.dtype).name, value.shape, first]}

    def _dataset(self, pipeline: Pipeline) -> int:
        if (origin := pipeline.origin) is not None:
            entry = {"origin": [self._place(origin.place), self.value(origin.clue), origin.part]}
        elif isinstance(pipeline, Listed):
            entry = {"elements": self.value(pipeline.elements)}
        else:
            raise cannot_save("that holds a dataset from outside its pipeline", "Make that one in flat_map.")
        self.datasets.append(entry)
        self.pipelines.append(pipeline)
        return len(self.datasets) - 1

    def _place(self, place: Place) -> int:
        if place.parent is None:
            if place.pipeline is not self._root.pipeline:
                raise cannot_save("that holds datasets from another one", "Put flat_map before cache.")
            return 0
        if id(place) not in self._seen:
            which = self.value(place.pipeline) if place.index is None else place.index
            self.places.append([self._place(place.parent), which])
            self._seen[id(place)] = place, len(self.places) - 1
        return self._seen[id(place)][1]


def encoded(root: Place, stream: Stream | None, position: int, types: str) -> np.ndarray:
    encoder = _Encoder(root)
    # Saving a stream stops its threads, so what streams share comes after them.
    state = {"version": VERSION, "types": types, "position": position, "stream": encoder.value(stream)}
    state["memory"] = encoder.value(root.memory)
    for entry, pipeline in zip(encoder.datasets, encoder.pipelines):  # both may grow meanwhile
        entry["stages"] = _names(pipeline)
        entry["shared"] = [encoder.value(x.shared.save()) for x in pipeline.stages() if x.shared]
    header = json.dumps(
        {**state, "places": encoder.places, "datasets": encoder.datasets}, separators=(",", ":")
    )
    return text.from_items([header.encode(), *encoder.strings], [len(encoder.strings) + 1])


class _Decoder:
    def __init__(self, state: dict[str, Any], strings: list[bytes], pipeline: Pipeline) -> None:
        self._state, self._strings = state, strings
        self._pipelines = {0: self._checked(0, pipeline)}
        self.root = Place(pipeline, self.value(state["memory"]), None, None)
        self._places = {0: self.root}

    def value(self, code: Any) -> Any:
        match code:
            case list():
                return [self.value(item) for item in code]
            case {"array": [name, shape, first]}:
                if name == "string":
                    return text.from_items(self._strings[first : first + math.prod(shape)], shape)
                return np.frombuffer(self._strings[first], dtypes.as_dtype(name)._numpy).reshape(shape)
            case {"dict": pairs}:
                return {key: self.value(item) for key, item in pairs}
            case {"dataset": number}:
                return self._dataset(number)
            case {"stream": [place, state]}:
                stream = self._place(place).stream()
                stream.restore(self.value(state))
                return stream
            case {"error": [name, message]}:
                known = {kind.__name__: kind for kind in _errors.OpError.__subclasses__()}
                return known.get(name, _errors.UnknownError)(None, None, message)
            case dict():
                raise ValueError(f"unknown entry {list(code)}")
        return code

    def _checked(self, number: int, pipeline: Pipeline) -> Pipeline:
        if (saved := self._state["datasets"][number]["stages"]) != _names(pipeline):
            raise _misfit(f"the stages {saved[::-1]}", _names(pipeline)[::-1])
        return pipeline

    def _dataset(self, number: int) -> Pipeline:
        if number not in self._pipelines:
            entry = self._state["datasets"][number]
            if "elements" in entry:
                pipeline = Listed(self.value(entry["elements"]))
            else:
                place, clue, part = entry["origin"]
                pipeline = self._place(place).stream().remake(self.value(clue))[part]
            self._pipelines[number] = self._checked(number, pipeline)
        return self._pipelines[number]

    def _place(self, number: int) -> Place:
        if number not in self._places:
            above, which = self._state["places"][number]
            parent = self._place(above)
            is_source = isinstance(which, int)
            self._places[number] = parent.source(which) if is_source else parent.inner(self.value(which))
        return self._places[number]

    def shared(self) -> list[tuple[Shared, Any]]:
        pairs: list[tuple[Shared, Any]] = []
        for number, entry in enumerate(self._state["datasets"]):
            owners = [stage.shared for stage in self._dataset(number).stages() if stage.shared]
            pairs += zip(owners, self.value(entry["shared"]), strict=True)
        return pairs


def decoded(strings: np.ndarray, pipeline: Pipeline, types: str) -> tuple[Place, Stream | None, int]:
    """The root, the stream and the position. What the dataset shares is restored last, once all else fits."""
    try:
        state = json.loads(strings[0])
        if state["version"] != VERSION:
            message = f"This iterator was saved in format {state['version']}. Upgrade tf2jax_ctrl to read it."
            raise _errors.UnimplementedError(None, None, message)
        if state["types"] != types:
            raise _misfit(f"elements of {state['types']}", types)
        decoder = _Decoder(state, strings.tolist(), pipeline)
        stream, position, shared = decoder.value(state["stream"]), state["position"], decoder.shared()
    except (ValueError, LookupError, TypeError) as error:
        message = f"Cannot restore the iterator: its state is damaged, or is not an iterator's ({error!r})."
        raise _errors.DataLossError(None, None, message) from error
    for owner, saved in shared:
        owner.restore(saved)
    return decoder.root, stream, position
