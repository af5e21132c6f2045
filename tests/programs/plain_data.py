"""Writes a graph as JSON and reads it back, which shows that its nodes are data and hold no closure.

Only what comes from outside a function stays apart: its captures, and the user's Python that it calls.
"""

import dataclasses
import enum
import importlib
import itertools
import json

import numpy as np

from tf2jax_ctrl import tf
from tf2jax_ctrl._base._errors import Site
from tf2jax_ctrl._core.registry import REGISTRY, Effects
from tf2jax_ctrl._graph import tensors
from tf2jax_ctrl._graph.graph import Graph, Logged
from tf2jax_ctrl._graph.node import Node
from tf2jax_ctrl._graph.ops import PLACEHOLDER
from tf2jax_ctrl._graph.tensors import GraphTensor

SPECIAL = {name: getattr(tensors, name) for name in ("FLOW", "FLOAT_FLOW", "CELL", "FLOAT_CELL", "LOG")}
serials = itertools.count()


def dtype_name(dtype):
    return next((name for name, special in SPECIAL.items() if special is dtype), dtype.name)


def path_of(thing):
    path = f"{thing.__module__}:{thing.__qualname__}"
    assert at(path) is thing, f"{thing} is a closure"
    return path


def at(path):
    module, _, name = path.partition(":")
    return getattr(importlib.import_module(module), name, None)


def write(graph, callables):
    def value(x):
        return [x.name, dtype_name(x.dtype), x._inferred._dims, x._is_external]

    def attr(x):
        if x is None or type(x) in (bool, int, float, str):
            return x
        if type(x) in (list, tuple):
            return {type(x).__name__: list(map(attr, x))}
        if isinstance(x, np.ndarray | np.generic):
            return {"array": [x.dtype.name, x.shape, x.ravel().tolist()]}
        if isinstance(x, Graph):
            return {"graph": write(x, callables)}
        if isinstance(x, tf.DType):
            return {"dtype": x.name}
        if x is ...:
            return {"ellipsis": None}
        if isinstance(x, enum.Enum):
            return {"call": [path_of(type(x)), x.value]}
        if dataclasses.is_dataclass(x) and not isinstance(x, type):
            parts = [getattr(x, field.name) for field in dataclasses.fields(x)]
        elif isinstance(x, slice):
            parts = x.start, x.stop, x.step
        elif isinstance(x, tf.TensorShape):
            parts = [x._dims]
        elif isinstance(x, tf.TensorSpec):
            parts = x.shape, x.dtype
        elif isinstance(x, tuple):
            parts = x
        else:
            return {"named": path_of(x)}
        return {"call": [path_of(type(x)), *map(attr, parts)]}

    def node(x):
        attrs, logged = dict(x.attrs), graph.logs.get(x.serial)
        if Effects.PYTHON in x.op.effects:
            callables.append(attrs["func"])
            attrs["func"] = len(callables) - 1
        return {
            "name": x.name,
            "op": x.op.name,
            "inputs": [each.name for each in x.inputs],
            "attrs": {key: attr(each) for key, each in attrs.items()},
            "outputs": list(map(value, x.outputs)),
            "effects": x.effects.value,
            "reach": x.reach and list(map(sorted, x.reach)),
            "is_its_kernel": x.kernel is not None and x.kernel is x.op.kernel,
            "cost": x.cost,
            "site": x.site,
            "log": logged and sorted(logged.wrt),
        }

    return {
        "name": graph.name,
        "inputs": list(map(value, graph.inputs)),
        "captures": list(map(value, graph.captures)),
        "nodes": list(map(node, graph.nodes)),
        "outputs": [x.name for x in graph.outputs],
    }


def read(data, callables):
    graph, values = Graph(data["name"]), {}

    def value(name, dtype, dims, is_external=False):
        values[name] = GraphTensor(None, tf.TensorShape(dims), SPECIAL.get(dtype) or tf.as_dtype(dtype))
        values[name]._is_external = is_external
        return values[name]

    def attr(x):
        if not isinstance(x, dict):
            return x
        ((kind, body),) = x.items()
        return {
            "list": lambda: list(map(attr, body)),
            "tuple": lambda: tuple(map(attr, body)),
            "array": lambda: np.array(body[2], body[0]).reshape(body[1]),
            "graph": lambda: read(body, callables),
            "dtype": lambda: tf.as_dtype(body),
            "ellipsis": lambda: ...,
            "named": lambda: at(body),
            "call": lambda: at(body[0])(*map(attr, body[1:])),
        }[kind]()

    def own(node):
        for output in node.outputs:
            output._op = node
        return node

    def placeholder(described):
        facts = Effects.NONE, None, None, 0, Site("", 0), next(serials)
        return own(
            Node(described[0].rpartition(":")[0], PLACEHOLDER, (), {}, (value(*described),), *facts)
        ).outputs[0]

    graph.inputs, graph.captures = (list(map(placeholder, data[key])) for key in ("inputs", "captures"))
    for x in data["nodes"]:
        op, attrs = REGISTRY[x["op"]], {key: attr(each) for key, each in x["attrs"].items()}
        if Effects.PYTHON in op.effects:
            attrs["func"] = callables[attrs["func"]]
        inputs, outputs = (
            tuple(values[name] for name in x["inputs"]),
            tuple(value(*each) for each in x["outputs"]),
        )
        reach, kernel = (
            x["reach"] and list(map(frozenset, x["reach"])),
            op.kernel if x["is_its_kernel"] else None,
        )
        facts = Effects(x["effects"]), reach, kernel, x["cost"], Site(*x["site"]), next(serials)
        graph.nodes.append(node := own(Node(x["name"], op, inputs, attrs, outputs, *facts)))
        if x["log"] is not None:
            graph.logs[node.serial] = Logged(value(f"{node.name}:log", "LOG", []), frozenset(x["log"]))
            graph.logs[node.serial].value._op = node
    graph.outputs = [values[name] for name in data["outputs"]]
    return graph


def read_back(wrap):
    """A `wrap` for `runner.outcome`, whose function runs the graph that has been through JSON."""

    def wrapped(fn):
        concrete, callables = wrap(fn).get_concrete_function(), []
        data = json.loads(json.dumps(write(concrete.graph, callables)))
        graph = read(data, callables)
        assert str(graph) == str(concrete.graph)
        concrete._trace.graph = graph
        return concrete

    return wrapped
