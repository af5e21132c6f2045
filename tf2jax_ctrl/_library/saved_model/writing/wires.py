"""`Scope`: a FunctionDef or a GraphDef while TensorFlow's nodes are added to it. A `Wire` is one's output."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from tf2jax_ctrl._core import dtypes
from tf2jax_ctrl._core.dtypes import DType
from tf2jax_ctrl._core.shapes import TensorShape
from tf2jax_ctrl._core.variable import Variable
from tf2jax_ctrl._library.raw_ops.schemas import REQUIRED, normalized, schema_of
from tf2jax_ctrl._library.saved_model.messages import MESSAGES, attr_to, shape_to

UNKNOWN = TensorShape(None)
# The stateful ops that change nothing, and so may run in any order among themselves.
_READS = frozenset(
    ["ReadVariableOp", "ResourceGather", "LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2"]
)


@dataclasses.dataclass(eq=False)
class Wire:
    scope: "Scope"
    text: str  # as another node of its scope spells it
    dtype: DType
    shape: TensorShape = UNKNOWN
    port: int = 0
    value: np.ndarray | None = None  # of a constant
    resource: Any = None  # the Variable or the table that it is the handle of
    items: "Items | None" = None  # of a list

    @property
    def name(self) -> str:
        """Its name once its function has been made a graph again."""
        return f"{self.text.partition(':')[0]}:{self.port}"


@dataclasses.dataclass(frozen=True)
class Items:
    dtype: DType
    grows: bool


@dataclasses.dataclass(eq=False)
class Step:
    """A node that has been written, as a gradient sees it."""

    op: str
    inputs: list[Wire]
    outputs: list[Wire]
    attrs: Mapping[str, Any]
    changes_state: bool = False
    # Where the gradient is not that of the op: from a scope, the outputs' gradients, and which inputs need
    # one, to the inputs' gradients.
    backward: Callable[["Scope", list[Any], list[bool]], Sequence[Any]] | None = None


@dataclasses.dataclass
class Package:
    """What all the functions of one file share."""

    library: Any
    keeps_gradients: bool = True
    assets: dict[bytes, Any] = dataclasses.field(default_factory=dict)  # by their paths
    asset_paths: set[int] = dataclasses.field(default_factory=set)  # the ids of those arrays
    # Each custom gradient's function, with the function that it is in, and which of its results are there.
    gradients: list[tuple["Scope", "Scope", list[Wire | None]]] = dataclasses.field(default_factory=list)
    numbers: Iterator[int] = dataclasses.field(default_factory=itertools.count)


class Scope:
    """Whatever it uses from outside becomes a further argument. Scopes that share `captures` all get it."""

    def __init__(
        self,
        package: Package,
        name: str,
        parent: "Scope | None" = None,
        captures: dict[int, Any] | None = None,
    ) -> None:
        self.package, self.parent = package, parent
        self.name = f"__inference_{re.sub(r'[^A-Za-z0-9_]', '_', name)}_{next(package.numbers)}"
        self.args: list[Wire] = []
        # By id: the parent's wires, or with no parent the Variables, tables and assets.
        self.captures: dict[int, Any] = {} if captures is None else captures
        self.steps: list[Step] = []
        self.is_stateful = False
        self.labels: dict[str, str] = {}  # the user's names for arguments
        self._inside: dict[int, Wire] = {}
        self._nodes: list[tuple[Any, list[Wire]]] = []
        self._names: dict[str, int] = {}
        self._barrier: list[str] = []  # the last node with an effect
        self._reads: list[str] = []  # those that have read since then

    def unique(self, name: str) -> str:
        base = name = re.sub(r"^(?=[^A-Za-z0-9.])|^$", "n", re.sub(r"[^A-Za-z0-9_./-]", "_", name))
        while name.lower() in self._names:
            self._names[base.lower()] += 1
            name = f"{base}_{self._names[base.lower()]}"
        self._names[name.lower()] = 0
        return name

    def release(self, name: str) -> None:
        """Frees a name that `unique` has kept from other nodes."""
        del self._names[name.lower()]

    def _parameter(self, name: str, like: Any) -> Wire:
        text = self.unique(re.sub(r"^(?=[^a-z])|^$", "a", re.sub(r"[^a-z0-9_]", "_", name.lower())))
        kept: dict[str, Any] = {key: getattr(like, key, None) for key in ("resource", "items")}
        return Wire(self, text, like.dtype, like.shape, **kept)

    def argument(self, like: Any, name: str = "placeholder") -> Wire:
        """A new argument with the type of a wire, a tensor or a spec."""
        self.args.append(self._parameter(name, like))
        return self.args[-1]

    def take(self, wire: Wire) -> Wire:
        """A wire of this scope, or of one around it, as it is here."""
        if wire.scope is self:
            return wire
        if wire.value is not None and not wire.dtype._differentiable and wire.value.size <= 1024:
            return self.constant(wire.value)
        assert self.parent, "a wire has left its function"
        outer = self.parent.take(wire)
        return self._captured(outer, outer)

    def handle(self, owner: Any) -> Wire:
        """The wire for a Variable, a table or an asset."""
        if self.parent is not None:
            return self.take(self.parent.handle(owner))
        dtype = dtypes.string if hasattr(owner, "asset_path") else dtypes.resource
        return self._captured(owner, Wire(self, "", dtype, TensorShape([]), resource=owner))

    def _captured(self, outer: Any, like: Wire) -> Wire:
        self.captures.setdefault(id(outer), outer)
        if id(outer) not in self._inside:
            self._inside[id(outer)] = self._parameter("capture", like)
        return self._inside[id(outer)]

    def captured(self) -> list[Wire]:
        return [self._inside.get(id(x)) or self._captured(x, x) for x in self.captures.values()]

    def constant(self, value: Any) -> Wire:
        array = np.asarray(value)
        if id(array) in self.package.asset_paths:  # by identity, since another string may read the same
            return self.handle(self.package.assets[array.item()])
        wire = self.one("Const", value=array, dtype=dtypes.as_dtype(array.dtype))
        wire.value, wire.shape = array, TensorShape(array.shape)
        return wire

    def _spelled(self, node: str, output: str, index: int, port: int) -> str:
        return f"{node}:{output}:{index}"

    def _wire(self, value: Any) -> Wire:
        if isinstance(value, Wire):
            return self.take(value)
        return self.constant(np.asarray(value, np.int32 if np.asarray(value).dtype.kind in "if" else None))

    def add(
        self, op: str, /, *inputs: Any, name: str = "", after: Sequence[str] = (), **given: Any
    ) -> list[Wire]:
        """Adds a node, and gives its flat outputs. An input is a wire, plain integers, or a list of wires.

        Attributes whose names start with an underscore are given as AttrValues.
        """
        schema, flat = schema_of(op), []
        notes = {key: given.pop(key) for key in list(given) if key.startswith("_")}
        attrs = {key: normalized(schema.attrs[key].kind, value) for key, value in given.items()}
        for argument, value in zip(schema.inputs, inputs, strict=True):
            group = list(map(self._wire, value if schema.is_list(argument) else [value]))
            if argument.count_attr:
                attrs[argument.count_attr] = len(group)
            if schema.has_type_list(argument):
                attrs[argument.type] = [wire.dtype for wire in group]
            elif argument.type in schema.attrs and group:
                attrs.setdefault(argument.type, group[0].dtype)
            if [wire.dtype for wire in group] != schema.dtypes_of(argument, schema.defaults | attrs):
                raise NotImplementedError(f"{op} does not take {group[0].dtype.name} as {argument.name} here")
            flat += group
        node = MESSAGES["NodeDef"](
            name=self.unique(name or op), op=op, input=[x.text for x in flat], attr=notes
        )
        for key, declared in schema.attrs.items():
            value = attrs.setdefault(key, declared.default)
            if declared.kind == "type" and not declared.allows(value):
                raise NotImplementedError(f"TensorFlow's {op} does not take {value.name}")
            # Defaults are left out, so that a TensorFlow from before an attribute can read the file.
            if declared.default is REQUIRED or declared.kind == "type" or value != declared.default:
                node.attr[key].CopyFrom(attr_to(declared.kind, value))
        outputs: list[Wire] = []
        for argument in schema.outputs:
            for index, dtype in enumerate(schema.dtypes_of(argument, attrs)):
                text = self._spelled(node.name, argument.name, index, len(outputs))
                outputs.append(Wire(self, text, dtype, port=len(outputs)))
        self._nodes.append((node, outputs))
        self.steps.append(Step(op, flat, outputs, attrs))
        node.input.extend(f"^{name}" for name in after)
        if schema.is_stateful and flat and op not in ("While", "If", "Case"):
            self.order_last(changes_state=op not in _READS and op != "Assert", is_read=op in _READS)
        return outputs

    def one(self, op: str, /, *inputs: Any, **attrs: Any) -> Wire:
        return self.add(op, *inputs, **attrs)[0]

    def order_last(self, changes_state: bool, is_read: bool) -> None:
        """Has the last node run in program order. In a file only control edges say that."""
        node, self.is_stateful = self._nodes[-1][0], True
        self.steps[-1].changes_state = changes_state
        node.input.extend(f"^{name}" for name in (self._barrier if is_read else self._barrier + self._reads))
        if is_read:
            self._reads.append(node.name)
        else:
            self._barrier, self._reads = [node.name], []

    @property
    def has_effects(self) -> bool:
        return bool(self._barrier)

    @property
    def last_name(self) -> str:
        return self._nodes[-1][0].name  # type: ignore[no-any-return]

    def nodes(self, with_shapes: bool = True) -> list[Any]:
        for node, outputs in self._nodes if with_shapes else ():
            if any(wire.shape.rank is not None for wire in outputs):
                node.attr["_output_shapes"].CopyFrom(attr_to("list(shape)", [x.shape for x in outputs]))
        return [node for node, _ in self._nodes]

    def result(self, wire: Wire, name: str = "") -> Wire:
        """A copy of a wire, which waits for the effects so far. Converters keep no other trace of them."""
        return self.copy(wire, name=name, after=self._barrier)

    def copy(self, wire: Wire, **options: Any) -> Wire:
        twin = self.one("Identity", wire, **options)
        twin.shape, twin.resource, twin.items = wire.shape, wire.resource, wire.items
        return twin

    def finish(self, results: Sequence[Wire]) -> str:
        """Adds the function to the library, and gives its name."""
        results = [x if x.dtype is dtypes.resource else self.result(x) for x in map(self.take, results)]
        function = self.package.library.function.add()
        signature, args = function.signature, [*self.args, *self.captured()]
        signature.name, signature.is_stateful = self.name, self.is_stateful
        for number, wire in enumerate(args):
            _describe(signature.input_arg.add(name=wire.text), wire)
            notes = function.arg_attr[number].attr
            if wire.dtype is not dtypes.resource:
                notes["_output_shapes"].CopyFrom(attr_to("list(shape)", [wire.shape]))
            if wire.text in self.labels:
                notes["_user_specified_name"].CopyFrom(attr_to("string", self.labels[wire.text]))
        function.attr["_input_shapes"].CopyFrom(attr_to("list(shape)", [wire.shape for wire in args]))
        for number, wire in enumerate(results):
            name = f"identity_{number}" if number else "identity"
            name = self.unique(name) if name in [x.text for x in args] else name
            _describe(signature.output_arg.add(name=name), wire)
            function.ret[name] = wire.text
        for name in self._barrier:
            signature.control_output.append(name)
            function.control_ret[name] = name
        function.node_def.extend(self.nodes())
        return self.name


def _describe(argument: Any, wire: Wire) -> None:
    argument.type = wire.dtype.as_datatype_enum
    if isinstance(variable := wire.resource, Variable):
        argument.handle_data.add(dtype=variable.dtype.as_datatype_enum, shape=shape_to(variable.shape))


class TopScope(Scope):
    """The nodes of a GraphDef. `on_handle` makes the node for a Variable, a table or an asset."""

    def __init__(self, package: Package, on_handle: Callable[["TopScope", Any], Wire], orders: bool) -> None:
        super().__init__(package, "graph")
        self._on_handle, self._orders = on_handle, orders

    def _spelled(self, node: str, output: str, index: int, port: int) -> str:
        return f"{node}:{port}" if port else node

    def handle(self, owner: Any) -> Wire:
        if id(owner) not in self._inside:
            self._inside[id(owner)] = wire = self._on_handle(self, owner)
            self.captures[id(owner)] = wire.resource = owner
        return self._inside[id(owner)]

    def order_last(self, changes_state: bool, is_read: bool) -> None:
        """A server's graph has parts that run apart, so there nothing is ordered."""
        if self._orders:
            super().order_last(changes_state, is_read)
