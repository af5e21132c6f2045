"""What `get_concrete_function` returns."""

import functools
from typing import TYPE_CHECKING, Any

from tf2jax_ctrl._base import _nest
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.structure import composites
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph import passes
from tf2jax_ctrl._program.function.arguments import Arguments, Signature, conform
from tf2jax_ctrl._program.function.forms import CallForm, signature_of
from tf2jax_ctrl._program.function.trace import Trace
from tf2jax_ctrl._program.function.trace_types import FunctionType, traced_type

if TYPE_CHECKING:
    from tf2jax_ctrl._program.function.function import Function


class ConcreteFunction:
    """A `tf.function` for one signature. Arguments that were Python values may be left out of a call.

    It also takes just its tensors, flat, by position or by their specs' names.
    """

    _owner: Any = None  # the object of a method, which the method's own function does not keep alive

    def __init__(self, function: "Function", trace: Trace, given: Arguments) -> None:
        self._function, self._trace, self.name = function, trace, function.name
        self._signature = Signature(function.python_function, function.name)
        self._signature.__dict__.update(vars(function._signature), specs=None)
        self.structured_input_signature = signature_of(trace.form, given, self._signature.names)

    @filtered
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            given = self._structured(args, kwargs)
        except TypeError:
            if (other := self._for_other_sizes(args, kwargs)) is not None:
                return other(*args)
            if (given := self._flat(args, kwargs)) is None:
                raise
        call = self._signature.split(*given)
        if not self._trace.serves(call.values):
            return self._function(*given[0], **given[1])
        return self._function._run(self._trace, call)

    def _structured(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        fixed, named = self.structured_input_signature
        left_out = {**dict(list(zip(self._signature.names, fixed))[len(args) :]), **named}
        defaults = {name: value for name, value in left_out.items() if not _has_spec(value)}
        given = conform(self.name, (fixed, named), self._signature.spelled(args, {**defaults, **kwargs}))
        wanted, structure = _nest.flatten((fixed, named))
        found = structure.match(given, shallow=True)
        # With the specs in the tensors' places, the form can differ only in what no spec says.
        mine = structure.unflatten(
            x if isinstance(x, TypeSpec) and not composites.is_composite(y) else y
            for x, y in zip(wanted, found)
        )
        for one, other, x, y in zip(self._trace.form.keys, CallForm.of(mine).keys, wanted, found):
            if one != other:
                raise TypeError(f"{self.name}() was made concrete for {x!r}, and cannot take {y!r}.")
        return given

    def _for_other_sizes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "ConcreteFunction | None":
        """Eager TensorFlow runs a graph on tensors of any size. Here those must give the very same nodes."""
        (specs, structure), (given, found) = map(_nest.flatten, (self.structured_input_signature, (args, {})))
        if kwargs or found != structure or context.in_function or self._function.input_signature is not None:
            return None
        for spec, x in zip(specs, given):
            is_alike = type(spec) is TensorSpec and type(x) is Tensor and x.dtype is spec.dtype
            if spec is not x and not (is_alike and x.ndim == spec.shape.rank):
                return None
        other = self._function.get_concrete_function(*args)
        return other if other is not self and passes.same_nodes(self.graph, other.graph) else None

    def _flat(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        leaves, structure = composites.flatten(self.structured_input_signature)
        specs = [leaf for leaf in leaves if isinstance(leaf, TensorSpec)]
        if len(args) + len(kwargs) != len(specs) or kwargs.keys() != {
            spec.name for spec in specs[len(args) :]
        }:
            return None
        values = iter(
            conform(self.name, specs, [*args, *(kwargs[str(spec.name)] for spec in specs[len(args) :])])
        )
        return structure.unflatten(next(values) if isinstance(leaf, TensorSpec) else leaf for leaf in leaves)

    def add_to_graph(self, g: Any = None, overwrite: bool = False) -> None:
        """Nothing: a function's graph joins another when it is called there."""

    def add_gradient_functions_to_graph(self, g: Any = None) -> None:
        """Nothing, likewise."""

    @property
    def graph(self) -> Any:
        return self._trace.graph

    @property
    def inputs(self) -> list[Tensor]:
        return [*self.graph.inputs, *self.captured_inputs]

    @property
    def captured_inputs(self) -> list[Any]:
        return [
            *(x for x in self._trace.captures if isinstance(x, Tensor)),
            *self.variables,
        ]

    @property
    def outputs(self) -> list[Tensor]:
        return list(self.graph.outputs)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return tuple(x.owner for x in self._trace.named_cells() if x.owner is not None)

    @property
    def trainable_variables(self) -> tuple[Variable, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    @functools.cached_property
    def structured_outputs(self) -> Any:
        """The results, with a spec for each tensor. A composite is itself, with the graph's tensors."""
        results = self._trace.layout.rebuild(self.graph.outputs)
        return _nest.map_leaves(
            lambda x: TensorSpec(x.shape, x.dtype) if isinstance(x, Tensor) else x, results
        )

    @property
    def inference_fn(self) -> "ConcreteFunction":
        """Itself: it has no other form that leaves the gradient out."""
        return self

    @property
    def output_dtypes(self) -> Any:
        return _nest.map_leaves(lambda spec: getattr(spec, "dtype", None), self.structured_outputs)

    @property
    def output_shapes(self) -> Any:
        return _nest.map_leaves(lambda spec: getattr(spec, "shape", None), self.structured_outputs)

    @property
    def function_type(self) -> FunctionType:
        return traced_type(self._signature.names, self.structured_input_signature, self.structured_outputs)

    def pretty_printed_signature(self, verbose: bool = True) -> str:
        if not verbose:
            return str(self.function_type)
        return self.function_type._in_full(self.captured_inputs)

    def __str__(self) -> str:
        return f"ConcreteFunction {self.pretty_printed_signature()}"

    def __repr__(self) -> str:
        return f"<ConcreteFunction {self.name}{self.function_type}>"


def _has_spec(value: Any) -> bool:
    return any(isinstance(leaf, TypeSpec) for leaf in _nest.leaves(value))
