"""TFRecord files and the messages in them."""

import gzip
import pickle
import struct
import tracemalloc
import zlib

import ml_dtypes
import numpy as np
import pytest

from tests.ops.texts import TEXTS, example
from tf2jax_ctrl._base._wire.crc import masked_crc32c
from tf2jax_ctrl._library.io.records import RecordReader

RECORDS = [b"a\0", b""]
# As TensorFlow 2.22 writes those two.
FILES = {
    "": "020000000000000078270b34610097afc937000000000000000029039807d8ea82a2",
    "GZIP": "1f8b0800000000000003636280800a756e934486e9eb4f9a430518349967b0df78d5b40800724d9e9c22000000",
    "ZLIB": "789c636280800a756e934486e9eb4f9a430518349967b0df78d5b4080055d50739",
}
PLAIN = bytes.fromhex(FILES[""])


@pytest.fixture
def read(tf, tmp_path):
    def records(data, kind=""):
        (tmp_path / "data").write_bytes(data)
        return list(tf.data.TFRecordDataset(tmp_path / "data", kind).as_numpy_iterator())

    return records


@pytest.mark.parametrize(
    ("kind", "inflate"), [("", bytes), ("GZIP", gzip.decompress), ("ZLIB", zlib.decompress)]
)
def test_files_are_tensorflows(tf, tmp_path, read, kind, inflate):
    with tf.io.TFRecordWriter(tmp_path / "out", tf.io.TFRecordOptions(kind, compression_level=1)) as writer:
        for record in RECORDS:
            writer.write(record)

    assert inflate((tmp_path / "out").read_bytes()) == PLAIN
    assert read(bytes.fromhex(FILES[kind]), kind) == RECORDS
    assert read(bytes.fromhex(FILES[kind]) * 2, kind) == RECORDS * 2
    assert read(b"", kind) == []


@pytest.mark.parametrize("kind", FILES)
def test_flushed_records_can_be_read_and_a_closed_writer_refuses(tf, tmp_path, read, kind):
    records = [np.random.default_rng(0).bytes(200_000), bytes(300_000)]
    writer = tf.io.TFRecordWriter(tmp_path / "out", kind)
    for record in records:
        writer.write(record)
    writer.flush()

    assert read((tmp_path / "out").read_bytes(), kind) == records
    writer.close()
    with pytest.raises(tf.errors.FailedPreconditionError):
        writer.write(b"")


def test_any_damage_is_reported_with_the_file_and_the_offset(tf, read):
    for at in range(len(PLAIN)):
        flipped = PLAIN[:at] + bytes([PLAIN[at] ^ 1]) + PLAIN[at + 1 :]
        for data in [flipped] if at in (0, 18) else [flipped, PLAIN[:at]]:
            with pytest.raises(tf.errors.DataLossError, match=f"data: .* at offset {18 * (at >= 18)}"):
                read(data)


@pytest.mark.parametrize("kind", ["GZIP", "ZLIB"])
def test_a_compressed_file_that_is_cut_or_of_another_kind_is_reported(tf, read, kind):
    whole = bytes.fromhex(FILES[kind])
    for data, claimed in [*((whole[:at], kind) for at in range(1, len(whole))), (PLAIN, kind), (whole, "")]:
        with pytest.raises(tf.errors.DataLossError, match="offset"):
            read(data, claimed)


@pytest.mark.parametrize(("length", "fault"), [(2**60, "past the limit"), (2**30, "truncated")])
def test_a_false_length_takes_no_memory(tf, read, length, fault):
    claim = struct.pack("<Q", length)
    tracemalloc.start()
    try:
        with pytest.raises(tf.errors.DataLossError, match=fault):
            read(claim + struct.pack("<I", masked_crc32c(claim)) + b"short")
        assert tracemalloc.get_traced_memory()[1] < 2**26
    finally:
        tracemalloc.stop()


def test_a_string_inflates_only_up_to_the_limit(tf, monkeypatch):
    monkeypatch.setattr("tf2jax_ctrl._library.io.compression.LARGEST", 1000)

    with pytest.raises(tf.errors.InvalidArgumentError, match="limit"):
        tf.io.decode_compressed(zlib.compress(bytes(1001)), "ZLIB")


def test_example_has_tensorflows_encoding_and_pickles(tf):
    train = tf.train
    feature = train.Feature(float_list=train.FloatList(value=np.float32([1.5, 2])))
    message = train.Example(features=train.Features(feature={"x": feature}))

    assert message.SerializeToString() == example(x=[1.5, 2.0])
    assert pickle.loads(pickle.dumps(message)) == message


@pytest.mark.parametrize("dtype", [*"bhilBHIL?efdFD", ml_dtypes.bfloat16, "S1"])
@pytest.mark.parametrize("shape", [(), (1,), (2, 3), (0, 2)])
def test_tensor_protos_keep_the_array(tf, dtype, shape):
    array = (np.arange(np.prod(shape)) + 1).reshape(shape).astype(dtype)
    expected = array.astype(object) if dtype == "S1" else array

    np.testing.assert_array_equal(tf.make_ndarray(tf.make_tensor_proto(array)), expected, strict=True)


def test_a_tensor_proto_repeats_its_last_value_but_not_past_the_limit(tf):
    assert tf.make_ndarray(tf.make_tensor_proto([1, 2], shape=[4])).tolist() == [1, 2, 2, 2]
    with pytest.raises(TypeError):
        tf.make_tensor_proto([1, 2], shape=[4], verify_shape=True)
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit"):
        tf.io.parse_tensor(tf.make_tensor_proto(1, shape=[2**20, 2**20]).SerializeToString(), tf.int32)


@pytest.mark.parametrize(
    ("kind", "numbers"),
    [
        ("RowSplits", [1, 2]),
        ("RowSplits", [0, 3]),
        ("RowLengths", [1]),
        ("ValueRowIds", [1, 0]),
        ("RowStarts", [0, 3]),
    ],
)
def test_a_partition_that_does_not_fit_its_values_is_refused(tf, kind, numbers):
    feature = tf.io.RaggedFeature(tf.float32, partitions=[getattr(tf.io.RaggedFeature, kind)("p")])

    with pytest.raises(tf.errors.InvalidArgumentError, match="does not divide 2 values"):
        tf.io.parse_single_example(example(v=[1.0, 2.0], p=numbers), {"v": feature})


def test_long_lists_of_numbers(tf):
    records = [example(v=[0.5] * 20, n=[*range(20)]), example(n=[7])]
    features = {"v": tf.io.FixedLenFeature([20], tf.float32, [1.0] * 20), "n": tf.io.RaggedFeature(tf.int64)}

    parsed = tf.io.parse_example(records, features)

    assert parsed["v"].numpy().tolist() == [[0.5] * 20, [1] * 20]
    assert parsed["n"].to_list() == [[*range(20)], [7]]


def test_a_graph_parses_records_of_unknown_rank(tf):
    features = {"n": tf.io.FixedLenFeature([], tf.int64), "v": tf.io.VarLenFeature(tf.float32)}

    @tf.function(input_signature=[tf.TensorSpec(None, tf.string)])
    def parse(records):
        parsed = tf.io.parse_example(records, features)
        return parsed["n"], tf.sparse.to_dense(parsed["v"])

    record = example(n=[3], v=[0.5])
    assert [x.numpy().tolist() for x in parse(record)] == [3, [0.5]]
    assert [x.numpy().tolist() for x in parse([record])] == [[3], [[0.5]]]


def test_a_mangled_string_is_parsed_or_refused_with_a_class_of_tf_errors(tf):
    io, random = tf.io, np.random.default_rng(0)
    rows = io.RaggedFeature(tf.float32, "v", [io.RaggedFeature.ValueRowIds("ids")])
    features = {"r": rows, "s": io.SparseFeature("at", "v", tf.float32, 9), "f": io.VarLenFeature(tf.string)}
    parsers = [
        (TEXTS["examples"][0], lambda x: io.parse_single_example(x, features)),
        (
            TEXTS["sequences"][0],
            lambda x: io.parse_single_sequence_example(x, None, {"v": io.VarLenFeature("float32")}),
        ),
        (io.serialize_tensor([[1, 2]]).numpy(), lambda x: io.parse_tensor(x, tf.int32)),
        (io.serialize_tensor(["a", "b"]).numpy(), lambda x: io.parse_tensor(x, tf.string)),
        (b'1,"a""b",2.5', lambda x: io.decode_csv(x, [0, "", 0.0])),
        (gzip.compress(b"abc"), lambda x: io.decode_compressed(x, "GZIP")),
    ]
    for whole, parse in parsers:
        refused = 0
        for at, byte in zip(random.integers(len(whole), size=150), random.bytes(150)):
            try:
                parse(whole[:at] + bytes([byte]) + whole[at + 1 :])
            except (tf.errors.InvalidArgumentError, tf.errors.DataLossError):
                refused += 1
        assert 0 < refused < 150


@pytest.mark.parametrize("kind", FILES)
def test_an_iterator_follows_a_file_that_grows_a_byte_at_a_time(tf, tmp_path, kind):
    path, found, faults = tmp_path / "log", [], 0
    path.touch()
    records = tf.compat.v1.io.tf_record_iterator(path, kind)
    for byte in bytes.fromhex(FILES[kind]):
        with path.open("ab") as file:
            file.write(bytes([byte]))
        try:
            found.extend(records)
        except tf.errors.DataLossError:
            faults += 1

    assert found == RECORDS
    assert kind or faults == 6 + 4  # only while a whole header lacks its record or its checksum


def test_a_tensor_proto_has_an_enum_for_its_dtype_and_holds_float8(tf):
    proto = tf.make_tensor_proto(np.ones(1, ml_dtypes.float8_e5m2))

    assert str(proto).startswith("dtype: DT_FLOAT8_E5M2")
    assert proto.SerializeToString().hex() == "08181204120208019201013c"  # as TensorFlow 2.22 has it
    assert tf.make_ndarray(proto).astype(float).tolist() == [1]


def test_snappy_records_are_read_from_any_offset_and_damage_is_reported(tf, tmp_path):
    path, records = tmp_path / "data", [b"a", bytes(200_000), b"bc"]
    with tf.io.TFRecordWriter(path, "SNAPPY") as writer:
        for record in records:
            writer.write(record)
    assert [*RecordReader(path, "SNAPPY")] == records
    assert [*RecordReader(path, "SNAPPY", offset=17)] == records[1:]

    # One block, in which the bytes are a single literal.
    block = bytes([len(PLAIN), len(PLAIN) - 1 << 2]) + PLAIN
    path.write_bytes(whole := struct.pack(">I", len(block)) + block)
    assert [*RecordReader(path, "SNAPPY")] == RECORDS
    for damaged in (whole[:-1], whole[:4] + b"\xff\xff\xff\xff\x07" + whole[9:], PLAIN):
        path.write_bytes(damaged)
        with pytest.raises(tf.errors.DataLossError):
            next(RecordReader(path, "SNAPPY"))
