"""Has malt turn a function's control flow into calls of our operators, and keeps the user's line numbers."""

import ast
import collections
import types
from collections.abc import Iterator
from typing import Any

from malt.core import converter
from malt.impl import api
from malt.lang import directives
from malt.pyct import anno, naming, origin_info, parser, transformer

_OPTIONS = ("parallel_iterations", "swap_memory", "maximum_iterations", "shape_invariants")


def lower(fn: types.FunctionType, tree: Any) -> ast.stmt:
    """The statement that defines the converted form of `fn`, whose syntax tree is `tree`."""
    code = fn.__code__
    shared, reads = set(), _reads(tree)
    for node in ast.walk(tree):
        if hasattr(node, "lineno"):
            location = origin_info.Location(code.co_filename, node.lineno, 0)
            anno.setanno(node, anno.Basic.ORIGIN, origin_info.OriginInfo(location, code.co_name, "", None))
        if isinstance(node, ast.Nonlocal | ast.Global):
            shared.update(node.names)
        if isinstance(node, ast.For | ast.While):
            _annotate_loop(node, reads)

    names = dict.fromkeys([*fn.__globals__, *code.co_freevars])
    info = transformer.EntityInfo(code.co_name, "", code.co_filename, (), names)
    options = converter.ConversionOptions(recursive=True, optional_features=None)
    context = transformer.Context(info, naming.Namer(names), converter.ProgramContext(options))
    tree = api.PyToPy().transform_ast(tree, context)

    # Malt's trees can be printed but not compiled. Printed and parsed again, they keep their statements.
    module = ast.parse(parser.unparse(tree, include_encoding_marker=False))
    found = [anno.getanno(node, anno.Basic.ORIGIN, default=None) for node in _statements(tree)]
    lines = {node: origin.loc.lineno for node, origin in zip(_statements(module), found) if origin}
    _keep_shared_names(module, shared)
    _CheckedReads(module).visit(module)
    _OuterAssignments().visit(module)
    ast.fix_missing_locations(module)
    _relocate(module, lines, code.co_firstlineno)
    return module.body[0]


def _reads(tree: ast.AST) -> collections.Counter[str]:
    """How often each name is read, or handed to an outer scope."""
    found: collections.Counter[str] = collections.Counter()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                found[name] += 1
            case ast.Nonlocal(names) | ast.Global(names):
                found.update(names)
    return found


def _annotate_loop(loop: ast.For | ast.While, reads: collections.Counter[str]) -> None:
    """Gives malt the options for our operator: a leading `set_loop_options(...)`, and the loop's own names.

    Malt takes a name for live on every step if a function in the body reads it.
    """
    own = [ast.Constant(name) for name, count in _reads(loop).items() if count == reads[name]]
    options: dict[Any, Any] = {"own_names": ast.Tuple(own, ast.Load())}  # type: ignore[arg-type]
    match loop.body[0]:
        case ast.Expr(
            ast.Call(ast.Name("set_loop_options") | ast.Attribute(attr="set_loop_options")) as call
        ):
            if all(keyword.arg in _OPTIONS for keyword in call.keywords):
                options.update(zip(_OPTIONS, call.args))
                options.update((keyword.arg, keyword.value) for keyword in call.keywords)
                loop.body[0] = ast.copy_location(ast.Pass(), call)
    anno.setanno(loop, anno.Basic.DIRECTIVES, {directives.set_loop_options: options})


def _keep_shared_names(module: ast.AST, shared: set[str]) -> None:
    """Malt drops what a branch assigns to a nonlocal name that the function does not read again."""
    for node in ast.walk(module):
        match node:
            case ast.Call(
                ast.Attribute(ast.Name("ag__"), "if_stmt"), [*_, ast.Tuple(names), ast.Constant() as count]
            ):
                if any(getattr(name, "value", None) in shared for name in names):
                    count.value = len(names)


class _CheckedReads(ast.NodeTransformer):
    """Checks every read of a name that may have no value. Malt misses some, such as a call's arguments."""

    def __init__(self, module: ast.AST) -> None:
        self._names, self._getters = set(), set()
        for node in ast.walk(module):
            match node:
                case ast.Call(ast.Attribute(ast.Name("ag__"), "Undefined"), [ast.Constant(name)]):
                    self._names.add(name)
                case ast.Call(ast.Attribute(ast.Name("ag__"), "if_stmt" | "for_stmt" | "while_stmt"), args):
                    self._getters.add(ast.unparse(args[-4]))

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if node.name in self._getters else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._names or not isinstance(node.ctx, ast.Load):
            return node
        return ast.Call(ast.Attribute(ast.Name("ag__", ast.Load()), "ld", ast.Load()), [node], [])


class _OuterAssignments(ast.NodeTransformer):
    """Malt puts the operands of `and`, `or` and `if ... else` in lambdas, where `:=` binds a new name."""

    def __init__(self) -> None:
        self._names: set[str] = set()  # those that lambdas assign for the function around them
        self._in_lambda = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        outer, self._names, self._in_lambda = (self._names, self._in_lambda), set(), False
        self.generic_visit(node)
        declared = {
            name
            for x in _statements(node.body)
            if isinstance(x, ast.Nonlocal | ast.Global)
            for name in x.names
            if _owns(node, x)
        }
        # An annotation makes a name local, and gives it no value.
        node.body[:0] = [ast.parse(f"{name}: None").body[0] for name in sorted(self._names - declared)]
        self._names, self._in_lambda = outer
        return node

    def visit_Lambda(self, node: ast.Lambda) -> ast.AST:
        return node  # the user's own, whose names are its own

    def _within(self, node: ast.AST, in_lambda: bool) -> ast.AST:
        outer, self._in_lambda = self._in_lambda, in_lambda
        self.generic_visit(node)
        self._in_lambda = outer
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node.func:
            case ast.Attribute(ast.Name("ag__"), "and_" | "or_" | "if_exp"):
                args: list[Any] = [
                    self._within(x, True) if isinstance(x, ast.Lambda) else self.visit(x) for x in node.args
                ]
                node.args = args
                return node
        return self.generic_visit(node)

    def visit_NamedExpr(self, node: ast.NamedExpr) -> ast.AST:
        self.generic_visit(node)
        if not self._in_lambda:
            return node
        self._names.add(name := node.target.id)
        call: Any = ast.parse(f"ag__.assign(lambda: {name}, {name!r})", mode="eval").body
        call.args.append(node.value)
        return call  # type: ignore[no-any-return]


def _owns(function: ast.FunctionDef, statement: ast.stmt) -> bool:
    inner = (x for x in _statements(function.body) if isinstance(x, ast.FunctionDef))
    return not any(statement in _statements(each.body) for each in inner)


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
