"""The ops that parse Examples. Each call is one host node. Names of examples are hints with no effect."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from tf2jax_ctrl._base._wire.protos import protobuf
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.io.examples.features import RaggedFeature
from tf2jax_ctrl._library.io.examples.messages import EXAMPLES
from tf2jax_ctrl._library.io.examples.readers import Reader, Source, reader
from tf2jax_ctrl._ops.array.shapes import ensure_shape
from tf2jax_ctrl._ops.strings.common import bad_value, each, items, strings

Features = Mapping[str, Any]
Parsed = dict[str, Any]


def _sources(records: np.ndarray, message: str) -> tuple[Source, Source]:
    """The plain features and the sequences."""
    try:
        found = [*map(EXAMPLES[message].FromString, items(records))]
    except (protobuf("message").DecodeError, UnicodeDecodeError) as error:
        raise bad_value(f"Could not parse a record as a tf.train.{message}: {error}") from None
    if message == "Example":
        plain, lists = [record.features.feature for record in found], []
    else:
        plain, lists = [r.context.feature for r in found], [r.feature_lists.feature_list for r in found]
    return Source(plain, records.ndim > 0, False), Source(lists, records.ndim > 0, True)


def _check_rank(op: str, rank: int) -> None:
    if rank > 1:
        raise invalid_argument(f"{op} takes one record or a vector of them, not a tensor of rank {rank}.")


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Parser:
    """What the host node calls. It takes the records, and then the inputs of each reader."""

    op: str
    message: str
    groups: tuple[Features | None, ...]
    readers: dict[tuple[int, str], Reader]  # by the number of a group, and a key

    def __call__(self, records: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        _check_rank(self.op, records.ndim)
        sources, given, found = _sources(records, self.message), iter(inputs), []
        for (group, _), one in self.readers.items():
            found += one.read(sources[group], *itertools.islice(given, len(one.inputs)))
        return found


def _parse(op: str, serialized: TensorLike, message: str, *groups: Features | None) -> list[Parsed]:
    """`groups` are the plain features, and then for a SequenceExample its sequences."""
    if not any(groups):
        raise ValueError(f"{op} needs at least one feature to parse.")
    records = strings(op, serialized)
    _check_rank(op, records.shape.rank or 0)
    batch = (None,) if records.shape.rank is None else tuple(records.shape)
    readers = {
        (group, key): reader(key, features[key], batch, bool(group))
        for group, features in enumerate(groups)
        if features
        for key in sorted(features)
    }

    inputs = [tensor for one in readers.values() for tensor in one.inputs]
    specs: list[TensorSpec] = [spec for one in readers.values() for spec in one.specs]
    if records.shape.rank is None:
        if any(isinstance(x, RaggedFeature) for features in groups if features for x in features.values()):
            raise ValueError(
                f"{op} must know its input's rank for a RaggedFeature. Use tf.ensure_shape first."
            )
        specs = [spec for one in readers.values() for spec in one.specs_for_any_rank()]
    tensors = iter(on_host(op, Parser(op, message, groups, readers), [records, *inputs], specs))
    results: list[Parsed] = [{} for _ in groups]
    for (group, key), one in readers.items():
        results[group][key] = one.build(*itertools.islice(tensors, len(one.specs)))
    return results


def _one(op: str, serialized: TensorLike) -> Tensor:
    if serialized is None:
        raise ValueError(f"{op} needs a serialized record, not None.")
    record = strings(op, serialized)
    if record.shape.rank:
        raise ValueError(
            f"{op} takes one record, not the shape {record.shape}. Use {op.replace('single_', '')}."
        )
    return record if record.shape.rank == 0 else ensure_shape(record, [])


def parse_example(
    serialized: TensorLike, features: Features, example_names: TensorLike = None, name: str | None = None
) -> Parsed:
    """A tensor for each feature of a vector of serialized Examples, or of one."""
    return _parse("parse_example", serialized, "Example", features)[0]


def parse_single_example(
    serialized: TensorLike, features: Features, example_names: TensorLike = None, name: str | None = None
) -> Parsed:
    """A tensor for each feature of one serialized Example."""
    return parse_example(_one("parse_single_example", serialized), features)


def parse_sequence_example(
    serialized: TensorLike,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_names: TensorLike = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed, Parsed]:
    """The context of serialized SequenceExamples, their sequences, and the lengths of the dense ones."""
    groups = context_features, sequence_features
    context, sequences = _parse("parse_sequence_example", serialized, "SequenceExample", *groups)
    lengths = {}
    for key, value in sequences.items():
        if isinstance(value, tuple):
            sequences[key], lengths[key] = value
    return context, sequences, lengths


def parse_single_sequence_example(
    serialized: TensorLike,
    context_features: Features | None = None,
    sequence_features: Features | None = None,
    example_name: TensorLike = None,
    name: str | None = None,
) -> tuple[Parsed, Parsed]:
    """The context and the sequences of one serialized SequenceExample."""
    record = _one("parse_single_sequence_example", serialized)
    return parse_sequence_example(record, context_features, sequence_features)[:2]


def _from_json(item: bytes) -> bytes:
    try:
        return protobuf("json_format").Parse(item, EXAMPLES["Example"]()).SerializeToString()
    except (protobuf("json_format").ParseError, UnicodeDecodeError) as error:
        raise bad_value(f"decode_json_example: a string is not an Example in JSON: {error}") from None


def decode_json_example(json_examples: TensorLike, name: str | None = None) -> Tensor:
    """Each Example in JSON as a serialized one."""
    return each("decode_json_example", _from_json, json_examples)
