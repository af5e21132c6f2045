"""What an encoding's name means. TensorFlow asks ICU, for which some names mean a vendor's wider table."""

import codecs
from collections.abc import Mapping
from typing import NamedTuple


class Encoding(NamedTuple):
    codec: str  # the nearest of Python's
    single_bytes: Mapping[int, str] = {}  # those that the codec rejects and ICU takes
    changes: Mapping[int, str | None] = {}  # what ICU gives in place of a character, or None if it has none


def _themselves(*codes: int) -> dict[int, str]:
    return {code: chr(code) for code in codes}


_C1 = _themselves(*range(0x80, 0x8E), *range(0x90, 0xA0))  # control characters
# By Python's name for the narrower table. The areas for private use are left out, and so are
# IBM's additions to EUC-JP and GB2312: those bytes are faults here.
_OF_ICU = {
    "big5": Encoding("cp950", _themselves(0x80)),
    "cp1252": Encoding("cp1252", _themselves(0x81, 0x8D, 0x8F, 0x90, 0x9D)),
    "euc_jp": Encoding(
        "euc_jp",
        _C1,
        {
            0xA2: "\uffe0",
            0xA3: "\uffe1",
            0xAC: "\uffe2",
            0x2016: "\u2225",
            0x2212: "\uff0d",
            0x301C: "\uff5e",
        },
    ),
    "euc_kr": Encoding("euc_kr", _C1),
    "gb2312": Encoding("gb2312", _C1, {0xFF07: "\xb4"}),
    "gbk": Encoding("gbk", {0x80: "\u20ac"}),
    "shift_jis": Encoding(
        "cp932",
        changes={0x1A: "\x1c", 0x1C: "\x7f", 0x7F: "\x1a", **dict.fromkeys([0x80, *range(0xF8F0, 0xF8F4)])},
    ),
}


def encoding_of(name: str) -> Encoding:
    """Raises LookupError for a name that is no text encoding."""
    codec = codecs.lookup(name).name
    b"\0".decode(codec, "ignore")
    return _OF_ICU.get(codec) or Encoding(codec)
