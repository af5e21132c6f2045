"""`tf_inspect`: the standard `inspect`, which sees through this package's decorators and no others."""

import inspect
from typing import Any


def _is_foreign(wrapper: Any) -> bool:
    home = getattr(wrapper, "__globals__", {}).get("__name__", type(wrapper).__module__)
    return not home.startswith("tf2jax_ctrl.")


def getfullargspec(obj: Any) -> inspect.FullArgSpec:
    """A function's parameters. Their annotations are left out, since TensorFlow's ops have none."""
    return inspect.getfullargspec(inspect.unwrap(obj, stop=_is_foreign))._replace(annotations={})
