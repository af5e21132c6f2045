"""Reads the op table, runs its rows on a `tf` of either kind, and writes and compares answers as text.

Each line of `rows/*.txt` is a Python expression, in which `{a|b}` makes one row for each choice. A line such
as `RT = tf.ragged.constant(...)` defines a word for the rows of its file. The names of `inputs.py` are
traced, and literals are constants. A composite result is compared by its components. Options follow a `#`:

    dynamic    data decides the shape, so the graph may break; in no other row may it
    sized      its meaning depends on static sizes, so it is not run under unknown ones
    vague      its static shapes may be less sharp than TensorFlow's
    eager      it is not run under `tf.function`
    jax        it is not run on NumPy
    extra      it may have a gradient where TensorFlow's is None
    nograd     no gradient is recorded
    tol=1e-3   a wider tolerance than the dtype's own

The recorded answers are those of TensorFlow 2.22 on a CPU, with oneDNN off.
"""

import itertools
import re
from pathlib import Path

import numpy as np

from tests.ops import inputs

HERE = Path(__file__).parent
FAMILIES = sorted(path.stem for path in (HERE / "rows").glob("*.txt"))
# For each dtype: its short name, the digits that are recorded, and the relative and absolute tolerance.
SHORT = {dtype: name for name, dtype in inputs.DTYPES.items()}
PRECISION = {"bf16": (3, 4e-2), "f16": (4, 6e-3), "f32": (6, 3e-5), "f64": (11, 1e-9)}
PRECISION.update(c64=PRECISION["f32"], c128=PRECISION["f64"])
LONGEST = 18  # more finite floats than this are recorded as weighted means
NO_GRADIENT = "-"


def modules(tf):
    """The names that a row may use, besides the inputs."""
    short = {name: getattr(tf, name) for name in ("math", "linalg", "nn", "signal", "bitwise", "debugging")}
    return {"tf": tf, "np": np, "v1": tf.compat.v1, "tnp": tf.experimental.numpy, **short}


class Row:
    """One expression, and the options that follow its `#`."""

    def __init__(self, line, macros=None):
        self.text, _, options = (part.strip() for part in line.partition("#"))
        self.options = dict(option.partition("=")[::2] for option in options.split())
        source = re.sub(r"\b[A-Z]\w+", lambda word: (macros or {}).get(word[0], word[0]), self.text)
        self.source, self.code = source, compile(source, "<row>", "eval")
        names = dict.fromkeys(re.findall(r"(?<![\w.'\"])[a-z]\w*\b(?!=[^=])", source))
        self.inputs = {name: value for name in names if (value := inputs.array(name)) is not None}

    def tensors(self, tf):
        return [tf.constant(value) for value in self.inputs.values()]

    def values(self, tf, tensors):
        """The flat list of results."""
        found = eval(self.code, {**modules(tf), **dict(zip(self.inputs, tensors))})
        return [part for x in tf.nest.flatten(found) for part in _parts(tf, x)]

    def values_and_gradients(self, tf, tensors):
        """Also each float input's gradient, for fixed uneven weights on the results."""
        sources = [x for x in tensors if _inexact(tf, x)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            values = self.values(tf, tensors)
        targets = [x for x in values if _inexact(tf, x)]
        if not (sources and targets):
            return values, []
        seeds = [_weights_like(tf, x, i) for i, x in enumerate(targets)]
        found = tape.gradient(targets, sources, seeds)
        return values, [x if x is None else tf.convert_to_tensor(x) for x in found]


def _parts(tf, x):
    """The tensors that stand for a result. A ragged one starts with its uniform lengths, or -1s."""
    if isinstance(x, tf.RaggedTensor):
        lengths = [-1 if size is None else size for size in x.shape[1 : x.ragged_rank + 1]]
        return [tf.constant(lengths), x.flat_values, *x.nested_row_splits]
    if isinstance(x, tf.SparseTensor):
        return [x.indices, x.values, x.dense_shape]
    return [tf.convert_to_tensor(x) if isinstance(x, tf.Variable | tf.IndexedSlices) else x]


def _inexact(tf, x):
    return isinstance(x, tf.Tensor) and (x.dtype.is_floating or x.dtype.is_complex)


def _weights(shape, dtype, seed):
    angles = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape) * (1.7 + seed)
    return np.asarray(np.exp(1j * angles) if np.dtype(dtype).kind == "c" else np.cos(angles), dtype)


def _weights_like(tf, x, seed):
    """The same weights for a tensor, by ops if a graph does not know its shape."""
    if x.shape.is_fully_defined():
        return tf.constant(_weights(x.shape, x.dtype.as_numpy_dtype, seed))
    angles = tf.cumsum(tf.ones([tf.size(x)], tf.float64)) * (1.7 + seed)
    weights = tf.complex(tf.cos(angles), tf.sin(angles)) if x.dtype.is_complex else tf.cos(angles)
    return tf.reshape(tf.cast(weights, x.dtype), tf.shape(x))


def expand(line):
    """Each way to choose from every `{this|that}`."""
    parts = re.split(r"\{([^{}]*\|[^{}]*)\}", line)
    choices = [part.split("|") if i % 2 else [part] for i, part in enumerate(parts)]
    return ["".join(chosen) for chosen in itertools.product(*choices)]


def rows(family):
    return parse((HERE / "rows" / f"{family}.txt").read_text())


def parse(text):
    lines = text.splitlines()
    macros = dict(line.split(" = ", 1) for line in lines if re.match(r"[A-Z]\w+ = ", line))
    lines = [line for line in lines if line and not re.match(r"#|[A-Z]\w+ = ", line)]
    return [Row(row, macros) for line in lines for row in expand(line)]


def answers(family):
    """For each row's text, the recorded results and gradients."""
    lines = (HERE / "answers" / f"{family}.tsv").read_text().splitlines()
    return {text: rest for text, *rest in (line.split("\t") for line in lines)}


def _summary(value):
    """A result's dtype and shape, and the numbers that stand for its elements."""
    if not hasattr(value, "numpy"):
        return repr(value).replace(" ", ""), None, []
    if value.dtype.name == "string":
        items = np.array(value.numpy(), object).ravel().tolist()
        return (
            f"str{list(value.shape)}{items}".replace(", ", ",").replace(" ", r"\x20").replace(";", r"\x3b"),
            None,
            [],
        )
    array = np.asarray(value.numpy())
    dtype, flat = SHORT[array.dtype], array.ravel()
    head = f"{dtype}[{','.join(map(str, array.shape))}]"
    if dtype not in PRECISION:
        return head, dtype, [int(number) for number in flat]
    flat = np.stack([flat.real, flat.imag], -1).ravel() if dtype[0] == "c" else flat
    flat = flat.astype(float)
    if flat.size > LONGEST and np.isfinite(flat).all():
        flat = np.array([flat @ _weights(flat.shape, float, seed) for seed in range(4)]) / flat.size**0.5
    return head, dtype, list(flat)


def describe(values):
    def words(head, dtype, numbers):
        form = f".{PRECISION[dtype][0]}g" if dtype in PRECISION else "d"
        return " ".join([head, *(format(number, form) for number in numbers)])

    return "; ".join(words(*_summary(value)) for value in values)


def agrees(row, values, recorded, gradients=False):
    """Whether results have the recorded dtypes and shapes, and are near enough to the recorded numbers.

    Where TensorFlow's gradient is NaN, ours may be a number. So may it for None in an `extra` row.
    """

    def same(value, answer):
        if gradients and answer == "None" and "extra" in row.options:
            return True
        (head, dtype, numbers), (expected_head, *expected) = _summary(value), answer.split(" ")
        if head != expected_head or len(numbers) != len(expected):
            return False
        if dtype not in PRECISION:
            return numbers == [*map(int, expected)]
        tolerance = max(PRECISION[dtype][1], float(row.options.get("tol", 0)))
        expected = np.array(expected, float)
        near = np.isclose(numbers, expected, tolerance, tolerance, equal_nan=True)
        return (near | (gradients & np.isnan(expected))).all()

    parts = recorded.split("; ") if recorded else []
    return len(parts) == len(values) and all(map(same, values, parts))
