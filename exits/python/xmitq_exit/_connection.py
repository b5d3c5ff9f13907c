"""The socket to the agent, and the counter that shows the agent which call is running."""

from __future__ import annotations

import json
import logging
import mmap
import os
import struct
import threading
from typing import Any

DATA, CONTROL, LOG = 1, 2, 3
INFO, WARN, ERROR = 1, 2, 3
FRAME_HEADER = struct.Struct(">BI")
MAX_LOG_LINE = 1000


def to_json(value: object) -> bytes:
    # Half of a surrogate pair is not text, and would make the whole frame invalid.
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


class Connection:
    def __init__(self) -> None:
        # The socket is moved away from standard input, so that an exit cannot use it by mistake.
        socket = os.dup(0)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        self._reader = os.fdopen(socket, "rb", buffering=256 << 10)
        self._writer = os.fdopen(socket, "wb", buffering=256 << 10, closefd=False)
        # An exit may log from any thread, and from a signal handler.
        self._lock = threading.RLock()

    def receive(self) -> tuple[Any, list[bytes]]:
        """Returns the next request, and the payloads of the frames that came before it."""
        read = self._reader.read
        payloads: list[bytes] = []
        while len(header := read(FRAME_HEADER.size)) == FRAME_HEADER.size:
            kind, length = FRAME_HEADER.unpack(header)
            if kind == CONTROL:
                return json.loads(read(length)), payloads
            payloads.append(read(length))
        raise SystemExit

    def reply(self, json: bytes, items: list[bytes]) -> None:
        with self._lock:
            for item in items:
                self._write(DATA, item)
            self._write(CONTROL, json)
            self._writer.flush()

    def log(self, level: int, text: str) -> None:
        with self._lock:
            for line in text.splitlines():
                self._write(LOG, to_json([level, line[:MAX_LOG_LINE]]))
            self._writer.flush()

    def _write(self, kind: int, payload: bytes) -> None:
        self._writer.write(FRAME_HEADER.pack(kind, len(payload)))
        self._writer.write(payload)


class LogHandler(logging.Handler):
    """Sends what an exit and its libraries log to the agent."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        level = ERROR if record.levelno >= logging.ERROR else WARN if is_warning else INFO
        self._connection.log(level, self.format(record))


def open_counter(path: str) -> memoryview:
    """Returns a view whose only element is the counter."""
    with open(path, "r+b") as file:
        return memoryview(mmap.mmap(file.fileno(), 8)).cast("Q")
