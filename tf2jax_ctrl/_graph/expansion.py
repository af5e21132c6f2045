"""What one call of an op gives, found without running it.

Where every shape is static, the op's own Python runs, and its kernels are evaluated abstractly. Otherwise, or
if it asks for a value that only data gives, its shape rule says. Nothing is guessed: with no proof a size is
None.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.cells import Cell
from tf2jax_ctrl._core.convert import convert_to_tensor, converts_itself
from tf2jax_ctrl._core.dtypes import BY_NUMPY, DType
from tf2jax_ctrl._core.op import IDENTITY, Application, KernelOp, Op, Reach
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.registry import ELEMENTWISE, FROM_PARTS, Effects, OpDef
from tf2jax_ctrl._core.shapes import TensorShape, shape_of
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import DenseSpec, TensorSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._graph import abstract
from tf2jax_ctrl._graph.node import as_attr, signature_of_op
from tf2jax_ctrl._graph.tensors import GraphTensor, Type, broadcast_shapes, is_static, stays_on_host

if TYPE_CHECKING:
    from tf2jax_ctrl._graph.builder import GraphBuilder

Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Expansion:
    """The parts of the op that is being recorded. They tell its types, effects and derivatives."""

    def __init__(self, builder: "GraphBuilder") -> None:
        self._builder = builder
        self.parts: list[Application] = []
        self.effects = Effects.NONE
        self.checks = 0
        self.copes = True  # the Python that is running copes with unknown sizes

    def call(self, op: OpDef, args: tuple[Any, ...], kwargs: dict[str, Any], has_unknowns: bool) -> Any:
        """The op's result, for arguments that `prepared` has seen."""
        if op.shape is FROM_PARTS:
            return op.run(*args, **kwargs)
        if not has_unknowns:
            before = len(self.parts), self.effects, self.checks
            try:
                return self._on_static_shapes(op.run, args, kwargs)
            except _errors.DynamicShapeError:
                if not callable(op.shape):
                    raise
                count, self.effects, self.checks = before
                del self.parts[count:]
        if op.shape is ELEMENTWISE:
            return self._elementwise(op.name, op.run, args, kwargs)
        if not callable(op.shape):
            raise _errors.InternalError(None, None, f"The op {op.name} has no shape rule.")
        self.effects |= op.effects
        return self._by_rule(op.name, op.shape(*args, **kwargs), *_inputs(op, args, kwargs), op.effects)

    def _on_static_shapes(self, run: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        self.copes = False
        try:
            return run(*args, **kwargs)
        finally:
            self.copes = True

    def _by_rule(self, name: str, specs: Any, inputs: list[Any], sources: Any, effects: Effects) -> Any:
        leaves, structure = composites.flatten(specs)
        types = [(leaf.shape, leaf.dtype) for leaf in leaves if isinstance(leaf, DenseSpec)]
        outputs = iter(self.opaque(name, inputs, types, [frozenset(sources)] * len(types), effects))
        return structure.unflatten(next(outputs) if isinstance(leaf, DenseSpec) else leaf for leaf in leaves)

    def _elementwise(self, name: str, run: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Only the shape of such an op's result depends on its operands' shapes, so scalars tell the rest."""
        replaced: dict[int, Tensor] = {}

        def scalar(value: Any) -> Any:
            unknown: list[Any] = []
            if prepared(value, unknown) is None or not unknown:
                return value
            tensor = convert_to_tensor(value)
            (stand_in,) = self.opaque(name, [tensor], [(shape_of(()), tensor.dtype)])
            replaced[id(stand_in)] = tensor
            return [stand_in] if isinstance(value, list | tuple) else stand_in  # a list takes another's dtype

        result = self._on_static_shapes(run, [*map(scalar, args)], {k: scalar(x) for k, x in kwargs.items()})
        shapes = [tensor.shape for tensor in replaced.values()]

        def widened(leaf: Any) -> Any:
            if not isinstance(leaf, Tensor):
                return leaf
            shape = broadcast_shapes(name, leaf.shape, *shapes)
            if id(leaf) in replaced and len(replaced) == 1:  # the op has passed its operand on
                return replaced[id(leaf)]
            reach = [frozenset([0])]
            return self.opaque(name, [leaf, *replaced.values()], [(shape, leaf.dtype)], reach)[0]

        leaves, structure = composites.flatten(result)
        return structure.unflatten(map(widened, leaves))

    def apply(self, op: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
        """What the funnel does with a kernel."""
        if not all(map(is_static, inputs)):
            return self._on_unknown_shapes(op, inputs)
        if isinstance(op, KernelOp) and (results := abstract.folded(op, inputs)) is not None:
            return results
        types = [(shape_of(shape), dtype) for shape, dtype in abstract.result_types(op, inputs)]
        outputs = self._add(op, inputs, types, is_pure=op.closed)
        if not outputs or outputs[0]._known or (entries := abstract.moved_entries(op, inputs)) is None:
            return list(outputs)
        return [abstract.with_entries(t, each.ravel().tolist()) for t, each in zip(outputs, entries)]

    def _on_unknown_shapes(self, op: Op, inputs: Sequence[Tensor]) -> list[Tensor]:
        rule = op.facts.shape if isinstance(op, KernelOp) else None
        if rule is ELEMENTWISE:
            return list(self._elementwise(op.name, lambda *given: self.apply(op, given), inputs, {}))
        if not callable(rule):
            raise _errors.InternalError(None, None, f"The kernel {op.name} has no shape rule.")
        sources = range(len(inputs)) if isinstance(op, KernelOp) and op.facts.differentiable else ()
        specs = rule(*inputs, **op.options)
        # The core's own kernels stand below the specs, and give a shape and a dtype.
        specs = TensorSpec(*specs) if type(specs) is tuple and isinstance(specs[0], TensorShape) else specs
        results = self._by_rule(op.name, specs, list(inputs), sources, Effects.NONE)
        return [results] if isinstance(results, Tensor) else list(results)

    def opaque(
        self,
        name: str,
        inputs: Sequence[Any],
        types: Sequence[Type],
        reach: Reach | None = None,
        effects: Effects = Effects.NONE,
    ) -> list[GraphTensor]:
        """A part of which only the types are known."""
        self.effects |= effects
        outputs = self._add(Op(name, _no_values, reach, closed=False), inputs, types, is_pure=not effects)
        if not (self.copes or all(map(is_static, outputs))):
            raise _errors.DynamicShapeError(f"the shape of the result of {name} depends on data")
        return outputs

    def read(self, cell: Cell, shape: TensorShape) -> GraphTensor:
        self.effects |= Effects.READS if cell.fixed_shape else Effects.READS | Effects.HOST
        return self._add(IDENTITY, [cell], [(shape, cell.dtype)], is_pure=False)[0]

    def _add(self, op: Op, inputs: Sequence[Any], types: Sequence[Type], is_pure: bool) -> list[GraphTensor]:
        outputs = [GraphTensor(self._builder, shape, dtype) for shape, dtype in types]
        part = Application(op, inputs, outputs)
        known = is_pure and op.closed and all(t._known for t in inputs)
        from_shapes = is_pure and all(follows_from_shapes(t) for t in inputs)
        for output in outputs:
            output._node, output._known, output._from_shapes = part, known, from_shapes
        if any(map(stays_on_host, outputs)) or (op.kernel and any(map(stays_on_host, inputs))):
            self.effects |= Effects.HOST
        self.parts.append(part)
        return outputs


def follows_from_shapes(value: Any) -> bool:
    return isinstance(value, Tensor) and (value._known or getattr(value, "_from_shapes", False))


def _no_values(values: Any) -> Any:
    raise _errors.DynamicShapeError("an op needs the value of a tensor, which depends on data")


def _inputs(op: OpDef, args: Any, kwargs: dict[str, Any]) -> tuple[list[Any], list[int]]:
    """The tensors and cells among the arguments, and the numbers of those that get a gradient."""
    inputs: list[Any] = []
    sources: list[int] = []
    for name, value in signature_of_op(op).bind(*args, **kwargs).arguments.items():
        start = len(inputs)
        as_attr(value, inputs)
        if op.no_gradient is not True and name not in (op.no_gradient or ()) and name != op.resource:
            sources += range(start, len(inputs))
    return inputs, sources


_PLAIN = {type(None), bool, int, float, str, DType, np.ndarray, TensorShape}


def prepared(value: Any, unknown: list[Any]) -> Any:
    """An argument, in which Variables are read and other objects converted. Notes those of unknown shape."""
    cls = type(value)
    if cls in _PLAIN:
        return value
    if cls is tuple or isinstance(value, list):
        return (tuple if cls is tuple else list)([prepared(item, unknown) for item in value])
    if cls is dict:
        return {key: prepared(item, unknown) for key, item in value.items()}
    if cls is slice:
        return slice(*prepared((value.start, value.stop, value.step), unknown))
    if isinstance(value, Tensor):
        if not is_static(value):
            unknown.append(value)
    elif hasattr(value, "aval") and hasattr(value, "dtype") and not value.aval.weak_type:
        return convert_to_tensor(value) if value.dtype in BY_NUMPY else value
    elif converts_itself(value) and not getattr(value, "_stays_whole", False):
        return prepared(convert_to_tensor(value), unknown)
    elif isinstance(value, tuple) or composites.is_composite(value):
        unknown += [x for x in composites.flatten(value)[0] if isinstance(x, Operand) and not is_static(x)]
    return value
