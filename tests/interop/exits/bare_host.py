"""A host that is written from the protocol's page alone, for exits that are plain text files.

The file's text says how the host breaks the protocol. Otherwise it appends "!" to each body.
"""

import json
import os
import struct
import sys
import time
from pathlib import Path

fault = Path(sys.argv[-1]).read_text().strip()
stream = os.fdopen(0, "rb")


def send(kind, payload):
    frame = memoryview(struct.pack(">BI", kind, len(payload)) + payload)
    while frame:
        frame = frame[os.write(0, frame) :]


def receive():
    bodies = []
    while True:
        kind, length = struct.unpack(">BI", stream.read(5))
        # A single read of a socket may get everything by luck, so this one is always short.
        payload = stream.read(min(length, 200_000) if fault == "short read" else length)
        if kind == 2:
            return json.loads(payload), bodies
        if kind == 1:
            bodies.append(payload)


def count():
    if fault != "no counter":
        (value,) = struct.unpack("Q", os.pread(counter, 8, 0))
        os.pwrite(counter, struct.pack("Q", value + 1), 0)


def answer_message(body):
    if fault == "stray text":
        os.write(0, b"hello\n")
        time.sleep(1000)
    while fault == "endless counting":
        count()
        count()
    if fault == "bad json":
        send(2, b'{"answers": [')
    if fault != "no data":
        send(1, body + b"!")
    if fault == "misspelt":
        return {"result": "pass", "data": True, "chagnes": {}}
    return {"result": "accept" if fault == "wrong result" else "pass", "data": True}


request, _ = receive()
counter = os.open(request["counter"], os.O_RDWR)
send(2, json.dumps({"protocol": 2 if fault == "newer" else 1, "hooks": ["message"]}).encode())
while request["call"] != "end":
    request, bodies = receive()
    answers = []
    for body in bodies or [None]:
        count()
        if request["call"] == "message":
            answers.append(answer_message(body))
        elif request["call"] in ("init", "connected", "end") or fault == "knows all":
            answers.append({"result": "pass"})
        else:
            answers.append({"result": "error", "error": {"message": "unknown call"}})
        count()
    send(2, json.dumps({"answers": answers}).encode())
if fault == "stays":
    time.sleep(1000)
