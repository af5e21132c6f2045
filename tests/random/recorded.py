"""Draws whose numbers are TensorFlow's own. Run this file on real TensorFlow to write recorded.json."""

import json
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).with_suffix(".json")
FLOATS = ["float16", "bfloat16", "float32", "float64"]
LOGITS = np.float32([[0, 1, -np.inf, 2], [3, 0, 0, 1]])


def stateless_floats(tf):
    ops = [tf.random.stateless_uniform, tf.random.stateless_normal, tf.random.stateless_truncated_normal]
    return [op([3, 3], [1, -2], dtype=tf.as_dtype(dtype)) for op in ops for dtype in FLOATS]


def stateless_scaled(tf):
    return [
        tf.random.stateless_uniform([2, 2], np.int64([2**40, 7]), [1.0, -5.0], 3.0, alg="philox"),
        tf.random.stateless_normal([], [0, 0], 5.0, 2.0),
        tf.random.stateless_normal([0, 2], [0, 0]),
        tf.random.stateless_truncated_normal([1001], [3, 4], 1.0, 0.5)[::50],
        tf.random.stateless_normal([1001], [3, 4])[::50],
    ]


def stateless_integers(tf):
    draw = tf.random.stateless_uniform
    return [
        draw([5], [1, 2], -3, 10, tf.int32),
        draw([5], [1, 2], -(2**31), 2**31 - 1, tf.int32),
        draw([5], [1, 2], -(2**40), 2**50, tf.int64),
        *(draw([3], [1, 2], None, None, dtype) for dtype in (tf.int32, tf.int64, tf.uint32, tf.uint64)),
    ]


def stateless_categorical(tf):
    return [
        tf.random.stateless_categorical(LOGITS, 6, [5, 6]),
        tf.random.stateless_categorical(LOGITS, 1, [5, 6]),
    ]


def derived_seeds(tf):
    return [tf.random.split([1, 2], 3), tf.random.fold_in([1, 2], 9), tf.random.split(np.int64([1, 2]))]


def generator(tf):
    rng = tf.random.Generator.from_seed(1234)
    drawn = [
        rng.normal([3]),
        rng.uniform([2, 2], 1, 9, tf.int32),
        rng.truncated_normal([5]),
        rng.make_seeds(2),
    ]
    children = [child.uniform([2]) for child in rng.split(2)]
    return [*drawn, *children, rng.skip(3), rng.uniform_full_int([2]), rng.state.read_value(), rng.key]


def generator_states(tf):
    make = tf.random.Generator
    carrying = make.from_state([2**64 - 1, 2**32 - 1, 5], "philox")
    others = [
        make.from_seed(2**70 + 3),
        make.from_seed([4, 5]),
        make.from_key_counter(7, [1, 2], 1),
        make.from_seed(-1),
    ]
    return [each for rng in (carrying, *others) for each in (rng.uniform([9]), rng.state.read_value())]


def global_seed(tf):
    tf.random.set_seed(1234)
    return [
        tf.random.uniform([3]),
        tf.random.normal([3], dtype=tf.float64),
        tf.random.shuffle([1.0]),
        tf.random.truncated_normal([3], stddev=0.1),
        tf.random.categorical(LOGITS, 3),
        tf.random.uniform([3], 0, 100, tf.int32),
    ]


def op_seeds(tf):
    drawn = []
    for seed in (None, 0, 7):
        tf.random.set_seed(seed)
        drawn += [op([3], seed=own) for own in (0, 0, 5) for op in (tf.random.uniform, tf.random.normal)]
    return drawn


def shuffles(tf):
    tf.random.set_seed(3)
    drawn = [tf.random.experimental.stateless_shuffle(tf.range(n), [n, 1]) for n in (1, 2, 3, 70)]
    return drawn + [tf.random.shuffle(tf.range(n), seed) for seed in (None, 4) for n in (6, 1, 5, 9)]


CASES = [
    stateless_floats,
    stateless_scaled,
    stateless_integers,
    stateless_categorical,
    derived_seeds,
    generator,
    generator_states,
    global_seed,
    op_seeds,
    shuffles,
]


def encode(tensor):
    value = np.asarray(tensor)
    return [
        tensor.dtype.name,
        list(value.shape),
        (value if value.dtype.kind in "iu" else value.astype(float)).ravel().tolist(),
    ]


if __name__ == "__main__":
    import tensorflow

    lines = [f'"{case.__name__}": {json.dumps([encode(x) for x in case(tensorflow)])}' for case in CASES]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
