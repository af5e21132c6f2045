"""Keras programs for any `tf`. Run with real TensorFlow, this records their answers and the model files:

python -m tests.models.scenarios            # write tests/models/recorded
python -m tests.models.scenarios FOLDER     # load the files that the tests wrote to FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
QUIET = {"verbose": 0, "shuffle": False}
SCENARIOS = {}
_rng = np.random.default_rng(0)
X = _rng.normal(size=(10, 5, 3)).astype("float32")
Y = _rng.normal(size=(10, 2)).astype("float32")
LABELS = _rng.integers(0, 2, 10)
# Padded with zeros, and with repeats, which Adam treats otherwise than their sum.
TOKENS = _rng.integers(1, 6, (10, 5)) * (np.arange(5) < _rng.integers(2, 6, (10, 1)))


def scenario(fn):
    def run(tf):
        tf.keras.utils.set_random_seed(1)
        leaves = tf.nest.flatten(fn(tf, tf.keras, tf.keras.layers))
        return [None if x is None else float(x) for leaf in leaves for x in np.ravel(leaf)]

    SCENARIOS[fn.__name__] = run
    return fn


@scenario
def dense_fit_evaluate_predict(tf, keras, layers):
    parts = [layers.Flatten(), layers.Dense(4, "relu"), layers.BatchNormalization(), layers.Dropout(0.3)]
    model = keras.Sequential([keras.Input((5, 3)), *parts, layers.Dense(2, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
    schedule = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch))
    options = {"validation_split": 0.2, "class_weight": {0: 1.0, 1: 2.0}, "callbacks": [schedule]}
    history = model.fit(X, LABELS, batch_size=4, epochs=2, **options, **QUIET).history
    return history, model.predict(X[:2], verbose=0)


@scenario
def shuffled_steps_in_one_call(tf, keras, layers):
    model = keras.Sequential([layers.Dense(2)])
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9), "mse", steps_per_execution=2)
    return model.fit(X[:, 0], Y, batch_size=2, epochs=2, verbose=0).history, model.get_weights()


@scenario
def masked_rnns(tf, keras, layers):
    tokens = keras.Input((None,), dtype="int32")
    states = layers.LSTM(3, return_sequences=True)(layers.Embedding(6, 3, mask_zero=True)(tokens))
    model = keras.Model(tokens, layers.GRU(2, go_backwards=True)(states))
    model.compile(keras.optimizers.Adam(0.1), "mse")
    return model.fit(TOKENS, Y, batch_size=5, **QUIET).history, model.get_weights()[0], states.shape


@scenario
def attention_in_a_custom_train_step(tf, keras, layers):
    class Model(keras.Model):
        def __init__(self):
            super().__init__()
            self.attend, self.norm = layers.MultiHeadAttention(2, 2), layers.LayerNormalization()

        def call(self, x):
            return self.norm(x + self.attend(x, x, use_causal_mask=True))[:, -1, :2]

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.abs(self(data[0]) - data[1]))
            self.optimizer.apply(tape.gradient(loss, self.trainable_variables), self.trainable_variables)
            return {"error": loss}

    model = Model()
    model.compile(keras.optimizers.SGD(0.1, weight_decay=0.1, global_clipnorm=0.5))
    data = tf.data.Dataset.from_tensor_slices((X, Y)).batch(5, drop_remainder=True)
    return model.fit(data, epochs=2, **QUIET).history, model(X[:1])


@scenario
def a_layer_with_a_loop_under_a_tape(tf, keras, layers):
    class Fading(layers.Layer):
        def build(self, shape):
            self.gain = self.add_weight(shape=shape[-1:], initializer="random_normal")

        @tf.function  # AutoGraph does not go through Keras's own code to reach it
        def call(self, x):
            total = tf.zeros_like(x[:, 0])
            for step in tf.range(tf.shape(x)[1]):
                total = tf.tanh(total * self.gain + x[:, step])
            return total

    layer, optimizer = Fading(), keras.optimizers.RMSprop(0.1)

    def step(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(layer(x))
        optimizer.apply_gradients(zip(tape.gradient(loss, layer.weights), layer.weights))
        return loss

    compiled = tf.function(step)
    return compiled(X), compiled(X), step(X), layer.gain.numpy()


@scenario
def unknown_sizes(tf, keras, layers):
    class Apply(layers.Layer):
        def __init__(self, fn):
            super().__init__()
            self.fn = fn

        def call(self, x):
            return self.fn(x)

    functions = [
        lambda x: tf.reshape(x, [-1, 7]),
        lambda x: x[:, :10],
        lambda x: tf.concat([x, x], -1),
        lambda x: tf.reshape(x, [tf.shape(x)[0], -1, 2]),
        lambda x: tf.boolean_mask(x, x[:, 0, 0] > 0),
        lambda x: tf.scan(tf.add, x),
        lambda x: tf.ones([x.shape[1] or 99]),
    ]
    return [list(Apply(fn)(keras.Input((None, 4))).shape) for fn in functions]


@scenario
def saturated_cross_entropy(tf, keras, layers):
    @tf.function
    def losses(logits):
        return (
            keras.losses.sparse_categorical_crossentropy(tf.constant([1]), tf.nn.softmax(logits)),
            keras.losses.categorical_crossentropy([[0.0, 1.0]], layers.Softmax()(logits)),
            keras.losses.categorical_crossentropy([[0.0, 1.0]], keras.activations.softmax(logits)),
            keras.losses.binary_crossentropy([[0.0, 1.0]], tf.sigmoid(logits)),
            keras.losses.sparse_categorical_crossentropy(tf.constant([1]), tf.nn.softmax(logits) + 0),
        )

    logits = tf.constant([[30.0, -30.0]])
    return losses(logits), losses.python_function(logits)


@scenario
def mixed_precision_convolution(tf, keras, layers):
    half = {"dtype": "mixed_float16"}
    parts = [layers.Conv1D(2, 2, **half), layers.MaxPooling1D(**half), layers.Flatten(), layers.Dense(2)]
    model = keras.Sequential([keras.Input((5, 3)), *parts])
    model.compile(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.1), 2.0**20), "mse")
    history = model.fit(X, Y, batch_size=2, epochs=2, **QUIET).history
    return history, model.optimizer.dynamic_scale.numpy(), parts[0](X).dtype == tf.float16


def small_model(keras):
    layers = keras.layers
    model = keras.Sequential([keras.Input((None, 3)), layers.SimpleRNN(2), layers.Dense(2)])
    model.compile("adam", "mse")
    return model


def reloaded(keras, folder):
    """What the two kinds of file predict, and the loss after a step with the saved optimizer."""
    whole, twin = keras.models.load_model(f"{folder}/model.keras"), small_model(keras)
    twin.optimizer.build(twin.trainable_variables)
    twin.load_weights(f"{folder}/model.weights.h5")
    found = [np.ravel(model(X[:2])) for model in (whole, twin)]
    whole.train_on_batch(X, Y)
    return np.concatenate([*found, np.ravel(whole(X[:2]))]).tolist()


def save(keras, folder):
    keras.utils.set_random_seed(1)
    model = small_model(keras)
    model.train_on_batch(X, Y)
    model.save(f"{folder}/model.keras")
    model.save_weights(f"{folder}/model.weights.h5")


def answers():
    return json.loads((RECORDED / "answers.json").read_text())


if __name__ == "__main__":
    import tensorflow as tf

    if sys.argv[1:]:
        np.testing.assert_allclose(reloaded(tf.keras, sys.argv[1]), answers()["reloaded"], atol=1e-5)
    else:
        save(tf.keras, RECORDED)
        found = {name: run(tf) for name, run in SCENARIOS.items()} | {
            "reloaded": reloaded(tf.keras, RECORDED)
        }
        lines = [f"{json.dumps(name)}: {json.dumps(values)}" for name, values in found.items()]
        (RECORDED / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
