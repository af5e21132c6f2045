"""The functions that the `tf` namespace exports, and their parameters."""

import enum
import functools
import inspect
from pathlib import Path

SIGNATURES = Path(__file__).parent / "answers" / "signatures.tsv"


def is_ours(value):
    """Keras joins the namespace once it is used."""
    return inspect.ismodule(value) and value.__name__.startswith("tf2jax_ctrl.")


def functions():
    """Each public function by its dotted name, under the shortest path to its module."""
    from tf2jax_ctrl import tf
    from tf2jax_ctrl.tf.compat.v1 import test, train  # noqa: F401 (these load on first use)

    found, modules = {}, [("tf", tf)]
    for path, module in modules:
        for name in sorted(getattr(module, "__all__", None) or vars(module)):
            value = None if name.startswith("_") else getattr(module, name)
            if inspect.isfunction(value):
                found[f"{path}.{name}"] = value
            elif is_ours(value) and not any(value is seen for _, seen in modules):
                modules.append((f"{path}.{name}", value))
    return {name: fn for name, fn in found.items() if not name.startswith("tf.compat.v2.")}


def resolve(tf, name):
    return functools.reduce(lambda found, part: getattr(found, part, None), name.split(".")[1:], tf)


def _default(value):
    if isinstance(value, enum.Enum) or hasattr(value, "as_numpy_dtype"):
        return value.name
    return getattr(value, "__name__", None) or repr(None if type(value) is object else value).replace(" ", "")


def parameters(fn, without=()):
    """The names, kinds and defaults. That of `name` is left out, since no result depends on it."""
    words = []
    for p in inspect.signature(fn).parameters.values():
        if p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            words.append("*" if p.kind is p.VAR_POSITIONAL else "**")
        elif not (p.kind is p.KEYWORD_ONLY and p.name in without):
            default = "" if p.default is p.empty else "=" if p.name == "name" else f"={_default(p.default)}"
            words.append("*" * (p.kind is p.KEYWORD_ONLY) + p.name + default.removesuffix("None"))
    return " ".join(words)
