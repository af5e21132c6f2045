"""Trains a Keras model to sort digits, then decodes with a compiled loop that stops when every row is done.

After the two lines that call `install()`, this is plain TensorFlow code. It runs on JAX, and then on NumPy.
"""

import numpy as np

import tf2jax_ctrl

tf2jax_ctrl.install()

import tensorflow as tf  # noqa: E402
from tensorflow.keras import layers  # noqa: E402

PAD, START, END, TOKENS, LONGEST = 0, 10, 11, 12, 6  # the digits 1 to 9 are their own tokens


class Sorter(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.embed = layers.Embedding(TOKENS, 24)
        self.encoder = layers.GRU(64)
        self.decoder = layers.GRU(64, return_sequences=True)
        self.head = layers.Dense(TOKENS)

    def call(self, inputs):
        digits, so_far = inputs
        state = self.encoder(self.embed(digits))
        return self.head(self.decoder(self.embed(so_far), initial_state=state))

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def sort(self, digits):
        state = self.encoder(self.embed(digits))
        token = tf.fill(tf.shape(digits)[:1], START)
        done = tf.zeros_like(token, tf.bool)
        written = tf.TensorArray(tf.int32, size=0, dynamic_size=True)
        for i in tf.range(LONGEST + 1):
            state, _ = self.decoder.cell(self.embed(token), [state])
            token = tf.argmax(self.head(state), -1, tf.int32)
            done |= token == END
            if tf.reduce_all(done) and i > 0:
                break
            written = written.write(i, tf.where(done, PAD, token))
        return tf.transpose(written.stack())


def examples(count, rng):
    """Rows of digits, and the same rows sorted and ended. Both are padded."""
    digits, ordered = np.zeros((count, LONGEST), "int32"), np.zeros((count, LONGEST + 1), "int32")
    for row, length in enumerate(rng.integers(2, LONGEST + 1, count)):
        digits[row, :length] = rng.integers(1, 10, length)
        ordered[row, : length + 1] = [*sorted(digits[row, :length]), END]
    return digits, ordered


def with_teacher(digits, ordered):
    return (digits, tf.pad(ordered[:, :-1], [[0, 0], [1, 0]], constant_values=START)), ordered


def main():
    tf.keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)
    data = tf.data.Dataset.from_tensor_slices(examples(6400, rng)).shuffle(6400)
    data = data.batch(64, drop_remainder=True).map(with_teacher).prefetch(tf.data.AUTOTUNE)
    model = Sorter()
    model.compile(
        tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.CosineDecay(0.02, 500)),
        tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=PAD),
    )
    model.fit(data, epochs=5, shuffle=False, verbose=2)

    digits, ordered = examples(200, rng)
    found = model.sort(digits).numpy()
    for given, answer in zip(digits[:3], found):
        print(given[given != PAD], "->", answer[answer != PAD])
    right = np.mean((found[:, :LONGEST] == np.where(ordered == END, PAD, ordered)[:, :LONGEST]).all(1))
    print(f"{right:.0%} of {len(digits)} new rows are sorted correctly")
    assert right > 0.9

    with tf2jax_ctrl.use_backend("numpy"):
        np.testing.assert_array_equal(model.sort(digits), found)
    print("NumPy gives the same answers")


if __name__ == "__main__":
    main()
