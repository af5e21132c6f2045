"""The object graph that a checkpoint stores beside its values, by which they find their objects again."""

import abc
import collections
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tf2jax_ctrl._base._wire.protos import Schema
from tf2jax_ctrl._core.convert import convert_to_tensor
from tf2jax_ctrl._core.tensor import Tensor
from tf2jax_ctrl._core.tracking.containers import as_trackable
from tf2jax_ctrl._core.tracking.trackable import Trackable, has_values
from tf2jax_ctrl._library.checkpoint.reader import CheckpointReader
from tf2jax_ctrl._library.checkpoint.slots import slots_among

GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
OBJECT_GRAPH = Schema(
    __name__,
    {
        "ObjectGraph": "repeated ObjectGraph.Node nodes = 1",
        "ObjectGraph.Node": """repeated ObjectGraph.Edge children = 1;
            repeated ObjectGraph.Value attributes = 2; repeated ObjectGraph.Slot slot_variables = 3;
            ObjectGraph.Saver registered_saver = 4; ObjectGraph.Flag has_checkpoint_values = 5""",
        "ObjectGraph.Edge": "int32 node_id = 1; string local_name = 2",
        "ObjectGraph.Value": "string name = 1; string full_name = 2; string checkpoint_key = 3",
        "ObjectGraph.Slot": """int32 original_variable_node_id = 1; string slot_name = 2;
            int32 slot_variable_node_id = 3""",
        "ObjectGraph.Saver": "string name = 1",
        "ObjectGraph.Flag": "bool value = 1",
    },
)
Children = Mapping[str, Trackable]


class PythonState(Trackable, metaclass=abc.ABCMeta):
    """A base for Python objects that a checkpoint holds as one string."""

    @abc.abstractmethod
    def serialize(self) -> str | bytes: ...

    @abc.abstractmethod
    def deserialize(self, string_value: bytes) -> None: ...

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"py_state": self.serialize()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> None:
        self.deserialize(restored_tensors["py_state"].numpy())


class TrackableView:
    """The objects that a checkpoint of `root` would hold."""

    def __init__(self, root: Trackable) -> None:
        self.root = root

    @classmethod
    def children(cls, obj: Trackable, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Trackable]:
        found = {name: as_trackable(x) for name, x in obj._trackable_children(save_type, **kwargs).items()}
        return {name: child for name, child in found.items() if child is not None}

    def descendants(self) -> list[Trackable]:
        """The root and all under it, breadth first."""
        return [trackable for trackable, _, _ in walk(self.root, {}, type(self))]


def _escaped(name: str) -> str:
    return name.replace(".", "..").replace("/", ".S")


def walk(
    root: Trackable, attached: Children, view: type[TrackableView] = TrackableView
) -> Iterator[tuple[Trackable, str, Children]]:
    """Each object once, breadth first, with its path and its children. `attached` joins the root's."""
    queue, seen = collections.deque([(root, "")]), {id(root): root}
    while queue:
        trackable, path = queue.popleft()
        children = view.children(trackable)
        if trackable is root:
            children.update(attached)
        yield trackable, path, children
        for name, child in children.items():
            if id(child) not in seen:
                seen[id(child)] = child
                queue.append((child, _escaped(name) if trackable is root else f"{path}/{_escaped(name)}"))


def serialize(root: Trackable, attached: Children) -> tuple[dict[str, Tensor], np.ndarray]:
    """The tensors by their keys, and the value for GRAPH_KEY."""
    objects = list(walk(root, attached))
    slots = list(slots_among([trackable for trackable, _, _ in objects]))
    for slot in slots:
        original, optimizer = objects[slot.original][1], objects[slot.optimizer][1]
        objects.append((slot.variable, f"{original}/.OPTIMIZER_SLOT/{optimizer}/{_escaped(slot.name)}", {}))
    numbers = {id(trackable): number for number, (trackable, _, _) in enumerate(objects)}
    graph, tensors = OBJECT_GRAPH["ObjectGraph"](), {}
    for trackable, path, children in objects:
        node, group = graph.nodes.add(), trackable._saveable_name
        for name, child in children.items():
            node.children.add(node_id=numbers[id(child)], local_name=name)
        prefix = f"{path}/.ATTRIBUTES/{group}"
        if group:
            node.attributes.add(name=group, checkpoint_key=prefix)
        for name, value in trackable._serialize_to_tensors().items() if has_values(trackable) else ():
            key = prefix + _escaped(_escaped(name))  # twice, as in TensorFlow
            tensors[key] = convert_to_tensor(value)
            if not group:
                full_name = getattr(trackable, "_shared_name", "")
                node.attributes.add(name=_escaped(name), full_name=full_name, checkpoint_key=key)
    for slot in slots:
        graph.nodes[slot.optimizer].slot_variables.add(
            original_variable_node_id=slot.original,
            slot_name=slot.name,
            slot_variable_node_id=numbers[id(slot.variable)],
        )
    with_values = nodes_with_values(graph.nodes)
    for number, node in enumerate(graph.nodes):
        node.has_checkpoint_values.value = number in with_values
    return tensors, np.array(graph.SerializeToString(), object)


def nodes_with_values(nodes: Any) -> set[int]:
    """The nodes from which a value can be reached."""
    parents = collections.defaultdict(list)
    for number, node in enumerate(nodes):
        for edge in node.children:
            parents[edge.node_id].append(number)
        for slot in node.slot_variables:
            parents[slot.slot_variable_node_id].append(number)
    found = [number for number, node in enumerate(nodes) if node.attributes or node.registered_saver.name]
    for number in found:
        found += parents.pop(number, ())
    return set(found)


class CheckpointView:
    """The object graph in a checkpoint's files. A node is a number, and the root is 0."""

    def __init__(self, save_path: Any) -> None:
        self._reader = reader = CheckpointReader(save_path)
        if not reader.has_tensor(GRAPH_KEY):
            raise ValueError(
                f"{reader._prefix} has no object graph: TensorFlow 1's Saver wrote it, by Variables' names. "
                "Read its arrays with tf.train.load_checkpoint, and assign them."
            )
        self._nodes = OBJECT_GRAPH["ObjectGraph"].FromString(reader.get_tensor(GRAPH_KEY)).nodes

    def children(self, node_id: int) -> dict[str, int]:
        return {edge.local_name: edge.node_id for edge in self._nodes[node_id].children}

    def descendants(self) -> list[int]:
        """The root and all under it, breadth first."""
        found, seen = [0], {0}
        for number in found:
            new = [child for child in dict.fromkeys(self.children(number).values()) if child not in seen]
            seen.update(new)
            found += new
        return found

    def match(self, obj: Trackable) -> dict[int, Trackable]:
        """The object under `obj` that each node would be restored to."""
        if not isinstance(obj, Trackable):
            raise ValueError(f"CheckpointView.match needs a Trackable, not {obj!r}.")
        matched, queue = {0: obj}, [0]
        for number in queue:
            present = TrackableView.children(matched[number])
            for name, child in self.children(number).items():
                if child not in matched and name in present:
                    matched[child] = present[name]
                    queue.append(child)
        return matched

    def diff(self, obj: Trackable) -> tuple[dict[int, Trackable], list[int], list[Trackable]]:
        """The matches, the nodes that have none, and the objects that have none."""
        matched = self.match(obj)
        used = set(map(id, matched.values()))
        only_objects = [x for x in TrackableView(obj).descendants() if id(x) not in used]
        return matched, [number for number in self.descendants() if number not in matched], only_objects
