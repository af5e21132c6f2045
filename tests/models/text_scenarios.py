"""Keras's text layers and TensorBoard callback, for any `tf`. With real TensorFlow and TensorBoard,

    python -m tests.models.text_scenarios

records their answers.
"""

import json
import tempfile
from pathlib import Path

import numpy as np

ANSWERS = Path(__file__).parent / "recorded" / "text_answers.json"
SCENARIOS = {}
TEXTS = ["The cat, the hat!", "A cat sat.", "the END é", "", "hat hat hat a a", "the"]
LABELS = np.float32([0, 1, 1, 0, 1, 0])


def scenario(fn):
    def plain(tf, leaf):
        if isinstance(leaf, tf.SparseTensor):
            leaf = tf.sparse.to_dense(leaf)
        array = np.asarray(leaf.to_tensor() if isinstance(leaf, tf.RaggedTensor) else leaf)
        return [
            *array.shape,
            *(x.decode("latin-1") if isinstance(x, bytes) else x for x in array.ravel().tolist()),
        ]

    def run(tf):
        tf.keras.backend.clear_session()
        tf.keras.utils.set_random_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            leaves = tf.nest.flatten(fn(tf, tf.keras.layers, Path(folder)))
        return [x for leaf in leaves for x in plain(tf, leaf)]

    SCENARIOS[fn.__name__] = run
    return fn


@scenario
def vectorization(tf, layers, folder):
    for_each = [
        {"output_sequence_length": 4, "max_tokens": 6},
        {"ragged": True, "split": "character", "standardize": "lower"},
        {"output_mode": "multi_hot", "ngrams": 2, "sparse": True},
        {"output_mode": "count", "standardize": lambda x: tf.strings.regex_replace(x, "[aeiou]", "")},
        {"output_mode": "tf_idf", "max_tokens": 12, "pad_to_max_tokens": True},
    ]
    found = []
    for options in for_each:
        layer = layers.TextVectorization(**options)
        layer.adapt(tf.data.Dataset.from_tensor_slices(TEXTS).batch(4))
        found += [layer.get_vocabulary(), layer(["a cat sat on the Hat", "dog"]), layer("the hat")]
    return found


@scenario
def lookups(tf, layers, folder):
    (folder / "words").write_text("cat\nhat\n")
    words, numbers = tf.constant([["cat", ""], ["dog", "hat"]]), np.array([[7, 0], [9, 7]])
    adapted = layers.IntegerLookup(output_mode="count")
    adapted.adapt(numbers)
    return [
        layers.StringLookup(vocabulary=["cat", "hat"], mask_token="", num_oov_indices=5)(words),
        layers.StringLookup(vocabulary=str(folder / "words"), output_mode="one_hot")(words[1]),
        layers.StringLookup(vocabulary=str(folder / "words"), invert=True)(np.array([2, 0, 1])),
        layers.StringLookup(vocabulary=["cat"])(tf.strings.split(["cat cat a", ""])),
        layers.IntegerLookup(vocabulary=[7, 3], num_oov_indices=2)(numbers),
        adapted(numbers),
    ]


@scenario
def hashing(tf, layers, folder):
    words = tf.constant([["cat"], [""], ["dog"]])
    return [
        layers.Hashing(1000, mask_value="")(words),
        layers.Hashing(1000, salt=[3, 4])(words),
        layers.Hashing(4, output_mode="one_hot")(np.array([5, 6])),
        layers.HashedCrossing(100)((words, tf.constant([[1], [2], [3]]))),
    ]


@scenario
def a_model_of_strings_is_fitted_and_saved(tf, layers, folder):
    keras, vectorize = tf.keras, layers.TextVectorization(output_sequence_length=4)
    vectorize.adapt(TEXTS)
    parts = [vectorize, layers.Embedding(12, 2), layers.GlobalAveragePooling1D(), layers.Dense(1)]
    model = keras.Sequential([keras.Input((), dtype="string"), *parts])
    model.compile(keras.optimizers.SGD(0.5), "mse")
    batches = tf.data.Dataset.from_tensor_slices((TEXTS, LABELS)).batch(3)
    history = model.fit(batches, epochs=2, shuffle=False, verbose=0).history
    model.save(folder / "model.keras")
    return history, keras.models.load_model(folder / "model.keras").predict(tf.constant(TEXTS), verbose=0)


@scenario
def texts_from_a_directory(tf, layers, folder):
    for number, text in enumerate(TEXTS):
        tf.io.write_file(f"{folder}/class{number % 2}/{number}.txt", text)
    return list(tf.keras.utils.text_dataset_from_directory(folder, batch_size=4, max_length=9, shuffle=False))


@scenario
def tensorboard_callback(tf, layers, folder):
    model = tf.keras.Sequential(
        [tf.keras.Input((1,)), layers.Dense(2, name="dense"), layers.Dense(1, name="top")]
    )
    model.compile("sgd", "mse")
    callback = tf.keras.callbacks.TensorBoard(str(folder), histogram_freq=1, write_images=True, update_freq=2)
    options = {"validation_split": 0.3, "shuffle": False, "verbose": 0}
    model.fit(LABELS[:, None], LABELS, batch_size=2, epochs=2, callbacks=[callback], **options)
    found = []
    for path in sorted(folder.glob("*/events.*")):
        for event in tf.compat.v1.train.summary_iterator(str(path)):
            for value in event.summary.value:
                kind = value.metadata.plugin_data.plugin_name
                number = tf.make_ndarray(value.tensor) if kind == "scalars" else 0
                found.append([path.parent.name, event.step, value.tag, kind, number])
    return found


if __name__ == "__main__":
    import tensorflow as tf

    lines = [f"{json.dumps(name)}: {json.dumps(run(tf))}" for name, run in SCENARIOS.items()]
    ANSWERS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
