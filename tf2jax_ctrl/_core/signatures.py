"""The parameters of a user's function, read without evaluating its annotations."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    # From here on annotations are lazy, so they may name what is undefined.
    _OPTIONS["annotation_format"] = annotationlib.Format.FORWARDREF


def signature_of(fn: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    return inspect.signature(fn, follow_wrapped=follow_wrapped, **_OPTIONS)
