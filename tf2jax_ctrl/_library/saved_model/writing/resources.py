"""Writes the nodes that make Variables and tables, and that fill tables."""

import secrets
from typing import Any

from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.io.lookup import tables
from tf2jax_ctrl._library.io.lookup.initializers import TextFileInitializer
from tf2jax_ctrl._library.saved_model.writing.wires import Scope, Wire


def variable_handle(scope: Scope, variable: Variable, name: str) -> Wire:
    """TFLite's converter finds a Variable only if its node is named as it is shared."""
    return scope.one("VarHandleOp", name=name, shared_name=name, dtype=variable.dtype, shape=variable.shape)


def table_name() -> str:
    """Tables of one name are one table in a TensorFlow process, even if they come from two models."""
    return f"table_{secrets.token_hex(8)}"


def table_handle(scope: Scope, table: Any, name: str) -> Wire:
    attrs = {"key_dtype": table.key_dtype, "value_dtype": table.value_dtype, "shared_name": name}
    if isinstance(table, tables.DenseHashTable):
        reserved = [scope.constant(table._reserved[k, ...]) for k in (0, 1)]
        attrs |= {"value_shape": table._value_shape, "initial_num_buckets": table._least_buckets}
        return scope.one("MutableDenseHashTableV2", *reserved, **attrs)
    if not isinstance(table, tables.MutableHashTable):
        return scope.one("HashTableV2", **attrs)
    if table._value_shape:
        return scope.one("MutableHashTableOfTensorsV2", **attrs, value_shape=table._value_shape)
    return scope.one("MutableHashTableV2", **attrs)


def file_of(table: Any) -> TextFileInitializer | None:
    source = getattr(table, "_initializer", None)
    return source if isinstance(source, TextFileInitializer) else None


def import_entries(scope: Scope, table: Any, handle: Wire) -> None:
    scope.add("LookupTableImportV2", handle, *map(scope.constant, table._arrays((), ())))


def fill_table(scope: Scope, table: Any, asset: Any = None) -> bool:
    """Says whether there is anything to do. A table that changes is filled from the checkpoint instead."""
    if isinstance(table, tables.MutableHashTable):
        return False
    if asset is None or (source := file_of(table)) is None:
        import_entries(scope, table, scope.handle(table))
        return True
    attrs: dict[str, Any] = dict(zip(("key_index", "value_index"), source._indices), offset=source._offset)
    attrs |= {"delimiter": source._delimiter, "vocab_size": source._vocab_size or -1}
    scope.add("InitializeTableFromTextFileV2", scope.handle(table), scope.handle(asset), **attrs)
    return True
