"""The functions of a loaded model. They have no Python: a call finds the saved trace that fits it."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.operand import Operand
from tf2jax_ctrl._core.structure import composites, nest
from tf2jax_ctrl._core.structure.shallow import flatten_up_to
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tracebacks import filtered
from tf2jax_ctrl._library.raw_ops.table import has_dtype
from tf2jax_ctrl._library.saved_model.bodies import Body, refuse_lacking
from tf2jax_ctrl._library.saved_model.evaluation import Model
from tf2jax_ctrl._library.saved_model.folders import reporting_damage
from tf2jax_ctrl._library.saved_model.structures import Unreadable, decoded, filled, specs_in
from tf2jax_ctrl._program.function.arguments import Signature
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function


class SavedTrace:
    """A saved function, with the structures of its arguments and results, and what it captures."""

    def __init__(
        self,
        name: str,
        model: Model,
        body: Callable[[], Body],
        inputs: Any,
        outputs: Any,
        captures: Callable[[], list[Any]] = list,
    ) -> None:
        self.name, self.inputs, self.outputs = name, inputs, outputs
        self._model, self._body, self._captures = model, body, captures
        self.specs = specs_in(inputs)

    @functools.cached_property
    def lacks(self) -> set[str]:
        """The ops, attributes and kinds of values that it needs and that are not provided."""
        leaves = nest.flatten([self.inputs, self.outputs])
        with reporting_damage():
            ops = self._body().lacks(range(len(specs_in(self.outputs))))
        return ops | {f"{x.kind} as an argument or a result" for x in leaves if isinstance(x, Unreadable)}

    def evaluate(self, *tensors: Any) -> list[Any]:
        """The flat results."""
        refuse_lacking(f"The saved function {self.name}", self.lacks)
        count = len(specs_in(self.outputs))
        with reporting_damage():
            return self._model.run(self._body(), [*tensors, *self._captures()], range(count))[:count]

    def _recording(self, specs: Any) -> Function:
        def run(*tensors: Any) -> Any:
            return filled(self.outputs, self.evaluate(*tensors))

        run.__name__ = self.name
        return Function(run, specs, autograph=False)

    @functools.cached_property
    def function(self) -> Function:
        """Of the flat tensors. It is traced once, unless a rank is unknown: many ops need theirs."""
        return self._recording(
            self.specs if all(spec.shape.rank is not None for spec in self.specs) else None
        )

    @functools.cached_property
    def for_other_sizes(self) -> Function:
        """The same ops on any sizes, as TensorFlow runs a signature."""
        return self._recording(
            [
                TensorSpec(None if spec.shape.rank is None else [None] * spec.shape.rank, spec.dtype)
                for spec in self.specs
            ]
        )

    def tensors_of(self, arguments: Any, converts: bool) -> list[Any] | None:
        """The flat tensors of a call, or None if it is not for this trace."""
        tensors = []
        try:
            leaves = flatten_up_to(self.inputs, arguments, check_types=False)
            for spec, value in zip(nest.flatten(self.inputs), leaves):
                if isinstance(spec, TensorSpec) and (converts or isinstance(value, Operand)):
                    value = convert_to_tensor(value, dtype_hint=spec.dtype)
                if not _fits(spec, value):
                    return None
                tensors += nest.flatten(value, True) if isinstance(spec, TypeSpec) else []
        except (TypeError, ValueError):
            return None
        return tensors


def _fits(saved: Any, value: Any) -> bool:
    if isinstance(value, Operand):
        is_alike = isinstance(saved, TensorSpec) and has_dtype(value, saved.dtype)
        return is_alike and saved.shape.is_compatible_with(value.shape)
    if isinstance(saved, TypeSpec) or composites.is_composite(value):
        return (
            isinstance(saved, TypeSpec) and composites.is_composite(value) and saved.is_compatible_with(value)
        )
    return bool(np.array_equal(saved, value) if isinstance(saved, np.ndarray) else saved == value)


def _python_signature(proto: Any) -> inspect.Signature:
    spec, parameter = decoded(proto.fullargspec), inspect.Parameter
    defaults = dict(zip(spec.args[::-1], (spec.defaults or ())[::-1])) | (spec.kwonlydefaults or {})
    groups = {
        parameter.POSITIONAL_OR_KEYWORD: spec.args[proto.is_method :],
        parameter.VAR_POSITIONAL: [spec.varargs],
        parameter.KEYWORD_ONLY: spec.kwonlyargs,
        parameter.VAR_KEYWORD: [spec.varkw],
    }
    names = [(name, kind) for kind, group in groups.items() for name in group if name]
    return inspect.Signature(
        [parameter(x, kind, default=defaults.get(x, parameter.empty)) for x, kind in names]
    )


class RestoredFunction(Function):
    """A `tf.function` that serves just the calls that it was traced for before it was saved."""

    def __init__(self, name: str, spec: Any, traces: Sequence[SavedTrace]) -> None:
        def dispatch(*args: Any, **kwargs: Any) -> Any:
            trace, tensors = self._trace_that_fits(self._signature.spelled(args, kwargs))
            return trace.function(*tensors)

        dispatch.__name__, dispatch.__signature__ = name, _python_signature(spec)  # type: ignore[attr-defined]
        super().__init__(dispatch, autograph=False)
        self.saved_traces = traces
        self._saved_signature = decoded(spec.input_signature) if spec.HasField("input_signature") else None

    @property
    def input_signature(self) -> Any:
        return self._saved_signature

    @property
    def function_spec(self) -> Any:
        """Keras 2 looks here for the parameter `training`."""
        return types.SimpleNamespace(arg_names=list(self._signature._python.parameters))

    @property
    def concrete_functions(self) -> list[ConcreteFunction]:
        return [self.get_concrete_function(*x.inputs[0], **x.inputs[1]) for x in self.saved_traces]

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        return self.concrete_functions

    def get_concrete_function(self, *args: Any, **kwargs: Any) -> ConcreteFunction:
        return super().get_concrete_function(
            *(args or (() if kwargs else self._saved_signature or ())), **kwargs
        )

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Goes straight to the saved trace, so that a new size needs no new trace."""
        return self._fn(*args, **kwargs)

    def _trace_that_fits(self, arguments: Any) -> tuple[SavedTrace, list[Any]]:
        for converts in (False, True):
            for trace in self.saved_traces:
                if (tensors := trace.tensors_of(arguments, converts)) is not None:
                    return trace, tensors
        for trace in self.saved_traces if len(self.saved_traces) == 1 else ():
            refuse_lacking(f"The saved function {self.name}", trace.lacks)
        error = TypeError if self._saved_signature is not None else ValueError
        options = "".join(f"\n  {trace.inputs}" for trace in self.saved_traces) or " nothing."
        raise error(
            f"Could not find matching concrete function to call loaded from the SavedModel. {self.name} got "
            f"{nest.map_structure(_described, arguments)}, and was saved for:{options}"
        )


def _described(value: Any) -> Any:
    return TensorSpec(value.shape, value.dtype) if isinstance(value, Operand) else value


class LoadedFunction(ConcreteFunction):
    """One saved trace, such as a signature. It takes its tensors flat, and is recorded when first needed."""

    def __init__(self, trace: SavedTrace, keywords: Sequence[str]) -> None:
        self.saved_trace, self.name, self._arg_keywords = trace, trace.name, list(keywords)
        self.structured_input_signature, self.structured_outputs = trace.inputs, trace.outputs
        self._signature = Signature(lambda *args, **kwargs: None, self.name)

    @functools.cached_property
    def _trace(self) -> Any:  # type: ignore[override]
        return self.saved_trace.function.get_concrete_function(*self.saved_trace.specs)._trace

    @filtered
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        trace, keywords = self.saved_trace, self._arg_keywords
        tensors = trace.tensors_of((args, kwargs), converts=True)
        if tensors is None:
            if len(args) > len(keywords) or sorted(kwargs) != sorted(keywords[len(args) :]):
                raise TypeError(
                    f"{self.name}() takes {keywords}, not {len(args)} by position and {list(kwargs)}."
                )
            given = [*args, *(kwargs[key] for key in keywords[len(args) :])]
            tensors = [convert_to_tensor(x, dtype_hint=spec.dtype) for x, spec in zip(given, trace.specs)]
            for key, spec, tensor in zip(keywords, trace.specs, tensors):
                if not (has_dtype(tensor, spec.dtype) and spec.shape.rank in (None, tensor.ndim)):
                    raise TypeError(f"{self.name}(): {key} must be {spec}, not {_described(tensor)}.")
            if not all(map(_fits, trace.specs, tensors)):
                return trace.for_other_sizes(*tensors)
        return trace.function(*tensors)
