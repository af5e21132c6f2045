"""What the tf layer costs on top of JAX: a warm tf.function call, and an eager op beside TensorFlow's.

    python benchmarks/overheads.py

Each figure is the best of several interleaved rounds. TensorFlow is included where it is installed.
"""

import importlib.util
import os
import timeit

import jax
import numpy as np

from tf2jax_ctrl import tf

ROUNDS, CALLS = 15, 500


def microseconds(contenders):
    best = dict.fromkeys(contenders, float("inf"))
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            best[name] = min(best[name], timeit.timeit(call, number=CALLS) / CALLS * 1e6)
    return best


def calls():
    """Rows of a compiled call that is made and waited for."""
    array, index = np.ones((8, 8), np.float32), np.int32(1)
    x, i, w = tf.constant(array), tf.constant(index), tf.Variable(array)
    a = jax.device_put(array)
    rows = {
        "1 tensor": (lambda x: x * 2.0, (x,), lambda x: x * 2.0, (a,)),
        "4 tensors": (lambda *xs: tf.add_n(xs), (x,) * 4, lambda *xs: sum(xs), (a,) * 4),
        "a dict of 2 tensors": (
            lambda d: d["a"] + d["b"],
            ({"a": x, "b": x},),
            lambda d: d["a"] + d["b"],
            ({"a": a, "b": a},),
        ),
        "a Variable updated": (
            lambda x: w.assign_add(x) * x,
            (x,),
            lambda w, x: ((w + x) * x, w + x),
            (a, a),
        ),
        "an index checked": (tf.gather, (x, i), lambda x, i: x[i], (a, index)),
    }
    rows["under input_signature"] = rows["1 tensor"]
    for name, (ours, args, theirs, arrays) in rows.items():
        signature = [tf.TensorSpec([None, 8])] if "input_signature" in name else None
        ours, theirs = tf.function(ours, signature), jax.jit(theirs)
        first = (lambda y: y[0]) if isinstance(theirs(*arrays), tuple) else (lambda y: y)
        yield (
            name,
            {
                "jax.jit": lambda: np.asarray(first(theirs(*arrays))),  # noqa: B023
                "tf.function": lambda: ours(*args).numpy(),  # noqa: B023
            },
        )


def eager_ops(tf):
    x, m = tf.constant([1.0, 2.0, 3.0]) * 1.0, tf.ones([8, 8])

    def taped():
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = x * x
        return tape, y

    def with_gradient():
        tape, y = taped()
        return tape.gradient(y, x)

    return {
        "x + x": lambda: x + x,
        "x * 2.0": lambda: x * 2.0,
        "tf.tanh(x)": lambda: tf.tanh(x),
        "m @ m": lambda: m @ m,
        "tf.reduce_sum(m, 0)": lambda: tf.reduce_sum(m, 0),
        "tf.reshape(m, [-1])": lambda: tf.reshape(m, [-1]),
        "m[1]": lambda: m[1],
        "x * x under a tape": taped,
        "the same, and its gradient": with_gradient,
    }


def main():
    print("| Warm call | jax.jit | tf.function | More |\n|---|---|---|---|")
    for name, contenders in calls():
        floor, ours = microseconds(contenders).values()
        print(f"| {name} | {floor:.0f} us | {ours:.0f} us | {ours - floor:.0f} us |")

    modules = {"tf2jax_ctrl": tf}
    if importlib.util.find_spec("tensorflow"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
        modules["TensorFlow"] = importlib.import_module("tensorflow")
    ops = {name: eager_ops(module) for name, module in modules.items()}
    print(f"\n| Eager op | {' | '.join(ops)} |\n|---|{'---|' * len(ops)}")
    for op in ops["tf2jax_ctrl"]:
        times = microseconds({name: table[op] for name, table in ops.items()})
        print(f"| `{op}` | {' | '.join(f'{t:.0f} us' for t in times.values())} |")


if __name__ == "__main__":
    main()
