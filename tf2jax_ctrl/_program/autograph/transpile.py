"""Makes the converted code of a function, under the user's own file name."""

import __future__

import ast
import types
from typing import Any

from tf2jax_ctrl._program.autograph import source

_CONTROL_FLOW = (ast.If, ast.While, ast.For, ast.Match, ast.IfExp, ast.BoolOp, ast.Not)
_READ_THE_FRAME = ("locals", "vars", "eval")


def transpile(fn: types.FunctionType) -> types.CodeType:
    """Code with the parameters and free variables of `fn`, and the free variable `ag__` for the operators."""
    code, tree = fn.__code__, source.tree_of(fn)
    definition: Any
    if any(map(_needs_malt, ast.walk(tree))):
        from tf2jax_ctrl._program.autograph.lowering import lower  # malt is slow to import, and to run

        definition = lower(fn, tree)
    else:
        definition = _with_callees_converted(tree)
    if isinstance(definition, ast.FunctionDef):
        # Under its own name it would hide the global that a recursive call means.
        definition.name, definition.decorator_list = "converted__", []
    factory: Any = ast.parse(f"def factory({', '.join(['ag__', *code.co_freevars])}): pass")
    factory.body[0].body = [definition]
    flags = code.co_flags & __future__.annotations.compiler_flag
    compiled = _last_function(_last_function(compile(factory, code.co_filename, "exec", flags, True)))
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)


def _needs_malt(node: ast.AST) -> bool:
    chained = isinstance(node, ast.Compare) and len(node.ops) > 1
    return (
        isinstance(node, _CONTROL_FLOW)
        or chained
        or isinstance(node, ast.Name)
        and node.id in _READ_THE_FRAME
    )


def _with_callees_converted(tree: Any) -> ast.stmt:
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        operator = ast.Attribute(ast.Name("ag__", ast.Load()), "callee", ast.Load())
        call.func = ast.Call(operator, [call.func], [])
    definition = ast.copy_location(ast.Expr(tree), tree) if isinstance(tree, ast.Lambda) else tree
    return ast.fix_missing_locations(definition)


def _last_function(code: types.CodeType) -> types.CodeType:
    return [const for const in code.co_consts if isinstance(const, types.CodeType)][-1]
