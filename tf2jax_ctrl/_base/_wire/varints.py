"""Varints: numbers written seven bits to a byte, the lowest first. A high bit says that more follow."""

from tf2jax_ctrl._base import _errors

LONGEST = 10  # the bytes that 64 bits take


@_errors.shown_as_base
class Corrupt(ValueError):
    """The bytes are not what was written."""


def varints(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        while number > 0x7F:
            out.append(number & 0x7F | 0x80)
            number >>= 7
        out.append(number)
    return bytes(out)


def read_varints(data: bytes, at: int, count: int) -> tuple[list[int], int]:
    """`count` numbers from offset `at`, and the offset after them."""
    numbers: list[int] = []
    number = shift = 0
    while len(numbers) < count:
        if at >= len(data) or shift > 63:
            raise Corrupt("a number is cut short")
        number, shift = number | (data[at] & 0x7F) << shift, shift + 7
        if data[at] < 0x80:
            numbers.append(number)
            number = shift = 0
        at += 1
    return numbers, at
