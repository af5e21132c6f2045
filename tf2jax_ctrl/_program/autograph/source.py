"""Finds the syntax tree of a function, and prepares it for what malt cannot do."""

import ast
import copy
import functools
import linecache
import types
from collections.abc import Iterator
from typing import Any

_Definition = ast.FunctionDef | ast.Lambda


@functools.lru_cache(maxsize=32)
def _definitions(text: str) -> dict[int, list[tuple[_Definition, str]]]:
    """Each function in a file, with the name of the class around it, by its first line."""

    def walk(node: ast.AST, owner: str) -> Iterator[tuple[_Definition, str]]:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, _Definition):
                yield child, owner
            yield from walk(child, child.name if isinstance(child, ast.ClassDef) else owner)

    found: dict[int, list[tuple[_Definition, str]]] = {}
    for node, owner in walk(ast.parse(text), ""):
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        found.setdefault(first, []).append((node, owner))
    return found


def _is_source_of(node: _Definition, code: types.CodeType) -> bool:
    names = tuple(arg.arg for arg in (*node.args.posonlyargs, *node.args.args))
    if getattr(node, "name", "<lambda>") != code.co_name or len(names) != code.co_argcount:
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    # Several lambdas can share a line. This one's instructions all lie within its body.
    start, end = (node.body.lineno, node.body.col_offset), (node.body.end_lineno, node.body.end_col_offset)
    spans = [span for span in code.co_positions() if span[2] or span[3]]
    return all(start <= (first, left) and (last, right) <= end for first, last, left, right in spans)  # type: ignore[operator]


def tree_of(fn: types.FunctionType) -> _Definition:
    """A fresh tree for `fn`. Raises OSError if its source cannot be found."""
    code = fn.__code__
    text = "".join(linecache.getlines(code.co_filename, fn.__globals__))
    found = [pair for pair in _definitions(text).get(code.co_firstlineno, ()) if _is_source_of(pair[0], code)]
    if not found or (len(found) > 1 and not any(span[3] for span in code.co_positions())):
        raise OSError("its source code cannot be found")
    node, owner = found[-1]
    node = copy.deepcopy(node)
    node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    # The definition has been evaluated already. A type parameter that the body uses is a free variable.
    for arg in ast.walk(node.args):
        if isinstance(arg, ast.arg):
            arg.annotation = None
    if isinstance(node, ast.FunctionDef):
        node.returns = None
        if hasattr(node, "type_params"):
            node.type_params = []
    return _Preparer(owner, code).visit(node)


def _expression(text: str, at: ast.AST) -> Any:
    node = ast.parse(text).body[0]
    for part in ast.walk(node):
        ast.copy_location(part, at)
    return node


def _can_end(body: list[ast.stmt]) -> bool:
    """Whether control may run past the last statement."""
    match body[-1] if body else None:
        case ast.Return() | ast.Raise():
            return False
        case ast.If(body=then, orelse=otherwise):
            return _can_end(then) or _can_end(otherwise)
        case ast.With(body=inner):
            return _can_end(inner)
        case ast.Try() as node:
            return _can_end(node.body + node.orelse) or any(_can_end(h.body) for h in node.handlers)
        case ast.While(test=ast.Constant(value=True)) as node:
            return any(isinstance(part, ast.Break) for part in ast.walk(node))
    return True


class _Preparer(ast.NodeTransformer):
    def __init__(self, owner: str, code: types.CodeType) -> None:
        self._owner = owner.lstrip("_")
        self._self = code.co_varnames[0] if code.co_argcount and "__class__" in code.co_freevars else None

    def _mangled(self, name: str) -> str:
        private = self._owner and name.startswith("__") and not name.endswith("__")
        return f"_{self._owner}{name}" if private else name

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        node.attr = self._mangled(node.attr)
        return self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        node.id = self._mangled(node.id)
        return node

    def visit_arg(self, node: ast.arg) -> ast.AST:
        node.arg = self._mangled(node.arg)
        return node

    def visit_Nonlocal(self, node: ast.Nonlocal | ast.Global) -> ast.AST:
        node.names = list(map(self._mangled, node.names))
        return node

    visit_Global = visit_Nonlocal

    def visit_alias(self, node: ast.alias) -> ast.AST:
        node.asname = node.asname and self._mangled(node.asname)
        return node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        if not __debug__:
            return ast.copy_location(ast.Pass(), node)
        statement = _expression("ag__.assert_stmt(None, lambda: None)", node)
        call = statement.value
        call.args[0], call.args[1].body = node.test, ast.Tuple([node.msg] if node.msg else [], ast.Load())
        ast.copy_location(call.args[1].body, node)
        return self.generic_visit(statement)

    def visit_While(self, node: ast.While) -> ast.AST:
        # What `:=` assigns in the test is state of the loop, as it is when the body does it.
        if not node.orelse and any(isinstance(part, ast.NamedExpr) for part in ast.walk(node.test)):
            leave = _expression("if not None: pass", node)
            leave.test.operand, leave.body = node.test, [ast.copy_location(ast.Break(), node)]
            place = int("set_loop_options" in ast.unparse(node.body[0]).partition("(")[0])
            node.test = ast.copy_location(ast.Constant(True), node)
            node.body.insert(place, leave)
        return self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        node.name = self._mangled(node.name)
        outer, self._owner = (self._owner, self._self), node.name.lstrip("_")
        for item in node.body:
            arguments = item.args.args if isinstance(item, ast.FunctionDef) else []
            self._self = arguments[0].arg if arguments else None
            self.visit(item)
        self._owner, self._self = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        # A branch becomes a function of its own, in which a bare `super()` has no `self`.
        if isinstance(node.func, ast.Name) and node.func.id == "super" and not node.args and self._self:
            return _expression(f"super(__class__, {self._self})", node).value
        return self.generic_visit(node)

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> ast.AST:
        if node.name:
            node.body.insert(0, _expression(f"{node.name} = ag__.caught()", node))
            node.name = None
        return self.generic_visit(node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.name = self._mangled(node.name)
        # Spelled out, so that a result on some paths only is an error and not a made-up value.
        if _can_end(node.body) and any(isinstance(part, ast.Return) for part in ast.walk(node)):
            node.body.append(_expression("return None", node.body[-1]))
        return self.generic_visit(node)
