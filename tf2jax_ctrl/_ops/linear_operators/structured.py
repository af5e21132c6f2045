"""What the built-in operators share: hints that follow from their structure, and shapes from their parts."""

import abc
import functools
from collections.abc import Callable, Iterable
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._ops import array, math
from tf2jax_ctrl._ops.linear_operators import common, specs
from tf2jax_ctrl._ops.linear_operators.base import LinearOperator
from tf2jax_ctrl._ops.linear_operators.common import HINTS, Hint, Measure

# From a tensor or an operator, and the number of its axes that are not batch axes, to another.
Change = Callable[[Any, int], Any]


def hints(operator: LinearOperator) -> dict[str, Any]:
    return {name: getattr(operator, name) for name in HINTS}


def shared_hints(operators: Iterable[LinearOperator], names: Iterable[str] = HINTS) -> dict[str, Any]:
    """The hints that are true of every operator."""
    return {name: True for name in names if all(getattr(each, name) for each in operators)}


def operator_list(owner: object, operators: Any) -> list[LinearOperator]:
    """One or more operators of one dtype."""
    what = getattr(owner, "__name__", type(owner).__name__)
    if isinstance(operators, LinearOperator) or not isinstance(operators, Iterable):
        raise TypeError(f"{what} takes a list of operators, not {operators!r}.")
    found = list(operators)
    if not found:
        raise ValueError(f"{what} takes a non-empty list of operators.")
    if not all(isinstance(each, LinearOperator) for each in found):
        raise TypeError(f"{what} takes operators, not {found}. Wrap a matrix in LinearOperatorFullMatrix.")
    if len(kinds := {each.dtype.name for each in found}) > 1:
        raise TypeError(f"{what} takes operators of the same dtype, not {sorted(kinds)}.")
    return found


def changed_arguments(operator: LinearOperator, change: Change) -> dict[str, Any]:
    """The arguments that have batch axes, each put through `change`."""

    def each(value: Any, axes: Any) -> Any:
        if isinstance(value, list | tuple):
            return [each(item, axes[i] if isinstance(axes, list) else axes) for i, item in enumerate(value)]
        return change(value, 2 if isinstance(value, LinearOperator) else axes)

    table = dict(operator._experimental_parameter_ndims_to_matrix_ndims)
    values = {name: specs.argument(operator, name) for name in table}
    return {name: each(value, table[name]) for name, value in values.items() if value is not None}


class Structured(LinearOperator):
    """An operator whose batch is that of its arguments, broadcast together."""

    def _start(self, dtype: Any, given: dict[str, Any], default_name: str = "", **facts: Hint) -> None:
        """Ends a constructor whose `locals()` were `given`. `facts` are what the structure settles."""
        parameters = {name: value for name, value in given.items() if name not in ("self", "__class__")}
        found = {name: parameters[name] for name in HINTS}
        for name, fact in facts.items():
            if fact is not None and found[name] not in (None, fact):
                what = name.removeprefix("is_").replace("_", "-")
                raise ValueError(
                    f"This {type(self).__name__} is {'always' if fact else 'never'} {what}, so {name} cannot "
                    f"be {found[name]}. Leave that hint out."
                )
            found[name] = found[name] if fact is None else fact
        super().__init__(dtype, name=given["name"] or default_name, parameters=parameters, **found)

    @abc.abstractmethod
    def _sizes(self, measure: Measure) -> tuple[Any, Any]:
        """The numbers of rows and of columns."""

    def _batched(self) -> list[tuple[Any, int]]:
        found: list[tuple[Any, int]] = []
        changed_arguments(self, lambda value, axes: found.append((value, axes)))
        return found

    def _shape(self) -> TensorShape:
        if (shape := vars(self).get("_settled_shape")) is None:
            batches = [value.shape[: -axes or None] for value, axes in self._batched()]
            batch = functools.reduce(array.broadcast_static_shape, batches)
            shape = batch.concatenate(self._sizes(common.static_size))
            if shape.is_fully_defined():
                vars(self)["_settled_shape"] = shape
        return shape

    def _shape_tensor(self) -> Tensor:
        batches = [common.shape_tensor(value)[: -axes or None] for value, axes in self._batched()]
        batch = functools.reduce(array.broadcast_dynamic_shape, batches)
        return array.concat([batch, convert_to_tensor(self._sizes(common.size))], 0)

    def _over_batch(self, value: Any, *sizes: Any) -> Tensor:
        """`value` in this operator's dtype, broadcast to its batch shape followed by `sizes`."""
        shape = self.batch_shape_tensor()
        shape = array.concat([shape, convert_to_tensor(sizes)], 0) if sizes else shape
        return array.broadcast_to(math.cast(value, self.dtype), shape)
