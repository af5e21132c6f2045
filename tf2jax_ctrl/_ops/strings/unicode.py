"""Strings to code points and back, by Python's codecs."""

import codecs
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import invalid_argument
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.registry import FROM_PARTS, operation
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.ragged.tensor import RaggedTensor
from tf2jax_ctrl._ops.strings.common import (
    bad_value,
    computed,
    each,
    elementwise_op,
    items,
    shaped,
)
from tf2jax_ctrl._ops.strings.encodings import encoding_of
from tf2jax_ctrl._ops.strings.splitting import Rows, known_rank, listed, rows_of, rows_on_host

_OUTPUT_ENCODINGS = ("UTF-8", "UTF-16-BE", "UTF-32-BE")
_SURROGATES = range(0xD800, 0xE000)
# No valid text decodes to a surrogate, so one can mark a bad sequence, and say how many bytes it has.
_MARK = "tf2jax_ctrl.mark"
_BAD, _BAD_OR_CONTROL = re.compile("[\ud800-\udfff]"), re.compile("[\ud800-\udfff\0-\x1f]")


def _marker(single_bytes: Mapping[int, str]) -> Callable[[Any], tuple[str, int]]:
    def handle(error: Any) -> tuple[str, int]:
        if (character := single_bytes.get(error.object[error.start])) is not None:
            return character, error.start + 1
        return chr(_SURROGATES[error.end - error.start]), error.end

    return handle


codecs.register_error(_MARK, _marker({}))


def _is_character(code: int) -> bool:
    return 0 <= code <= 0x10FFFF and code not in _SURROGATES


def _replacement(op: str, errors: str, replacement_char: int) -> str:
    if errors not in ("strict", "replace", "ignore"):
        raise invalid_argument(f'{op}: errors must be "strict", "replace" or "ignore", not {errors!r}.')
    if not _is_character(replacement_char):
        raise invalid_argument(f"{op}: replacement_char must be a code point, not {replacement_char}.")
    return "" if errors == "ignore" else chr(replacement_char)


def _output_encoding(op: str, name: str) -> str:
    if name not in _OUTPUT_ENCODINGS:
        raise invalid_argument(f"{op} can write {', '.join(_OUTPUT_ENCODINGS)}, not {name!r}.")
    return name


class _Decoder:
    def __init__(
        self, op: str, encoding: str, errors: str, replacement_char: int, controls: bool = False
    ) -> None:
        try:
            self._codec, self._single_bytes, changes = encoding_of(encoding)
        except LookupError:
            raise bad_value(f'{op}: {encoding!r} is not an encoding. Pass one such as "UTF-8".') from None
        if self._single_bytes:
            codecs.register_error(f"{_MARK}.{self._codec}", _marker(self._single_bytes))
        self._changes = {code: new or chr(_SURROGATES[1]) for code, new in changes.items()}
        self._op, self._strict, self._faults = op, errors == "strict", _BAD_OR_CONTROL if controls else _BAD
        self._replacement = _replacement(op, errors, replacement_char)

    def _marked(self, item: bytes) -> tuple[str, str, int]:
        """The text with its faults marked, its codec, and the length of the mark of byte order before it."""
        codec, skipped = self._codec, 0
        if codec in ("utf-16", "utf-32"):
            codec += "-le" if item.startswith("\ufeff".encode(f"{codec}-le")) else "-be"
            skipped = len(item) - len(item.removeprefix("\ufeff".encode(codec)))
        marked = item[skipped:].decode(codec, f"{_MARK}.{codec}" if self._single_bytes else _MARK)
        marked = marked.translate(self._changes) if self._changes else marked
        if self._strict and _BAD.search(marked):
            raise bad_value(
                f'{self._op}: {item[:80]!r} is not valid {codec}. Pass errors="replace" to go on.'
            )
        return marked, codec, skipped

    def _mended(self, marked: str) -> str:
        return self._faults.sub(lambda _: self._replacement, marked)

    def text(self, item: bytes) -> str:
        return self._mended(self._marked(item)[0])

    def starts(self, item: bytes) -> list[int]:
        """The offset of each character of `text(item)`."""
        marked, codec, skipped = self._marked(item)
        originals = {ord(new): code for code, new in self._changes.items() if ord(new) not in _SURROGATES}
        # A character that the codec cannot write came from one byte, and "replace" writes it as one.
        sizes = [
            ord(c) - _SURROGATES[0] if ord(c) in _SURROGATES else len(c.encode(codec, "replace"))
            for c in marked.translate(originals)
        ]
        starts = [0, *(skipped + end for end in itertools.accumulate(sizes))]
        return [start for start, c in zip(starts, marked) if self._replacement or not self._faults.match(c)]


@operation("strings.unicode_decode", shape=FROM_PARTS, tf="UnicodeDecodeWithOffsets")
def _characters(
    x: Tensor, op: str, decoding: Sequence[Any], as_text: str | None, offsets: bool
) -> list[Tensor]:
    """Each character as its code point, or as a string in the encoding `as_text`."""
    decoder = _Decoder(op, *decoding)

    def rows(texts: list[bytes]) -> Sequence[Rows]:
        found = map(decoder.text, texts)
        characters: Rows = [
            [c.encode(as_text) for c in text] if as_text else [*map(ord, text)] for text in found
        ]
        return [characters, [*map(decoder.starts, texts)]] if offsets else [characters]

    return rows_on_host(op, rows, x, [dtypes.string if as_text else dtypes.int32, *[dtypes.int64] * offsets])


def unicode_decode(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Any:
    """Each string's code points. `errors` says whether bad bytes are replaced, ignored or an error."""
    op = "unicode_decode"
    decoding = input_encoding, errors, replacement_char, replace_control_characters
    return listed(_characters, input, op, decoding, None, False)[0]


def unicode_decode_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> tuple[Any, ...]:
    """The code points, and the byte at which each starts."""
    op = "unicode_decode_with_offsets"
    decoding = input_encoding, errors, replacement_char, replace_control_characters
    return tuple(listed(_characters, input, op, decoding, None, True))


def unicode_split(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """Each character as a string."""
    op = "unicode_split"
    decoding = input_encoding, errors, replacement_char
    return listed(_characters, input, op, decoding, _output_encoding(op, input_encoding), False)[0]


def unicode_split_with_offsets(
    input: TensorLike,
    input_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> tuple[Any, ...]:
    """The characters, and the byte at which each starts."""
    op = "unicode_split_with_offsets"
    decoding = input_encoding, errors, replacement_char
    return tuple(listed(_characters, input, op, decoding, _output_encoding(op, input_encoding), True))


@elementwise_op("UnicodeTranscode")
def unicode_transcode(
    input: TensorLike,
    input_encoding: str,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    replace_control_characters: bool = False,
    name: str | None = None,
) -> Tensor:
    """Each string in another encoding."""
    op = "unicode_transcode"
    decoder = _Decoder(op, input_encoding, errors, replacement_char, replace_control_characters)
    encoding = _output_encoding(op, output_encoding)
    return each(op, lambda item: decoder.text(item).encode(encoding), input)


@operation("strings.unicode_encode", shape=FROM_PARTS, tf="UnicodeEncode")
def _encode(x: Tensor, splits: Tensor | None, encoding: str, errors: str, replacement_char: int) -> Tensor:
    """The rows are those of `splits`, or without them those along the last axis."""
    op = "unicode_encode"
    encoding, replacement = _output_encoding(op, encoding), _replacement(op, errors, replacement_char)

    def encoded(codes: Sequence[int]) -> bytes:
        if errors == "strict" and not all(map(_is_character, codes)):
            raise bad_value(f'{op}: a number is not a code point. Pass errors="replace" to go on.')
        return "".join(chr(code) if _is_character(code) else replacement for code in codes).encode(encoding)

    def ragged(values: np.ndarray, splits: np.ndarray) -> np.ndarray:
        return shaped([*map(encoded, rows_of(items(values), splits))], (len(splits) - 1,))

    def dense(array: np.ndarray) -> np.ndarray:
        return shaped([encoded(array[i].tolist()) for i in np.ndindex(array.shape[:-1])], array.shape[:-1])

    if splits is None:
        return computed(op, dense, x, shape=x.shape[:-1])
    return computed(op, ragged, x, splits, shape=[splits.shape[0] and splits.shape[0] - 1])


def unicode_encode(
    input: TensorLike,
    output_encoding: str,
    errors: str = "replace",
    replacement_char: int = 0xFFFD,
    name: str | None = None,
) -> Any:
    """A string of the code points along the last axis."""
    op = "unicode_encode"
    x = input if isinstance(input, RaggedTensor) else convert_to_tensor(input, dtype_hint=dtypes.int32)
    if x.dtype is not dtypes.int32 or not known_rank(op, x):
        raise ValueError(
            f"{op} needs int32 code points along an axis, not {x.dtype.name} of shape {x.shape}."
        )
    if not isinstance(x, RaggedTensor):
        return _encode(x, None, output_encoding, errors, replacement_char)
    if known_rank(op, x) > 2:
        return x.with_values(unicode_encode(x.values, output_encoding, errors, replacement_char))
    return _encode(x.values, x.row_splits, output_encoding, errors, replacement_char)
