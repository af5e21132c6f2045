"""The nodes of a saved function or graph, and what can be told of them without running any.

Only what the wanted results and the effects need is live, through calls and loop state too. So what
TensorFlow keeps for a gradient costs nothing, and an op that is missing matters only if it would run.
"""

import collections
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tf2jax_ctrl._base import _errors
from tf2jax_ctrl._core.op import next_serial
from tf2jax_ctrl._library.raw_ops.rules import RULES
from tf2jax_ctrl._library.raw_ops.schemas import has_schema, schema_of
from tf2jax_ctrl._library.saved_model.messages import attr_from

MOST_DEPTH = 32  # of calls, loops and branches inside one another
MOST_NODES = 2_000_000  # in one function, with each call counted as the function that it calls

CALLS = ("PartitionedCall", "StatefulPartitionedCall")
LOOPS = ("While", "StatelessWhile")
BRANCHES = ("If", "StatelessIf", "Case", "StatelessCase")
# TensorFlow 1's control flow, and the ops that hand on a Variable, a table or a list as it is.
SWITCHES, MERGES = ("Switch", "RefSwitch"), ("Merge", "RefMerge")
ENTERS, EXITS = ("Enter", "RefEnter"), ("Exit", "RefExit")
BACK_EDGES = ("NextIteration", "RefNextIteration")
PASSING = ("Identity", "RefIdentity", "LoopCond", *ENTERS, *BACK_EDGES)
OPTIONALS = ("OptionalFromValue", "OptionalNone", "OptionalGetValue")
_STRUCTURAL = {*CALLS, *LOOPS, *BRANCHES, *SWITCHES, *MERGES, *EXITS, *PASSING, *OPTIONALS, "Placeholder"}

CONTROL = -1


class Ref(NamedTuple):
    """An output of a node, or with the port CONTROL the fact that it has run."""

    node: str
    port: int


Live = dict[str, set[int]]  # for each node that runs, its outputs that are used


def malformed(reason: str) -> Exception:
    return _errors.DataLossError(None, None, f"The saved graph is damaged: {reason}. Save the model again.")


def too_large(reason: str) -> Exception:
    return _errors.ResourceExhaustedError(None, None, f"The saved graph is refused: {reason}.")


class SavedNode:
    def __init__(self, proto: Any) -> None:
        self.name, self.op, self.proto = proto.name, proto.op, proto

    def _attrs(self, skipped: str = "") -> dict[str, Any]:
        defaults = schema_of(self.op).defaults if has_schema(self.op) else {}
        given = self.proto.attr
        return defaults | {key: attr_from(given[key]) for key in given if key[:1] != "_" and key != skipped}

    @functools.cached_property
    def attrs(self) -> dict[str, Any]:
        return self._attrs()

    def note(self, key: str) -> Any:
        """One of the attributes that any node may have, such as `_output_shapes`, or None."""
        return attr_from(self.proto.attr[key]) if key in self.proto.attr else None

    def port(self, output: str, index: int) -> int:
        """The flat number of an output, which a function spells by its name."""
        start = 0
        for argument in schema_of(self.op).outputs if has_schema(self.op) else ():
            if argument.name == output:
                return start + index
            start += schema_of(self.op).length(argument, self.attrs)
        return index

    def lacks(self) -> list[str]:
        """The op, or those of its attributes, that nothing here would honour."""
        if self.op in _STRUCTURAL:
            return []
        try:
            return RULES[self.op].refused(self._attrs(skipped="value")) if self.op in RULES else [self.op]
        except TypeError as error:  # a dtype that is not provided
            return [f"{self.op} ({error})"]


class Library:
    """The functions of a GraphDef, each read when it is first needed."""

    def __init__(self, proto: Any) -> None:
        self.protos = {function.signature.name: function for function in proto.function}
        self.gradients = {x.registered_op_type: x.gradient_func for x in proto.registered_gradients}
        self.with_gradients = {x.function_name for x in proto.gradient}
        # For a custom gradient, the names of the tensors that it takes from the function that it is in.
        self.gradient_tensors: dict[str, list[str]] = {}
        self._bodies: dict[str, Body] = {}
        self._measures: dict[str, tuple[int, int]] = {}

    def __getitem__(self, name: str) -> "Body":
        if name not in self._bodies:
            self.measure(name)
            self._bodies[name] = Body.of_function(self, self.protos[name])
        return self._bodies[name]

    def callees(self, node: Any) -> Iterator[str]:
        if node.op in self.protos:
            yield node.op
        elif node.op in CALLS or node.op in LOOPS or node.op in BRANCHES:
            for value in node.attr.values():
                yield from (x.name for x in ([value.func] if value.HasField("func") else value.list.func))

    def measure(self, name: str, depth: int = 1) -> tuple[int, int]:
        """How many nodes a function comes to, and how deeply it nests. Refuses one past the limits."""
        if name not in self.protos:
            raise malformed(f"it has no function {name!r}")
        if name not in self._measures and depth <= MOST_DEPTH:
            nodes = self.protos[name].node_def
            inner = [self.measure(callee, depth + 1) for node in nodes for callee in self.callees(node)]
            self._measures[name] = len(nodes) + sum(n for n, _ in inner), 1 + max([0, *(d for _, d in inner)])
        count, own = self._measures.get(name, (0, 1))
        if depth + own - 1 > MOST_DEPTH:
            raise too_large(f"its functions are recursive, or nest more than {MOST_DEPTH} deep, at {name}")
        if count > MOST_NODES:
            raise too_large(f"the function {name} comes to more than {MOST_NODES:,} nodes")
        return count, own


class Body:
    """Nodes, with the tensors that are fed to them, their results, and what runs for its effect."""

    def __init__(
        self, library: Library, nodes: dict[str, SavedNode], parameters: Collection[str] = ()
    ) -> None:
        self.library, self.nodes, self._parameters = library, nodes, parameters
        self.serial = next_serial()
        self.args: list[Ref] = []
        self.results: list[Ref] = []
        self.effects: list[Ref] = []
        self._inputs: dict[str, list[Ref]] = {}
        self._plans: dict[frozenset[int], Live] = {}
        self._lacks: dict[frozenset[int], set[str]] = {}

    @classmethod
    def of_function(cls, library: Library, proto: Any) -> "Body":
        names = [argument.name for argument in proto.signature.input_arg]
        body = cls(library, nodes_by_name(proto.node_def), set(names))
        body.args = [Ref(f"${name}", 0) for name in names]
        body.results = [body.ref(proto.ret.get(output.name, "")) for output in proto.signature.output_arg]
        body.effects = [body.ref(f"^{name}") for _, name in sorted(proto.control_ret.items())]
        return body

    def pruned(self, feeds: Iterable[str], fetches: Iterable[str], effects: Iterable[str] = ()) -> "Body":
        """The part of a graph between some of its tensors."""
        body = Body(self.library, self.nodes)
        body.args, body.results = list(map(body.ref, feeds)), list(map(body.ref, fetches))
        body.effects = [body.ref(f"^{name.partition(':')[0]}") for name in effects]
        return body

    def ref(self, text: str) -> Ref:
        """For "^node", "node", "node:1", "node:output:1" or a parameter, whose node has a $ in front."""
        is_control = text.startswith("^")
        name, *rest = text.removeprefix("^").split(":")
        if name in self._parameters and len(rest) < 2 and not (is_control and name in self.nodes):
            return Ref(f"${name}", CONTROL if is_control else 0)
        if name not in self.nodes or (rest and not rest[-1].isdecimal()):
            raise malformed(f"it has no tensor {text!r}")
        if is_control or not rest:
            return Ref(name, CONTROL if is_control else 0)
        return Ref(name, self.nodes[name].port(rest[0], int(rest[1])) if len(rest) == 2 else int(rest[0]))

    def op(self, name: str) -> str:
        return self.nodes[name].op if name in self.nodes else ""

    def inputs(self, name: str) -> list[Ref]:
        """A node's inputs, and then its control inputs."""
        if name not in self._inputs:
            self._inputs[name] = (
                list(map(self.ref, self.nodes[name].proto.input)) if name in self.nodes else []
            )
        return self._inputs[name]

    def source(self, ref: Ref, through: Sequence[str] = ("Identity",)) -> Ref:
        """The tensor that `ref` only hands on."""
        for _ in self.nodes:
            if self.op(ref.node) not in through:
                break
            ref = self.inputs(ref.node)[0]
        return ref

    def resource_key(self, node: SavedNode) -> str:
        """The same for all nodes that stand for one Variable or table."""
        return node.attrs["shared_name"] or f"{id(self.nodes)} {node.name}"  # type: ignore[no-any-return]

    def callees(self, node: SavedNode) -> list["Body"]:
        """The functions that take the node's inputs. A branch has the one for false first."""
        if node.op in self.library.protos:
            return [self.library[node.op]]
        keys = ["f"] if node.op in CALLS else ["cond", "body"] if node.op in LOOPS else []
        if node.op in BRANCHES:
            names = node.attrs.get("branches") or [node.attrs["else_branch"], node.attrs["then_branch"]]
            return [self.library[name] for name in names]
        return [self.library[node.attrs[key]] for key in keys]

    # What is live

    def live_state(self, loop: SavedNode, wanted: Collection[int]) -> frozenset[int]:
        test, body = self.callees(loop)
        state = frozenset(wanted) | test.live_args([0])
        while (more := state | body.live_args(state)) != state:
            state = more
        return state

    def gradient_of(self, node: SavedNode) -> str | None:
        """The function that is the gradient of an IdentityN."""
        return self.library.gradients.get(node.note("_gradient_op_type")) if node.op == "IdentityN" else None

    def needs(self, name: str, wanted: Collection[int]) -> list[Ref]:
        """What must be there before a node can give these outputs."""
        node, inputs = self.nodes.get(name), self.inputs(name)
        if node is None:
            return []
        if node.op in LOOPS:
            used = self.live_state(node, wanted)
        elif callees := self.callees(node):
            skipped = int(node.op in BRANCHES)
            used = frozenset([*range(skipped), *(k + skipped for f in callees for k in f.live_args(wanted))])
        else:
            return [
                *inputs,
                *map(self.ref, self.library.gradient_tensors.get(self.gradient_of(node) or "", ())),
            ]
        return [ref for k, ref in enumerate(inputs) if k in used or ref.port == CONTROL]

    def plan(self, wanted: Collection[int]) -> Live:
        if (key := frozenset(wanted)) not in self._plans:
            live: Live = {}
            fed = {*self.args, *(Ref(ref.node, CONTROL) for ref in self.args)}
            pending, visited = [*(self.results[k] for k in key), *self.effects], set()
            while pending:
                if (ref := pending.pop()) not in visited:
                    visited.add(ref)
                    live.setdefault(ref.node, set()).update({ref.port} - {CONTROL})
                    pending += [] if ref in fed else self.needs(ref.node, live[ref.node])
            self._plans[key] = live
        return self._plans[key]

    def live_args(self, wanted: Collection[int]) -> frozenset[int]:
        live = self.plan(wanted)
        return frozenset(k for k, ref in enumerate(self.args) if ref.port in live.get(ref.node, ()))

    def lacks(self, wanted: Collection[int]) -> set[str]:
        """The ops and attributes that these results need, and that are not provided."""
        if (key := frozenset(wanted)) not in self._lacks:
            lacking, fed = set(), set(self.args)
            for name, ports in self.plan(key).items():
                if name not in self.nodes or (ports and all(Ref(name, port) in fed for port in ports)):
                    continue
                callees = self.callees(node := self.nodes[name])
                if node.op in LOOPS:
                    lacking |= callees[0].lacks([0]) | callees[1].lacks(self.live_state(node, ports))
                else:
                    lacking.update(*([callee.lacks(ports) for callee in callees] or [set(node.lacks())]))
            self._lacks[key] = lacking
        return self._lacks[key]

    # Lists

    @functools.cached_property
    def _users(self) -> dict[Ref, list[tuple[SavedNode, int]]]:
        users = collections.defaultdict(list)
        for name, node in self.nodes.items():
            for k, ref in enumerate(self.inputs(name)):
                users[ref].append((node, k))
        return users

    @functools.cached_property
    def _growing_args(self) -> set[int]:
        return {k for k, ref in enumerate(self.args) if self.grows(ref)}

    def grows(self, ref: Ref) -> bool:
        """Whether this list goes on to meet a write that may lengthen it."""
        pending, seen = [ref], {ref}
        while pending:
            for node, k in self._users.get(pending.pop(), ()):
                if node.op == "TensorListPushBack" or node.attrs.get("resize_if_index_out_of_bounds"):
                    return k == 0
                if any(k - (node.op in BRANCHES) in callee._growing_args for callee in self.callees(node)):
                    return True
                hands_on = node.op in (*PASSING, *MERGES, *EXITS, *SWITCHES) or node.op.startswith(
                    "TensorListS"
                )
                ports = [k] if node.op in LOOPS else range(1 + (node.op in SWITCHES)) if hands_on else ()
                further = {Ref(node.name, port) for port in ports if node.op != "TensorListStack"} - seen
                seen |= further
                pending += further
        return False


def nodes_by_name(protos: Iterable[Any]) -> dict[str, SavedNode]:
    return {proto.name: SavedNode(proto) for proto in protos}


def refuse_lacking(what: str, lacking: Collection[str]) -> None:
    if lacking:
        raise NotImplementedError(
            f"{what} needs ops that tf2jax_ctrl does not provide: {', '.join(sorted(lacking))}. Save the "
            "model without them. `tf2jax-ctrl check FOLDER` lists them by signature."
        )
