"""Follows imports and aliases through one module, to learn the full name behind each mention."""

import ast
import builtins
import collections
import dataclasses
from typing import NamedTuple

_IMPORTERS = ("importlib.import_module", "pytest.importorskip")
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
_Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


class Mention(NamedTuple):
    """A place where the code names something imported."""

    names: tuple[str, ...]  # several if it comes from one of several `import *`
    cell: int | None
    line: int
    column: int
    is_import: bool


class _Alias(NamedTuple):
    name: str
    assigned: bool = False  # by `=`, whose right side was a mention already


@dataclasses.dataclass
class _Scope:
    parent: "_Scope | None" = None
    is_class: bool = False
    bound: dict[str, _Alias | None] = dataclasses.field(default_factory=dict)
    outer: dict[str, "_Scope"] = dataclasses.field(default_factory=dict)  # `global` and `nonlocal` names

    def owner(self, name: str) -> "_Scope | None":
        scope: _Scope | None = self.outer.get(name, self)
        while scope is not None and (name not in scope.bound or (scope.is_class and scope is not self)):
            scope = scope.parent
        return scope

    def enclosing_class(self) -> "_Scope | None":
        return self if self.is_class else self.parent and self.parent.enclosing_class()


class Names(ast.NodeVisitor):
    """Reads statements in order, and function bodies once the scope around them is complete."""

    def __init__(self, package: list[str]) -> None:
        self.mentions: list[Mention] = []
        self._stars: list[str] = []
        self._package = package
        self._cell: int | None = None
        self._scope = self._module = _Scope()
        self._waiting: collections.deque[tuple[_Function, _Scope, int | None]] = collections.deque()
        self._in_handler = False

    def read(self, tree: ast.Module, cell: int | None) -> None:
        """Reads a file, or the next cell of a notebook."""
        self._cell, self._scope = cell, self._module
        self.visit(tree)

    def finish(self) -> dict[str, str]:
        """Reads what is left, and returns the full name of each imported name that the module offers."""
        while self._waiting:
            self._read_function(*self._waiting.popleft())
        return {name: alias.name for name, alias in self._module.bound.items() if alias}

    def _bind(self, name: str, alias: _Alias | None) -> None:
        bound = self._scope.outer.get(name, self._scope).bound
        # An `except` clause holds the second choice, as in `except ImportError: tf = None`.
        if not (self._in_handler and bound.get(name)):
            bound[name] = alias

    def _mention(self, node: ast.expr | ast.alias, *names: str, is_import: bool = False) -> None:
        self.mentions.append(Mention(names, self._cell, node.lineno, node.col_offset, is_import))

    def visit_Import(self, node: ast.Import) -> None:
        for item in node.names:
            self._mention(item, item.name, is_import=True)
            top = item.name.partition(".")[0]
            self._bind(item.asname or top, _Alias(item.name if item.asname else top))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        base = self._package[: max(len(self._package) + 1 - node.level, 0)] if node.level else []
        module = [*base, *filter(None, [node.module])]
        for item in node.names:
            name = ".".join(module if item.name == "*" else [*module, item.name])
            self._mention(item, name, is_import=True)
            if item.name == "*":
                self._stars.insert(0, name)
            else:
                self._bind(item.asname or item.name, _Alias(name))

    def _resolve(self, node: ast.expr) -> list[_Alias]:
        """What `node` may stand for."""
        match node:
            case ast.Name(id=name):
                if owner := self._scope.owner(name):
                    return list(filter(None, [owner.bound[name]]))
                free = not hasattr(builtins, name) and not name.startswith("_")
                return [_Alias(f"{star}.{name}") for star in self._stars if free]
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                owner = self._scope.enclosing_class()
                return list(filter(None, [owner.bound.get(name)])) if owner else []
            case (
                ast.Attribute(value=parent, attr=name)
                | ast.Call(func=ast.Name(id="getattr"), args=[parent, ast.Constant(value=str(name))])
            ):
                return [_Alias(f"{alias.name}.{name}") for alias in self._resolve(parent)]
            case ast.Call(func=ast.Name(id="__import__"), args=[ast.Constant(value=str(name))]):
                return [_Alias(name.partition(".")[0])]
            case ast.Call(func=function, args=[ast.Constant(value=str(name)), *_]):
                return [_Alias(name) for alias in self._resolve(function) if alias.name in _IMPORTERS]
        return []

    def _visit_reference(self, node: ast.Name | ast.Attribute | ast.Call) -> None:
        if not isinstance(node, ast.Call) and not isinstance(node.ctx, ast.Load):
            self._assign(node, None)
        elif not (aliases := self._resolve(node)):
            self.generic_visit(node)
        elif not aliases[0].assigned:
            self._mention(node, *(alias.name for alias in aliases))

    visit_Name = visit_Attribute = visit_Call = _visit_reference

    def _assign(self, target: ast.expr, alias: _Alias | None) -> None:
        match target:
            case ast.Name(id=name):
                self._bind(name, alias)
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name):
                if owner := self._scope.enclosing_class():
                    owner.bound[name] = alias
            case ast.Attribute(value=parent):
                self.visit(parent)
            case _:
                self.visit(target)

    def _pairs(self, target: ast.expr, value: ast.expr) -> list[tuple[ast.expr, _Alias | None]]:
        match target, value:
            case (
                (ast.Tuple(elts=left) | ast.List(elts=left)),
                (ast.Tuple(elts=right) | ast.List(elts=right)),
            ):
                if len(left) == len(right):
                    return [pair for part in zip(left, right) for pair in self._pairs(*part)]
            case _, (ast.IfExp(body=first, orelse=second) | ast.BoolOp(values=[first, *_, second])):
                return self._pairs(target, first if self._resolve(first) else second)
            case ast.Name(), ast.Constant(value=None) if self._resolve(target):
                return []  # as in `else: tf = None`; whatever then uses the name needs the import
        aliases = self._resolve(value)
        return [(target, _Alias(aliases[0].name, assigned=True) if aliases else None)]

    def _visit_assignment(self, node: ast.Assign | ast.AnnAssign | ast.NamedExpr) -> None:
        if isinstance(node, ast.AnnAssign):
            self.visit(node.annotation)
        if node.value is not None:
            self.visit(node.value)
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for pair in [pair for target in targets for pair in self._pairs(target, node.value)]:
                self._assign(*pair)

    visit_Assign = visit_AnnAssign = visit_NamedExpr = _visit_assignment

    def _visit_for(self, node: ast.For | ast.AsyncFor) -> None:
        for child in (node.iter, node.target, *node.body, *node.orelse):
            self.visit(child)

    visit_For = visit_AsyncFor = _visit_for

    def visit_ExceptHandler(self, node: ast.ExceptHandler) -> None:
        if node.name:
            self._bind(node.name, None)
        before, self._in_handler = self._in_handler, True
        self.generic_visit(node)
        self._in_handler = before

    def _visit_capture(self, node: ast.MatchAs | ast.MatchStar) -> None:
        self.generic_visit(node)
        if node.name:
            self._bind(node.name, None)

    visit_MatchAs = visit_MatchStar = _visit_capture

    def visit_Global(self, node: ast.Global) -> None:
        self._scope.outer.update(dict.fromkeys(node.names, self._module))

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        self._scope.outer.update({name: self._scope.owner(name) or self._scope for name in node.names})

    def _visit_inside(self, scope: _Scope, nodes: list) -> None:
        before, self._scope = self._scope, scope
        for node in nodes:
            self.visit(node)
        self._scope = before

    def _visit_comprehension(self, node: _Comprehension) -> None:
        first, *others = node.generators
        self.visit(first.iter)
        clauses = [part for each in others for part in (each.iter, each.target, *each.ifs)]
        results = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self._visit_inside(_Scope(self._scope), [first.target, *first.ifs, *clauses, *results])

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        self._visit_inside(self._scope, [*node.decorator_list, *node.bases, *node.keywords])
        self._visit_inside(_Scope(self._scope, is_class=True), node.body)
        self._bind(node.name, None)

    def _visit_function(self, node: _Function) -> None:
        self.visit(node.args)
        if not isinstance(node, ast.Lambda):
            self._visit_inside(self._scope, [*node.decorator_list, *filter(None, [node.returns])])
            self._bind(node.name, None)
        # A function that imports into a global has to be read before those that use it.
        early = not isinstance(node, ast.Lambda) and any(isinstance(s, ast.Global) for s in node.body)
        self._waiting.insert(0 if early else len(self._waiting), (node, self._scope, self._cell))

    visit_FunctionDef = visit_AsyncFunctionDef = visit_Lambda = _visit_function

    def _read_function(self, node: _Function, around: _Scope, cell: int | None) -> None:
        self._cell, self._scope = cell, around
        parameters = [child.arg for child in ast.iter_child_nodes(node.args) if isinstance(child, ast.arg)]
        scope = _Scope(around, bound=dict.fromkeys(parameters))
        self._visit_inside(scope, [node.body] if isinstance(node, ast.Lambda) else node.body)
