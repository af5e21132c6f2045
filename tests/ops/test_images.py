"""What rows of the op table cannot say of `tf.image`."""

import numpy as np
import pytest

IMAGE = np.linspace(0, 1, 60, dtype=np.float32).reshape(4, 5, 3) ** 2


@pytest.mark.parametrize(
    ("name", "arguments", "corner"),
    [
        ("random_brightness", [0.3], [-0.061111, 0.255468, 0.269523, -0.110614]),
        ("random_contrast", [0.5, 1.5], [0.034638, -0.142478, -0.150341, 0.062333]),
        ("random_crop", [[2, 2, 3]], [0.014076, 0.393278, 0.103706, 0.028727]),
        ("random_flip_left_right", [], [0.048549, 0.000287, 0.000287, 0.048549]),
        ("random_flip_up_down", [], [0.607871, 0.000287, 0.000287, 0.607871]),
        ("random_hue", [0.3], [0.000711, 0.0, 0.0, 0.001052]),
        ("random_saturation", [0.2, 0.9], [0.000737, 0.000419, 0.000404, 0.000787]),
    ],
)
def test_a_seed_gives_tensorflows_random_image(tf, name, arguments, corner):
    tf.random.set_seed(3)

    results = [getattr(tf.image, name)(IMAGE, *arguments, seed=5)[0, 0, 1] for _ in corner]

    np.testing.assert_allclose(results, corner, atol=1e-5)


def test_a_seed_gives_tensorflows_random_box(tf):
    tf.random.set_seed(3)

    begin, size, _ = tf.image.sample_distorted_bounding_box([40, 50, 3], [[[0.0, 0.0, 1.0, 1.0]]], seed=5)

    assert [begin.numpy().tolist(), size.numpy().tolist()] == [[0, 1, 0], [39, 38, -1]]


def test_each_step_of_a_loop_crops_elsewhere(tf, run):
    tf.random.set_seed(0)

    corners = run(lambda: tf.map_fn(lambda _: tf.image.random_crop(IMAGE, [2, 2, 3])[0, 0, 0], tf.zeros(200)))

    assert set(corners.numpy().tolist()) == set(IMAGE[:3, :4, 0].ravel().tolist())


@pytest.mark.parametrize("method", ["bicubic", "area", "lanczos3"])
def test_a_nan_spoils_only_the_pixels_near_it(tf, method):
    image = np.ones((40, 40, 1), np.float32)
    image[0, 0] = np.nan

    resized = tf.image.resize(image, [30, 30], method, antialias=True).numpy()

    assert np.isnan(resized[0, 0, 0])
    np.testing.assert_allclose(resized[6:], 1, atol=1e-5)


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_outside_the_image_is_noise_in_its_range(tf, noise):
    glimpse = tf.image.extract_glimpse(IMAGE[None] + 2, [6, 6], [[9.0, 9.0]], noise=noise).numpy()

    assert 2 <= glimpse.min() < glimpse.max() <= 3


@pytest.mark.jax_only
@pytest.mark.parametrize(
    ("expression", "shape"),
    [
        ("image.resize(x, [3, 6], 'bicubic')", [3, 6, 3]),
        ("image.resize(x, tf.shape(x)[:2] * 2)", [None, None, 3]),
        ("image.resize(x, [n, 2])", [None, 2, 3]),
        ("image.resize(x, [8, 8], preserve_aspect_ratio=True)", [None, None, 3]),
        ("image.resize_with_pad(x, 6, 9)", [6, 9, 3]),
        ("image.resize_with_crop_or_pad(x, 30, 2)", [30, 2, 3]),
        ("image.crop_to_bounding_box(x, n, 0, 20, 2)", [20, 2, 3]),
        ("image.pad_to_bounding_box(x, n, 1, 44, 55)", [44, 55, 3]),
        ("image.central_crop(x, 0.5)", [None, None, 3]),
        ("image.rot90(x, n)", [None, None, 3]),
        ("image.stateless_random_crop(x, [32, 32, 3], [n, 1])", [32, 32, 3]),
        ("image.stateless_random_flip_left_right(x, [n, 1])", [None, None, 3]),
        ("image.adjust_hue(image.adjust_contrast(x, 0.5), 0.1)", [None, None, 3]),
        ("image.rgb_to_grayscale(image.per_image_standardization(x))", [None, None, 1]),
        (
            "image.extract_patches(x[None], [1, 16, 16, 1], [1, 16, 16, 1], [1] * 4, 'VALID')",
            [1, None, None, 768],
        ),
        ("image.crop_and_resize(x[None], [[0, 0, 0.5, 0.5]], [0], [2, 4])", [1, 2, 4, 3]),
        ("image.ssim(x, x / 2, 1.0) + image.psnr(x, x / 2, 1.0) + image.total_variation(x)", []),
        ("image.sobel_edges(x[None])", [1, None, None, 3, 2]),
        ("image.decode_png(image.encode_png(tf.cast(x, tf.uint8)), 1)", [None, None, 1]),
        (
            "image.resize_with_pad(image.decode_image(image.encode_png(tf.cast(x, tf.uint8))), 4, 4)",
            [4, 4, None],
        ),
    ],
)
def test_an_image_of_unknown_size_is_recorded_once_with_tensorflows_static_shape(tf, expression, shape):
    shapes, x = [], tf.constant(np.tile(IMAGE, (10, 10, 1)))

    def apply(x, n):
        result = eval(expression, {"tf": tf, "image": tf.image, "x": x, "n": n})
        shapes.append(result.shape)
        return result

    staged = tf.function(
        apply, [tf.TensorSpec([None, None, 3]), tf.TensorSpec([], tf.int32)], autograph=False
    )

    for rows, n in [(40, tf.constant(3)), (33, tf.constant(2))]:
        expected = eval(expression, {"tf": tf, "image": tf.image, "x": x[:rows], "n": n})
        np.testing.assert_allclose(staged(x[:rows], n), expected, rtol=1e-4, atol=1e-5)
    assert shapes == [tf.TensorShape(shape)]
