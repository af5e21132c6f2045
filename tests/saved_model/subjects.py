"""Small models. Real TensorFlow saves each in `recorded/`, with what `use` then gives."""

import collections
import os
import tempfile

import numpy as np


def numbers(seed, *shape):
    return (0.5 * np.random.RandomState(seed).standard_normal(shape)).astype(np.float32)


def with_gradients(tf, fn, sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        results = tf.nest.flatten(fn())
        loss = sum(tf.reduce_sum(tf.sin(x)) for x in results if x.dtype.is_floating)
    return results + [tf.convert_to_tensor(x) for x in tape.gradient(loss, sources)]


class Recurrent:
    """A loop over unknown sizes, with a growing array, a branch and an assertion."""

    def save(tf, folder):
        root = tf.Module()
        root.kernel, root.table = tf.Variable(numbers(0, 3, 3)), tf.Variable(numbers(1, 5, 3))

        @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32, "tokens")])
        def run(tokens):
            tf.debugging.assert_less(tokens, 4)
            inputs, kernel = tf.gather(root.table, tokens), tf.identity(root.kernel)
            state = tf.zeros([tf.shape(tokens)[0], 3])
            states = tf.TensorArray(tf.float32, 0, dynamic_size=True)
            for t in tf.range(tf.shape(tokens)[1]):
                state = tf.tanh(state @ kernel + inputs[:, t])
                if t % 2 == 1:
                    state = -state
                states = states.write(t, state)
            return {"states": states.stack(), "last": state}

        root.run = run
        tf.saved_model.save(root, folder)

    def use(tf, folder):
        model, tokens = tf.saved_model.load(folder), tf.constant([[0, 3, 1], [2, 2, 0]])
        served = model.signatures["serving_default"](tokens=tokens[:1])
        return [served, with_gradients(tf, lambda: model.run(tokens), [model.kernel, model.table])]


class Nests:
    """Python arguments, composites, shared and assigned Variables, and a custom gradient."""

    def save(tf, folder):
        root, pair = tf.Module(), collections.namedtuple("Pair", "low high")
        root.parts = {"scales": [tf.Variable(2.0), tf.Variable(0, trainable=False)]}
        root.scale, calls = root.parts["scales"]

        @tf.custom_gradient
        def rounded(x):
            gate = tf.sigmoid(x)
            return tf.round(x), lambda upstream: upstream * gate

        @tf.function
        def mix(batch, negate=False):
            before = calls + 0
            calls.assign_add(1)
            y = rounded(batch["x"] * root.scale)
            return pair(-y if negate else y, [before, calls + 0])

        root.mix = mix
        root.doubled = tf.function(lambda x: x * 2, input_signature=[tf.RaggedTensorSpec([None, None])])
        for negate in (False, True):
            mix({"x": tf.ones([2])}, negate)
        tf.saved_model.save(root, folder, signatures={})

    def use(tf, folder):
        model, x = tf.saved_model.load(folder), tf.constant([0.3, -1.2])
        model.parts["scales"][0].assign(3.0)
        ragged = model.doubled(tf.ragged.constant([[1.0], [2.0, 3.0]]))
        slopes = with_gradients(tf, lambda: model.mix({"x": x}), [x, model.scale])
        return [slopes, model.mix({"x": x}, negate=True).low, ragged.values, ragged.row_splits]


class Text:
    """Tables from a file, from constants and from a checkpoint, and an asset that a function reads."""

    def save(tf, folder):
        root, lookup = tf.Module(), tf.lookup
        with tempfile.TemporaryDirectory() as elsewhere:
            with open(path := os.path.join(elsewhere, "words.txt"), "w") as file:
                file.write("red\ngreen\n")
            lines = lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1)
            root.ids, root.file = lookup.StaticVocabularyTable(lines, 3), tf.saved_model.Asset(path)
            root.labels = lookup.StaticHashTable(lookup.KeyValueTensorInitializer([0, 1], ["a", "b"]), "?")
            root.seen = lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
            root.seen.insert(["red"], [7])

            @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "words")])
            def read(words):
                words = tf.strings.lower(words)
                ids, counts = root.ids.lookup(words), root.seen.lookup(words)
                root.seen.insert(words, counts + 1)
                return ids, root.labels.lookup(tf.cast(ids, tf.int32)), counts, tf.io.read_file(root.file)

            root.read = read
            tf.saved_model.save(root, folder)

    def use(tf, folder):
        model = tf.saved_model.load(folder)
        return [model.read(["RED", "blue"]), model.signatures["serving_default"](tf.constant(["blue"]))]


class Training:
    """The saved function takes a gradient itself, through a scan and a branch, and applies it."""

    def save(tf, folder):
        root = tf.Module()
        root.kernel = tf.Variable(numbers(0, 2, 2))

        @tf.function(input_signature=[tf.TensorSpec([None, 1, 2]), tf.TensorSpec([], tf.bool)])
        def train(xs, squares):
            with tf.GradientTape() as tape:
                states = tf.scan(lambda state, x: tf.tanh(state @ root.kernel + x), xs, tf.ones([1, 2]))
                loss = tf.cond(squares, lambda: tf.reduce_mean(states**2), lambda: tf.reduce_max(states))
            root.kernel.assign_sub(tape.gradient(loss, root.kernel))
            return loss

        root.train = train
        tf.saved_model.save(root, folder)

    def use(tf, folder):
        model = tf.saved_model.load(folder)
        return [model.train(numbers(1, 3, 1, 2), squares) for squares in (True, False, True)], model.kernel


class Version1:
    """Reference Variables, a Saver, and loops and branches as Switch and Merge, with a TensorArrayV3."""

    only_tensorflow_saves = True

    def save(tf, folder):
        v1 = tf.compat.v1
        v1.disable_control_flow_v2()
        with tf.Graph().as_default(), v1.Session() as session:
            xs, rate = v1.placeholder(tf.float32, [None, 2]), v1.Variable([0.5, 2.0], use_resource=False)
            calls = v1.Variable(0.0, trainable=False, use_resource=False)

            def halved(level):
                return tf.while_loop(
                    lambda y: tf.reduce_max(tf.abs(y)) > 0.1, lambda y: [y / 2], [level], [level.shape]
                )[0]

            def step(level, x):
                return tf.cond(x[0] > 0, lambda: level * rate + x, lambda: halved(level))

            outputs = {
                "levels": tf.scan(step, xs, tf.zeros([2])),
                "calls": 2 * v1.assign_add(calls, 1),
            }
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, folder, {"xs": xs}, outputs)
        v1.enable_control_flow_v2()

    def use(tf, folder):
        serve = tf.saved_model.load(folder).signatures["serving_default"]
        return [serve(xs=tf.constant(numbers(seed, 4, 2))) for seed in (2, 3)]


class Frozen:
    """A GraphDef of constants, whose loop and branch the freezing has lowered."""

    only_tensorflow_saves = True

    def save(tf, folder):
        from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

        kernel = tf.Variable(numbers(0, 2, 2))

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="x")])
        def run(x):
            x = x * 2 if tf.reduce_sum(x) > 0 else x - 1
            for _ in tf.range(3):
                x = tf.tanh(x @ kernel + 0.1)
            return x

        os.makedirs(folder)
        with open(os.path.join(folder, "graph.pb"), "wb") as file:
            file.write(
                convert_variables_to_constants_v2(run.get_concrete_function())
                .graph.as_graph_def()
                .SerializeToString()
            )

    def use(tf, folder):
        with open(os.path.join(folder, "graph.pb"), "rb") as file:
            proto = tf.compat.v1.GraphDef.FromString(file.read())
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(proto), [])
        run = whole.prune(*map(whole.graph.as_graph_element, ["import/x:0", "import/Identity:0"]))
        return [run(tf.constant(numbers(1, 3, 2))), run(tf.constant(-9 * numbers(1, 1, 2)))]


SUBJECTS = {cls.__name__.lower(): cls for cls in (Recurrent, Nests, Text, Training, Version1, Frozen)}
