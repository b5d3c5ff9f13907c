"""Converts the values of headers and properties to and from their form in JSON."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone
from typing import Any, NamedTuple, Union
from uuid import UUID

EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
MILLISECOND = timedelta(milliseconds=1)


class Typed(NamedTuple):
    """A value with an exact type, such as `Typed("i32", "7")` for an `int` in JMS.

    The types are i8, i16, i32, i64, u8, u16, u32, u64, f32, f64, timestamp and other. A value that
    Python has no type for also arrives in this form.
    """

    type: str
    text: str


Value = Union[None, bool, int, float, str, bytes, UUID, datetime, Typed]
"""A property's value. An `int` or a `float` that the exit sets has 64 bits."""


def decode(json: Any) -> Value:
    if not isinstance(json, list):
        plain: Value = json
        return plain
    kind, text = json
    if kind in ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64"):
        return int(text)
    if kind in ("f32", "f64"):
        return float(text)
    if kind == "bytes":
        return bytes.fromhex(text)
    if kind == "uuid":
        return UUID(text)
    if kind == "timestamp":
        try:
            return EPOCH + int(text) * MILLISECOND
        except OverflowError:
            return Typed(kind, text)
    return Typed(kind, text)


def encode(name: str, value: object) -> object:
    if value is None or isinstance(value, (bool, str)):
        return value
    if isinstance(value, int):
        return ["u64" if value >= 1 << 63 else "i64", str(int(value))]
    if isinstance(value, float):
        return ["f64", repr(float(value))]
    if isinstance(value, (bytes, bytearray)):
        return ["bytes", value.hex()]
    if isinstance(value, UUID):
        return ["uuid", str(value)]
    if isinstance(value, datetime):
        return ["timestamp", str((value.astimezone(timezone.utc) - EPOCH) // MILLISECOND)]
    if isinstance(value, Typed):
        return [value.type, str(value.text)]
    raise TypeError(
        f"`{name}` cannot hold a {type(value).__name__}; use str, int, float, bool, bytes, UUID, "
        "datetime or None"
    )
