"""Thrift's compact encoding, in which Parquet describes its pages and its file. A struct is a dict by field number."""

from typing import TypeAlias

Value: TypeAlias = "int | str | bytes | list[Value] | Struct"
Struct: TypeAlias = "dict[int, Value]"


class Long(int):
    """An integer that the format declares with 64 bits. All others have 32."""


_TYPES = {int: 5, Long: 6, str: 8, bytes: 8, list: 9, dict: 12}
_SHORT_LIST = 15


def varint(number: int) -> bytes:
    """Return a number in groups of seven bits, the lowest first.

    >>> varint(300).hex()
    'ac02'
    """
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def encode(value: Value) -> bytes:
    """Return the bytes of a value. Field numbers must rise, by 15 at most, and no integer may be negative.

    >>> encode({1: 2, 4: ["a"]}).hex(" ")
    '15 04 39 18 01 61 00'
    """
    match value:
        case int():
            return varint(value << 1)
        case dict():
            return _struct(value)
        case list():
            return _list_header(value) + b"".join(map(encode, value))
        case str():
            return encode(value.encode())
        case bytes():
            return varint(len(value)) + value


def _struct(fields: Struct) -> bytes:
    parts, previous = list[bytes](), 0
    for number, value in fields.items():
        parts += bytes([(number - previous) << 4 | _TYPES[type(value)]]), encode(value)
        previous = number
    return b"".join(parts) + b"\0"


def _list_header(items: list[Value]) -> bytes:
    header = bytes([min(len(items), _SHORT_LIST) << 4 | _TYPES[type(items[0])]])
    return header if len(items) < _SHORT_LIST else header + varint(len(items))
