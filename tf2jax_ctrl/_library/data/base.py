"""What every dataset is made of, and the one way in which a new one is built."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import static_value
from tf2jax_ctrl._core.structure.composites import CompositeTensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._graph.host import HANDLE, on_host
from tf2jax_ctrl._library.data.elements import ElementLayout, ElementsSpec
from tf2jax_ctrl._library.data.evaluation import running
from tf2jax_ctrl._library.data.options import Options
from tf2jax_ctrl._library.data.pipeline import Pipeline

if TYPE_CHECKING:
    from tf2jax_ctrl._library.data.dataset import DatasetV2

AUTOTUNE = -1


class DatasetSpec(ElementsSpec):
    """The spec of a dataset, or of a batch of them, whose handle is on a `DatasetBatch`."""

    value_type: ClassVar[type["DatasetV2"]]  # set where that class is made, above all its transformations

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        super().__init__(element_spec)
        self._dataset_shape = TensorShape(dataset_shape)

    def _serialize(self) -> tuple[Any, ...]:
        return self._element_spec, self._dataset_shape

    def _from_components(self, components: Tensor) -> "DatasetV2":
        dataset = _new("_VariantDataset", components, ElementLayout(self._element_spec))
        dataset._dataset_shape = self._dataset_shape
        return dataset

    def _batch(self, batch_size: int | None) -> "DatasetSpec":
        return DatasetSpec(self._element_spec, [batch_size, *self._dataset_shape])

    def _unbatch(self) -> "DatasetSpec":
        if not self._dataset_shape.rank:
            raise ValueError("A single dataset cannot be sliced or unbatched. Use flat_map.")
        return DatasetSpec(self._element_spec, self._dataset_shape[1:])


class DatasetBase(CompositeTensor, Trackable):
    """A handle on a Pipeline, with the layout of its elements."""

    _handle: Tensor
    _layout: ElementLayout
    _kind: str | None = None  # the class that TensorFlow would print
    _options: Options | None = None
    _reads_files = False
    _dataset_shape = TensorShape([])

    @property
    def element_spec(self) -> Any:
        """The type of an element: a nest of specs."""
        return self._layout.spec

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self._layout.spec, self._dataset_shape)

    def _become(self, other: "DatasetBase") -> None:
        self._handle, self._layout, self._options = other._handle, other._layout, other._options
        self._reads_files = other._reads_files

    def __repr__(self) -> str:
        return f"<{self._kind or type(self).__name__} element_spec={self.element_spec!r}>"


def _new(kind: str, handle: Tensor, layout: ElementLayout) -> "DatasetV2":
    dataset = object.__new__(DatasetSpec.value_type)
    dataset._kind, dataset._handle, dataset._layout = kind, handle, layout
    return dataset


def _varies(tensor: Tensor) -> bool:
    return tensor.dtype is not dtypes.resource and static_value(tensor) is None


def build(
    kind: str, layout: ElementLayout, make: Callable[..., Pipeline], *inputs: Any, opens_files: bool = False
) -> "DatasetV2":
    """The dataset whose pipeline is `make(*inputs)`, where each input is given in the host's form."""
    tensors = [x._handle if isinstance(x, DatasetBase) else x for x in inputs]
    # In a function of elements, these may follow from chance or from a Variable. A checkpoint holds them.
    varying = [at for at, x in enumerate(tensors) if context.graph is not None and _varies(x)]

    def made(*given: Any) -> list[Pipeline]:
        values = list(given)
        if varying and (evaluation := running.get()):
            for at, value in zip(varying, evaluation.logged("inputs", lambda: [given[k] for k in varying])):
                values[at] = value
        return [make(*values)]

    [handle] = on_host(f"{kind}Dataset", made, tensors, [HANDLE], stateful=True)
    dataset = _new(f"_{kind}Dataset", handle, layout)
    dataset._reads_files = opens_files or any(x._reads_files for x in inputs if isinstance(x, DatasetBase))
    for source in inputs:
        if isinstance(source, DatasetBase) and source._options is not None:
            dataset._options = (dataset._options or Options()).merge(source._options)
    return dataset


def invalid(message: str) -> Exception:
    return _errors.InvalidArgumentError(None, None, message)


def integer(op: str, what: str, value: Any) -> Tensor:
    """An argument as an int64 scalar."""
    tensor = convert_to_tensor(value, dtypes.int64)
    if tensor.shape.rank:
        raise invalid(f"{op}: {what} must be a scalar, not of shape {tensor.shape}.")
    return tensor


def flag(value: Any) -> Tensor:
    return convert_to_tensor(bool(value) if isinstance(value, int) else value, dtypes.bool)


def constant(value: Tensor) -> Any:
    """The Python value of a scalar, or None if only running the graph will tell."""
    found = static_value(value)
    return None if found is None else found.item()


def positive(op: str, what: str, value: np.ndarray | int, *special: int) -> int:
    """`value`, which must be above zero or one of the `special` values."""
    if value <= 0 and value not in special:
        raise invalid(f"{op}: {what} must be greater than zero, not {value}.")
    return int(value)


def check_dataset(op: str, what: str, value: Any) -> None:
    if not isinstance(value, DatasetBase):
        raise TypeError(f"{op}: {what} must be a tf.data.Dataset, not a {type(value).__name__}.")
