"""Which traces are saved, which become signatures, and what a signature calls its tensors."""

from collections.abc import Mapping, Sequence
from typing import Any

from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._library.saved_model.functions import LoadedFunction
from tf2jax_ctrl._library.saved_model.messages import shape_to
from tf2jax_ctrl._library.saved_model.structures import encoded, specs_in
from tf2jax_ctrl._library.saved_model.writing.wires import Wire
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function

DEFAULT = "serving_default"


def traces_of(function: Any) -> list[ConcreteFunction]:
    return [function] if isinstance(function, ConcreteFunction) else function._list_all_concrete_functions()  # type: ignore[no-any-return]


def unsavable(concrete: ConcreteFunction) -> str | None:
    """Why a SavedModel cannot describe the trace's arguments, if it cannot."""
    try:
        encoded(concrete.structured_input_signature)
    except TypeError as error:
        return str(error)
    return "It takes a Variable as an argument." if concrete._trace.takes_variables else None


def _only_trace(function: Any) -> ConcreteFunction | None:
    if isinstance(function, ConcreteFunction):
        return function
    return (
        function.get_concrete_function()
        if isinstance(function, Function) and function.input_signature is not None
        else None
    )


def _is_flat(outputs: Any) -> bool:
    values = (
        outputs.values()
        if isinstance(outputs, Mapping)
        else outputs
        if isinstance(outputs, Sequence)
        else [outputs]
    )
    return all(hasattr(value, "dtype") for value in values)


def _covers_its_parameters(function: Any) -> bool:
    """Keras offers a default signature that does not, for a model whose inputs it does not know."""
    try:
        if isinstance(function, Function):
            function._signature.bind(function.input_signature or (), {})
    except TypeError:
        return False
    return True


def chosen(root: Any, given: Any, functions: Mapping[str, Any]) -> dict[str, ConcreteFunction]:
    """By default, the root's function if just one has a fixed signature."""
    if given is None:
        own = functions.get("_default_save_signature") or getattr(root, "_default_save_signature", None)
        traces = [own] if own and _covers_its_parameters(own) else functions.values()
        flat = [x for x in map(_only_trace, traces) if x is not None and _is_flat(x.structured_outputs)]
        return {DEFAULT: flat[0]} if len(flat) == 1 and unsavable(flat[0]) is None else {}
    signatures = {}
    for key, function in (given if isinstance(given, Mapping) else {DEFAULT: given}).items():
        if (concrete := _only_trace(function)) is None:
            raise ValueError(
                f"The signature {key!r} must be a tf.function with an input_signature, or a concrete "
                f"function, not {function!r}. Call get_concrete_function."
            )
        signatures[key] = concrete
    return signatures


def keywords(concrete: ConcreteFunction, signature: str | None = None) -> list[str]:
    """A name for each tensor that it takes. In a `signature` they must differ."""
    if isinstance(concrete, LoadedFunction):
        return concrete._arg_keywords
    specs = specs_in(concrete.structured_input_signature)
    names = [spec.name or tensor.op.name for spec, tensor in zip(specs, concrete.graph.inputs)]
    if signature is not None and len(set(names)) < len(names):
        raise ValueError(
            f"The signature {signature!r} has inputs named {names}. Give each TensorSpec its own name."
        )
    return names


def results(key: str, outputs: Any) -> dict[str, Any]:
    """The specs of a signature's results by their names, in the order in which its function gives them."""
    if isinstance(outputs, Mapping):
        named = {name: outputs[name] for name in sorted(outputs)}
    elif hasattr(outputs, "_asdict"):
        named = outputs._asdict()
    else:
        named = {f"output_{k}": x for k, x in enumerate(outputs if nest.is_nested(outputs) else [outputs])}
    for name, spec in named.items():
        if not (isinstance(name, str) and isinstance(spec, TypeSpec)):
            raise ValueError(
                f"The signature {key!r} gives {spec!r} as {name!r}. It must return a tensor, or a flat "
                "list or dict of them."
            )
    return named


def describe(info: Any, spec: Any, wires: Sequence[Wire]) -> None:
    """Fills in a TensorInfo."""
    if isinstance(spec, TensorSpec):
        info.name = wires[0].name
    elif isinstance(spec, SparseTensorSpec):
        parts = info.coo_sparse
        parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name = (
            x.name for x in wires
        )
    else:
        info.composite_tensor.type_spec.CopyFrom(encoded(spec).type_spec_value)
        for part, wire in zip(specs_in(spec), wires):
            describe(info.composite_tensor.components.add(), part, [wire])
        return
    info.dtype = spec.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(shape_to(spec.shape))
