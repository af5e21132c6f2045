"""Rewrites a function with malt, and compiles the result under the user's own file name and lines."""

import __future__

import ast
import types
from collections.abc import Iterator
from typing import Any

from malt.core import converter
from malt.impl import api
from malt.lang import directives
from malt.pyct import anno, naming, origin_info, parser, transformer

from tf2jax_ctrl._autograph import source

_OPTIONS = ("parallel_iterations", "swap_memory", "maximum_iterations", "shape_invariants")
_NAME = "converted__"


def transpile(fn: types.FunctionType) -> types.CodeType:
    """Code with the parameters and free variables of `fn`, and the free variable `ag__` for the operators."""
    code, tree = fn.__code__, source.tree_of(fn)
    shared = set()
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            location = origin_info.Location(code.co_filename, node.lineno, 0)
            anno.setanno(node, anno.Basic.ORIGIN, origin_info.OriginInfo(location, code.co_name, "", None))
        if isinstance(node, ast.Nonlocal | ast.Global):
            shared.update(node.names)
        if isinstance(node, ast.For | ast.While):
            _take_loop_options(node)

    names = dict.fromkeys([*fn.__globals__, *code.co_freevars])
    info = transformer.EntityInfo(_NAME, "", code.co_filename, (), names)
    options = converter.ConversionOptions(recursive=True, optional_features=None)
    context = transformer.Context(info, naming.Namer(names), converter.ProgramContext(options))
    tree = api.PyToPy().transform_ast(tree, context)

    if isinstance(tree, ast.FunctionDef):
        tree.name = _NAME
    # Malt's trees can be printed but not compiled. Printed and parsed again, they keep their statements.
    module = ast.parse(parser.unparse(tree, include_encoding_marker=False))
    found = [anno.getanno(node, anno.Basic.ORIGIN, default=None) for node in _statements(tree)]
    lines = {node: origin.loc.lineno for node, origin in zip(_statements(module), found) if origin}
    _keep_shared_names(module, shared)
    factory: Any = ast.parse(f"def factory({', '.join(['ag__', *code.co_freevars])}): pass")
    factory.body[0].body = module.body
    _relocate(factory, lines, code.co_firstlineno)
    compiled = compile(
        factory,
        code.co_filename,
        "exec",
        flags=code.co_flags & __future__.annotations.compiler_flag,
        dont_inherit=True,
    )
    return _last_function(_last_function(compiled)).replace(
        co_name=code.co_name, co_qualname=code.co_qualname
    )


def _last_function(code: types.CodeType) -> types.CodeType:
    return [const for const in code.co_consts if isinstance(const, types.CodeType)][-1]


def _take_loop_options(loop: ast.For | ast.While) -> None:
    """Moves a leading `set_loop_options(...)` to where malt looks for its own."""
    match loop.body[0]:
        case ast.Expr(
            ast.Call(ast.Name("set_loop_options") | ast.Attribute(attr="set_loop_options")) as call
        ):
            given: dict[Any, Any] = {keyword.arg: keyword.value for keyword in call.keywords}
            given.update(zip(_OPTIONS, call.args))
            if given and set(given) <= set(_OPTIONS):
                anno.setanno(loop, anno.Basic.DIRECTIVES, {directives.set_loop_options: given})
                loop.body[0] = ast.copy_location(ast.Pass(), call)


def _keep_shared_names(module: ast.AST, shared: set[str]) -> None:
    """Malt drops what a branch assigns to a nonlocal name that the function does not read again."""
    for node in ast.walk(module):
        match node:
            case ast.Call(
                ast.Attribute(ast.Name("ag__"), "if_stmt"), [*_, ast.Tuple(names), ast.Constant() as count]
            ):
                if any(getattr(name, "value", None) in shared for name in names):
                    count.value = len(names)


def _statements(node: Any) -> Iterator[ast.stmt]:
    """The statements at any depth, in order."""
    if isinstance(node, ast.stmt):
        yield node
    is_list = isinstance(node, list | tuple)
    for child in node if is_list else (getattr(node, field, None) for field in getattr(node, "_fields", ())):
        yield from _statements(child)


def _relocate(node: Any, lines: dict[ast.stmt, int], line: int) -> None:
    if hasattr(node, "lineno"):
        line = node.lineno = node.end_lineno = lines.get(node, line)
        node.col_offset = node.end_col_offset = -1
    for child in ast.iter_child_nodes(node):
        _relocate(child, lines, line)
