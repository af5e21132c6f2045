"""Each workload, written once against TensorFlow's API. `tf` is whichever namespace is being timed."""


def recurrence(tf, w, h, x, n, *, bound):
    def body(i, x):
        return i + 1, tf.tanh(tf.matmul(x, w) + h)

    return tf.while_loop(lambda i, _: i < n, body, (tf.constant(0), x), maximum_iterations=bound)[1]


def lstm(tf, w, xs, zeros):
    def cell(state, x):
        h, c = state
        i, f, g, o = tf.split(tf.matmul(tf.concat([x, h], 1), w), 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        return tf.sigmoid(o) * tf.tanh(c), c

    return tf.scan(cell, xs, (zeros, zeros))[0]


def read_and_write(tf, w, xs):
    steps = xs.shape[0]

    def body(t, x, rows):
        x = tf.tanh(x * w + xs[t])
        return t + 1, x, rows.write(t, x)

    start = tf.constant(0), tf.zeros_like(w), tf.TensorArray(tf.float32, steps, element_shape=w.shape)
    return tf.while_loop(lambda t, *_: t < steps, body, start, maximum_iterations=steps)[2].stack()


def growing(tf, w, h, x, n):
    def body(i, x, rows):
        x = tf.tanh(tf.matmul(x, w) + h)
        return i + 1, x, rows.write(i, x[0])

    rows = tf.TensorArray(tf.float32, 0, dynamic_size=True, element_shape=x.shape[1:])
    return tf.reduce_sum(tf.while_loop(lambda i, *_: i < n, body, (tf.constant(0), x, rows))[2].stack(), 0)


def fold(tf, xs):
    return tf.foldl(lambda total, x: tf.tanh(total * 0.5 + x), xs, tf.zeros_like(xs[0]))


def newton(tf, squares):
    def root(a):
        def far(i, x):
            return tf.abs(x * x - a) > 1e-5 * a

        start = tf.constant(0), a
        return tf.while_loop(far, lambda i, x: (i + 1, 0.5 * (x + a / x)), start, maximum_iterations=1000)[1]

    return tf.vectorized_map(root, squares)


def ragged(tf, w, h, x, ns):
    def lane(row):
        return recurrence(tf, w, row[0][None], row[1][None], row[2], bound=1000)[0]

    return tf.vectorized_map(lane, (h, x, ns))


def scalar(tf, x, n):
    return tf.while_loop(lambda i, _: i < n, lambda i, x: (i + 1, x * 0.999 + 0.5), (tf.constant(0), x))[1]
