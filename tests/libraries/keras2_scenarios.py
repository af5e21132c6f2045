"""Programs on Keras 2. Run as a script, it prints the answers of those named, or of all, as JSON.

With TensorFlow and tf_keras installed, `python tests/libraries/keras2_scenarios.py > .../keras2_answers.json`
records them again.
"""

import collections
import json
import os
import sys
import tempfile
from unittest import mock

os.environ["TF_USE_LEGACY_KERAS"] = "1"

import numpy as np
import tensorflow as tf

keras, layers = tf.keras, tf.keras.layers
X = np.random.default_rng(0).normal(size=(8, 4)).astype("float32")
IDS = np.int32([[1, 2, 0], [3, 3, 4], [2, 0, 0], [4, 1, 1]])
Pair = collections.namedtuple("Pair", "first second")


def raw_ops_become_layers_that_a_file_can_name(folder):
    x = keras.Input((4,))
    y = tf.reshape(tf.transpose(2.0 * x[:, ::-1] + 0.5), [tf.shape(x)[0], 2, 2, 1])
    y = tf.squeeze(tf.image.flip_left_right(y), -1)
    y = tf.where((y > 0) & ~(y == 1), tf.gather(y, [1, 0], axis=1), 1.0 - y)
    model = keras.Model(x, tf.concat([tf.reduce_sum(y, 1), tf.nn.softmax(x)], 1))
    keras.Model(x, tf.sin(x[:, 1:]) * 2 + x[:, :1]).save(f"{folder}/ops.h5")
    loaded = keras.models.load_model(f"{folder}/ops.h5")
    return [layer.name for layer in model.layers], model(X[:2]), loaded(X[:2])


def a_number_on_the_left_takes_the_inputs_dtype(folder):
    x = keras.Input((4,))
    y = [2 * x, 1 - x, 3 + x, 2 / x, 2**x, 7 // x, 7 % x, np.float64([1, 2, 3, 4]) * x]
    keras.Model(x, y).save(f"{folder}/ops.h5")
    return keras.Model(x, y)(X[:1]), keras.models.load_model(f"{folder}/ops.h5")(X[:1])


def a_loss_finds_the_logits_behind_a_softmax(folder):
    x = keras.Input((2,), batch_size=1)
    model = keras.Model(x, tf.nn.softmax(x))
    model.compile(loss="sparse_categorical_crossentropy")
    return model.evaluate(np.float32([[60, 0]]), np.int32([1]), verbose=0)


def layers_in_containers_have_their_weights_in_order(folder):
    class Holder(keras.Model):
        def __init__(self):
            super().__init__()
            self.plain = (layers.Dense(1, name="a"), [layers.Dense(2, name="b")])
            self.named = Pair(layers.Dense(3, name="c"), layers.Dense(4, name="d"))
            self.keyed = {"z": layers.Dense(5, name="z"), "y": layers.Dense(6, name="y")}

        def call(self, x):
            for layer in tf.nest.flatten([self.plain, self.named, self.keyed]):
                if tf.reduce_sum(x) > -1e9:
                    x = tf.identity(x)
                x = layer(x)
            return x

    with tf.name_scope("outer"):
        model = Holder()
        model(keras.Input((4,)))
    return [weight.name for weight in model.trainable_weights], sorted(model.get_weight_paths())


def legacy_optimizers_on_dense_and_sparse_gradients(folder):
    legacy = keras.optimizers.legacy
    optimizers = [
        *(
            legacy.SGD(0.1),
            legacy.SGD(0.1, 0.9, nesterov=True),
            legacy.Adam(0.1),
            legacy.Adam(0.1, amsgrad=True),
        ),
        *(legacy.Adamax(0.1), legacy.Adagrad(0.1), legacy.Adadelta(1.0), legacy.RMSprop(0.1, momentum=0.5)),
        *(legacy.RMSprop(0.1, momentum=0.5, centered=True), legacy.Ftrl(0.1, l1_regularization_strength=0.1)),
        legacy.Ftrl(0.1, l2_regularization_strength=0.2, l2_shrinkage_regularization_strength=0.1),
    ]
    results = []
    for optimizer in optimizers:
        dense, table = tf.Variable(X[0, :2]), tf.Variable(X[:3, 1])
        for _ in range(2):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(dense**2) + tf.reduce_sum(tf.gather(table, [2, 0, 2]) ** 2)
            optimizer.minimize(loss, [dense, table], tape=tape)
        results.append(tf.concat([dense, table], 0))
    return results


def a_checkpoint_keeps_the_slots(folder):
    def made():
        model = keras.Sequential([layers.Dense(1, kernel_initializer="ones")])
        model.compile(keras.optimizers.legacy.Adam(0.1), "mse")
        return model

    first, second = made(), made()
    first.train_on_batch(X, X[:, :1])
    first.save_weights(f"{folder}/weights")
    second.load_weights(f"{folder}/weights")  # before its Variables exist
    second.train_on_batch(X, X[:, :1])
    return [name for name, _ in tf.train.list_variables(f"{folder}/weights")], second.get_weights()


def a_loss_scale_restores_slots_that_do_not_exist_yet(folder):
    def made():
        optimizer = keras.mixed_precision.LossScaleOptimizer(keras.optimizers.legacy.SGD(0.1, 0.5))
        return tf.train.Checkpoint(v=tf.Variable([2.0]), optimizer=optimizer)

    first, second = made(), made()
    first.optimizer.minimize(lambda: first.v**2, [first.v])
    second.restore(first.save(f"{folder}/c"))
    second.optimizer.minimize(lambda: second.v**2, [second.v])
    return second.v


def a_loss_scale_around_a_new_optimizer(folder):
    v, optimizer = tf.Variable([2.0]), keras.mixed_precision.LossScaleOptimizer(keras.optimizers.SGD(0.1))
    optimizer.minimize(lambda: v**2, [v])
    return v, optimizer.loss_scale


def seeded_dropout_in_fit(folder):
    model = keras.Sequential(
        [layers.Dense(4, input_shape=(4,)), layers.Dropout(0.5, seed=3), layers.Dense(1)]
    )
    model.compile("sgd", "mse")
    return model.fit(X, X[:, :1], batch_size=4, epochs=2, verbose=0).history["loss"]


def several_steps_in_one_execution(folder):
    model = keras.Sequential([layers.Dense(1, input_shape=(4,))])
    model.compile("sgd", "mse", steps_per_execution=3)
    loss = model.fit(X, X[:, :1], batch_size=2, shuffle=False, verbose=0).history["loss"]
    named = keras.Model(model.input, {"y": model.output})
    named.compile(steps_per_execution=3)
    return loss, named.predict(tf.data.Dataset.from_tensor_slices(X).batch(2, True), verbose=0)


def a_batched_dataset_is_split_by_rows(folder):
    rows = tf.data.Dataset.from_tensor_slices((X[:, 0], X[:, 1])).batch(3)
    return [list(part) for part in keras.utils.split_dataset(rows, 4)]


def a_new_optimizer_refuses_a_legacy_ones_slots(folder):
    v, legacy = tf.Variable([2.0]), keras.optimizers.legacy.SGD(0.1, 0.5)
    legacy.minimize(lambda: v**2, [v])
    path = tf.train.Checkpoint(v=v, optimizer=legacy).save(f"{folder}/c")
    try:
        tf.train.Checkpoint(v=v, optimizer=keras.optimizers.SGD(0.1, 0.5)).restore(path)
    except ValueError:
        return "refused"


def eager_rnns_beside_a_gpu(folder):
    with mock.patch.object(tf.config, "list_logical_devices", return_value=["GPU:0"]):
        return [layer(2)(X.reshape(2, 4, 4)) for layer in (layers.LSTM, layers.GRU)]


def masked_lstm_in_a_keras_file(folder):
    model = keras.Sequential([layers.Embedding(5, 2, mask_zero=True), layers.LSTM(2), layers.Dense(1)])
    model.compile("adam", "mse")
    loss = model.train_on_batch(IDS, X[:4, :1])
    model.save(f"{folder}/lstm.keras")
    return loss, keras.models.load_model(f"{folder}/lstm.keras")(IDS)


def a_saved_model_folder(folder):
    class Scale(layers.Layer):  # it has no config, so it comes back as its saved functions
        def build(self, shape):
            self.factor = self.add_weight("factor", shape[-1:], initializer="uniform")

        def call(self, x, training=False):
            return x * self.factor * (2.0 if training else 1.0)

    x, words = keras.Input((4,)), keras.Input((), dtype=tf.string)
    lookup = layers.StringLookup()
    lookup.adapt(["a", "b", "b"])
    y = Scale()(layers.BatchNormalization()(layers.Dense(2, kernel_regularizer="l2")(x)))
    model = keras.Model([x, words], tf.sin(y) + layers.Embedding(3, 2)(lookup(words)))
    model.compile("adam", "mse")
    inputs = [tf.constant(X[:3]), tf.constant(["b", "z", "a"])]
    model.train_on_batch(inputs, X[:3, :2])
    model.save(folder)
    loaded, plain = keras.models.load_model(folder), tf.saved_model.load(folder)
    served = plain.signatures["serving_default"](input_1=inputs[0], input_2=inputs[1])
    results = [model(inputs), loaded(inputs), served, [weight.name for weight in loaded.trainable_weights]]
    return results, loaded.train_on_batch(inputs, X[:3, :2]), loaded.predict_on_batch(inputs)


def weights_from_a_folder_with_mixed_precision(folder):
    def made():
        return keras.Sequential([layers.Dense(2, dtype="mixed_float16", input_shape=(4,))])

    first, second = made(), made()
    first.save(folder)
    second.load_weights(folder)
    return second.get_weights(), keras.models.load_model(folder).get_weights()


def a_loaded_model_is_changed_and_saved_again(folder):
    keras.Sequential([layers.Dense(3, input_shape=(4,)), layers.Dense(1, name="last")]).save(f"{folder}/a")
    model = keras.models.load_model(f"{folder}/a")
    model.pop()
    model.save(f"{folder}/b")
    loaded = tf.saved_model.load(f"{folder}/b")
    return list(model.signatures), loaded.signatures["serving_default"](tf.constant(X[:1]))


def crossed_features_in_a_folder(folder):
    words, ids = keras.Input((1,), dtype="string"), keras.Input((1,), dtype="int64")
    keras.Model([words, ids], layers.HashedCrossing(50)((words, ids))).save(folder)
    loaded = tf.saved_model.load(folder)
    return loaded([tf.constant([["a"], ["b"]]), tf.constant([[1], [2]], tf.int64)])


def a_layer_tracks_only_its_own_attributes(folder):
    layer = layers.Dense(1)
    layer.build((1, 1))
    return sorted(tf.train.TrackableView.children(layer))


def ragged_inputs_and_losses(folder):
    x = keras.Input((None,), ragged=True)
    model = keras.Model(x, tf.RaggedTensor.from_row_splits(x.values * 2, x.row_splits))
    rows = tf.ragged.constant([[1.0, 2.0], [3.0]])
    return [layer.name for layer in model.layers], keras.losses.MeanSquaredError()(rows, model(rows))


SCENARIOS = {
    name: value for name, value in list(globals().items()) if getattr(value, "__module__", "") == __name__
}
del SCENARIOS["Pair"]

if __name__ == "__main__":
    lines = []
    for name in sys.argv[1:] or SCENARIOS:
        keras.backend.clear_session()
        keras.utils.set_random_seed(1)
        with tempfile.TemporaryDirectory() as folder:
            leaves = [np.asarray(leaf).tolist() for leaf in tf.nest.flatten(SCENARIOS[name](folder))]
        lines.append(f'"{name}": {json.dumps(leaves)}')
    print("{\n" + ",\n".join(lines) + "\n}")
