"""The ways to run a workload. Each makes a `Runner`, and raises if it cannot run that workload."""

import contextlib
import importlib.util
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from loop_suite import FLOOR, OURS
from tf2jax_ctrl import tf as our_tf


class Runner(NamedTuple):
    call: Callable[[], np.ndarray]
    memory: Callable[[], int] | None = None  # the scratch bytes of the compiled program


def scratch(fn, args):
    return jax.jit(fn).lower(*args).compile().memory_analysis().temp_size_in_bytes


def on_jax(fn, work):
    compiled = jax.jit(jax.grad(lambda *args: fn(*args).sum()) if work.gradient else lambda *args: fn(*args))
    args = [jnp.asarray(arg) for arg in work.args]
    return Runner(lambda: np.asarray(compiled(*args)), partial(scratch, compiled, args))


def as_tf_function(tf, work, **options):
    def program(*args):
        if not work.gradient:
            return work.program(tf, *args)
        with tf.GradientTape() as tape:
            tape.watch(args[0])
            loss = tf.reduce_sum(work.program(tf, *args))
        return tape.gradient(loss, args[0])

    function, args = tf.function(program, **options), [tf.constant(arg) for arg in work.args]
    return function, lambda: function(*args).numpy()


def ours(work):
    function, call = as_tf_function(our_tf, work)
    return Runner(
        call, partial(scratch, lambda *args: function(*map(our_tf.convert_to_tensor, args)), work.args)
    )


def tensorflow(work, jit_compile):
    import tensorflow as tf

    return Runner(as_tf_function(tf, work, jit_compile=jit_compile, autograph=False)[1])


def tfp_namespace():
    # TensorFlow Probability 0.25 reads a table that JAX has since moved.
    if not hasattr(jax.interpreters.xla, "pytype_aval_mappings"):
        jax.interpreters.xla.pytype_aval_mappings = jax.core.pytype_aval_mappings
    from tensorflow_probability.python.internal.backend.jax.compat import v2

    return v2


def tfp(work):
    return on_jax(partial(work.program, tfp_namespace()), work)


def tf2jax(work):
    import tensorflow as tf
    from tf2jax import convert_functional

    function = tf.function(lambda *args: work.program(tf, *args), autograph=False)
    return on_jax(convert_functional(function, *work.args), work)


def equinox(work):
    return work.equinox and on_jax(work.equinox, work)


_PEERS = {
    "TF graph": ("tensorflow", partial(tensorflow, jit_compile=False)),
    "TF XLA": ("tensorflow", partial(tensorflow, jit_compile=True)),
    "TFP on JAX": ("tensorflow_probability", tfp),
    "tf2jax": ("tf2jax", tf2jax),
    "Equinox": ("equinox", equinox),
}


def installed(peers):
    """The floor, this package and, with `peers`, whichever of them can be imported."""
    found = {
        name: make for name, (module, make) in _PEERS.items() if peers and importlib.util.find_spec(module)
    }
    if "TFP on JAX" in found:
        # Imported after TensorFlow, it would insist on Keras. A failure shows again in each workload.
        with contextlib.suppress(Exception):
            tfp_namespace()
    return {FLOOR: lambda work: on_jax(work.floor, work), OURS: ours, **found}
