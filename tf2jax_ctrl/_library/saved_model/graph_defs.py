"""Graphs without objects: TensorFlow 1's SavedModels, `import_graph_def`, and `wrap_function(...).prune`."""

import dataclasses
import functools
import math
import threading
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.specs import TensorSpec
from tf2jax_ctrl._core.tracking.attributes import AutoTrackable
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader
from tf2jax_ctrl._library.raw_ops.resource_rules import new_variable
from tf2jax_ctrl._library.raw_ops.schemas import has_schema, schema_of
from tf2jax_ctrl._library.saved_model.assets import Asset
from tf2jax_ctrl._library.saved_model.bodies import Body, Library, nodes_by_name, refuse_lacking, too_large
from tf2jax_ctrl._library.saved_model.evaluation import RESOURCES, Model
from tf2jax_ctrl._library.saved_model.folders import reporting_damage
from tf2jax_ctrl._library.saved_model.functions import LoadedFunction, SavedTrace
from tf2jax_ctrl._library.saved_model.messages import MESSAGES, dtype_from, shape_from
from tf2jax_ctrl._ops.sparse.tensor import SparseTensorSpec
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function

INIT_OP = "__saved_model_init_op"
MOST_UNSAVED_ELEMENTS = 1 << 28  # in the Variables of a graph, beyond those in its checkpoint


@dataclasses.dataclass(frozen=True)
class Element:
    """A tensor or an operation of an imported graph. It has no value: it is there to be given to `prune`."""

    name: str
    graph: "ImportedGraph" = dataclasses.field(repr=False)

    @property
    def op(self) -> "Element":
        return Element(self.name.partition(":")[0], self.graph)

    @property
    def node_def(self) -> Any:
        return self.graph.body.nodes[self.graph.own_name(self.op)].proto

    @property
    def type(self) -> str:
        return self.node_def.op  # type: ignore[no-any-return]

    @property
    def outputs(self) -> list["Element"]:
        count = len(self.graph.output_dtypes(self.graph.own_name(self.op)))
        return [Element(f"{self.op.name}:{k}", self.graph) for k in range(count)]

    @property
    def dtype(self) -> Any:
        return self.graph.spec_of(self.graph.own_name(self)).dtype

    @property
    def shape(self) -> TensorShape:
        return self.graph.spec_of(self.graph.own_name(self)).shape


class ImportedGraph:
    def __init__(
        self, model: Model, graph_def: Any, prefix: str = "", fed: Mapping[str, Any] | None = None
    ) -> None:
        self.model, self.body = model, Body(model.library, nodes_by_name(graph_def.node))
        self._graph_def, self._prefix, self.fed = graph_def, prefix, dict(fed or {})

    def own_name(self, element: Any) -> str:
        """The name in the GraphDef, which lacks the prefix that importing added."""
        name = getattr(element, "name", element)
        own = name.removeprefix(self._prefix)
        if not name.startswith(self._prefix) or own.partition(":")[0] not in self.body.nodes:
            raise KeyError(f"The graph has no {name!r}. See the names in graph.get_operations().")
        return own  # type: ignore[no-any-return]

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Element:
        name = self._prefix + self.own_name(obj)
        if not (allow_tensor if ":" in name else allow_operation):
            raise ValueError(f'{name!r} is of the wrong kind: a tensor is "<operation>:<index>".')
        return Element(name, self)

    def get_tensor_by_name(self, name: str) -> Element:
        return self.as_graph_element(name, allow_operation=False)

    def get_operation_by_name(self, name: str) -> Element:
        return self.as_graph_element(name, allow_tensor=False)

    def get_operations(self) -> list[Element]:
        return [Element(self._prefix + name, self) for name in self.body.nodes]

    def as_graph_def(self, from_version: Any = None, add_shapes: bool = False) -> Any:
        """The GraphDef that was imported."""
        return self._graph_def

    def output_dtypes(self, name: str) -> list[Any]:
        node = self.body.nodes[name]
        if node.op in self.model.library.protos:
            return [dtype_from(x.type) for x in self.model.library.protos[node.op].signature.output_arg]
        if not has_schema(node.op):
            return [dtypes.variant]  # it cannot run, and `lacks` will say so
        schema = schema_of(node.op)
        return [dtype for output in schema.outputs for dtype in schema.dtypes_of(output, node.attrs)]

    def spec_of(self, tensor: str, name: str | None = None) -> TensorSpec:
        ref = self.body.ref(tensor)
        node, kinds = self.body.nodes[ref.node], self.output_dtypes(ref.node)
        shapes = (
            [node.attrs["shape"]] if node.op.startswith("Placeholder") else node.note("_output_shapes") or []
        )
        shape = shapes[ref.port] if ref.port < len(shapes) else None
        return TensorSpec(shape, kinds[min(ref.port, len(kinds) - 1)], name)

    def trace(
        self, name: str, feeds: Sequence[str], fetches: Sequence[str], inputs: Any, outputs: Any
    ) -> SavedTrace:
        """A fetch that is an operation runs for its effect."""
        fixed = {key: value for key, value in self.fed.items() if key not in feeds}
        tensors, effects = [x for x in fetches if ":" in x], [x for x in fetches if ":" not in x]
        body = self.body.pruned([*feeds, *fixed], tensors, effects)
        return SavedTrace(
            name,
            self.model,
            lambda: body,
            inputs,
            outputs,
            lambda: list(map(convert_to_tensor, fixed.values())),
        )

    def prune(
        self, feeds: Any, fetches: Any, name: str | None = None, input_signature: Any = None
    ) -> LoadedFunction:
        """The function from some tensors to others. Both may be nests, of elements or of their names."""
        fed, fetched = (list(map(self.own_name, nest.flatten(x))) for x in (feeds, fetches))
        if operations := [x for x in fed if ":" not in x]:
            raise ValueError(f'Only tensors can be fed, and {operations} are operations. Add ":0".')
        keywords = [x.partition(":")[0] for x in fed]
        inputs: Any = input_signature or (tuple(map(self.spec_of, fed, keywords)), {})
        outputs = nest.pack_sequence_as(fetches, [self.spec_of(x) if ":" in x else None for x in fetched])
        trace = self.trace(name or "pruned", fed, fetched, inputs, outputs)
        refuse_lacking("This part of the graph", trace.lacks)
        return LoadedFunction(trace, keywords)


class GraphReader:
    """For a model that TensorFlow 1 wrote. Until `restored`, it reads nothing but the graph."""

    def __init__(self, model: Model, meta: Any) -> None:
        assert model.folder
        self._meta, self._folder = meta, model.folder
        packed = meta.collection_def["saved_model_assets"].any_list.value
        files = list(meta.asset_file_def) or [MESSAGES["AssetFileDef"].FromString(x.value) for x in packed]
        self._assets = {x.tensor_info.name: Asset(model.folder.asset(x)) for x in files}
        self._graph = ImportedGraph(model, meta.graph_def, fed=self._assets)

    def _flat(self, infos: Any, are_fed: bool) -> tuple[list[str], dict[str, Any]]:
        """As in TensorFlow, the graph's shape for an input counts, and not the signature's."""
        names: list[str] = []
        specs: dict[str, Any] = {}
        for key, info in sorted(infos.items()):
            shape, dtype, sparse = shape_from(info.tensor_shape), dtype_from(info.dtype), info.coo_sparse
            if info.HasField("coo_sparse"):
                names += [
                    sparse.indices_tensor_name,
                    sparse.values_tensor_name,
                    sparse.dense_shape_tensor_name,
                ]
                specs[key] = SparseTensorSpec(shape, dtype)
            else:
                names.append(info.name if ":" in info.name else f"{info.name}:0")
                specs[key] = self._graph.spec_of(names[-1], key) if are_fed else TensorSpec(shape, dtype, key)
        return names, specs

    @functools.cached_property
    def _signatures(self) -> dict[str, SavedTrace]:
        traces = {}
        for key, proto in sorted(self._meta.signature_def.items()):
            if not key.startswith("__saved_model_"):
                (feeds, inputs), (fetches, outputs) = (
                    self._flat(proto.inputs, True),
                    self._flat(proto.outputs, False),
                )
                traces[key] = self._graph.trace(key, feeds, fetches, ((), inputs), outputs)
        return traces

    def signatures(self) -> dict[str, SavedTrace]:
        return self._signatures

    entry_points = signatures

    def _effect(self, operation: str, feeds: Sequence[str] = ()) -> SavedTrace:
        return self._graph.trace("initializer", feeds, [operation.partition(":")[0]], ((), {}), None)

    def initializers(self) -> list[SavedTrace]:
        collections, signatures = self._meta.collection_def, self._meta.signature_def
        names = [x.name for x in signatures[INIT_OP].outputs.values()] if INIT_OP in signatures else []
        names += [
            x for key in ("saved_model_main_op", "legacy_init_op") for x in collections[key].node_list.value
        ]
        return list(map(self._effect, names[:1] or collections["table_initializer"].node_list.value))

    def _variables(self, prefix: str | None) -> list[Any]:
        def described(key: str) -> list[Any]:
            return list(
                map(MESSAGES["VariableDef"].FromString, self._meta.collection_def[key].bytes_list.value)
            )

        graph, trainable = self._graph, {x.variable_name for x in described("trainable_variables")}
        nodes = [x for x in graph.body.nodes.values() if x.op in RESOURCES and "dtype" in x.attrs]
        stored = CheckpointReader(prefix).get_variable_to_shape_map().values() if prefix else ()
        if (
            sum(x.attrs["shape"].num_elements() or 0 for x in nodes)
            > sum(map(math.prod, stored)) + MOST_UNSAVED_ELEMENTS
        ):
            raise too_large("its Variables are far larger than its checkpoint")
        variables = {}
        for node in nodes:
            options = {"dtype": node.attrs["dtype"], "shape": node.attrs["shape"], "shared_name": node.name}
            variable = new_variable(**options, trainable=f"{node.name}:0" in trainable)
            variables[f"{node.name}:0"] = graph.model.resources.setdefault(
                graph.body.resource_key(node), variable
            )
        if prefix is None and described("variables"):
            raise _errors.NotFoundError(
                None, None, f"{self._folder.path} lacks its variables. Copy the whole folder."
            )
        for local in described("local_variables"):
            self._effect(local.initializer_name).evaluate()
        return list(variables.values())

    def restored(self) -> Any:
        root, saver, prefix = AutoTrackable(), self._meta.saver_def, self._folder.checkpoint()
        root.variables, root.asset_paths = self._variables(prefix), list(self._assets.values())
        if prefix and saver.restore_op_name:
            self._effect(saver.restore_op_name, [saver.filename_tensor_name]).evaluate(
                convert_to_tensor(prefix)
            )
        for trace in self.initializers():
            trace.evaluate()
        root.tables = [x for x in self._graph.model.resources.values() if hasattr(x, "key_dtype")]
        signatures = {
            key: LoadedFunction(x, [s.name or "" for s in x.specs]) for key, x in self._signatures.items()
        }
        vars(root).update(
            signatures=types.MappingProxyType(signatures), graph=self._graph, prune=self._graph.prune
        )
        return root


class _Wrapping(threading.local):
    graphs: list[ImportedGraph] | None = None  # those imported so far by the function that is being wrapped


_wrapping = _Wrapping()


def imported(
    graph_def: Any, input_map: Mapping[str, Any], return_elements: Sequence[str] | None, name: str | None
) -> Any:
    if not isinstance(graph_def, MESSAGES["GraphDef"]):
        if not hasattr(graph_def, "SerializeToString"):
            raise TypeError(f"import_graph_def needs a GraphDef, not a {type(graph_def).__name__}.")
        graph_def = MESSAGES["GraphDef"].FromString(graph_def.SerializeToString())
    prefix = "" if name == "" else f"{(name or 'import').removesuffix('/')}/"
    fed = {key if ":" in key else f"{key}:0": value for key, value in input_map.items()}
    graph = ImportedGraph(Model(Library(graph_def.library)), graph_def, prefix, fed)
    if unknown := [
        x for x in (*fed, *(return_elements or ())) if x.partition(":")[0] not in graph.body.nodes
    ]:
        raise ValueError(f"import_graph_def: {unknown} are not in the graph.")
    if _wrapping.graphs is not None and not fed:
        _wrapping.graphs.append(graph)
        return return_elements and [graph.as_graph_element(prefix + x) for x in return_elements]
    if return_elements is None:
        raise NotImplementedError(
            "There is no default graph to import into. Pass return_elements, or import under "
            "tf.compat.v1.wrap_function and call prune."
        )
    with reporting_damage():
        outputs = [graph.spec_of(x) for x in return_elements if ":" in x]
        results = iter(graph.trace("import", [], return_elements, ((), {}), outputs).evaluate())
    return [next(results) if ":" in x else None for x in return_elements]


class WrappedGraph:
    """What `wrap_function` gives for a function that only imports a graph."""

    def __init__(self, graph: ImportedGraph, results: Any) -> None:
        self.graph, self.prune, self._results = graph, graph.prune, results

    def __call__(self) -> Any:
        return None if self._results is None else self.prune([], self._results)()


def wrapped(fn: Callable[..., Any], signature: Sequence[Any]) -> Any:
    results = []

    def traced(*args: Any) -> Any:
        results.append(fn(*args))
        return None if graphs else results[-1]

    graphs: list[ImportedGraph] = []
    outer, _wrapping.graphs = _wrapping.graphs, graphs
    try:
        concrete: ConcreteFunction = Function(traced, autograph=False).get_concrete_function(*signature)
    finally:
        _wrapping.graphs = outer
    if len(graphs) > 1 or (graphs and signature):
        raise NotImplementedError("To be pruned, a function must import one graph and take no arguments.")
    return WrappedGraph(graphs[0], results[0]) if graphs else concrete
