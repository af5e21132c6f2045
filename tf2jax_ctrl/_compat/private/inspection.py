"""`tf_inspect`: the standard `inspect`, which sees through decorators."""

import functools
import inspect
from typing import Any


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """The parameters of the function under any decorators. It has no annotations, as TensorFlow's ops lack them."""
    target = obj if isinstance(obj, type | functools.partial) else inspect.unwrap(obj)
    return inspect.getfullargspec(target)._replace(annotations={})
