"""A Hypothesis strategy for the source of random TensorFlow programs with nested control flow.

Only float64 values and integers decide branches, so rounding never changes the path taken. `acc` is
written and never read, because no gradient passes through an assignment but finite differences would.

A program may take its vector with an unknown size. One that `CUTS` also selects by data, grows its state, and
calls Python, which notes each call in `calls`. Every function notes in `traced` that its Python has run. With
`TAPE_OUTSIDE`, the gradients are taken from outside the `tf.function`.
"""

import contextlib
import itertools
import random

from hypothesis import strategies as st

# Each kind of value, as a dtype and a shape.
KINDS = {
    "scalar": ("float64", []),
    "vector": ("float64", [3]),
    "single": ("float32", [3]),
    "int": ("int32", []),
    "long": ("int64", []),
    "bool": ("bool", []),
}
FREQUENT = ["scalar", "vector", *KINDS]
# The fields are numbered in the order in which `tf.nest` flattens them.
NESTS = {
    1: ["{0}", "{{'a': {0}}}"],
    2: ["({0}, {1})", "Pair({0}, {1})", "{{'z': {1}, 'a': {0}}}"],
    3: ["({0}, {{'k': {2}, 'b': {1}}})", "Pair(({0}, {1}), {2})"],
}
HEADER = """import collections
import numpy as np
SIZE, CUTS, CONVERTS, TAPE_OUTSIDE = {size}, {cuts}, {converts}, {outside}
Pair = collections.namedtuple("Pair", "p q")
traced, calls = [], []
def note(x):
    calls.append(int(x))
    return np.int32(len(calls) % 3)
def jacobian(tf, tape, y, x):
    if hasattr(tf, "jacobian_by_rows"):
        return tf.jacobian_by_rows(tape, y, x)
    return tape.jacobian(y, x, unconnected_gradients="zero")
def program(tf, s, v, n, w, acc, count):
"""


def programs(depth=3):
    return st.randoms(use_true_random=True).map(lambda source: Writer(source).program(depth))


class Writer:
    def __init__(self, source: random.Random):
        self.random, self.lines, self.indent, self.serial = source, [], 1, itertools.count()
        self.names = {"s": "scalar", "v": "vector", "n": "int"}
        self.in_lanes = self.in_tape = self.converts = False
        self.size, self.cuts = source.choice([3, None]), source.random() < 0.6

    def program(self, depth):
        self.statement(depth)
        self.block(depth - 1)
        results = [name for name in self.names if name not in ("s", "v", "n")]
        self.emit(f"return [{', '.join([*results, self.value('scalar')])}]")
        outside = self.random.random() < 0.3
        header = HEADER.format(size=self.size, cuts=self.cuts, converts=self.converts, outside=outside)
        return header + "\n".join(self.lines) + "\n"

    def emit(self, line):
        self.lines.append("    " * self.indent + line)

    def fresh(self, prefix="x"):
        return f"{prefix}{next(self.serial)}"

    def kinds(self):
        return self.random.choices(FREQUENT, k=self.random.randint(1, 3))

    def name(self, kind):
        """A name of this kind, more likely a recent one, or else a constant."""
        found = [name for name, known in self.names.items() if known == kind]
        if found:
            return self.random.choices(found, [2**k for k in range(len(found))])[0]
        dtype, shape = KINDS[kind]
        return f"tf.ones(tf.shape(v), tf.{dtype})" if shape else f"tf.ones([], tf.{dtype})"

    def value(self, kind, depth=2):
        if not depth or self.random.random() < 0.2:
            return self.name(kind)
        c = round(self.random.uniform(0.2, 1.3), 3)
        forms = {
            "scalar": [
                "tf.sin({scalar} + {c})",
                "tf.tanh({scalar} * {scalar})",
                "({scalar} * w - {c})",
                "tf.convert_to_tensor(w)",
                "tf.reduce_mean({vector})",
                "{vector}[{int} % 3]",
                "tf.where({bool}, {scalar}, {scalar} * {c})",
                "tf.cos(tf.cast({int}, tf.float64) + {scalar})",
            ],
            "vector": [
                "tf.sin({vector} * {scalar})",
                "tf.tanh({vector} + {vector}[::-1] * w)",
                "({vector} * {c})",
            ],
            "single": ["tf.cast({vector}, tf.float32)", "tf.sin({single} + {c})"],
            "int": ["({int} + 1)", "(({int} * 3 + {int}) % 5)", "tf.cast({bool}, tf.int32)", "(count % 3)"],
            "long": ["(({long} * 1000003 + 7) % 2**40)", "tf.cast({int}, tf.int64)"],
            "bool": [
                "({scalar} > {c} - 0.7001)",
                "({int} < 2)",
                "tf.logical_not({bool})",
                "({bool} & {bool})",
            ],
        }[kind]
        if self.cuts and not self.in_lanes and kind == "scalar":
            forms += [
                "tf.reduce_sum(tf.boolean_mask({vector}, v > {c} - 0.7001))",
                "tf.reduce_sum({vector}[: {int} % 4])",
            ]
        first, *rest = self.random.choice(forms).replace("{c}", str(c)).split("{")
        return first + "".join(self.value(p[: p.index("}")], depth - 1) + p[p.index("}") + 1 :] for p in rest)

    def nest(self, kinds):
        """A function that writes new values of these kinds, always in one structure."""
        form = self.random.choice(NESTS[len(kinds)])
        return lambda value=self.value: form.format(*map(value, kinds))

    def unpack(self, kinds, source, stacked=False):
        """Names the leaves of a nest. Of stacked ones, a mix of the rows or one row is kept."""
        names = [self.fresh() for _ in kinds]
        self.emit(f"{', '.join(names)}, = tf.nest.flatten({source})")
        for name, kind in zip(names, kinds):
            if stacked and KINDS[kind][0].startswith("float"):
                self.emit(f"{name} = {name}[0] * 0.5 - {name}[1] * 0.25 + {name}[2]")
            elif stacked:
                self.emit(f"{name} = {name}[{self.random.randrange(3)}]")
        self.names.update(zip(names, kinds))

    @contextlib.contextmanager
    def scope(self, header, **names):
        outer = dict(self.names)
        self.emit(header)
        self.names.update(names)
        self.indent += 1
        yield
        self.indent -= 1
        self.names = outer

    def function(self, depth, result, parameters=(), **names):
        """Defines a function that unpacks its `parameters`, runs a block and returns `result()`."""
        name, parameters = self.fresh("f"), {self.fresh("state"): kinds for kinds in parameters}
        with self.scope(f"def {name}({', '.join([*parameters, *names])}):", **names):
            self.emit(f"traced.append('{name}')")
            for parameter, kinds in parameters.items():
                self.unpack(kinds, parameter)
            self.block(depth - 1)
            self.emit(f"return {result()}")
        return name

    def block(self, depth):
        for _ in range(self.random.randint(0, 1) if depth > 0 else 0):
            self.statement(depth)
        if depth >= 0 and not self.in_lanes and self.random.random() < 0.25:
            update = ["count.assign_add({})", "acc.assign_add({})", "acc.assign(0.5 * acc + {})"]
            line = self.random.choice(update)
            self.emit(line.format(self.value("int" if line.startswith("count") else "scalar")))
        if depth >= 0 and self.cuts and not self.in_lanes and self.random.random() < 0.2:
            self.unpack(
                ["int"], f"tf.reshape(tf.numpy_function(note, [{self.value('int', 1)}], tf.int32), [])"
            )

    def statement(self, depth):
        forms = [
            self.while_loop,
            self.while_loop,
            self.scan,
            self.fold,
            self.map_fn,
            self.cond,
            self.switch_case,
        ]
        if self.cuts and not self.in_lanes:
            forms += [self.growing_state, self.growing_array]
        if not self.in_tape:
            forms += [self.inner_gradient, self.inner_jacobian]
        forms += [
            self.vectorized_map,
            self.tensor_array,
            self.python_loop,
            self.inner_function,
            self.passed_variable,
        ]
        self.random.choice(forms)(depth)

    def rows(self):
        """The source of something with three rows, and the kinds in a row."""
        vector, ints = self.value("vector"), f"tf.range(3) + {self.value('int', 1)}"
        return self.random.choice(
            [
                (vector, ["scalar"]),
                (f"({ints}, {vector})", ["int", "scalar"]),
                (f"{vector}[:, None] * {self.name('vector')}", ["vector"]),
            ]
        )

    def while_loop(self, depth):
        kinds, i = self.kinds(), self.fresh("i")
        state, limit = self.nest(kinds), self.random.choice(["3", f"{self.value('int', 1)} % 4"])
        bound = self.random.choice(["None", "None", "2", "100", f"{self.value('int', 1)} % 3"])
        early = self.random.choice([lambda: "", lambda: f" & ({self.value('bool')} | ({i} < 1))"])
        test = self.function(0, lambda: f"({i} < {limit}){early()}", [kinds], **{i: "int"})
        body = self.function(depth, lambda: f"{state()}, {i} + 1", [kinds], **{i: "int"})
        self.unpack(
            kinds,
            f"tf.while_loop({test}, {body}, ({state()}, tf.constant(0)), maximum_iterations={bound})[0]",
        )

    def scan(self, depth, op="scan"):
        kinds, (elems, row) = self.kinds(), self.rows()
        state = self.nest(kinds)
        step = self.function(depth, state, [kinds, row])
        options = f", reverse={self.random.random() < 0.3}" if op == "scan" else ""
        self.unpack(kinds, f"tf.{op}({step}, {elems}, {state()}{options})", stacked=op == "scan")

    def fold(self, depth):
        self.scan(depth, self.random.choice(["foldl", "foldr"]))

    def map_fn(self, depth):
        kinds, (elems, row) = self.kinds(), self.rows()
        result = self.nest(kinds)
        fn, signature = self.function(depth, result, [row]), result(lambda kind: f"tf.{KINDS[kind][0]}")
        self.unpack(kinds, f"tf.map_fn({fn}, {elems}, fn_output_signature={signature})", stacked=True)

    def vectorized_map(self, depth):
        kinds, (elems, row) = self.kinds(), self.rows()
        outer, self.in_lanes = self.in_lanes, True
        fn = self.function(depth, self.nest(kinds), [row])
        self.in_lanes = outer
        self.unpack(kinds, f"tf.vectorized_map({fn}, {elems})", stacked=True)

    def cond(self, depth):
        result = self.nest(kinds := self.kinds())
        yes, no = self.function(depth, result), self.function(depth - 1, result)
        self.unpack(kinds, f"tf.cond({self.value('bool')}, {yes}, {no})")

    def switch_case(self, depth):
        result = self.nest(kinds := self.kinds())
        branches = ", ".join(self.function(depth - k, result) for k in range(3))
        self.unpack(kinds, f"tf.switch_case({self.value('int')}, [{branches}])")

    def inner_function(self, depth):
        """Its arguments and results are often one tensor twice, or a tensor that it also captures."""
        given = [self.random.choice(FREQUENT)] * 2 + self.kinds()[:1]
        kinds = self.random.choice([given, given[:2], self.kinds()])
        result = self.nest(kinds)

        def often_a_name(kind):
            return self.value(kind, self.random.choice([0, 0, 2]))

        fn = self.function(depth, lambda: result(often_a_name), [given])
        self.unpack(kinds, f"tf.function({fn}, autograph=CONVERTS)({self.nest(given)(often_a_name)})")

    def passed_variable(self, depth):
        """A function that is passed the Variable and names it too. It may take a gradient for it."""
        fn, passed, x, tape = self.fresh("f"), self.fresh("passed"), self.fresh(), self.fresh("tape")
        differentiates, outer = not self.in_tape and self.random.random() < 0.6, self.in_tape
        with self.scope(f"def {fn}({x}, {passed}):", **{x: "scalar"}):
            self.emit(f"traced.append('{fn}')")
            self.in_tape = True
            with self.scope(f"with tf.GradientTape() as {tape}:" if differentiates else "if True:"):
                self.block(depth - 1)
                self.emit(f"{tape}_loss = tf.sin({self.value('scalar')} * {passed} + w * w)")
            self.in_tape = outer
            self.emit(
                f"return {tape}.gradient({tape}_loss, {passed})" if differentiates else f"return {tape}_loss"
            )
        self.unpack(["scalar"], f"tf.tanh(tf.function({fn}, autograph=CONVERTS)({self.value('scalar')}, w))")

    def inner_jacobian(self, depth):
        """A Jacobian, of which the program's own gradient is a second derivative."""
        x, tape = self.fresh(), self.fresh("tape")
        self.emit(f"{x} = tf.sin({self.value('vector')})")
        self.in_tape = True
        with self.scope(f"with tf.GradientTape(persistent=True) as {tape}:", **{x: "vector"}):
            self.emit(f"{tape}.watch({x})")
            self.block(depth - 1)
            self.emit(f"{tape}_y = tf.sin({self.value('vector')} * {x}[::-1] + {self.value('scalar')})")
        self.in_tape = False
        source, rows = self.random.choice([(x, "tf.reduce_sum(tf.sin({}) * v, 1)"), ("w", "tf.sin({})")])
        jacobian = f"jacobian(tf, {tape}, {tape}_y, {source})"
        self.unpack(["vector"], f"tf.reshape({rows.format(jacobian)}, tf.shape(v))")

    def inner_gradient(self, depth):
        """A gradient for a tensor and the Variable, of which the program's own is a second derivative."""
        kind, x, tape = self.random.choice(["scalar", "vector"]), self.fresh(), self.fresh("tape")
        self.emit(f"{x} = tf.sin({self.value(kind)})")
        self.in_tape = True
        with self.scope(f"with tf.GradientTape() as {tape}:", **{x: kind}):
            self.emit(f"{tape}.watch({x})")
            self.statement(depth - 1)
            self.emit(f"{tape}_loss = tf.sin({self.value('scalar')} + tf.reduce_sum({self.value('vector')}))")
        self.in_tape = False
        slopes = f"{tape}.gradient({tape}_loss, [{x}, w], unconnected_gradients='zero')"
        self.unpack([kind, "scalar"], f"[tf.tanh(slope) for slope in {slopes}]")

    def tensor_array(self, depth):
        kind, i, array = (
            self.random.choice(["scalar", "vector", "single"]),
            self.fresh("i"),
            self.fresh("array"),
        )
        dtype, shape = KINDS[kind]
        with self.scope(f"def {array}_step({i}, {array}):", **{i: "int"}):
            if self.random.random() < 0.4:
                self.unpack([kind], f"{array}.read({self.value('int', 1)} % 3)")
            self.block(depth - 1)
            slot = self.random.choice([i, f"{self.value('int')} % 3"])
            self.emit(f"return {i} + 1, {array}.write({slot}, {self.value(kind)})")
        row = [self.size] if shape else []
        empty = f"tf.TensorArray(tf.{dtype}, 3, clear_after_read=False, element_shape={row})"
        start = f"{empty}.unstack(tf.stack([{self.value(kind, 1)}] * 3))"
        limit = self.random.choice(["3", f"{self.value('int', 1)} % 4"])
        loop = f"tf.while_loop(lambda {i}, _: {i} < {limit}, {array}_step, (tf.constant(0), {start}))"
        self.unpack([kind], f"{loop}[1].stack()", stacked=True)

    def grow(self, depth, start, grown, invariant):
        """A loop whose state gains a scalar on each step. Gives the source of its last state."""
        i, state = self.fresh("i"), self.fresh("grown")
        with self.scope(f"def {state}_step({i}, {state}):", **{i: "int"}):
            self.emit(f"traced.append('{state}')")
            self.block(depth - 1)
            self.emit(f"return {i} + 1, {grown.format(state=state, i=i, value=self.value('scalar'))}")
        test, shapes = (
            f"lambda {i}, _: {i} < {self.value('int', 1)} % 4",
            f"(tf.TensorShape([]), {invariant})",
        )
        return f"tf.while_loop({test}, {state}_step, (tf.constant(0), {start}), {invariant and shapes})[1]"

    def growing_state(self, depth):
        last = self.grow(
            depth,
            f"{self.value('scalar')}[None]",
            "tf.concat([{state} * 0.9, [{value}]], 0)",
            "tf.TensorShape([None])",
        )
        self.unpack(["scalar"], f"tf.reduce_mean(tf.sin({last}))")

    def growing_array(self, depth):
        start = f"tf.TensorArray(tf.float64, 0, dynamic_size=True).write(0, {self.value('scalar')})"
        last = self.grow(depth, start, "{state}.write({i} + 1, {value})", None)
        self.unpack(["scalar"], f"tf.reduce_mean(tf.cumsum({last}.stack()))")

    def python_loop(self, depth):
        """A `for` with an `if`, for AutoGraph."""
        kinds, item, self.converts = self.kinds(), self.fresh("item"), True
        self.unpack(kinds, self.nest(kinds)())
        names = list(self.names)[-len(kinds) :]
        items, kind = self.random.choice(
            [(self.value("vector"), "scalar"), (f"tf.range({self.value('int')} % 4)", "int")]
        )
        with self.scope(f"for {item} in {items}:", **{item: kind}):
            with self.scope(f"if {self.value('bool')}:"):
                self.emit(f"{names[0]} = {self.value(kinds[0])}")
                self.emit(self.random.choice(["pass", "break", "continue"]))
            self.block(depth - 1)
            self.emit(f"{', '.join(names)} = {', '.join(map(self.value, kinds))}")
