"""`tf.train.ExponentialMovingAverage`."""

from collections.abc import Iterable
from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.operand import Reference
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._ops import math
from tf2jax_ctrl._program.function.modes import init_scope


class ExponentialMovingAverage:
    """Keeps a shadow of each Variable. `zero_debias` is for TensorFlow 1's tensors, so it has no effect."""

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self._decay, self._num_updates, self.name = decay, num_updates, name
        self._averages: dict[Reference, Variable] = {}

    def apply(self, var_list: Iterable[Variable] | None = None) -> None:
        """Moves each shadow towards its Variable. A new shadow starts at the Variable's value."""
        variables = list(var_list or ())
        for variable in variables:
            if not (isinstance(variable, Variable) and variable.dtype.is_floating):
                raise TypeError(f"ExponentialMovingAverage takes float tf.Variables, not {variable!r}.")
        decay = math.cast(self._decay, dtypes.float32)
        if self._num_updates is not None:
            count = math.cast(self._num_updates, dtypes.float32)
            decay = math.minimum(decay, (1 + count) / (10 + count))
        for variable in variables:
            if variable.ref() not in self._averages:
                with init_scope():
                    self._averages[variable.ref()] = Variable(
                        variable, False, name=self.average_name(variable)
                    )
            average = self._averages[variable.ref()]
            average.assign_sub((average - variable) * math.cast(1 - decay, variable.dtype))

    def average(self, var: Variable) -> Variable | None:
        return self._averages.get(var.ref())

    def average_name(self, var: Variable) -> str:
        return f"{var.name.removesuffix(':0')}/{self.name}"
