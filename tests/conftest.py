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
def run(request, tf, backend_name):
    """Calls `fn(*args)` with the arguments as tensors: eagerly, and then compiled, with no cut."""

    def call(fn, *args):
        tensors = [tf.constant(arg) for arg in args]
        if request.param == "eager":
            return fn(*tensors)
        fn = tf.function(fn, jit_compile=True)
        result = fn(*tensors)
        assert backend_name != "jax" or tf2jax_ctrl.explain(fn, *tensors).fallbacks == ()
        return result

    return call
