"""The decoders of connectionist temporal classification, which run on the host."""

import dataclasses
import heapq
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._ops.math._common import FULL_FLOAT, operand
from tf2jax_ctrl._ops.shape_rules import ranked, same_size
from tf2jax_ctrl._ops.sizes import INT64
from tf2jax_ctrl._ops.sparse.tensor import SparseTensor

Path = tuple[list[int], float]  # labels, and their score
Decoded = tuple[list[SparseTensor], Tensor]


def _decode(
    op: str, search: Callable[[np.ndarray], list[Path]], count: int, inputs: Any, lengths: Any
) -> Decoded:
    """Runs `search` on the frames of each example, for `count` paths."""
    logits = operand(op, inputs, FULL_FLOAT)

    def decode(logits: np.ndarray, lengths: np.ndarray) -> list[Any]:
        if logits.ndim != 3 or lengths.shape != logits.shape[1:2] or not logits.shape[0] * logits.shape[2]:
            raise invalid_argument(
                f"{op} needs inputs [time, batch, classes] and lengths [batch], not {logits.shape} and "
                f"{lengths.shape}."
            )
        if (lengths > len(logits)).any():
            raise invalid_argument(f"{op}: no sequence_length may pass the {len(logits)} frames.")
        found = [search(logits[: max(length, 0), example]) for example, length in enumerate(lengths)]
        parts: list[Any] = []
        for rank in range(count):
            rows = [paths[rank][0] for paths in found]
            indices = np.array([(i, j) for i, row in enumerate(rows) for j in range(len(row))], int)
            values, shape = np.array([*itertools.chain(*rows)], int), [len(rows), max([0, *map(len, rows)])]
            parts += [indices.reshape(-1, 2), values, shape]
        return [*parts, np.array([[score for _, score in paths] for paths in found]).reshape(-1, count)]

    specs = [TensorSpec(shape, INT64) for shape in ([None, 2], [None], [2])] * count
    lengths = convert_to_tensor(lengths)
    batch = same_size(op, ranked(op, logits.shape, 3)[1], ranked(op, lengths.shape, 1)[0])
    specs.append(TensorSpec([batch, count], logits.dtype))
    *parts, scores = on_host(op, decode, [logits, lengths], specs)
    return [SparseTensor(*parts[3 * rank : 3 * rank + 3]) for rank in range(count)], scores


@operation("nn.ctc_greedy_decoder", shape=FROM_PARTS, tf="CTCGreedyDecoder")
def ctc_greedy_decoder(
    inputs: TensorLike,
    sequence_length: TensorLike,
    merge_repeated: bool = True,
    blank_index: int | None = None,
) -> Decoded:
    """The likeliest class of each frame, without blanks, and minus the sum of their logits."""

    def search(frames: np.ndarray) -> list[Path]:
        classes, blank = frames.shape[1], -1 if blank_index is None else blank_index
        if not -classes <= blank < classes:
            raise invalid_argument(
                f"ctc_greedy_decoder: blank_index {blank} is not one of {classes} classes."
            )
        best = frames.argmax(1).tolist()
        labels = [label for label, _ in itertools.groupby(best)] if merge_repeated else best
        return [([label for label in labels if label != blank % classes], -frames.max(1).sum())]

    return _decode("ctc_greedy_decoder", search, 1, inputs, sequence_length)


@dataclasses.dataclass
class _Prefix:
    """The log-probabilities of the alignments that spell some labels, by how they end."""

    in_blank: float
    in_label: float

    @property
    def total(self) -> float:
        return float(np.logaddexp(self.in_blank, self.in_label))


Beam = dict[tuple[int, ...], _Prefix]


def _advance(beam: Beam, frame: np.ndarray, width: int) -> Beam:
    """One frame of the search. As in TensorFlow, the best prefixes grow first, and each newcomer pushes the
    worst one out at once, which may then lose its own turn to grow.
    """
    kept: Beam = {}
    for labels, old in beam.items():
        in_label = old.in_label
        if labels and (parent := beam.get(labels[:-1])):
            in_label = np.logaddexp(
                in_label, parent.in_blank if labels[-2:-1] == labels[-1:] else parent.total
            )
        kept[labels] = _Prefix(old.total + frame[-1], in_label + frame[labels[-1]] if labels else -np.inf)
    heap = sorted((prefix.total, labels) for labels, prefix in kept.items())
    children: dict[tuple[int, ...], set[int]] = {}
    for labels in filter(None, beam):
        children.setdefault(labels[:-1], set()).add(labels[-1])
    dropped = set()

    def bar() -> float:
        return heap[0][0] if len(heap) >= width else -np.inf

    for labels, old in sorted(beam.items(), key=lambda item: -item[1].total):
        if labels in dropped or old.total <= bar():
            continue
        scores = frame[:-1] + old.total
        if labels:
            scores[labels[-1]] = frame[labels[-1]] + old.in_blank
        for label in sorted({*np.flatnonzero(scores > bar()).tolist(), *children.get(labels, ())}):
            longer = (*labels, label)
            if longer in kept:
                continue
            if scores[label] <= bar():
                dropped.add(longer)
                continue
            if len(heap) >= width:
                del kept[heapq.heappop(heap)[1]]
            kept[longer] = _Prefix(-np.inf, scores[label])
            heapq.heappush(heap, (scores[label], longer))
    return kept


@operation("nn.beam_search", shape=FROM_PARTS, tf="CTCBeamSearchDecoder")
def beam_search(
    inputs: TensorLike,
    sequence_length: TensorLike,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> Decoded:
    """`ctc_beam_search_decoder`, which here may also merge the repeated labels of each result."""
    op = "ctc_beam_search_decoder"
    if not 1 <= top_paths <= beam_width:
        raise invalid_argument(f"{op} needs 1 <= top_paths <= beam_width, not {top_paths} and {beam_width}.")

    def search(frames: np.ndarray) -> list[Path]:
        beam: Beam = {(): _Prefix(0.0, -np.inf)}
        for frame in frames.astype(float):
            beam = _advance(beam, frame - np.logaddexp.reduce(frame), beam_width)
        if len(beam) < top_paths:
            raise invalid_argument(f"{op}: a sequence has only {len(beam)} paths. Lower top_paths.")
        best = sorted(beam, key=lambda labels: -beam[labels].total)[:top_paths]
        return [
            (
                [label for label, _ in itertools.groupby(labels)] if merge_repeated else [*labels],
                beam[labels].total,
            )
            for labels in best
        ]

    return _decode(op, search, top_paths, inputs, sequence_length)


def ctc_beam_search_decoder(
    inputs: TensorLike, sequence_length: TensorLike, beam_width: int = 100, top_paths: int = 1
) -> Decoded:
    """The likeliest label sequences, and their log-probabilities. The last class is the blank."""
    return beam_search(inputs, sequence_length, beam_width, top_paths, merge_repeated=False)
