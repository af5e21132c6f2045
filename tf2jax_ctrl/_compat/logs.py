"""TensorFlow's logger, which is the standard library's logger of that name."""

import collections
import logging
import sys
from typing import Any


def get_logger() -> logging.Logger:
    """The logger "tensorflow". This package itself writes only what `tf.print` is told to write there."""
    return logging.getLogger("tensorflow")


_counts: collections.Counter[tuple[str, int]] = collections.Counter()


def _earlier_calls() -> int:
    """How often the line that called our caller has done so before."""
    frame = sys._getframe(2)
    _counts[site := (frame.f_code.co_filename, frame.f_lineno)] += 1
    return _counts[site] - 1


def log_if(level: int, msg: str, condition: Any, *args: Any) -> None:
    if condition:
        get_logger().log(level, msg, *args)


def log_every_n(level: int, msg: str, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() % n == 0, *args)


def log_first_n(level: int, msg: str, n: int, *args: Any) -> None:
    log_if(level, msg, _earlier_calls() < n, *args)


def flush() -> None:
    for handler in get_logger().handlers:
        handler.flush()
