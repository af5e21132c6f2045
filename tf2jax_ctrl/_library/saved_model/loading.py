"""`tf.saved_model.load`: makes a saved object graph into objects again."""

import functools
import types
from collections.abc import Iterator
from typing import Any

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core import scopes
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.structure import nest
from tf2jax_ctrl._core.tracking.attributes import AutoTrackable
from tf2jax_ctrl._core.tracking.containers import as_trackable, wrap
from tf2jax_ctrl._core.tracking.trackable import LINKS
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.checkpoint.object_graph import GRAPH_KEY, OBJECT_GRAPH
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader
from tf2jax_ctrl._library.io.lookup.tables import LookupInterface
from tf2jax_ctrl._library.saved_model import graph_defs
from tf2jax_ctrl._library.saved_model.assets import Asset
from tf2jax_ctrl._library.saved_model.bodies import Library, malformed, refuse_lacking, too_large
from tf2jax_ctrl._library.saved_model.evaluation import Model
from tf2jax_ctrl._library.saved_model.folders import Folder, reporting_damage
from tf2jax_ctrl._library.saved_model.functions import LoadedFunction, RestoredFunction, SavedTrace
from tf2jax_ctrl._library.saved_model.messages import attr_from, dtype_from, shape_from
from tf2jax_ctrl._library.saved_model.structures import decoded
from tf2jax_ctrl._program.function.modes import init_scope

MOST_GAPS = 1 << 20  # in all lists together, the places that held something that was not saved
_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_DICTS = ("trackable_dict_wrapper", "signature_map")


class UserObject(AutoTrackable):
    """An object whose class was not saved. Its attributes are its saved children."""


class CallableObject(UserObject):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


def load(export_dir: Any, tags: Any) -> Any:
    folder = Folder(export_dir)
    meta = folder.meta_graph(tags)
    with init_scope(), scopes.name_scope(""), reporting_damage():
        reader = reader_for(folder, meta)
        traces = list(reader.entry_points().values())
        if traces and all(trace.lacks for trace in traces):
            refuse_lacking(f"The model in {folder.path}", set().union(*(trace.lacks for trace in traces)))
        root = reader.restored()
    if isinstance(root, AutoTrackable):
        root.tensorflow_version = meta.meta_info_def.tensorflow_version
        root.tensorflow_git_version = meta.meta_info_def.tensorflow_git_version
    return root


def reader_for(folder: Folder, meta: Any) -> "ObjectReader | graph_defs.GraphReader":
    model = Model(Library(meta.graph_def.library), folder)
    return (ObjectReader if meta.HasField("object_graph_def") else graph_defs.GraphReader)(model, meta)


def _children(node: Any) -> dict[str, int]:
    return {edge.local_name: edge.node_id for edge in node.children}


class ObjectReader:
    """For a model that TensorFlow 2 wrote. Until `restored`, it reads nothing but the graph."""

    def __init__(self, model: Model, meta: Any) -> None:
        self._model, self._meta, self._nodes = model, meta, meta.object_graph_def.nodes
        self._saved = meta.object_graph_def.concrete_functions
        self._objects: dict[int, Any] = {}
        self._traces: dict[str, SavedTrace] = {}
        self._names = {
            edge.node_id: edge.local_name for node in reversed(self._nodes) for edge in node.children
        }
        self._gaps = 0
        for name in set(model.library.gradients.values()) & set(self._saved):
            nodes = [self._nodes[number] for number in self._saved[name].bound_inputs]
            model.library.gradient_tensors[name] = [
                x.captured_tensor.name for x in nodes if x.HasField("captured_tensor")
            ]
            model.gradients[name] = functools.partial(self._gradient, name)

    def _trace(self, name: str, label: str) -> SavedTrace:
        if name not in self._saved:
            raise malformed(f"it has no function {name!r}")
        if name not in self._traces:
            saved, body = self._saved[name], functools.partial(self._model.library.__getitem__, name)
            structures = decoded(saved.canonicalized_input_signature), decoded(saved.output_signature)
            captures = functools.partial(self._captures, name)
            self._traces[name] = SavedTrace(label, self._model, body, *structures, captures)
        return self._traces[name]

    def _captures(self, name: str) -> list[Any]:
        values = map(self._object, self._saved[name].bound_inputs)
        return [x.asset_path if isinstance(x, Asset) else x for x in values]

    def _gradient(self, name: str) -> tuple[list[Any], list[bool]]:
        return self._captures(name), [x is not None for x in nest.flatten(self._trace(name, name).outputs)]

    def _traces_of(self, number: int) -> list[SavedTrace]:
        node, label = self._nodes[number], self._names.get(number, "function")
        bare = node.bare_concrete_function.concrete_function_name
        return [self._trace(name, label) for name in ([bare] if bare else node.function.concrete_functions)]

    def signatures(self) -> dict[str, SavedTrace]:
        holder = _children(self._nodes[0]).get("signatures")
        children = {} if holder is None else _children(self._nodes[holder])
        return {key: trace for key, number in children.items() for trace in self._traces_of(number)}

    def entry_points(self) -> dict[str, SavedTrace]:
        """The signatures, and then the traces of the functions that a user can reach, by their paths."""
        traces, queue, seen = self.signatures(), [(0, "")], {0}
        for number, path in queue:
            own = self._traces_of(number) if self._nodes[number].HasField("function") else []
            traces |= {path + (f" (trace {k + 1})" if k else ""): trace for k, trace in enumerate(own)}
            for name, child in _children(self._nodes[number]).items():
                if child not in seen and not self._nodes[child].HasField("resource"):
                    seen.add(child)
                    queue.append((child, f"{path[-200:]}.{name}"))
        return traces

    def initializers(self) -> list[SavedTrace]:
        resources = [_children(node) for node in self._nodes if node.HasField("resource")]
        numbers = [x[name] for x in resources for name in ("_create_resource", "_initialize") if name in x]
        return [trace for number in numbers for trace in self._traces_of(number)]

    # Values

    @functools.cached_property
    def _checkpoint(self) -> CheckpointReader:
        assert self._model.folder
        if (prefix := self._model.folder.checkpoint()) is None:
            message = f"{self._model.folder.path} lacks variables/variables.index. Copy the whole folder."
            raise _errors.NotFoundError(None, None, message)
        return CheckpointReader(prefix)

    @functools.cached_property
    def _keys(self) -> dict[int, dict[str, str]]:
        """For each object, the keys of its values. The checkpoint numbers objects in its own way."""
        stored = OBJECT_GRAPH["ObjectGraph"].FromString(self._checkpoint.get_tensor(GRAPH_KEY)).nodes
        matched, queue = {0: 0}, [0]
        for number in queue:
            theirs = _children(stored[matched[number]])
            for name, child in _children(self._nodes[number]).items():
                if child not in matched and name in theirs:
                    matched[child] = theirs[name]
                    queue.append(child)
        for number in queue:
            slots = {
                (x.original_variable_node_id, x.slot_name): x for x in stored[matched[number]].slot_variables
            }
            for slot in self._nodes[number].slot_variables:
                if twin := slots.get((matched.get(slot.original_variable_node_id), slot.slot_name)):
                    matched[slot.slot_variable_node_id] = twin.slot_variable_node_id
        return {k: {x.name: x.checkpoint_key for x in stored[j].attributes} for k, j in matched.items()}

    def _variable(self, number: int, saved: Any) -> Variable:
        if (key := self._keys.get(number, {}).get("VARIABLE_VALUE")) is None:
            raise malformed(f"its checkpoint has no value for the Variable {saved.name!r}")
        value, shape = convert_to_tensor(self._checkpoint.get_tensor(key)), shape_from(saved.shape)
        return Variable(
            value, saved.trainable, name=saved.name or None, dtype=dtype_from(saved.dtype), shape=shape
        )

    def _resource(self, number: int) -> Any:
        children = _children(self._nodes[number])
        self._objects[number] = None  # so that a creator that captures its own result ends
        (table,) = self._traces_of(children["_create_resource"])[0].evaluate()
        if not isinstance(table, LookupInterface):
            raise NotImplementedError(
                f"Of resources, only tables are provided, not {self._names.get(number)}."
            )
        self._objects[number] = table
        for trace in self._traces_of(children["_initialize"])[:1] if "_initialize" in children else ():
            trace.evaluate()
        for key in self._keys.get(number, {}).values():
            key = key.removesuffix("-keys").removesuffix("-values")
            table._restore_from_tensors(
                {end: self._checkpoint.get_tensor(key + end) for end in ("-keys", "-values")}
            )
        return table

    @functools.cached_property
    def _constants(self) -> dict[str, Any]:
        return {node.name: node for node in self._meta.graph_def.node if node.op == "Const"}

    def _object(self, number: int) -> Any:
        """A container is made empty, since it may hold itself."""
        if number not in self._objects:
            self._objects[number] = self._made(number)
        return self._objects[number]

    def _made(self, number: int) -> Any:
        node, name = self._nodes[number], self._names.get(number, "function")
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(number, node.variable)
            case "function":
                return RestoredFunction(name, node.function.function_spec, self._traces_of(number))
            case "bare_concrete_function":
                return LoadedFunction(
                    self._traces_of(number)[0], node.bare_concrete_function.argument_keywords
                )
            case "constant":
                return convert_to_tensor(attr_from(self._constants[node.constant.operation].attr["value"]))
            case "asset":
                assert self._model.folder
                return Asset(
                    self._model.folder.asset(self._meta.asset_file_def[node.asset.asset_file_def_index])
                )
            case "captured_tensor":
                return node.captured_tensor.name
            case "resource":
                return self._resource(number)
        if node.saveable_objects and self._keys.get(number):
            raise NotImplementedError(
                f"{name} restores its state by functions of its own, which is not provided."
            )
        if node.user_object.identifier in (*_LISTS, *_DICTS):
            return wrap([] if node.user_object.identifier in _LISTS else {})
        return CallableObject() if "__call__" in _children(node) else UserObject()

    def _reachable(self) -> Iterator[int]:
        queue, seen = [0], {0}
        for number in queue:
            yield number
            if self._nodes[number].HasField("user_object"):
                further = [k for k in dict.fromkeys(_children(self._nodes[number]).values()) if k not in seen]
                seen.update(further)
                queue += further

    def _fill(self, number: int) -> None:
        owner = self._object(number)
        children = {name: self._object(child) for name, child in _children(self._nodes[number]).items()}
        if isinstance(owner, list):
            items = {
                int(name): child for name, child in children.items() if name.isdecimal() and len(name) < 19
            }
            length = max(items, default=-1) + 1
            self._gaps += length - len(items)
            if self._gaps > MOST_GAPS:
                raise too_large(f"its lists have more than {MOST_GAPS:,} empty places")
            owner.extend(map(items.get, range(length)))
        elif isinstance(owner, dict):
            owner.update(children)
        else:
            # Not `setattr`, through which a name in the file could reach the class's own machinery.
            for name, child in children.items():
                if name != LINKS and (name == "__call__" or not hasattr(UserObject, name)):
                    vars(owner)[name] = child
                    if (trackable := as_trackable(child)) is not None:
                        owner._track_trackable(trackable, name, overwrite=True)

    def restored(self) -> Any:
        for number in self._reachable():
            if self._nodes[number].HasField("user_object"):
                self._fill(number)
        # Whatever only a function captures is read now too, so that the folder may then go away.
        for number, node in enumerate(self._nodes):
            if node.WhichOneof("kind") in ("variable", "resource", "constant"):
                self._object(number)
        root = self._object(0)
        if isinstance(root, UserObject):
            vars(root)["signatures"] = types.MappingProxyType(dict(vars(root).get("signatures", {})))
            root._delete_tracking("signatures")
        return root
