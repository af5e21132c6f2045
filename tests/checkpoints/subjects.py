"""Objects to save, written for any `tf`. Run with real TensorFlow, it writes the files that the tests read:

python -m tests.checkpoints.subjects            # write tests/checkpoints/recorded
python -m tests.checkpoints.subjects FOLDER     # check what the test of interchange left in FOLDER
"""

import collections
import sys
from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parent / "recorded"
DTYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64 complex64"
Pair = collections.namedtuple("Pair", "left right")


def module(tf, k):
    """Every kind of edge and dtype. The values depend on `k`."""
    root, child = tf.Module(), tf.Module()
    root.dtypes = {name: tf.Variable(tf.cast([[0, k], [2, 3]], name)) for name in DTYPES.split()}
    root.text = tf.Variable([b"", b"\0\xff" * 100 * k, "é".encode()])
    root.odd = {"a/b.c": tf.Variable(k), "empty": tf.Variable(np.zeros((0, 3)))}
    root.nested = [1, (tf.Variable(k + 0.5, name="w"), [child]), Pair(tf.Variable(k + 1), None), [], "text"]
    child.parent, child.shared = root, root.odd["a/b.c"]
    root.generator = tf.random.Generator.from_seed(k)
    return tf.train.Checkpoint(root_module=root, step=tf.Variable(10 * k, dtype=tf.int64))


def rooted(tf, k):
    root = tf.Module()
    root.w = tf.Variable([k, 2.0])
    return tf.train.Checkpoint(root, extra=tf.Variable(k))


def python_state(tf, k):
    class Notes(tf.train.experimental.PythonState):
        text = b"note %d" % k

        def serialize(self):
            return self.text

        def deserialize(self, string_value):
            self.text = string_value

    return tf.train.Checkpoint(notes=Notes())


def keras_model(tf, k):
    """A model and its optimizer, after `k` steps."""
    layers = tf.keras.layers
    model = tf.keras.Sequential([tf.keras.Input((2,)), layers.Dense(3), layers.BatchNormalization()])
    model.set_weights([np.full(w.shape, 0.5, "float32") for w in model.get_weights()])
    optimizer = tf.keras.optimizers.Adam(0.125)
    optimizer.build(model.trainable_variables)
    for _ in range(k):
        optimizer.apply([tf.ones(w.shape) for w in model.trainable_variables], model.trainable_variables)
    return tf.train.Checkpoint(model=model, optimizer=optimizer)


SUBJECTS = {subject.__name__: subject for subject in (module, rooted, python_state, keras_model)}


def contents(tf, prefix):
    """The arrays, and each node's edges."""
    reader, view = tf.train.load_checkpoint(str(prefix)), tf.train.CheckpointView(str(prefix))
    keys = [key for key, _ in tf.train.list_variables(str(prefix)) if "OBJECT_GRAPH" not in key]
    return {key: reader.get_tensor(key) for key in keys}, [view.children(node) for node in view.descendants()]


def assert_same_arrays(tf, one, other):
    (found, _), (wanted, _) = contents(tf, one), contents(tf, other)
    assert found.keys() == wanted.keys()
    for key, value in wanted.items():
        got, value = np.asarray(found[key]), np.asarray(value)
        assert (got.dtype, got.shape) == (value.dtype, value.shape), key
        assert np.allclose(got, value, atol=1e-6) if value.dtype == "float32" else np.all(got == value), key


def record(tf):
    for name, make in SUBJECTS.items():
        make(tf, 1).save(str(RECORDED / name / "ckpt"))
    policy = tf.train.experimental.MaxShardSizePolicy(max_shard_size=400)
    table = tf.train.Checkpoint(table=tf.Variable(np.arange(300, dtype="int16").reshape(150, 2)))
    table.write(str(RECORDED / "sliced"), tf.train.CheckpointOptions(experimental_sharding_callback=policy))
    tf.raw_ops.SaveV2(prefix=str(RECORDED / "v1"), tensor_names=["w"], shape_and_slices=[""], tensors=[[1.5]])


def check(tf, folder):
    for name, make in SUBJECTS.items():
        checkpoint = make(tf, 2)
        checkpoint.restore(tf.train.latest_checkpoint(f"{folder}/{name}")).assert_consumed()
        assert_same_arrays(tf, checkpoint.write(f"{folder}/again"), RECORDED / name / "ckpt-1")
        print(name, "is read by TensorFlow", tf.__version__)


if __name__ == "__main__":
    import tensorflow

    check(tensorflow, sys.argv[1]) if sys.argv[1:] else record(tensorflow)
