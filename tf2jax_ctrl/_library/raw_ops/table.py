"""The table of TensorFlow's ops. It serves `tf.raw_ops`, loading and, for direct counterparts, saving.

A rule is a function of an op's inputs, in order, and of the attributes that it honours, by keyword. Any other
attribute must be a hint, or be at its default: `Rule.refused` names those that are not.
"""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.registry import F, OpDef, definition_of
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._library.raw_ops.schemas import REQUIRED, Schema, schema_of

# These choose a device, a lock or an algorithm, in any op that has them, and change no result.
_HINT_NAMES = """use_cudnn_on_gpu use_locking grad_a grad_b grad_x grad_y container shared_name
    use_node_name_sharing tensor_array_name sparse_gradient initial_num_buckets max_load_factor"""
_HINTS = frozenset(_HINT_NAMES.split())


def has_dtype(tensor: Any, dtype: Any) -> bool:
    """With 64-bit types turned off, a narrower one stands for each."""
    return tensor.dtype is (dtype if dtypes.X64 else dtypes.narrowed(dtype))


@dataclasses.dataclass(frozen=True)
class Rule:
    name: str
    run: Callable[..., Any]  # gives a value or a list for each output, in a tuple if there are several
    honoured: frozenset[str]
    hints: frozenset[str] = frozenset()

    @property
    def schema(self) -> Schema:
        return schema_of(self.name)

    @functools.cached_property
    def _settled(self) -> frozenset[str]:
        """With the attributes that give the outputs' dtypes and number, which a call checks afterwards."""
        outputs = {key for output in self.schema.outputs for key in (output.type, output.count_attr)}
        return self.honoured | self.hints | _HINTS | self.schema.inferred | outputs

    def refused(self, attrs: Mapping[str, Any]) -> list[str]:
        """Each attribute that the rule would not honour, with its value."""
        declared = self.schema.attrs
        return [
            f"{self.name} with {key}={value!r}"
            for key, value in attrs.items()
            if key not in declared or (key not in self._settled and value != declared[key].default)
        ]

    def __call__(self, inputs: Sequence[Any], attrs: Mapping[str, Any], **context: Any) -> list[Any]:
        """The flat outputs. `context` is what only a graph can tell, for the rules that ask for it."""
        if refused := self.refused(attrs):
            raise NotImplementedError(f"tf2jax_ctrl does not provide {', nor '.join(refused)}.")
        schema = self.schema
        if missing := [key for key, x in schema.attrs.items() if x.default is REQUIRED and key not in attrs]:
            raise ValueError(f"{self.name} needs the attributes {missing}.")
        given = {**attrs, **context}
        result = self.run(*inputs, **{key: given[key] for key in self.honoured if key in given})
        results = [result] if len(schema.outputs) == 1 else result if schema.outputs else []
        outputs: list[Any] = []
        for argument, value in zip(schema.outputs, results, strict=True):
            values = value if schema.is_list(argument) else [value]
            for tensor, dtype in zip(values, schema.dtypes_of(argument, attrs), strict=True):
                if isinstance(tensor, Tensor) and not has_dtype(tensor, dtype):
                    raise NotImplementedError(
                        f"tf2jax_ctrl does not provide {self.name} with {argument.type}={dtype.name}: it "
                        f"gives {tensor.dtype.name} for these inputs."
                    )
            outputs += values
        return outputs


@dataclasses.dataclass(frozen=True)
class Counterpart:
    """How the parameters of one of this package's ops stand to the one op of TensorFlow that it is."""

    name: str
    inputs: tuple[str, ...]  # the parameter for each input
    attrs: Mapping[str, str]  # the parameter for each attribute that has one


RULES: dict[str, Rule] = {}
COUNTERPARTS: dict[OpDef, Counterpart] = {}


def rule(*names: str, hints: str = "") -> Callable[[F], F]:
    """Decorates the rule of these ops. Its keyword-only parameters are the attributes that it honours."""

    def add(fn: F) -> F:
        honoured = frozenset(
            fn.__code__.co_varnames[fn.__code__.co_argcount :][: fn.__code__.co_kwonlyargcount]
        )
        RULES.update({name: Rule(name, fn, honoured, frozenset(hints.split())) for name in names})
        return fn

    return add


def rules(**functions: Callable[..., Any]) -> None:
    """`rule`, for several short ones."""
    for name, fn in functions.items():
        rule(name)(fn)


def whole(fn: Callable[..., Any], name: str = "") -> None:
    """Adds a function that has TensorFlow's own parameters for the op."""
    name = name or fn.__name__
    honoured = set(inspect.signature(fn).parameters) & set(schema_of(name).attrs)
    RULES[name] = Rule(name, fn, frozenset(honoured))


def direct(*ops: Callable[..., Any], inputs: str = "", hints: str = "", **renamed: str) -> None:
    """Adds ops that are, both ways, the op that their definition names.

    Its inputs are their first parameters, or else those in `inputs`. An attribute is the parameter of its own
    name, or of the one in `renamed`.
    """
    for op in ops:
        definition = definition_of(op)
        assert definition and definition.tf, op
        schema = schema_of(definition.tf)
        parameters = [key for key in inspect.signature(op).parameters if key != "name"]
        names = tuple(inputs.split() or parameters[: len(schema.inputs)])
        attrs = {key: key for key in schema.attrs if key in parameters and key not in names} | renamed
        COUNTERPARTS[definition] = counterpart = Counterpart(schema.name, names, attrs)
        run = functools.partial(_call, op, counterpart)
        RULES[schema.name] = Rule(schema.name, run, frozenset(attrs), frozenset(hints.split()))


def _call(op: Callable[..., Any], counterpart: Counterpart, /, *inputs: Any, **attrs: Any) -> Any:
    options = {counterpart.attrs[key]: value for key, value in attrs.items()}
    return op(**dict(zip(counterpart.inputs, inputs)), **options)


def alias(name: str, *others: str) -> None:
    """Has other ops, such as older versions, run by the rule of `name`."""
    RULES.update({other: dataclasses.replace(RULES[name], name=other) for other in others})
