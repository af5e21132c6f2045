import jax
import pytest

import tf2jax_ctrl


@pytest.fixture
def both(backend_name):
    """Runs the test on each backend in turn."""
    with tf2jax_ctrl.use_backend(backend_name):
        yield backend_name


@pytest.fixture
def on_jax():
    """Runs the test on JAX with 64-bit types, which finite differences need."""
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", True)
    with tf2jax_ctrl.use_backend("jax"):
        yield
    jax.config.update("jax_enable_x64", before)


@pytest.fixture
def narrow(on_jax):
    """Runs the test on JAX as it starts, with 32-bit types only."""
    jax.config.update("jax_enable_x64", False)
