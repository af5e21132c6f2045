"""`tensorflow.python.util.tf_inspect`."""

from inspect import Parameter, getdoc, getmro, isclass, isfunction, ismethod, signature

from tf2jax_ctrl._compat.private.inspection import getfullargspec
from tf2jax_ctrl._compat.private.inspection import inspect as _inspect

__all__ = [
    "Parameter",
    "_inspect",
    "getdoc",
    "getfullargspec",
    "getmro",
    "isclass",
    "isfunction",
    "ismethod",
    "signature",
]
