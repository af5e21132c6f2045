"""Whether a type annotation describes arrays, judged without importing any array library."""

import ast
import builtins
import collections.abc
import sys
import typing
from collections.abc import Collection, Mapping
from typing import Any

_LIBRARIES = ("jax", "jaxlib", "numpy", "tf2jax_ctrl")
_ARRAY_CLASSES = ("Array", "ndarray", "Tensor", "Variable", "TensorArray", "_SupportsArray")
# For names that exist only under `if TYPE_CHECKING:`.
_ARRAY_NAMES = (*_ARRAY_CLASSES, "NDArray", "ArrayLike", "TensorLike")
# Their arguments do not describe what the value holds.
_OPAQUE = (collections.abc.Callable, type, typing.Literal)
_OPAQUE_NAMES = ("Callable", "Type", "Literal")


class Reader:
    """Reads annotations, quoted or not, among the names in `scope`. `containers` hold arrays."""

    def __init__(self, scope: Mapping[str, Any], containers: Collection[type]) -> None:
        self._scope, self._containers = scope, containers
        self._seen: list[Any] = []

    def holds_arrays(self, hint: Any) -> bool:
        """Whether `hint` is an array type, or a container, union or alias with one inside."""
        if any(hint is earlier for earlier in self._seen):  # an alias may refer to itself
            return False
        self._seen.append(hint)
        if isinstance(hint, str | typing.ForwardRef):
            return self._text(hint if isinstance(hint, str) else hint.__forward_arg__)
        if (origin := typing.get_origin(hint)) is not None:
            inner = (
                typing.get_args(hint)[:1] if origin is typing.Annotated else (origin, *typing.get_args(hint))
            )
            return origin not in _OPAQUE and any(map(self.holds_arrays, inner))
        # What a `type` statement, a NewType, a TypeVar and a jaxtyping annotation stand for.
        for link in ("__value__", "__supertype__", "__bound__", "array_type"):
            if hasattr(hint, link):
                return self.holds_arrays(getattr(hint, link))
        return isinstance(hint, type) and self._class(hint)

    def _class(self, cls: type) -> bool:
        for base in cls.__mro__:
            name, library = base.__name__.rpartition(".")[2], base.__module__.partition(".")[0]
            if name in _ARRAY_CLASSES and library in _LIBRARIES:
                return True
        if cls in self._containers:
            return True
        if issubclass(cls, tuple | dict) and (members := getattr(cls, "__annotations__", None)):
            return any(map(self.holds_arrays, members.values()))
        tree_util = getattr(sys.modules.get("jax"), "tree_util", None)
        standard = cls.__module__ in sys.stdlib_module_names
        return bool(tree_util and not standard and tree_util.is_tree_node(cls))

    def _text(self, text: str) -> bool:
        try:
            return self._node(ast.parse(text.strip(), mode="eval").body)
        except SyntaxError:  # a shape, as in `Float[Array, "batch time"]`
            return False

    def _node(self, node: ast.expr) -> bool:
        match node:
            case ast.Constant(value=str(text)):
                return self._text(text)
            case ast.BinOp(left=left, right=right):
                return self._node(left) or self._node(right)
            case ast.Tuple(elts=items):
                return any(map(self._node, items))
            case ast.Subscript(value=head, slice=inner):
                found = self._find(head)
                if found in _OPAQUE_NAMES or (typing.get_origin(found) or found) in _OPAQUE:
                    return False
                if found in (typing.Annotated, "Annotated") and isinstance(inner, ast.Tuple):
                    inner = inner.elts[0]
                return self._node(head) or self._node(inner)
            case ast.Name() | ast.Attribute():
                found = self._find(node)
                if isinstance(found, str) and found.isidentifier():
                    return found in _ARRAY_NAMES or any(found == cls.__name__ for cls in self._containers)
                return self.holds_arrays(found)
        return False

    def _find(self, node: ast.expr) -> Any:
        """What a dotted name refers to, or else its last part."""
        first, *rest = parts = ast.unparse(node).split(".")
        try:
            found = self._scope[first] if first in self._scope else getattr(builtins, first)
            for name in rest:
                found = getattr(found, name)
        except AttributeError:
            return parts[-1]
        return found
