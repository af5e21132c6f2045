"""What a bar shows, on both backends."""

import io
import re
import sys
import threading

import numpy as np
import pytest

import tf2jax_ctrl
from tf2jax_ctrl import ProgressBar, backend


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def on_each_backend(backend_name):
    with tf2jax_ctrl.use_backend(backend_name):
        yield


def written(stream):
    if "jax" in sys.modules:
        sys.modules["jax"].effects_barrier()
    return stream.getvalue()


def counts(stream):
    return re.findall(r"(\d+/\d+|\d+it) \[", written(stream))


def count_to(n, bound=None, **options):
    return backend.while_loop(lambda i: i < n, lambda i: (i + 1,), (0,), maximum_iterations=bound, **options)[
        0
    ]


@pytest.mark.parametrize(
    ("n", "bound", "settings", "expected"),
    [
        (5000, 10000, {"count": 4}, ["2500/10000", "5000/10000"]),
        (7, 10, {"freq": 3}, ["3/10", "6/10", "7/10"]),
        (99, 10, {"freq": 4}, ["4/10", "8/10", "10/10"]),
        (99, 3, {"freq": 50}, ["3/3"]),
        (0, 10, {}, ["0/10"]),
        (5, 0, {}, ["0/0"]),
        (5, None, {"freq": 2}, ["2it", "4it", "5it"]),
        (10, None, {"count": 12}, ["1it", "2it", "4it", "8it", "10it"]),
    ],
)
def test_while_loop_closes_at_the_true_count(n, bound, settings, expected):
    out = io.StringIO()

    result = count_to(n, bound, progress=ProgressBar(file=out, **settings))

    assert result == (n if bound is None else min(n, bound))
    assert counts(out) == expected


def test_true_gives_twenty_plain_lines_on_standard_error(capsys):
    count_to(100, 100, progress=True)

    written(io.StringIO())
    out, err = capsys.readouterr()
    assert out == "" and "\r" not in err and len(err.splitlines()) == 20
    assert re.fullmatch(r"100%\|.{20}\| 100/100 \[\d\d:\d\d<00:00, [\d.]+it/s\]", err.splitlines()[-1])


@pytest.mark.parametrize("length", [6, 7])
@pytest.mark.parametrize(
    "loop",
    [
        lambda xs, **kw: backend.scan(lambda a, x: a * 2 + x, xs, xs[0], **kw),
        lambda xs, **kw: backend.scan(lambda a, x: a * 2 + x, xs, xs[0], reverse=True, **kw),
        lambda xs, **kw: backend.foldl(lambda a, x: a * 2 + x, xs, xs[0], **kw),
        lambda xs, **kw: backend.foldr(lambda a, x: a * 2 + x, xs, xs[0], **kw),
        lambda xs, **kw: backend.map_fn(lambda x: x * x, xs, **kw),
    ],
)
def test_folds_report_and_keep_their_results(loop, length):
    out, xs = io.StringIO(), np.arange(2 * length, dtype=np.float32).reshape(length, 2)

    np.testing.assert_array_equal(loop(xs, progress=ProgressBar(freq=3, file=out)), loop(xs))
    assert counts(out) == [f"{done}/{length}" for done in sorted({3, 6, length})]


@pytest.mark.parametrize(
    ("desc", "labels"),
    [
        ("a {b}", ["a {b}", "a {b}"]),
        (("sum {:.1f}", lambda step: step["carry"]["sum"]), ["sum 3.0", "sum 6.0"]),
        (("{} of {:.0f}", lambda step: (step["i"], step["y"]["sum"])), ["2 of 3", "3 of 6"]),
        (("{half}", lambda step: {"half": step["carry"]["sum"] / 2}), ["1.5", "3.0"]),
    ],
)
def test_desc_shows_the_state(desc, labels):
    out = io.StringIO()
    bar = ProgressBar(freq=2, desc=desc, file=out)

    backend.scan(
        lambda a, x: {"sum": a["sum"] + x}, np.float32([1, 2, 3]), {"sum": np.float32(0)}, progress=bar
    )

    assert [line.split(":")[0] for line in written(out).splitlines()] == labels


def test_a_format_that_does_not_fit_is_explained():
    with pytest.raises(ValueError, match="format '{loss}' does not fit"):
        count_to(3, progress=ProgressBar(desc=("{loss}", lambda step: step["i"]), file=io.StringIO()))


def test_the_context_covers_outermost_loops_unless_they_decline():
    out = io.StringIO()

    with ProgressBar(count=1, file=out):
        backend.map_fn(lambda x: count_to(x, 50), np.int32([1, 2, 3]))
        count_to(4, 4, progress=False)
        count_to(5, 5)
    count_to(6, 6)

    assert counts(out) == ["3/3", "5/5"]


def test_an_inner_loop_with_its_own_bar_starts_afresh_each_time():
    inner, outer = io.StringIO(), io.StringIO()
    bar = ProgressBar(freq=2, file=inner)

    backend.map_fn(lambda n: count_to(n, 9, progress=bar), np.int32([3, 1]), progress=ProgressBar(file=outer))

    assert (counts(inner), counts(outer)) == (["2/9", "3/9", "1/9"], ["1/2", "2/2"])


def test_threads_sharing_a_bar_each_get_their_own_count(backend_name):
    out = io.StringIO()

    def work(n):
        with tf2jax_ctrl.use_backend(backend_name):
            count_to(np.int32(n), 100, progress=ProgressBar(freq=10, file=out))

    threads = [threading.Thread(target=work, args=[n]) for n in (11, 12, 13)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()

    assert sorted(counts(out)) == ["10/100"] * 3 + ["11/100", "12/100", "13/100"]


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt])
def test_an_exception_leaves_no_bar_open(error):
    out = Terminal()

    def fail(x):
        raise error

    with ProgressBar(file=out):
        with pytest.raises(error):
            backend.map_fn(fail, np.ones(3))
        count_to(4, 4)

    assert counts(out)[-1] == "4/4"
    assert "\x1b[A" not in written(out)  # tqdm moves the cursor only to draw below an open bar


def test_a_terminal_gets_tqdm_with_its_options():
    out = Terminal()

    count_to(5, 10, progress=ProgressBar(desc="fit", file=out, bar_format="{desc} {n} of {total}"))

    assert written(out).startswith("\rfit 0 of 10") and written(out).endswith("\rfit 5 of 10\n")


@pytest.mark.parametrize("tqdm_type", ["auto", "std", "notebook"])
def test_without_tqdm_a_terminal_gets_plain_lines(monkeypatch, tqdm_type):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    out = Terminal()

    count_to(2, 2, progress=ProgressBar(tqdm_type=tqdm_type, file=out))

    assert counts(out) == ["1/2", "2/2"] and "\r" not in written(out)


@pytest.mark.parametrize(("encoding", "start"), [("utf-8", "é: 100%|██"), ("latin-1", "\\xe9: 100%|##")])
def test_lines_are_ascii_unless_the_stream_is_utf8(encoding, start):
    raw = io.BytesIO()
    stream = io.TextIOWrapper(raw, encoding)

    count_to(1, 1, progress=ProgressBar(desc="é", file=stream))

    assert written(raw).decode().startswith(start)


def test_a_closed_stream_does_not_stop_the_loop():
    out = io.StringIO()
    out.close()

    assert count_to(3, progress=ProgressBar(file=out)) == 3


@pytest.mark.parametrize(
    ("settings", "error"),
    [
        ({"freq": 1, "count": 1}, ValueError),
        ({"freq": 0}, ValueError),
        ({"count": -1}, ValueError),
        ({"count": 0.5}, ValueError),
        ({"tqdm_type": "rich"}, ValueError),
        ({"total": 3}, ValueError),
        ({"freq": 2.5}, TypeError),
        ({"desc": len}, TypeError),
        ({"colur": "red"}, TypeError),
    ],
)
def test_bad_settings_are_named(settings, error):
    with pytest.raises(error, match=next(iter(settings))):
        ProgressBar(**settings)


def test_anything_else_as_progress_is_refused():
    with pytest.raises(TypeError, match="progress must be"):
        count_to(1, progress="yes")


def test_tf_loops_report(tf, run):
    out = io.StringIO()
    bar = ProgressBar(freq=3, file=out)

    def loops(xs):
        xs = tf.scan(tf.add, xs, 0, progress=bar)
        xs = tf.map_fn(tf.negative, xs, progress=bar)
        n = tf.foldl(tf.subtract, xs, 0, progress=bar)
        n = tf.foldr(tf.add, xs, n + 4, progress=bar)
        return tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0], maximum_iterations=9, progress=bar)[0]

    assert run(loops, [1, 2, 3, 4]).numpy() == 4
    assert sorted(counts(out)) == ["3/4"] * 4 + ["3/9"] + ["4/4"] * 4 + ["4/9"]


def test_tf_desc_gets_tensors_in_the_users_structure(tf, run):
    out, weight = io.StringIO(), tf.Variable(2.0)
    desc = ("{:.0f} {:.0f}", lambda step: (tf.reduce_sum(step["carry"]["a"]), step["y"]["a"][0]))

    def body(state, x):
        return {"a": state["a"] + x * weight.assign_add(1.0)}

    run(
        lambda xs: tf.scan(body, xs, {"a": tf.zeros(2)}, progress=ProgressBar(desc=desc, file=out)),
        [1.0, 2.0],
    )

    assert [line.split(":")[0] for line in written(out).splitlines()] == ["6 3", "22 11"]
    assert weight.numpy() == 4


def test_the_context_reaches_into_a_tf_function_traced_without_it(tf):
    out = io.StringIO()

    @tf.function
    def total(xs):
        result = 0
        for x in xs:
            for _ in tf.range(x):
                result += 1
        return result

    total(tf.range(4))
    for _ in range(2):
        with ProgressBar(freq=3, file=out):
            assert total(tf.range(4)).numpy() == 6
    total(tf.range(4))

    assert counts(out) == ["3/4", "4/4"] * 2
    assert total.experimental_get_tracing_count() <= 2


@pytest.mark.jax_only
def test_a_tape_does_not_replay_the_bar(tf, run):
    out = io.StringIO()

    def slope(x):
        with tf.GradientTape() as tape, ProgressBar(freq=2, file=out):
            tape.watch(x)
            (y,) = tf.while_loop(lambda y: y < 20, lambda y: [y * x], [1.0])
        return tape.gradient(y, x)

    assert run(slope, 3.0).numpy() == 27
    assert counts(out) == ["2it", "3it"]
