"""Ordinary programs of the kinds that a compiler makes slow: new shapes, Python in loops, sparse updates.

Each takes a `tf`, and returns a call that gives a NumPy result. Its docstring is its row in the table.
"""

import itertools

import numpy as np

PROGRAMS = []


def program(build):
    PROGRAMS.append(build)
    return build


def floats(*shape, scale=1.0):
    return scale * np.random.default_rng(shape).standard_normal(shape, np.float32)


def descend(tape, loss, variables):
    for variable, gradient in zip(variables, tape.gradient(loss, variables)):
        variable.assign_sub(0.01 * gradient)
    return loss


def attention_step(tf):
    mixes = [tf.Variable(floats(32, 96, scale=0.1)), tf.Variable(floats(32, 32, scale=0.1))]

    def step(x):
        with tf.GradientTape() as tape:
            q, k, v = tf.split(tf.einsum("btd,de->bte", x, mixes[0]), 3, -1)
            y = x + tf.nn.gelu(tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / 6) @ v @ mixes[1])
            mean, variance = tf.nn.moments(y, [-1], keepdims=True)
            loss = tf.reduce_mean(tf.abs((y - mean) * tf.math.rsqrt(variance + 1e-5) - x))
        return descend(tape, loss, mixes)

    return step


@program
def eager_attention(tf):
    """Eager: an attention step, at a new length each time"""
    step, lengths = attention_step(tf), itertools.count(12)
    return lambda: step(tf.constant(floats(8, next(lengths), 32))).numpy()


@program
def eager_recurrence(tf):
    """Eager: the gradient of a recurrence by `scan`, at a new length each time"""
    weights, lengths = tf.Variable(floats(24, 24, scale=0.1)), itertools.count(30)

    def run():
        with tf.GradientTape() as tape:
            states = tf.scan(
                lambda h, x: tf.sigmoid(h @ weights) * x, tf.constant(floats(next(lengths), 8, 24))
            )
            loss = tf.reduce_mean(tf.square(states))
        return descend(tape, loss, [weights]).numpy()

    return run


@program
def eager_convolutions(tf):
    """Eager: a step of a small convolutional net"""
    variables = [tf.Variable(floats(*shape, scale=0.1)) for shape in [(3, 3, 1, 8), (3, 3, 8, 16), (784, 10)]]
    images, labels = tf.constant(floats(32, 28, 28, 1)), tf.range(32) % 10

    def run():
        with tf.GradientTape() as tape:
            x = images
            for filters in variables[:2]:
                x = tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME")), 2, 2, "VALID")
            logits = tf.reshape(x, [32, -1]) @ variables[2]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        return descend(tape, loss, variables).numpy()

    return run


@program
def eager_wide_layers(tf):
    """Eager: a step of three dense layers of width 1,024"""
    variables = [tf.Variable(floats(1024, 1024, scale=0.01 * i)) for i in (1, 2, 3)]
    inputs = tf.constant(floats(128, 1024))

    def run():
        with tf.GradientTape() as tape:
            x = inputs
            for weights in variables:
                x = tf.tanh(x @ weights)
            loss = tf.reduce_mean(tf.square(x - inputs))
        return descend(tape, loss, variables).numpy()

    return run


@program
def eager_jacobian(tf):
    """Eager: a Jacobian, at a new size each time"""
    sizes = itertools.count(10)

    def run():
        x = tf.constant(floats(next(sizes)))
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.sin(tf.cumsum(x)) * x
        return tape.jacobian(y, x).numpy()

    return run


@program
def eager_lanes(tf):
    """Eager: `vectorized_map`, over a new number of rows each time"""
    weights, counts = tf.constant(floats(16, 16)), itertools.count(200)

    def lane(x):
        return tf.reduce_sum(tf.tanh(tf.linalg.matvec(weights, x)))

    return lambda: tf.vectorized_map(lane, tf.constant(floats(next(counts), 16))).numpy()


@program
def eager_metropolis(tf):
    """Eager: 50 Metropolis steps on scalars"""

    def run():
        x = tf.constant(0.5)
        for i in range(50):
            proposal = x + tf.random.stateless_normal([], [i, 0])
            if tf.math.log(tf.random.stateless_uniform([], [i, 1])) < (x * x - proposal * proposal) / 2:
                x = proposal
        return x.numpy()

    return run


@program
def eager_shrinking_set(tf):
    """Eager: a set of points that a mask shrinks"""
    counts = itertools.count(2000)

    def run():
        points = tf.constant(floats(next(counts), 3))
        for _ in range(8):
            distances = tf.norm(points - tf.reduce_mean(points, 0), axis=1)
            points = tf.boolean_mask(points, distances < 1.5 * tf.reduce_mean(distances))
        return tf.reduce_max(points).numpy()

    return run


@program
def signature_attention(tf):
    """`input_signature`: an attention step, at a new length each time"""
    step = tf.function(attention_step(tf), input_signature=[tf.TensorSpec([8, None, 32])])
    lengths = itertools.count(12)
    return lambda: step(floats(8, next(lengths), 32)).numpy()


@program
def signature_recurrence(tf):
    """`input_signature`: the gradient of a `for` loop, at a new length each time"""
    weights, lengths = tf.Variable(floats(24, 24, scale=0.1)), itertools.count(40)

    @tf.function(input_signature=[tf.TensorSpec([None, 8, 24])])
    def step(xs):
        with tf.GradientTape() as tape:
            h = tf.zeros([8, 24])
            for t in tf.range(tf.shape(xs)[0]):
                h = tf.tanh(h @ weights + xs[t])
            loss = tf.reduce_sum(h * h)
        return descend(tape, loss, [weights])

    return lambda: step(floats(next(lengths), 8, 24)).numpy()


@program
def signature_long_recurrence(tf):
    """`input_signature`: the gradient of an LSTM over some 300 steps, at a new length each time"""
    weights, lengths = tf.Variable(floats(64, 128, scale=0.1)), itertools.count(300)

    @tf.function(input_signature=[tf.TensorSpec([None, 16, 32])])
    def step(xs):
        with tf.GradientTape() as tape:
            h = c = tf.zeros([16, 32])
            for t in tf.range(tf.shape(xs)[0]):
                i, f, g, o = tf.split(tf.concat([xs[t], h], 1) @ weights, 4, 1)
                c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
                h = tf.sigmoid(o) * tf.tanh(c)
            loss = tf.reduce_sum(h * h)
        return descend(tape, loss, [weights])

    return lambda: step(floats(next(lengths), 16, 32)).numpy()


@program
def short_batch(tf):
    """`tf.function`: an epoch of 100 batches, of which the last is short"""
    weights, data = tf.Variable(floats(16, 4, scale=0.1)), tf.constant(floats(1590, 16))

    @tf.function
    def epoch():
        for start in tf.range(0, 1590, 16):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.softplus(data[start : start + 16] @ weights))
            descend(tape, loss, [weights])
        return tf.reduce_sum(tf.abs(weights))

    return lambda: epoch().numpy()


@program
def masked_loss(tf):
    """`tf.function`: a loss over the rows that a mask keeps"""
    weights, x, limits = (
        tf.Variable(floats(32, 4, scale=0.1)),
        tf.constant(floats(512, 32)),
        itertools.count(),
    )

    @tf.function
    def step(limit):
        with tf.GradientTape() as tape:
            kept = tf.boolean_mask(tf.tanh(x @ weights), x[:, 0] > limit)
            loss = tf.reduce_mean(tf.reduce_logsumexp(kept, 1))
        return descend(tape, loss, [weights])

    return lambda: step(tf.constant(next(limits) % 40 / 40)).numpy()


@program
def growing_state(tf):
    """`tf.function`: a loop whose state grows at each step"""
    first = tf.constant(floats(1, 16))

    @tf.function
    def run(rows):
        for _ in tf.range(20):
            tf.autograph.experimental.set_loop_options(shape_invariants=[(rows, tf.TensorShape([None, 16]))])
            rows = tf.concat([rows, tf.cos(tf.reduce_mean(rows, 0, keepdims=True))], 0)
        return rows

    return lambda: run(first).numpy()


@program
def python_in_a_loop(tf):
    """`tf.function`: `numpy_function` at each of 100 steps"""
    weights, first = tf.constant(floats(8, 8, scale=0.3)), tf.constant(floats(1, 8))

    @tf.function
    def run(x):
        for _ in tf.range(100):
            x = tf.reshape(tf.numpy_function(np.cos, [x @ weights], tf.float32), [1, 8])
        return x

    return lambda: run(first).numpy()


@program
def python_argument(tf):
    """`tf.function`: a Python number that is new on each call"""
    x, powers = tf.constant(floats(64, 16)), itertools.count(1)
    scaled = tf.function(lambda heat: tf.reduce_sum(tf.nn.softmax(x / heat) * x))
    return lambda: scaled(1 + next(powers) / 10).numpy()


@program
def replay_buffer(tf):
    """`tf.function`: 32 rows of a 50 MB Variable change"""
    table, rows, starts = tf.Variable(tf.zeros([200_000, 64])), tf.constant(floats(32, 64)), itertools.count()

    @tf.function
    def store(start):
        table.scatter_nd_update(start + tf.range(32)[:, None], rows)
        return tf.reduce_sum(table[start])

    return lambda: store(tf.constant(next(starts) * 32)).numpy()
