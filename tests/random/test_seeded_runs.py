"""A run of seeded draws is TensorFlow's to its end, since each op moves its stream on by as much."""


def test_categorical(tf):
    tf.random.set_seed(1)
    calls = [("float32", 1), ("float32", 5), ("float32", 0), ("float32", 1), ("float64", 1)]
    drawn = [
        tf.random.categorical(tf.zeros([2, 50], dtype), n, seed=3).numpy().tolist() for dtype, n in calls
    ]
    assert drawn == [
        [[11], [39]],
        [[37, 32, 49, 30, 8], [28, 47, 11, 43, 0]],
        [[], []],
        [[20], [5]],
        [[11], [39]],
    ]


def test_sample_distorted_bounding_box(tf):
    def corner(attempts):
        box = tf.image.sample_distorted_bounding_box(
            [40, 50, 3], [[[0.1, 0.1, 0.6, 0.6]]], 3, max_attempts=attempts
        )
        return box.begin.numpy().tolist()[:2]

    tf.random.set_seed(1)
    assert [*map(corner, (10, 10, 10, 100, 100, 7))] == [[4, 18], [1, 6], [3, 0], [4, 18], [5, 0], [4, 18]]
