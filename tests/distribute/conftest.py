import os
import subprocess
import sys
from pathlib import Path

import pytest

import tf2jax_ctrl


@pytest.fixture
def strategy(tf):
    """Four replicas. They take turns, but for where `test_mesh.py` runs these tests on four devices."""
    return tf.distribute.MirroredStrategy([f"CPU:{k}" for k in range(4)])


@pytest.fixture(params=["eager", "function"])
def wrap(request, tf):
    return tf.function if request.param == "function" else lambda fn: fn


@pytest.fixture
def spread(tf, strategy):
    return lambda *values: strategy.experimental_distribute_values_from_function(
        lambda place: tf.constant(values[place.replica_id_in_sync_group])
    )


@pytest.fixture
def parts(strategy):
    return lambda value: [part.numpy().tolist() for part in strategy.experimental_local_results(value)]


@pytest.fixture
def start():
    """Starts Python on JAX's CPU, and ends it with the test."""
    processes = []

    def started(*args, **variables):
        env = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        env |= {"PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]), "XLA_FLAGS": "", "JAX_MODE": "1"}
        env |= {"JAX_PLATFORMS": "cpu", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1", **variables}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen([sys.executable, *map(str, args)], env=env, text=True, **pipes))
        return processes[-1]

    yield started
    for process in processes:
        process.kill()
        process.communicate()
