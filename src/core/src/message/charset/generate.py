#!/usr/bin/env python3
"""Writes tables/NAME.txt for each character set named, from the `iconv` of the GNU C library.

    ./generate.py IBM037 GBK     adds or rewrites these tables
    ./generate.py                rewrites every table that exists

The committed tables match glibc 2.36. Other versions map a few characters differently, so read the
diff before committing a rewrite. table.rs describes the format.
"""

import ctypes
import itertools
import pathlib
import sys
from collections.abc import Callable, Iterator, Sequence

# A code, and the text that it stands for.
Entry = tuple[bytes, str]

TABLES = pathlib.Path(__file__).parent / "tables"
SHIFT_OUT, SHIFT_IN = b"\x0e", b"\x0f"
# The strict Shift_JIS has a yen sign and an overline in place of \ and ~.
ICONV_NAMES = {"Shift_JIS": "CP932"}

libc = ctypes.CDLL("libc.so.6")
libc.iconv_open.restype = ctypes.c_void_p
libc.iconv.restype = ctypes.c_ssize_t


def converter(source: str, target: str) -> Callable[[bytes], bytes | None]:
    """Returns a function that converts bytes, or returns None if they cannot be converted."""
    handle = ctypes.c_void_p(libc.iconv_open(target.encode(), source.encode()))
    if handle.value == ctypes.c_void_p(-1).value:
        sys.exit(f"iconv cannot convert from {source} to {target}")
    buffer = ctypes.create_string_buffer(64)

    def convert(data: bytes) -> bytes | None:
        unread = [ctypes.c_char_p(data), ctypes.c_size_t(len(data))]
        unused = ctypes.c_size_t(len(buffer))
        room = [ctypes.cast(buffer, ctypes.c_char_p), unused]
        failed = libc.iconv(handle, *map(ctypes.byref, unread + room)) < 0
        libc.iconv(handle, None, None, *map(ctypes.byref, room))
        return None if failed else buffer.raw[: len(buffer) - unused.value]

    return convert


def candidates(name: str) -> Iterator[bytes]:
    """Yields every byte sequence that may be a code, shortest first and then in rising order."""
    byte, high, digit = range(0x100), range(0x81, 0xFF), range(0x30, 0x3A)
    shapes: list[list[Sequence[int]]] = [[byte], [range(0x40, 0x100), byte]]
    if name == "EUC-JP":
        shapes.append([[0x8F], high, high])
    if name == "windows-1255":
        shapes.append([[0xF9], high, high])
    if name == "GB18030":
        shapes.append([high, digit, high, digit])
    for shape in shapes:
        yield from map(bytes, itertools.product(*shape))


def runs(name: str) -> list[tuple[bool, list[Entry]]]:
    """Returns (is_decode_only, [(code, text)]) for each run of consecutive codes."""
    decode = converter(ICONV_NAMES.get(name, name), "UTF-8")
    encode = converter("UTF-8", ICONV_NAMES.get(name, name))
    is_shifted = decode(SHIFT_OUT) == b""
    found: list[tuple[bool, list[Entry]]] = []
    previous = None
    for code in candidates(name):
        data = SHIFT_OUT + code + SHIFT_IN if is_shifted and len(code) == 2 else code
        utf8 = decode(data)
        # Several characters come from one code only in a shifted set. Elsewhere they are several codes.
        if not utf8 or (len(utf8.decode()) > 1 and not is_shifted):
            previous = None
            continue
        kind = (encode(utf8) != data, len(code))
        if kind != previous:
            found.append((kind[0], []))
        found[-1][1].append((code, utf8.decode()))
        previous = kind
    return found


def words(entries: list[Entry]) -> Iterator[Entry]:
    """Yields (code, word), joining consecutive characters into ranges."""

    def range_key(indexed: tuple[int, Entry]) -> int | str:
        index, (_, text) = indexed
        return ord(text) - index if len(text) == 1 else text

    for _, group in itertools.groupby(enumerate(entries), range_key):
        (code, first), *rest = (entry for _, entry in group)
        word = "+".join(f"{ord(character):X}" for character in first)
        yield code, f"{word}-{ord(rest[-1][1]):X}" if rest else word


def write_table(name: str) -> None:
    lines = [f"# {name}, written by ../generate.py. Do not edit."]
    for is_decode_only, entries in runs(name):
        all_words = list(words(entries))
        for start in range(0, len(all_words), 16):
            codes, texts = zip(*all_words[start : start + 16])
            lines.append(
                " ".join(
                    [codes[0].hex().upper(), ">" if is_decode_only else "=", *texts]
                )
            )
    (TABLES / f"{name}.txt").write_text("\n".join(lines) + "\n")


for name in sys.argv[1:] or sorted(path.stem for path in TABLES.glob("*.txt")):
    write_table(name)
