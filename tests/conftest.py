import pytest

import tf2jax_ctrl
from tf2jax_ctrl import tf as tf_namespace


def pytest_generate_tests(metafunc):
    if "backend_name" in metafunc.fixturenames:
        jax_only = metafunc.definition.get_closest_marker("jax_only")
        metafunc.parametrize("backend_name", ["jax"] if jax_only else ["jax", "numpy"])


@pytest.fixture
def tf(backend_name):
    """The tf namespace, on each backend in turn."""
    with tf2jax_ctrl.use_backend(backend_name):
        yield tf_namespace


@pytest.fixture(params=["eager", "compiled"])
def run(request, tf):
    """Calls `fn(*args)` with the arguments as tensors: eagerly, and then where no fallback is allowed."""

    def call(fn, *args):
        fn = fn if request.param == "eager" else tf.function(fn, jit_compile=True)
        return fn(*map(tf.constant, args))

    return call
