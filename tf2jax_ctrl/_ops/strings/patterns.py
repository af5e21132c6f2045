"""Regular expressions, by RE2: its syntax is TensorFlow's, and it takes linear time on any input."""

import functools
import re
from typing import Any

import numpy as np

from tf2jax_ctrl._base import _extras
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.tensor import Tensor, TensorLike
from tf2jax_ctrl._ops.strings.common import (
    bad_value,
    computed,
    elementwise_op,
    items,
    one_string,
    shaped,
    strings,
)

_REWRITE_PART = re.compile(rb"([^\\]+)|\\(\\)|\\([0-9])|\\")
# Plain text, or one class of plain and escaped ASCII characters: Python's own, far quicker, engine agrees.
_SIMPLE = re.compile(rb"[\w <>/,;:!'\"=-]+|\[(?!\^)(?:[ -Z^-~]|\\[ -/:-@\[-`{-~])+\]\+?")
_CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|.?", re.DOTALL
)


@functools.lru_cache(maxsize=512)
def compiled(pattern: bytes) -> Any:
    re2 = _extras.require("re2", "io", "A regular expression in tf.strings")
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise bad_value(f"{pattern!r} is not a pattern in RE2's syntax: {error}") from None


@elementwise_op("RegexFullMatch")
def regex_full_match(input: TensorLike, pattern: TensorLike, name: str | None = None) -> Tensor:
    """Whether the whole of each string matches."""
    op = "regex_full_match"

    def matches(x: np.ndarray, pattern: np.ndarray) -> np.ndarray:
        match = compiled(pattern.item()).fullmatch
        return shaped([match(item) is not None for item in items(x)], x.shape, dtypes.bool)

    x = strings(op, input)
    return computed(op, matches, x, one_string(op, "pattern", pattern), shape=x.shape, dtype=dtypes.bool)


def _rewrite_parts(rewrite: bytes) -> list[bytes | int]:
    """Text and the numbers of groups. As in RE2, an escape that means nothing ends it."""
    parts: list[bytes | int] = []
    for text, backslash, group in _REWRITE_PART.findall(rewrite):
        if not (text or backslash or group):
            break
        parts.append(int(group) if group else text or backslash)
    return parts


def _replaced(item: bytes, regex: Any, parts: list[bytes | int], everywhere: bool) -> bytes:
    """RE2's own replacement, which its Python module lacks: no empty match directly follows a match."""
    pieces, at, last_end = [], 0, -1
    while at <= len(item) and (match := regex.search(item, at)):
        start, end = match.span()
        if end == last_end:
            skipped = _CHARACTER.findall(item[at : at + 4])[0]
            pieces.append(skipped)
            at += len(skipped) or 1
            continue
        pieces.append(item[at:start])
        pieces += [part if isinstance(part, bytes) else match.group(part) or b"" for part in parts]
        at = last_end = end
        if not everywhere:
            break
    return b"".join(pieces) + item[at:]


@functools.lru_cache(maxsize=512)
def _in_python(pattern: bytes) -> re.Pattern[bytes] | None:
    if not _SIMPLE.fullmatch(pattern):
        return None
    if not pattern.startswith(b"["):
        return re.compile(pattern)
    members = bytes(byte for byte in range(128) if compiled(pattern).fullmatch(bytes([byte])))
    return re.compile(b"[%s]%s" % (re.escape(members), b"+" * pattern.endswith(b"+")))


@elementwise_op("RegexReplace")
def regex_replace(
    input: TensorLike,
    pattern: TensorLike,
    rewrite: TensorLike,
    replace_global: bool = True,
    name: str | None = None,
) -> Tensor:
    r"""Replaces each match, or only the first. In `rewrite`, `\1` to `\9` are groups and `\0` is all."""
    op = "regex_replace"

    def replace(x: np.ndarray, pattern: np.ndarray, rewrite: np.ndarray) -> np.ndarray:
        regex, parts = compiled(pattern.item()), _rewrite_parts(rewrite.item())
        if any(isinstance(part, int) and part > regex.groups for part in parts):
            return x  # as in TensorFlow
        if b"\\" not in rewrite.item() and (simple := _in_python(pattern.item())):
            return shaped(
                [simple.sub(rewrite.item(), item, not replace_global) for item in items(x)], x.shape
            )
        return shaped([_replaced(item, regex, parts, replace_global) for item in items(x)], x.shape)

    x, options = strings(op, input), (one_string(op, "pattern", pattern), one_string(op, "rewrite", rewrite))
    return computed(op, replace, x, *options, shape=x.shape)
