"""The strings that rows of the op table name. Examples are encoded here, apart from any `tf`."""

import struct


def _field(number, *parts):
    body = b"".join(parts)
    length = [len(body)] if len(body) < 128 else [len(body) % 128 + 128, len(body) // 128]
    return bytes([number << 3 | 2, *length]) + body


def _feature(values):
    if isinstance(values[0], bytes):
        return _field(1, *(_field(1, value) for value in values))
    if isinstance(values[0], float):
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, bytes(values)))


def _map(number, entries):
    return _field(number, *(_field(1, _field(1, key.encode()), _field(2, value)) for key, value in entries))


def example(**features):
    return _map(1, ((key, _feature(values)) for key, values in features.items()))


def sequence(context, **lists):
    steps = ((key, b"".join(_field(1, _feature(step)) for step in each)) for key, each in lists.items())
    return example(**context) + _map(2, steps)


_ROWS_3_0_1 = {"ids": [0, 0, 0, 2], "splits": [0, 3, 3, 4], "starts": [0, 3, 3], "limits": [3, 3, 4]}
_ROWS_2_2 = {"ids": [0, 0, 1, 1], "splits": [0, 2, 4], "starts": [0, 2], "limits": [2, 4]}
TEXTS = {
    "word": "héllo".encode(),
    "words": [[b"a", "héllo".encode()], [b"B", "ΑΣ İß😀".encode()]],
    "lines": [b" ab  b c ", b"", b'\tA-ab,"it\'s"\r\n', b"one"],
    "odd": [b"a\0\x01\0", b"\x80a\xe2\x82b\xff", b"\xef\xbb\xbf\xed\xa0\x80", b""],
    "numerals": [b" 1 ", b"-1e3", b"0x1p2", b".5", b"5.", b"inf", b"-Infinity", b"NaN", b"nan(1)", b"1e99"],
    "examples": [
        example(f=[b"a\0"], v=[1.0, 2.0, 3.0, 4.0], at=[5, 0, 3, 1], lengths=[3, 0, 1], **_ROWS_3_0_1),
        example(v=[5.0, 6.0, 7.0, 8.0], at=[0, 1, 2, 3], lengths=[2, 2], **_ROWS_2_2),
        example(f=[b"b"], splits=[0]),
    ],
    "sequences": [
        sequence(
            {"f": [3]}, v=[[1.0, 2.0], [3.0, 4.0]], w=[[b"a", b"b", b"c"], [b"d"]], lengths=[[1, 2], [1]]
        ),
        sequence({}, w=[[b"e"]], lengths=[[1, 0]]),
    ],
}
