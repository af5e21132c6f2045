"""Threads, faults and limits."""

import concurrent.futures
import io
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest

import tf2jax_ctrl
from tf2jax_ctrl import ProgressBar, use_backend
from tf2jax_ctrl._base import _config

jax_only = pytest.mark.jax_only


def test_eight_threads_share_functions_and_get_their_own_answers():
    tf = tf2jax_ctrl.tf
    calls, barrier = tf.Variable(0), threading.Barrier(8)

    @tf.function
    def power(x, n):
        calls.assign_add(1)
        y = tf.ones_like(x)
        for _ in tf.range(n):
            y *= x
        return y

    def work(n):
        found = []
        with use_backend("numpy" if n % 2 else "jax"):
            barrier.wait()
            for k in range(1, 21):
                x = tf.constant(float(k), tf.float64)
                if n % 2:
                    found.append(power(x, tf.constant(n)).numpy())
                    continue
                with tf.GradientTape() as tape:
                    tape.watch(x)
                    y = power(x, tf.constant(n)) * x
                found.append(tape.gradient(y, x).numpy() / (n + 1))
        return found

    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(8))) == [[k**n for k in range(1, 21)] for n in range(8)]
    assert calls.numpy() == 160


def test_a_failed_call_undoes_no_other_threads_update():
    tf = tf2jax_ctrl.tf
    total, inside, done = tf.Variable(0), threading.Event(), threading.Event()

    @tf.function(autograph=False)
    def fails():
        total.assign_add(100)
        inside.set()
        done.wait(60)
        raise KeyError

    def other():
        inside.wait()
        total.assign_add(1)
        done.set()

    thread = threading.Thread(target=other)
    thread.start()
    with use_backend("numpy"), pytest.raises(KeyError):
        fails()
    thread.join()
    assert total.numpy() == 101  # the other thread has built on the failed call's value, so both stay


@pytest.mark.filterwarnings("ignore:.*op by op")
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
@pytest.mark.parametrize("falls_back", [False, True])
def test_a_fault_in_a_body_leaves_everything_usable(tf, error, falls_back):
    total, faults, stream = tf.Variable(0), [error], io.StringIO()

    def step(x):
        total.assign_add(x)
        if faults:
            raise faults.pop()
        return x

    @tf.function
    def add(xs):
        total.assign_add(100)
        with tf.name_scope("inner"):
            return tf.map_fn(step, xs[xs > 0] if falls_back else xs, progress=ProgressBar(file=stream))

    with pytest.raises(error):
        add(tf.constant([1, 2]))
    # On JAX the fault comes while the graph is recorded, and on NumPy while the body runs.
    assert total.numpy() == (0 if _config.on_jax() else 101)
    total.assign(0)
    assert tf.executing_eagerly() and tf.Variable(0).name == "Variable:0"
    assert add(tf.constant([1, 2])).numpy().tolist() == [1, 2]
    assert total.numpy() == 103 and "2/2" in stream.getvalue()


@jax_only
@pytest.mark.parametrize("error", [KeyError, KeyboardInterrupt])
def test_a_fault_under_a_tape_or_in_its_backward_pass_leaves_it_usable(tf, error):
    faults, x = [error, error], tf.Variable(2.0)

    def maybe_fail(value):
        if faults:
            raise faults.pop()
        return value

    triple = tf.custom_gradient(lambda x: (3.0 * x, lambda dy: maybe_fail(3.0 * dy)))
    with tf.GradientTape() as tape:
        with pytest.raises(error):
            tf.function(lambda: tf.map_fn(maybe_fail, x[None]))()
        y = triple(x * x)
    with pytest.raises(error):
        tape.gradient(y, x)
    assert tape.gradient(y, x).numpy() == 12


def test_a_nest_that_contains_itself_or_is_too_deep(tf):
    cycle, deep = [1.0], 1.0
    cycle.append(cycle)
    for _ in range(200):
        deep = [deep]
    for nest in (cycle, deep):
        for use in (tf.nest.flatten, tf.function(lambda x: x), lambda x: tf.while_loop(bool, abs, [x])):
            with pytest.raises(ValueError, match="contains itself, or .* 100 levels"):
                use(nest)


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")
def test_what_cannot_be_allocated_is_refused_under_a_cap_on_memory(backend_name):
    script = """
        import resource
        resource.setrlimit(resource.RLIMIT_DATA, (6 << 30, 6 << 30))
        from tf2jax_ctrl import tf

        def huge_array(x):
            body = lambda i, array: (i + 1, array.write(i, x))
            return tf.while_loop(lambda i, _: i < 3, body, (0, tf.TensorArray(x.dtype, 2**31 - 1)))[1].stack()

        def far_write(x):
            return tf.TensorArray(x.dtype, 0, dynamic_size=True).write(2**31 - 2, x).stack()

        def many_lanes(x):
            return tf.pfor(lambda i: x, 2**31 - 1)

        for fn in (huge_array, far_write, many_lanes):
            for call in (fn, tf.function(fn, autograph=False)):
                try:
                    call(tf.ones([10**5]))
                except tf.errors.ResourceExhaustedError as error:
                    print("refused", "memory" in str(error))
    """
    environment = {
        **os.environ,
        "JAX_MODE": str(int(backend_name == "jax")),
        "JAX_PLATFORMS": "cpu",
        "PYTHONPATH": str(Path(tf2jax_ctrl.__file__).parents[1]),
    }
    command = [sys.executable, "-c", textwrap.dedent(script)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert done.stdout.splitlines() == ["refused True"] * 6, done.stderr[-2000:]
