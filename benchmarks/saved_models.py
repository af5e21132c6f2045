"""Times loaded SavedModels here, beside the same models run directly, TensorFlow's own load, and tf2jax.

    python benchmarks/saved_models.py [--tensorflow PYTHON] [--tf2jax PYTHON] [--quick]

With TensorFlow, it writes the models. Otherwise this package does. Each side runs in a process of its own.
Times are wall times: to load, then to the first answer, and the best warm call, forward and with a gradient.
ResNet-50 needs Keras, and is only loaded and called once.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

BATCH, UNITS, STEPS, WORDS = 8, 64, 100, 256
SIDES = {"loaded": "Loaded here", "direct": "Written here", "tensorflow": "TensorFlow", "tf2jax": "tf2jax"}


def numbers(seed, *shape):
    return (np.random.RandomState(seed).standard_normal(shape) / shape[0] ** 0.5).astype(np.float32)


def cell(tf, kernel, x, h, c):
    i, f, g, o = tf.split(tf.concat([x, h], 1) @ kernel, 4, 1)
    c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
    return tf.sigmoid(o) * tf.tanh(c), c


def lstm(tf):
    root = tf.Module()
    root.weights = [tf.Variable(numbers(0, 2 * UNITS, 4 * UNITS))]

    def run(xs):
        h = c = tf.zeros([tf.shape(xs)[1], UNITS])
        outputs = tf.TensorArray(tf.float32, tf.shape(xs)[0])
        for t in tf.range(tf.shape(xs)[0]):
            h, c = cell(tf, root.weights[0], xs[t], h, c)
            outputs = outputs.write(t, h)
        return outputs.stack()

    root.run = tf.function(run, input_signature=[tf.TensorSpec([None, None, UNITS])])
    return root


def decoder(tf):
    root = tf.Module()
    shapes = [(2 * UNITS, 4 * UNITS), (WORDS, UNITS), (UNITS, WORDS)]
    root.weights = [tf.Variable(numbers(seed, *shape)) for seed, shape in enumerate(shapes)]

    def run(h):
        kernel, embedding, output = map(tf.identity, root.weights)
        c, token, score = h, tf.ones([tf.shape(h)[0]], tf.int32), tf.zeros([tf.shape(h)[0]])
        for _ in tf.range(STEPS):
            h, c = cell(tf, kernel, tf.gather(embedding, token), h, c)
            logits = tf.nn.log_softmax(h @ output)
            token, score = tf.argmax(logits, 1, tf.int32), score + tf.reduce_max(logits, 1)
            if tf.reduce_all(token == 0):
                break
        return score

    root.run = tf.function(run, input_signature=[tf.TensorSpec([None, UNITS])])
    return root


MODELS = {"LSTM": (lstm, numbers(5, STEPS, BATCH, UNITS)), "Decoder": (decoder, numbers(6, BATCH, UNITS))}
IMAGE = np.ones((1, 224, 224, 3), np.float32)


def seconds(fn, *args):
    start = time.perf_counter()
    result = fn(*args)
    return time.perf_counter() - start, result


def warm(fn, repeats):
    return min(seconds(fn)[0] for _ in range(repeats))


def calls(tf, side, model, x):
    """The forward pass and the gradient, each of which waits for its result."""
    if side == "tf2jax":
        import jax
        import tf2jax

        fn, state = tf2jax.convert(tf.function(lambda x: model.run(x)), x)
        forward = jax.jit(lambda state: fn(state, x)[0])
        backward = jax.jit(jax.grad(lambda state: forward(state).sum()))
        return lambda: np.asarray(forward(state)), lambda: jax.block_until_ready(backward(state))

    @tf.function
    def gradients(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model.run(x))
        return [tf.convert_to_tensor(each) for each in tape.gradient(loss, list(model.weights))]

    x = tf.constant(x)
    return lambda: model.run(x).numpy(), lambda: gradients(x)[0].numpy()


def measure(tf, side, folder, repeats):
    rows = {}
    tf.constant(1.0).numpy(), tf.saved_model.load(f"{folder}/empty")  # importing is not loading
    for name, (make, x) in MODELS.items():
        rows[name] = row = {}
        try:
            start = (make, tf) if side == "direct" else (tf.saved_model.load, f"{folder}/{name}")
            row["load"], model = seconds(*start)
            forward, backward = calls(tf, side, model, x)
            row["first"], answer = seconds(forward)
            row["answer"], row["forward"] = float(np.abs(answer).sum()), warm(forward, repeats)
            row["gradient"] = warm(backward, repeats)
        except Exception as error:
            if side != "tf2jax":
                raise
            print(f"tf2jax fails on the {name}: {str(error)[:200]}", file=sys.stderr)
    if side in ("loaded", "tensorflow") and os.path.exists(f"{folder}/ResNet-50"):
        load, model = seconds(lambda: tf.saved_model.load(f"{folder}/ResNet-50"))
        rows["ResNet-50"] = {"load": load, "first": seconds(lambda: model.serve(IMAGE).numpy())[0]}
    return rows


def write(tf, folder, quick):
    tf.saved_model.save(tf.Module(), f"{folder}/empty")
    for name, (make, _) in MODELS.items():
        tf.saved_model.save(make(tf), f"{folder}/{name}")
    if not quick:
        import keras

        keras.applications.ResNet50(weights=None).export(f"{folder}/ResNet-50", verbose=False)


def work(args):
    if not args.real:
        import tf2jax_ctrl

        tf2jax_ctrl.install()
    import tensorflow as tf

    if args.side == "write":
        print(json.dumps(write(tf, args.folder, args.quick)))
    else:
        print(json.dumps(measure(tf, args.side, args.folder, 3 if args.quick else 40)))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tensorflow", metavar="PYTHON")
    parser.add_argument("--tf2jax", metavar="PYTHON", help="one that has TensorFlow too")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--real", action="store_true", help=argparse.SUPPRESS)
    for name in ("--side", "--folder"):
        parser.add_argument(name, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.side:
        return work(args)

    def run(side, python):
        command = [python or sys.executable, __file__, "--side", side, "--folder", folder]
        command += ["--real"] * bool(python) + ["--quick"] * args.quick
        environment = {**os.environ, "KERAS_BACKEND": "tensorflow", "TF_CPP_MIN_LOG_LEVEL": "3"}
        done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return json.loads(done.stdout.splitlines()[-1])

    with tempfile.TemporaryDirectory() as folder:
        run("write", args.tensorflow)
        results = {side: run(side, None) for side in ("loaded", "direct")}
        results |= {
            side: run(side, python) for side in ("tensorflow", "tf2jax") if (python := getattr(args, side))
        }
    print("| Model | Side | Load, s | First answer, s | Forward, ms | Gradient, ms |\n|" + "---|" * 6)
    for name, ours in results["loaded"].items():
        for side, row in ((side, rows[name]) for side, rows in results.items() if name in rows):
            if "answer" in row:
                np.testing.assert_allclose(row["answer"], ours["answer"], rtol=1e-3)
            columns = {"load": 1, "first": 1, "forward": 1e3, "gradient": 1e3}
            missing = "fails" if side == "tf2jax" else ""
            cells = [f"{row[key] * scale:.2f}" if key in row else missing for key, scale in columns.items()]
            print(f"| {name} | {SIDES[side]} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
