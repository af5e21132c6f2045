"""Summaries, read back from their event files. Tags, plugins and tensors are as TensorFlow writes them."""

import numpy as np
import pytest


@pytest.fixture
def writer(tf, tmp_path):
    writer = tf.summary.create_file_writer(tmp_path / "logs")
    yield writer
    writer.close()


@pytest.fixture
def logged(tf, tmp_path):
    def entries():
        (path,) = (tmp_path / "logs").glob("events.out.tfevents.*.v2")
        first, *events = tf.compat.v1.train.summary_iterator(path)
        assert first.file_version == "brain.Event:2"
        return [
            (
                event.step,
                value.tag,
                value.metadata.plugin_data.plugin_name,
                tf.make_ndarray(value.tensor).tolist(),
            )
            for event in events
            for value in event.summary.value
        ]

    return entries


def test_each_kind(tf, writer, logged):
    with writer.as_default(step=7), tf.name_scope("train"):
        assert tf.summary.scalar("my loss", 2)
        tf.summary.text("note", [b"a\0"], step=1)
        tf.summary.histogram("spread", [[0, 1], [3, 4.0]], buckets=2)
        tf.summary.histogram("constant", [5, 5], buckets=2)
        tf.summary.histogram("empty", [], buckets=1)
        tf.summary.image("pictures", np.full((5, 1, 2, 1), 2.0), max_outputs=1)
        tf.summary.audio("clips", np.full((1, 3, 1), 0.5), 8000)
    *plain, pictures, clips = logged()

    assert plain == [
        (7, "train/my loss", "scalars", 2.0),
        (1, "train/note", "text", [b"a\0"]),
        (7, "train/spread", "histograms", [[0, 2, 2], [2, 4, 2]]),
        (7, "train/constant", "histograms", [[5, 5, 0], [5, 5, 2]]),
        (7, "train/empty", "histograms", [[0, 0, 0]]),
    ]
    width, height, png = pictures[3]
    assert (pictures[2], width, height) == ("images", b"2", b"1")
    assert tf.io.decode_png(png).numpy().tolist() == [[[255], [255]]]
    sound, rate = tf.audio.decode_wav(clips[3][0][0])
    assert (clips[2], sound.numpy().tolist(), rate) == ("audio", [[0.5]] * 3, 8000)


def test_a_loop_records_the_steps_that_are_asked_for(tf, writer, logged):
    step = tf.Variable(0, dtype=tf.int64)

    @tf.function
    def train(x, steps):
        with writer.as_default(step), tf.summary.record_if(lambda: step % 2 == 0):
            for _ in tf.range(steps):
                x *= 2
                tf.summary.scalar("x", x)
                step.assign_add(1)

    train(tf.constant(1.0), tf.constant(3))
    train(tf.constant(10.0), tf.constant(2))

    assert [(step, value) for step, _, _, value in logged()] == [(0, 2), (2, 8), (4, 40)]


@pytest.mark.jax_only
def test_with_no_writer_nothing_is_computed_or_cut(tf):
    import jax

    @tf.function
    def double(x):
        assert not tf.get_static_value(tf.summary.write("never", pytest.fail))
        tf.summary.histogram("x", x)
        return x * 2

    with tf.summary.create_noop_writer().as_default():
        assert not tf.summary.should_record_summaries()
        assert jax.jit(lambda x: double(tf.convert_to_tensor(x)))(3.0) == 6


def test_custom_summaries_and_the_default_step(tf, writer, logged):
    v1, experimental = tf.compat.v1, tf.summary.experimental
    metadata = v1.SummaryMetadata(plugin_data={"plugin_name": "mine"})
    raw = v1.Summary(value=[v1.Summary.Value(tag="raw", tensor=tf.make_tensor_proto(1))])

    with writer.as_default(step=0), experimental.summary_scope("a b") as (tag, scope):
        experimental.set_step(3)
        tf.summary.write(tag, lambda: [1, 2], metadata=metadata)
        experimental.write_raw_pb(raw.SerializeToString())
        tf.summary.flush()

    assert (scope, experimental.get_step()) == ("ab/", None)
    assert logged() == [(3, "a b", "mine", [1, 2]), (3, "raw", "", 1)]


def test_faults(tf, writer, logged):
    with writer.as_default():
        with pytest.raises(ValueError, match="No step set"):
            tf.summary.scalar("x", 1)
        with pytest.raises(ValueError, match="0 axes"):
            tf.summary.scalar("x", [1, 2], step=0)
        with pytest.raises(TypeError):
            tf.summary.text("x", 1, step=0)
        tf.summary.trace_on()
        with pytest.warns(UserWarning, match="no graph"):
            tf.summary.trace_export("graph", step=0)
    writer.close()

    with pytest.raises(RuntimeError, match="closed"):
        writer.set_as_default()
    assert logged() == []


@pytest.mark.jax_only
def test_profiler_writes_a_profile(tf, tmp_path):
    profiler = tf.profiler.experimental
    with (
        profiler.Profile(tmp_path),
        profiler.Trace("step", step_num=1),
        pytest.raises(tf.errors.AlreadyExistsError),
    ):
        profiler.start(tmp_path)

    assert list(tmp_path.glob("plugins/profile/*/*.xplane.pb"))
    with pytest.raises(tf.errors.UnavailableError):
        profiler.stop()


def test_an_iterator_gives_events_that_are_written_after_its_end(tf, tmp_path):
    writer, steps = tf.summary.create_file_writer(tmp_path), []
    events = tf.compat.v1.train.summary_iterator(next(tmp_path.iterdir()))
    for step in (1, 2):
        with writer.as_default():
            tf.summary.scalar("x", 0.0, step=step)
        steps.append([event.step for event in events])

    assert steps == [[0, 1], [2]]


def test_events_of_version_1_have_their_fields(tf):
    session, sound = map(bytes.fromhex, ["10033a020801", "2a0c0a0a0a016132050d00000041"])

    assert tf.compat.v1.Event.FromString(session).session_log.status == tf.compat.v1.SessionLog.START == 1
    assert tf.compat.v1.Event.FromString(sound).summary.value[0].audio.sample_rate == 8
