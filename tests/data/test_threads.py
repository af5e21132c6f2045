"""Pipelines stream in bounded memory, and their threads work side by side, end, and pass errors on."""

import gc
import itertools
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

PATIENCE = 60  # seconds, after which a wait counts as a hang


def numbers(tf, generator):
    return tf.data.Dataset.from_generator(generator, output_signature=tf.TensorSpec([], tf.int64))


THREADED = {
    "prefetch": lambda tf, data: data.prefetch(2),
    "tuned prefetch": lambda tf, data: data.prefetch(tf.data.AUTOTUNE),
    "map": lambda tf, data: data.map(lambda x: x + 0, 3),
    "interleave": lambda tf, data: data.interleave(
        lambda x: tf.data.Dataset.from_tensors(x).repeat(9), 2, num_parallel_calls=2
    ),
    "chained": lambda tf, data: data.prefetch(1).map(lambda x: x + 0, 2).shuffle(3).prefetch(1),
}


@pytest.mark.parametrize("stage", THREADED)
def test_dropping_an_iterator_ends_its_threads_after_a_bounded_read(tf, stage):
    counter, closed = itertools.count(), threading.Event()

    def endless():
        try:
            while True:
                yield next(counter)
        finally:
            closed.set()

    before = set(threading.enumerate())
    iterator = iter(THREADED[stage](tf, numbers(tf, endless)))
    next(iterator)
    workers = set(threading.enumerate()) - before
    gc.disable()  # counting references must be enough
    try:
        del iterator
        assert workers and closed.wait(PATIENCE)
    finally:
        gc.enable()
    for worker in workers:
        worker.join(PATIENCE)

    assert not any(worker.is_alive() for worker in workers)
    assert next(counter) < 40


def test_prefetch_reads_ahead_of_the_consumer(tf):
    reached = threading.Event()

    def generator():
        yield from range(3)
        reached.set()
        yield 3

    iterator = iter(numbers(tf, generator).prefetch(3))

    assert int(next(iterator)) == 0
    assert reached.wait(PATIENCE)


def test_parallel_calls_run_at_the_same_time_and_keep_their_order(tf):
    meeting = threading.Barrier(3, timeout=PATIENCE)

    def meet(x):
        meeting.wait()
        return x

    data = tf.data.Dataset.range(9).map(lambda x: tf.numpy_function(meet, [x], tf.int64), 3)

    assert list(data.as_numpy_iterator()) == list(range(9))


@pytest.mark.parametrize("stage", ["prefetch", "map"])
def test_an_error_in_a_thread_comes_in_its_place_with_its_cause(tf, stage):
    def generator():
        yield 0
        raise KeyError("no such row")

    iterator = iter(THREADED[stage](tf, numbers(tf, generator)))

    assert int(next(iterator)) == 0
    with pytest.raises(tf.errors.UnknownError, match="no such row") as caught:
        next(iterator)
    assert isinstance(caught.value.__cause__, KeyError)
    assert list(iterator) == []


def test_threads_that_share_an_iterator_get_each_element_once(tf):
    iterator, seen = iter(tf.data.Dataset.range(300).shuffle(7).map(lambda x: x + 1).prefetch(2)), []
    readers = [threading.Thread(target=lambda: seen.extend(list(map(int, iterator)))) for _ in range(3)]
    for reader in readers:
        reader.start()
    for reader in readers:
        reader.join(PATIENCE)

    assert sorted(seen) == list(range(1, 301))


def test_a_generator_may_reuse_its_buffer(tf):
    def generator():
        buffer = np.zeros((), np.int64)
        for _ in range(3):
            buffer += 1
            yield buffer

    assert numbers(tf, generator).batch(3).get_single_element().numpy().tolist() == [1, 2, 3]


def test_a_program_ends_while_a_pipeline_is_running(backend_name):
    program = (
        "from tf2jax_ctrl import tf\n"
        "iterator = iter(tf.data.Dataset.counter().map(tf.square, 2).batch(100).prefetch(1000))\n"
        "print(int(next(iterator)[3]))"
    )
    root, mode = str(Path(__file__).parents[2]), str(int(backend_name == "jax"))
    environment = {**os.environ, "PYTHONPATH": root, "JAX_MODE": mode}
    done = subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True, timeout=PATIENCE
    )

    assert (done.returncode, done.stdout) == (0, "9\n")


def interrupted(read, at):
    """Runs `read` with Ctrl-C at its `at`-th call. Returns whether that was sent, and arrived."""
    calls, arrived = itertools.count(), False

    def hook(frame, event, argument):
        if event in ("call", "c_return") and next(calls) == at:
            signal.raise_signal(signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        try:
            sys.setprofile(hook)
            read()
        finally:
            sys.setprofile(None)
    except KeyboardInterrupt:
        arrived = True
    signal.signal(signal.SIGINT, previous)
    return next(calls) > at, arrived


@pytest.mark.parametrize("stage", ["prefetch", "map", "chained"])
def test_ctrl_c_arrives_and_leaves_the_iterator_readable(tf, stage):
    iterator = THREADED[stage](tf, tf.data.Dataset.counter()).as_numpy_iterator()
    next(iterator)
    for at in itertools.count():
        was_sent, arrived = interrupted(lambda: next(iterator), at)
        assert was_sent == arrived
        if not was_sent:
            break
    other = threading.Thread(target=lambda: [iterator.save(), *itertools.islice(iterator, 50)], daemon=True)
    other.start()
    other.join(PATIENCE)

    assert at > 5 and not other.is_alive()


def test_dropping_an_iterator_runs_no_code_that_could_swallow_ctrl_c(tf, tmp_path):
    (tmp_path / "lines").write_text("a\nb\nc\n")
    lines = tf.data.TextLineDataset(tmp_path / "lines").repeat()
    held = [iter(lines.shuffle(2)), iter(lines.prefetch(1))]
    next(held[0]), next(held[1])
    calls = []

    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    held.clear()
    sys.setprofile(None)

    assert calls == []


def test_an_interrupted_zip_refuses_to_pair_the_wrong_elements(tf):
    def generator():
        yield 0
        raise KeyboardInterrupt

    iterator = iter(tf.data.Dataset.zip(tf.data.Dataset.range(5), numbers(tf, generator)))
    next(iterator)
    with pytest.raises(KeyboardInterrupt):
        next(iterator)

    with pytest.raises(tf.errors.FailedPreconditionError, match="interrupted"):
        next(iterator)
