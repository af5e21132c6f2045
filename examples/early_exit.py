"""Trains a TensorFlow-style recurrent model with an early-exit loop on JAX, then runs it on NumPy.

The model reads noisy evidence for one of two classes, and stops reading once it is sure.
"""

import numpy as np

from tf2jax_ctrl import tf, use_backend

LENGTH, WIDTH, SURE = 40, 16, 3.0


class Reader(tf.Module):
    def __init__(self):
        super().__init__()
        self.w_in = tf.Variable(tf.random.normal([WIDTH], stddev=0.3))
        self.w_state = tf.Variable(0.9 * tf.eye(WIDTH))
        self.w_out = tf.Variable(tf.random.normal([WIDTH], stddev=0.3))

    def read(self, sequence):
        def unsure(t, state, logit):
            return tf.abs(logit) < SURE

        def step(t, state, logit):
            state = tf.tanh(tf.linalg.matvec(self.w_state, state) + sequence[t] * self.w_in)
            return t + 1, state, tf.reduce_sum(state * self.w_out)

        steps, _, logit = tf.while_loop(unsure, step, (0, tf.zeros([WIDTH]), 0.0), maximum_iterations=LENGTH)
        return logit, steps

    @tf.function
    def __call__(self, sequences):
        return tf.vectorized_map(self.read, sequences)


def make_batch(size):
    labels = tf.cast(tf.random.uniform([size]) < 0.5, tf.float32)
    return (labels[:, None] - 0.5) + tf.random.normal([size, LENGTH]), labels


@tf.function
def train(model, updates):
    loss = 0.0
    for _ in tf.range(updates):
        sequences, labels = make_batch(64)
        with tf.GradientTape() as tape:
            logits, _ = model(sequences)
            loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels, logits))
        gradients, _ = tf.clip_by_global_norm(tape.gradient(loss, model.trainable_variables), 1.0)
        for variable, gradient in zip(model.trainable_variables, gradients):
            variable.assign_sub(0.05 * gradient)
    return loss


def main():
    tf.random.set_seed(0)
    sequences, labels = make_batch(200)
    with use_backend("jax"):
        model = Reader()
        for done in range(100, 501, 100):
            print(f"update {done}: loss {train(model, 100):.3f}")
        logits, steps = model(sequences)
    with use_backend("numpy"):
        reference, _ = model(sequences)

    accuracy = np.mean((logits.numpy() > 0) == labels.numpy())
    print(f"accuracy {accuracy:.1%}, after reading {np.mean(steps):.1f} of {LENGTH} items on average")
    np.testing.assert_allclose(logits, reference, atol=1e-3)
    gap = np.abs(logits.numpy() - reference.numpy()).max()
    print(f"NumPy gives the same predictions: the logits differ by at most {gap:.1e}")
    assert accuracy > 0.9


if __name__ == "__main__":
    main()
