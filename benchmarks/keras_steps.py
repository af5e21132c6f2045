"""A training step of three Keras models: here, on Keras's own JAX backend, and on TensorFlow.

    python benchmarks/keras_steps.py [--quick] [--tensorflow PYTHON] [MODEL ...]

A step is the model's compiled `train_step` on one batch. `fit` adds the data pipeline and the callbacks. Each
contender has a process of its own, and they take turns. A figure is the best round's CPU time for a step.
TensorFlow is included where this interpreter has it, or `--tensorflow` names one that does.
"""

import argparse
import contextlib
import importlib.util
import os
import subprocess
import sys
import time

import numpy as np

OURS, ON_JAX, GRAPH, XLA = "tf2jax_ctrl", "Keras on JAX", "TensorFlow graph", "TensorFlow XLA"
BATCH, LENGTH, WORDS, CLASSES = 32, 32, 1000, 10


def mlp(keras, layers):
    x = keras.Input((784,))
    return x, layers.Dense(256, "relu")(layers.Dense(256, "relu")(x))


def lstm(keras, layers):
    x = keras.Input((LENGTH,), dtype="int32")
    return x, layers.LSTM(64)(layers.Embedding(WORDS, 64)(x))


def transformer(keras, layers):
    x = keras.Input((LENGTH,), dtype="int32")
    h = layers.Embedding(WORDS, 64)(x)
    for _ in range(2):
        h = layers.LayerNormalization()(h + layers.MultiHeadAttention(4, 16)(h, h))
        h = layers.LayerNormalization()(h + layers.Dense(64)(layers.Dense(128, "relu")(h)))
    return x, layers.GlobalAveragePooling1D()(h)


MODELS = {make.__name__: make for make in (mlp, lstm, transformer)}


def jax_step(model, batch):
    import jax

    groups = (model.trainable_variables, model.non_trainable_variables, model.optimizer.variables)
    state = tuple([v.value.copy() for v in group] for group in (*groups, model.metrics_variables))
    compiled, batch = jax.jit(model.train_step, donate_argnums=0), jax.device_put(batch)

    def step():
        nonlocal state
        logs, state = compiled(state, batch)
        return logs

    return step


def tf_step(model, batch, xla):
    import tensorflow as tf

    compiled, batch = tf.function(model.train_step, jit_compile=xla), tuple(map(tf.constant, batch))
    return lambda: compiled(batch)


def serve(contender, name, steps):
    """Prints the seconds to the first step's end, and then those of a round for each line of input."""
    os.environ["KERAS_BACKEND"] = "jax" if contender == ON_JAX else "tensorflow"
    if contender == OURS:
        importlib.import_module("tf2jax_ctrl").install()
    import keras

    start, rng = time.process_time(), np.random.default_rng(0)
    inputs, features = MODELS[name](keras, keras.layers)
    model = keras.Model(inputs, keras.layers.Dense(CLASSES, "softmax")(features))
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=contender in (ON_JAX, XLA))
    shape = (steps * BATCH, *inputs.shape[1:])
    x = (rng.random(shape) * (WORDS if inputs.dtype == "int32" else 1)).astype(inputs.dtype)
    y = rng.integers(0, CLASSES, len(x), "int32")
    model.train_on_batch(x[:BATCH], y[:BATCH])
    first, batch = time.process_time() - start, (x[:BATCH], y[:BATCH])
    step = jax_step(model, batch) if contender == ON_JAX else tf_step(model, batch, contender == XLA)

    def seconds_a_step(run):
        start = time.process_time()
        run()
        return (time.process_time() - start) / steps

    for _ in sys.stdin:
        stepped = seconds_a_step(lambda: float([step() for _ in range(steps)][-1]["loss"]))
        fitted = seconds_a_step(lambda: model.fit(x, y, BATCH, verbose=0))
        print(stepped, fitted, first, flush=True)


def measure(name, pythons, steps, rounds):
    """For each contender, the seconds of a step, of a step of `fit`, and to the first step's end."""
    with contextlib.ExitStack() as stack:
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        servers, found = {}, {contender: [] for contender in pythons}
        for _ in range(rounds + 1):
            for contender, python in pythons.items():
                if contender not in servers:
                    command = [python, __file__, name, "--serve", contender, "--steps", str(steps)]
                    servers[contender] = stack.enter_context(subprocess.Popen(command, **options))
                print(file=servers[contender].stdin, flush=True)
                found[contender].append(list(map(float, servers[contender].stdout.readline().split())))
                if not found[contender][-1]:
                    sys.exit(f"{name} failed on {contender}.")
    return {contender: np.min(times, 0) for contender, times in found.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("models", nargs="*", default=list(MODELS))
    parser.add_argument("--quick", action="store_true", help="two short rounds")
    parser.add_argument("--tensorflow", default=importlib.util.find_spec("tensorflow") and sys.executable)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    parser.add_argument("--steps", type=int, help="in a round")
    args = parser.parse_args()
    steps, rounds = args.steps or (40 if args.quick else 200), 2 if args.quick else 5
    if args.serve:
        return serve(args.serve, args.models[0], steps)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    pythons = dict.fromkeys((OURS, ON_JAX), sys.executable)
    pythons.update(dict.fromkeys((GRAPH, XLA) if args.tensorflow else (), args.tensorflow))
    print(
        f"| | {' | '.join(pythons)} | Over JAX | Over TensorFlow's best |\n|---|{'---|' * (len(pythons) + 2)}"
    )
    for name in args.models:
        times = measure(name, pythons, steps, rounds)
        for i, (what, unit, scale) in enumerate([("step", "ms", 1e3), ("fit", "ms", 1e3), ("start", "s", 1)]):
            cells = [f"{found[i] * scale:.2f} {unit}" for found in times.values()]
            for rivals in ([ON_JAX], [GRAPH, XLA]):
                best = min((times[rival][i] for rival in rivals if rival in times), default=None)
                cells.append(f"{times[OURS][i] / best:.2f}" if best else "")
            print(f"| {name}, {what} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
