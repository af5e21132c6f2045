"""The text of a function after AutoGraph has rewritten it."""

import ast
import types
from typing import Any

from tf2jax_ctrl._program.autograph import source


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The code, with control flow as calls. Its wording is not TensorFlow's. The options are hints."""
    from tf2jax_ctrl._program.autograph.lowering import lower  # malt is slow to import

    fn = getattr(entity, "__func__", entity)
    if not isinstance(fn, types.FunctionType):
        raise ValueError(
            f"to_code takes a function, not {entity!r}. For a tf.function, pass .python_function."
        )
    return ast.unparse(ast.fix_missing_locations(lower(fn, source.tree_of(fn)))) + "\n"
