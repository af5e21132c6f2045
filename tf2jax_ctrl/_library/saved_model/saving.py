"""`tf.saved_model.save`: the object graph, its functions, and the top graph that a server runs."""

import collections
import functools
import inspect
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.context import context
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.structure.composites import is_composite, type_spec_from_value
from tf2jax_ctrl._core.structure.specs import TensorSpec, TypeSpec
from tf2jax_ctrl._core.tracking.containers import as_trackable
from tf2jax_ctrl._core.tracking.trackable import Trackable
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._graph.node import Subgraph
from tf2jax_ctrl._library.checkpoint import bundle, object_graph
from tf2jax_ctrl._library.checkpoint.restoring import _variable_in
from tf2jax_ctrl._library.io import filesystem, paths
from tf2jax_ctrl._library.io.lookup.tables import LookupInterface, MutableHashTable
from tf2jax_ctrl._library.saved_model import folders, signatures, views
from tf2jax_ctrl._library.saved_model.assets import Asset
from tf2jax_ctrl._library.saved_model.graph_defs import INIT_OP
from tf2jax_ctrl._library.saved_model.messages import MESSAGES, shape_to
from tf2jax_ctrl._library.saved_model.options import SaveOptions
from tf2jax_ctrl._library.saved_model.publishing import publishing
from tf2jax_ctrl._library.saved_model.structures import encoded, specs_in
from tf2jax_ctrl._library.saved_model.writing import resources
from tf2jax_ctrl._library.saved_model.writing.graph_def import VERSIONS
from tf2jax_ctrl._library.saved_model.writing.rules import inline
from tf2jax_ctrl._library.saved_model.writing.wires import Package, Scope, TopScope, Wire
from tf2jax_ctrl._program.function.concrete import ConcreteFunction
from tf2jax_ctrl._program.function.function import Function

_LOGGER = logging.getLogger("tensorflow")
_OBJECT_VERSION = {"producer": 1, "min_consumer": 1}
TENSORFLOW_VERSION = "2.15.0"  # the oldest whose formats these files follow


def save_objects(obj: Any, export_dir: Any, signatures: Any, options: SaveOptions | None) -> list[Any]:
    """`save`, which gives the object of each node. The root's may be a view."""
    if context.in_function:
        raise AssertionError("tf.saved_model.save cannot be called inside a tf.function. Call it outside.")
    if (root := as_trackable(obj)) is None:
        raise ValueError(f"tf.saved_model.save needs a Trackable, such as a tf.Module, not {obj!r}.")
    writer = _Writer(root, signatures, options or SaveOptions())
    if (size := writer.model.ByteSize()) > folders.MOST_BYTES[folders.BINARY]:
        raise ValueError(
            f"The graph has {size:,} bytes, past the limit of 2 GiB. Make large constants Variables."
        )
    with publishing(paths.as_text(export_dir)) as folder:
        os.mkdir(os.path.join(folder, folders.ASSETS))
        for name, source in writer.files.items():
            with filesystem.open_file(source) as file:
                chunks = iter(functools.partial(file.read, 1 << 20), b"")
                _write(os.path.join(folder, folders.ASSETS, name), chunks)
        bundle.write(os.path.join(folder, folders.VARIABLES, folders.VARIABLES), writer.values)
        _write(os.path.join(folder, folders.BINARY), [writer.model.SerializeToString(deterministic=True)])
    return writer._objects


def _write(path: str, chunks: Any) -> None:
    with filesystem.staged(path, chunks) as temporary:
        filesystem.replace(temporary, path)


def _functions_of(owner: Any) -> dict[str, Any]:
    """The functions among an object's attributes and methods, or among a container's items."""
    if isinstance(owner, Mapping):
        members = {key: x for key, x in owner.items() if isinstance(key, str)}
    elif isinstance(owner, list | tuple):
        members = {str(k): x for k, x in enumerate(owner)}
    else:
        static = {
            name: x
            for scope in (*type(owner).__mro__[::-1], owner)
            for name, x in getattr(scope, "__dict__", {}).items()
        }
        members = {
            name: getattr(owner, name) if type(x) is Function else x for name, x in sorted(static.items())
        }
    return {name: x for name, x in members.items() if isinstance(x, Function | ConcreteFunction)}


def _spec_of(value: Any) -> Any:
    is_value = is_composite(value) or (hasattr(value, "dtype") and not isinstance(value, TypeSpec))
    return type_spec_from_value(value) if is_value else value


class _Written(NamedTuple):
    name: str
    captures: list[Any]
    inputs: Any
    outputs: Any


class _Writer:
    """Makes the whole message, and lists the values and files that go with it. It writes nothing."""

    def __init__(self, root: Trackable, given: Any, options: SaveOptions) -> None:
        self.model = MESSAGES["SavedModel"](saved_model_schema_version=1)
        info = {"tags": ["serve", *(options.extra_tags or ())], "tensorflow_version": TENSORFLOW_VERSION}
        self._meta = self.model.meta_graphs.add(meta_info_def=info, graph_def={"versions": VERSIONS})
        self._graph = self._meta.object_graph_def
        self._package = Package(self._meta.graph_def.library, bool(options.experimental_custom_gradients))
        self._top = TopScope(self._package, self._top_handle, orders=False)
        self.files: dict[str, str] = {}  # by its name in the folder, where each asset is now
        self._numbers: dict[int, int] = {}  # by the id of an object, which `_objects` keeps alive
        self._objects: list[Any] = []
        self._table_names: dict[int, str] = collections.defaultdict(resources.table_name)
        self._written: dict[int, _Written] = {}

        # Tracing can make Variables, so it comes first.
        source, root = root, views.view_of(root, _functions_of) if views.asks_for_a_view(root) else root
        # A loaded object keeps its signatures. A Keras model may have changed since, so its view has none.
        if given is None and isinstance(own := getattr(root, "signatures", None), Mapping):
            given = own
        wanted = signatures.chosen(source, given, _functions_of(root))
        for owner, _, _ in list(object_graph.walk(root, {})):
            for function in _functions_of(owner).values():
                signatures.traces_of(function)
        self._walk(root)
        tensors, stored = object_graph.serialize(root, {})
        self.values: dict[str, Any] = {**tensors, object_graph.GRAPH_KEY: stored}
        starts = [
            name
            for table in list(self._objects)
            if isinstance(table, LookupInterface)
            for name in self._table(table)
        ]
        for number, function in list(enumerate(self._objects)):
            if isinstance(function, Function | ConcreteFunction):
                self._function(self._graph.nodes[number], function)
        holder = self._new(None, user_object={"identifier": "signature_map", "version": _OBJECT_VERSION})
        self._link(0, "signatures", holder)
        for key, concrete in wanted.items():
            self._link(holder, key, self._signature(key, concrete))
        self._gradients()
        self._finish(root, stored, starts)

    # Objects

    def _new(self, owner: Any, **kind: Any) -> int:
        self._graph.nodes.add(**kind)
        self._objects.append(owner)
        self._numbers[id(owner)] = len(self._objects) - 1
        return len(self._objects) - 1

    def _link(self, parent: int, name: str, child: int) -> None:
        self._graph.nodes[parent].children.add(node_id=child, local_name=name)

    def _number(self, owner: Any) -> int:
        owner = _variable_in(owner) if _is_variable(owner) else owner
        if id(owner) in self._numbers:
            return self._numbers[id(owner)]
        if isinstance(owner, Variable):
            saved = {"dtype": owner.dtype.as_datatype_enum, "shape": shape_to(owner.shape)}
            return self._new(
                owner, variable=saved | {"trainable": owner.trainable, "name": owner._shared_name}
            )
        if isinstance(owner, Asset):
            return self._asset(owner)
        if isinstance(owner, LookupInterface):
            return self._new(owner, resource={})
        if isinstance(owner, Function | ConcreteFunction):
            return self._new(owner)
        kind = "list" if isinstance(owner, list) else "tuple" if isinstance(owner, tuple) else "dict"
        is_container = isinstance(owner, list | dict) or (
            isinstance(owner, tuple) and not hasattr(owner, "_fields")
        )
        identifier = f"trackable_{kind}_wrapper" if is_container else "_generic_user_object"
        return self._new(owner, user_object={"identifier": identifier, "version": _OBJECT_VERSION})

    def _walk(self, root: Trackable) -> None:
        linked = set()
        for owner, _, children in object_graph.walk(root, {}):
            if (number := self._number(owner)) not in linked and not _is_variable(owner):
                linked.add(number)
                members = {**children, **_functions_of(owner)}
                if owner is root and "signatures" in members:
                    raise ValueError(
                        "The attribute `signatures` is a SavedModel's own. Give yours another name."
                    )
                for name, child in members.items():
                    self._link(number, name, self._number(child))

    def _asset(self, asset: Asset) -> int:
        path = asset.asset_path.numpy()
        self._package.asset_paths.add(id(asset.asset_path._value))
        if (twin := self._package.assets.setdefault(path, asset)) is not asset:
            return self._numbers[id(twin)]
        filesystem.open_file(path).close()
        stem = name = os.path.basename(os.fsdecode(path))
        while name in self.files:
            name = f"{stem}_{len(self.files)}" if name == stem else f"{name}_"
        self.files[name] = os.fsdecode(path)
        wire = self._top.handle(asset)
        self._meta.asset_file_def.add(filename=name, tensor_info={"name": wire.name})
        return self._new(asset, asset={"asset_file_def_index": len(self.files) - 1})

    def _top_handle(self, scope: TopScope, owner: Any) -> Wire:
        if isinstance(owner, Asset):  # a loader feeds its path
            unfed = scope.constant(np.array(b"", object))
            return scope.one("PlaceholderWithDefault", unfed, shape=[], name="asset_path")
        if isinstance(owner, Variable):
            scope.release(name := scope.unique(owner._shared_name))
            return resources.variable_handle(scope, owner, name)
        return resources.table_handle(scope, owner, self._table_names[id(owner)])

    def _table(self, table: LookupInterface) -> list[str]:
        """Adds the functions that make and fill it. Gives the top graph's node that fills it, if any does."""
        number, source, asset = self._numbers[id(table)], resources.file_of(table), None
        if source is not None and filesystem.exists(source._path):
            self._link(number, "_filename", own := self._asset(Asset(source._path)))
            asset = self._objects[own]
        creating, filling = Scope(self._package, "creator"), Scope(self._package, "initializer")
        handle = resources.table_handle(creating, table, self._table_names[id(table)])
        creating.is_stateful = True
        resources.fill_table(filling, table, asset)
        for name, scope, results in (("_create_resource", creating, [handle]), ("_initialize", filling, [])):
            outputs = TensorSpec([], dtypes.resource) if results else None
            written = self._described(scope, results, ((), {}), outputs)
            saved = {
                "concrete_functions": [written.name],
                "function_spec": _function_spec(inspect.Signature(), ()),
            }
            self._link(number, name, child := self._new(None, function=saved))
            if results:
                self._graph.nodes[number].dependencies.add(node_id=child, local_name=name)
        if isinstance(table, MutableHashTable):
            self._saveable(number, table)
        return [self._top.last_name] if resources.fill_table(self._top, table, asset) else []

    def _saveable(self, number: int, table: MutableHashTable) -> None:
        """TensorFlow saves and restores a loaded table's entries through these two functions."""
        saving, restoring = Scope(self._package, "save_fn"), Scope(self._package, "restore_fn")
        key = saving.argument(TensorSpec([], dtypes.string), "checkpoint_key")
        arrays = saving.add(
            "LookupTableExportV2", saving.handle(table), Tkeys=table.key_dtype, Tvalues=table.value_dtype
        )
        results, outputs, text = [], [], TensorSpec([], dtypes.string)
        for ending, wire in zip((b"-keys", b"-values"), arrays):
            name, whole = (saving.constant(np.array(x, object)) for x in (ending, b""))
            results += [saving.one("Add", key, name), whole, wire]
            outputs.append({"name": text, "slice_spec": text, "tensor": TensorSpec(None, wire.dtype)})
        specs = [TensorSpec(None, wire.dtype) for wire in arrays]
        restoring.add("LookupTableImportV2", restoring.handle(table), *map(restoring.argument, specs))
        done, flag = (
            restoring.constant(np.array(True)),
            TensorSpec([], dtypes.bool),
        )  # TensorFlow needs a result
        numbers = []
        for scope, wires, inputs, returned in (
            (saving, results, [text], outputs),
            (restoring, [done], specs, flag),
        ):
            written = self._described(scope, wires, (tuple(inputs), {}), returned)
            bare = {
                "argument_keywords": [x.text for x in scope.args],
                "allowed_positional_arguments": len(inputs),
            }
            numbers.append(
                self._new(None, bare_concrete_function={"concrete_function_name": written.name, **bare})
            )
        saveable = self._graph.nodes[number].saveable_objects["table"]
        saveable.save_function, saveable.restore_function = numbers

    # Functions

    def _bound(self, owner: Any) -> int:
        if id(owner) not in self._numbers:
            raise AssertionError(
                f"Tried to export a function which references an 'untracked' resource: {owner!r}. Assign it "
                "to an attribute of the object that is saved."
            )
        return self._numbers[id(owner)]

    def _described(self, scope: Scope, results: Sequence[Wire], inputs: Any, outputs: Any) -> _Written:
        """Finishes a function that the object graph names."""
        name, captures = scope.finish(results), list(scope.captures.values())
        structures = {"canonicalized_input_signature": encoded(inputs), "output_signature": encoded(outputs)}
        entry = MESSAGES["SavedConcreteFunction"](bound_inputs=list(map(self._bound, captures)), **structures)
        self._graph.concrete_functions[name].CopyFrom(entry)
        return _Written(name, captures, inputs, outputs)

    def _concrete(self, concrete: ConcreteFunction) -> _Written:
        trace = concrete._trace
        if id(trace) not in self._written:
            inputs, outputs = (
                concrete.structured_input_signature,
                nest.map_structure(_spec_of, concrete.structured_outputs),
            )
            scope, specs = Scope(self._package, concrete.name), specs_in(inputs)
            for spec, keyword in zip(specs, signatures.keywords(concrete)):
                scope.labels[scope.argument(spec, keyword).text] = keyword
            results = inline(scope, Subgraph(trace.graph, tuple(trace.captures)), scope.args)
            self._written[id(trace)] = self._described(scope, results, inputs, outputs)
        return self._written[id(trace)]

    def _function(self, node: Any, function: Any) -> None:
        if isinstance(function, ConcreteFunction):
            keywords = signatures.keywords(function)
            saved = {"argument_keywords": keywords, "allowed_positional_arguments": len(keywords)}
            node.bare_concrete_function.MergeFrom(
                MESSAGES["SavedBareConcreteFunction"](
                    concrete_function_name=self._concrete(function).name, **saved
                )
            )
            return
        node.function.function_spec.CopyFrom(
            _function_spec(function._signature._python, function.input_signature)
        )
        for concrete in signatures.traces_of(function):
            if (reason := signatures.unsavable(concrete)) is None:
                node.function.concrete_functions.append(self._concrete(concrete).name)
            else:  # as in TensorFlow, which a model that has been fitted depends on
                _LOGGER.warning("A trace of %s is not saved. %s", function.name, reason)

    def _call(self, scope: Scope, function: _Written, args: Sequence[Wire], name: str = "") -> list[Wire]:
        specs, inputs = specs_in(function.outputs), [*args, *map(scope.handle, function.captures)]
        attrs: dict[str, Any] = {"f": function.name, "Tout": [spec.dtype for spec in specs]}
        results = scope.add("StatefulPartitionedCall", inputs, name=name, **attrs)
        for wire, spec in zip(results, specs):
            wire.shape = spec.shape
        scope.is_stateful = True
        return results

    def _signature(self, key: str, concrete: ConcreteFunction) -> int:
        """Adds a function from named tensors to named tensors, and the top graph's call of it."""
        if reason := signatures.unsavable(concrete):
            raise ValueError(f"The signature {key!r} cannot be saved. {reason}")
        inner, scope = self._concrete(concrete), Scope(self._package, "signature_wrapper")
        keywords = signatures.keywords(concrete, key)
        specs = {
            name: TensorSpec(x.shape, x.dtype, name)
            for name, x in sorted(zip(keywords, specs_in(inner.inputs)))
        }
        args = {name: scope.argument(spec, name) for name, spec in specs.items()}
        scope.labels = {wire.text: name for name, wire in args.items()}
        flat = iter(self._call(scope, inner, [args[name] for name in keywords]))
        named = {
            name: (spec, [next(flat) for _ in specs_in(spec)])
            for name, spec in signatures.results(key, inner.outputs).items()
        }
        outputs = {name: named[name][0] for name in sorted(named)}
        outputs = {
            name: TensorSpec(x.shape, x.dtype, name) if type(x) is TensorSpec else x
            for name, x in outputs.items()
        }
        wrapper = self._described(
            scope, [x for name in outputs for x in named[name][1]], ((), specs), outputs
        )

        proto, top = self._meta.signature_def[key], self._top
        proto.method_name = "tensorflow/serving/predict"
        feeds = [
            top.one("Placeholder", name=f"{key}_{name}", dtype=x.dtype, shape=x.shape)
            for name, x in specs.items()
        ]
        for (name, spec), wire in zip(specs.items(), feeds):
            wire.shape = spec.shape
            signatures.describe(proto.inputs[name], spec, [wire])
        flat = iter(self._call(top, wrapper, feeds))
        for name, spec in outputs.items():
            signatures.describe(proto.outputs[name], spec, [next(flat) for _ in specs_in(spec)])
        saved = {"argument_keywords": list(specs), "allowed_positional_arguments": int(len(specs) == 1)}
        return self._new(None, bare_concrete_function={"concrete_function_name": wrapper.name, **saved})

    def _gradients(self) -> None:
        """A custom gradient captures tensors of the function that it is in, by their names."""
        for scope, forward, results in self._package.gradients:
            entry = self._graph.concrete_functions[scope.name]
            for wire in scope.captures.values():
                tensor = {"name": wire.name, "concrete_function": forward.name}
                entry.bound_inputs.append(
                    self._bound(wire.resource)
                    if wire.resource is not None
                    else self._new(None, captured_tensor=tensor)
                )
            entry.canonicalized_input_signature.CopyFrom(
                encoded((tuple(TensorSpec(x.shape, x.dtype) for x in scope.args), {}))
            )
            entry.output_signature.CopyFrom(encoded([x and TensorSpec(x.shape, x.dtype) for x in results]))
            saved = {
                "argument_keywords": [x.text for x in scope.args],
                "allowed_positional_arguments": len(scope.args),
            }
            self._new(None, bare_concrete_function={"concrete_function_name": scope.name, **saved})

    # What a server runs to start

    def _finish(self, root: Trackable, stored: np.ndarray, starts: list[str]) -> None:
        top, restores = self._top, []
        prefix = top.one("Placeholder", name="saver_filename", dtype=dtypes.string, shape=TensorShape([]))
        nodes = object_graph.OBJECT_GRAPH["ObjectGraph"].FromString(stored.item()).nodes

        def restored(*keys: str) -> list[Wire]:
            names, slices = (
                top.constant(np.array(x, object)) for x in ([k.encode() for k in keys], [b""] * len(keys))
            )
            return top.add(
                "RestoreV2", prefix, names, slices, dtypes=[self.values[key].dtype for key in keys]
            )

        for (owner, _, _), node in zip(object_graph.walk(root, {}), nodes):
            key = node.attributes[0].checkpoint_key if node.attributes else ""
            if _is_variable(owner):
                top.add("AssignVariableOp", top.handle(_variable_in(owner)), *restored(key))
                restores.append(top.last_name)
            elif isinstance(owner, MutableHashTable):
                top.add("LookupTableImportV2", top.handle(owner), *restored(f"{key}-keys", f"{key}-values"))
                restores.append(top.last_name)
        top.add("NoOp", name="restore_all", after=restores)
        saver = {"filename_tensor_name": prefix.name, "save_tensor_name": prefix.name, "version": "V2"}
        self._meta.saver_def.MergeFrom(MESSAGES["SaverDef"](restore_op_name=top.last_name, **saver))
        top.add("NoOp", name="initialize_all", after=starts)
        start = self._meta.signature_def[INIT_OP].outputs[INIT_OP]
        start.name, start.tensor_shape.unknown_rank = top.last_name, True
        self._meta.graph_def.node.extend(top.nodes())


def _is_variable(owner: Any) -> bool:
    """A Variable, or a wrapper that a checkpoint holds as one, as it does Keras's."""
    return isinstance(owner, Trackable) and _variable_in(owner) is not None and object_graph.has_values(owner)


def _function_spec(signature: inspect.Signature, input_signature: Any) -> Any:
    def stand_in() -> None: ...

    def savable(parameter: inspect.Parameter) -> inspect.Parameter:
        try:
            encoded(None if parameter.default is parameter.empty else parameter.default)
        except TypeError:
            parameter = parameter.replace(default=None)
        return parameter.replace(annotation=parameter.empty)

    stand_in.__signature__ = inspect.Signature(list(map(savable, signature.parameters.values())))  # type: ignore[attr-defined]
    arguments = encoded(inspect.getfullargspec(stand_in))
    return MESSAGES["FunctionSpec"](fullargspec=arguments, input_signature=encoded(input_signature))
