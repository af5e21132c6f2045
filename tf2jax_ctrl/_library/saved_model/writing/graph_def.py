"""`graph.as_graph_def()`."""

from typing import Any

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.graph import Graph
from tf2jax_ctrl._graph.node import Subgraph
from tf2jax_ctrl._library.io.lookup.tables import MutableHashTable
from tf2jax_ctrl._library.saved_model.messages import MESSAGES
from tf2jax_ctrl._library.saved_model.writing import resources
from tf2jax_ctrl._library.saved_model.writing.rules import inline
from tf2jax_ctrl._library.saved_model.writing.wires import Package, TopScope, Wire

# The oldest version whose rules for shapes and control flow these graphs follow, that of TensorFlow 2.15.
VERSIONS = {"producer": 1645, "min_consumer": 12}


def _handle(scope: TopScope, owner: Any) -> Wire:
    if isinstance(owner, Variable):
        return resources.variable_handle(scope, owner, f"{owner._shared_name}_{len(scope.captures)}")
    if isinstance(owner, MutableHashTable):  # as in TensorFlow, the graph does not have its entries
        return scope.one("Placeholder", name="table", dtype=dtypes.resource, shape=[])
    handle = resources.table_handle(scope, owner, resources.table_name())
    resources.import_entries(scope, owner, handle)
    return handle


def graph_def_of(graph: Graph, add_shapes: bool) -> Any:
    """The arguments are placeholders of their own names. The results are Identity, Identity_1 and so on."""
    proto = MESSAGES["GraphDef"](versions=VERSIONS)
    scope = TopScope(Package(proto.library, keeps_gradients=False), _handle, orders=True)
    args = [scope.one("Placeholder", name=x.op.name, dtype=x.dtype, shape=x.shape) for x in graph.inputs]
    for wire, tensor in zip(args, graph.inputs):
        wire.shape = tensor.shape
    names = [scope.unique("Identity") for _ in graph.outputs]
    captures = tuple(x._link.inputs[0] for x in graph.captures if x._link)
    for name, wire in zip(names, inline(scope, Subgraph(graph, captures), args)):
        scope.release(name)
        scope.result(wire, name)
    proto.node.extend(scope.nodes(with_shapes=add_shapes))
    return proto
