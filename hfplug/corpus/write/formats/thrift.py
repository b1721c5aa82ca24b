"""As much of Thrift's compact protocol as Parquet's page headers and footer need."""

from collections.abc import Sequence
from typing import NamedTuple

_I32, _I64, _BINARY, _LIST, _STRUCT = 5, 6, 8, 9, 12
_LONG_LIST = 15


class Value(NamedTuple):
    type: int
    data: bytes


def varint(number: int) -> bytes:
    data = bytearray()
    while number >= 0x80:
        data.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*data, number])


def i32(number: int) -> Value:
    return Value(_I32, varint(2 * number))  # the zigzag form of a number that is not negative


def i64(number: int) -> Value:
    return Value(_I64, varint(2 * number))


def string(text: str) -> Value:
    data = text.encode()
    return Value(_BINARY, varint(len(data)) + data)


def list_of(items: Sequence[Value]) -> Value:
    """A list of one type. Only a list of structs may be empty."""
    header = bytes([min(len(items), _LONG_LIST) << 4 | (items[0].type if items else _STRUCT)])
    size = varint(len(items)) if len(items) >= _LONG_LIST else b""
    return Value(_LIST, header + size + b"".join(item.data for item in items))


def struct(fields: dict[int, Value]) -> Value:
    """Fields by their numbers, which rise in steps of at most 15."""
    data, previous = bytearray(), 0
    for number, value in fields.items():
        data += bytes([(number - previous) << 4 | value.type]) + value.data
        previous = number
    return Value(_STRUCT, bytes([*data, 0]))
