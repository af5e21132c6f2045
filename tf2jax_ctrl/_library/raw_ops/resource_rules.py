"""The rules for Variables and tables. A handle is the object itself."""

import os
from typing import Any

from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.static import require_static
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.host import on_host
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader
from tf2jax_ctrl._library.io.lookup import initializers, tables
from tf2jax_ctrl._library.raw_ops.table import rule, rules
from tf2jax_ctrl._ops import array
from tf2jax_ctrl._ops.array.indexed_slices import IndexedSlices

rules(
    ReadVariableOp=lambda variable: variable.read_value(),
    VariableShape=lambda variable, *, out_type: array.shape(variable, out_type),
    VarIsInitializedOp=lambda variable: variable.is_initialized(),
    DisableCopyOnRead=lambda variable: None,
    ResourceGatherNd=lambda variable, indices: array.gather_nd(variable, indices),
    ResourceScatterNdUpdate=lambda variable, indices, x: variable.scatter_nd_update(indices, x),
    ResourceScatterNdAdd=lambda variable, indices, x: variable.scatter_nd_add(indices, x),
    ResourceScatterNdSub=lambda variable, indices, x: variable.scatter_nd_sub(indices, x),
)
rule("AssignVariableOp", "Assign", hints="validate_shape")(lambda variable, x: variable.assign(x))
rule("AssignAddVariableOp", "AssignAdd")(lambda variable, x: variable.assign_add(x))
rule("AssignSubVariableOp", "AssignSub")(lambda variable, x: variable.assign_sub(x))

# For each way in which rows are changed, the op and the Variable's method.
SCATTERS = {
    "ResourceScatterUpdate": "scatter_update",
    "ResourceScatterAdd": "scatter_add",
    "ResourceScatterSub": "scatter_sub",
    "ResourceScatterMul": "scatter_mul",
    "ResourceScatterDiv": "scatter_div",
    "ResourceScatterMin": "scatter_min",
    "ResourceScatterMax": "scatter_max",
}
for _name, _method in SCATTERS.items():
    rule(_name)(
        lambda variable, indices, x, method=_method: getattr(variable, method)(IndexedSlices(x, indices))
    )


@rule("ResourceGather", hints="validate_indices")
def _gather(variable: Variable, indices: Tensor, *, batch_dims: int) -> Tensor:
    if batch_dims < 0:
        batch_dims += indices.ndim
    return array.gather(variable, indices, axis=batch_dims, batch_dims=batch_dims)


@rule("VarHandleOp", "VariableV2", hints="debug_name allowed_devices")
def new_variable(*, dtype: Any, shape: TensorShape, shared_name: str, trainable: bool = False) -> Variable:
    zeros = array.zeros([size or 0 for size in shape or ()], dtype)
    return Variable(zeros, trainable, name=shared_name or None, shape=shape)


@rule("RestoreV2")
def _restore(prefix: Tensor, names: Tensor, slices: Tensor) -> list[Tensor]:
    reader = CheckpointReader(require_static("RestoreV2", "the prefix", prefix).item())
    pairs = zip(*(require_static("RestoreV2", "the names", x).tolist() for x in (names, slices)), strict=True)
    arrays = [
        reader.get_tensor(name)[_place(place)] if place else reader.get_tensor(name) for name, place in pairs
    ]
    return [convert_to_tensor(x) for x in arrays]


def _place(text: bytes) -> tuple[slice, ...]:
    """A part of a partitioned Variable. The text is its shape, and then "start,length" or "-" by axis."""
    extents = [part.split(b",") for part in text.split()[-1].split(b":")]
    return tuple(slice(None) if x == [b"-"] else slice(int(x[0]), int(x[0]) + int(x[1])) for x in extents)


def _zero(dtype: Any, shape: Any = ()) -> Tensor:
    """A table's own default, which is never used: each lookup brings one."""
    return array.zeros(TensorShape(shape).as_list(), dtype)


@rule("HashTableV2")
def _static_table(*, key_dtype: Any, value_dtype: Any) -> tables.StaticHashTable:
    empty = initializers.KeyValueTensorInitializer(_zero(key_dtype, [0]), _zero(value_dtype, [0]))
    return tables.StaticHashTable(empty, _zero(value_dtype))


@rule("MutableHashTableV2", "MutableHashTableOfTensorsV2")
def _mutable_table(*, key_dtype: Any, value_dtype: Any, value_shape: Any = ()) -> tables.MutableHashTable:
    return tables.MutableHashTable(key_dtype, value_dtype, _zero(value_dtype, value_shape))


@rule("MutableDenseHashTableV2")
def _dense_table(
    empty: Tensor, deleted: Tensor, *, value_dtype: Any, value_shape: Any
) -> tables.DenseHashTable:
    return tables.DenseHashTable(empty.dtype, value_dtype, _zero(value_dtype, value_shape), empty, deleted)


@rule("LookupTableImportV2", "InitializeTableV2")
def _import(table: Any, keys: Tensor, values: Tensor) -> None:
    def fill(*arrays: Any) -> list[Any]:
        if isinstance(table, tables.MutableHashTable):
            table._restore_from_tensors(dict(zip(("-keys", "-values"), arrays)))
        else:
            table._fill(*arrays)
        return []

    on_host("LookupTableImportV2", fill, [keys, values], [], stateful=True)


@rule("InitializeTableFromTextFileV2")
def _import_file(
    table: Any,
    filename: Tensor,
    *,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    def fill(path: Any) -> list[Any]:
        columns = table.key_dtype, key_index, table.value_dtype, value_index
        size = None if vocab_size < 0 else vocab_size
        source = initializers.TextFileInitializer(
            os.fsdecode(path.item()), *columns, size, delimiter, None, offset
        )
        source.initialize(table)
        return []

    on_host("InitializeTableFromTextFileV2", fill, [filename], [], stateful=True)


rules(
    LookupTableFindV2=lambda table, keys, default: tables.find(table, keys, default),
    LookupTableInsertV2=lambda table, keys, values: table.insert(keys, values),
    LookupTableRemoveV2=lambda table, keys: table.remove(keys),
    LookupTableSizeV2=lambda table: table.size(),
    LookupTableExportV2=lambda table: table.export(),
)
