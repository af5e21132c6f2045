"""A few numbers from each name that `tf_keras` serves.

Where TensorFlow and tf_keras are installed, `python -m tests.libraries.keras2_cases` records the real ones.
"""

import functools
import json
import os
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).parent / "keras2_answers.json"
TRUTH, GUESS = np.float32([[0, 1, 0], [1, 0, 0]]), np.float32([[0.2, 0.5, 0.3], [0.6, 0.3, 0.1]])
SCHEDULES = {
    "CosineDecay": (0.1, 8),
    "PiecewiseConstantDecay": ([2, 5], [1.0, 0.5, 0.1]),
    "PolynomialDecay": (0.1, 8, 0.01, 2.0),
}


def activations(tf, name, activation):
    return activation(tf.constant([[-2.0, -0.3, 0.5, 3.0]]))


def initializers(tf, name, kind):
    fixed = name.lower() in ("constant", "identity", "ones", "zeros")
    return (kind() if fixed else kind(seed=7))((2, 3))


def losses(tf, name, loss):
    return (loss if name.islower() else loss())(TRUTH.argmax(1) if "sparse" in name.lower() else TRUTH, GUESS)


def optimizers(tf, name, kind):
    x, optimizer = tf.Variable([1.0, -2.0]), kind(0.1)
    for _ in range(4):
        optimizer.minimize(lambda: tf.reduce_sum(x**4), [x])
    return x - [1.0, -2.0]


def schedules(tf, name, kind):
    return [kind(*SCHEDULES.get(name, (0.1, 4, 0.5)))(step) for step in (0, 3, 9)]


def paths():
    from tf2jax_ctrl._compat.keras2 import FROM_KERAS_3

    return [f"{module}.{name}" for module, names in FROM_KERAS_3.items() for name in names.split()]


def numbers(tf, tf_keras, path):
    *_, module, name = path.split(".")
    found = globals()[module](tf, name, functools.reduce(getattr, path.split("."), tf_keras))
    return [float(f"{number:.6g}") for number in np.ravel(found)]


if __name__ == "__main__":
    os.environ["JAX_MODE"] = "0"
    import tensorflow
    import tf_keras

    lines = [f'"{path}": {json.dumps(numbers(tensorflow, tf_keras, path))}' for path in paths()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
