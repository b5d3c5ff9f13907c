"""NATS JetStream: a file stream that sources another over a leaf node, with no TLS."""

import json
import socket
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from broker import HOST, PATIENCE_S, BenchError, Broker, free_ports

# The backlog is put with one acknowledgement for this many messages.
BURST = 200


class Nats(Broker):
    def __init__(
        self, home: Path, cleanup: ExitStack, port: int, config: str, stream: dict[str, object]
    ) -> None:
        super().__init__(home, cleanup)
        self.port, self.stream, self.inbox = port, stream, f"inbox.{home.name}"
        (home / "nats.conf").write_text(f"listen: {HOST}:{port}\n{config}\n")

    def start(self) -> None:
        self.spawn(["nats-server", "-c", "nats.conf"])
        self.wait("nats-server to start", self.connect)
        self.ask("STREAM.CREATE.Q", {"name": "Q", "storage": "file", **self.stream})

    def connect(self) -> bool:
        with socket.create_connection((HOST, self.port), PATIENCE_S) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.wire = self.cleanup.enter_context(connection.makefile("rwb"))
        self.version = json.loads(self.wire.readline().removeprefix(b"INFO"))["version"]
        self.wire.write(f'CONNECT {{"verbose":false}}\r\nSUB {self.inbox} 1\r\n'.encode())
        return True

    def publish(self, subject: str, body: bytes) -> None:
        self.wire.write(f"PUB {subject} {len(body)}\r\n".encode() + body + b"\r\n")

    def request(self, subject: str, body: bytes) -> dict[str, Any]:
        self.publish(f"{subject} {self.inbox}", body)
        self.wire.flush()
        while not (line := self.wire.readline()).startswith(b"MSG"):
            if not line:
                raise BenchError("nats-server closed the connection")
            if line.startswith(b"PING"):
                self.wire.write(b"PONG\r\n")
                self.wire.flush()
        reply: dict[str, Any] = json.loads(self.wire.read(int(line.split()[-1]) + 2))
        if "error" in reply:
            raise BenchError(f"nats-server refused {subject}: {reply['error']}")
        return reply

    def ask(self, api: str, question: dict[str, object]) -> dict[str, Any]:
        return self.request(f"$JS.API.{api}", json.dumps(question).encode())

    def put(self, bodies: Iterable[bytes]) -> None:
        for number, body in enumerate(bodies, 1):
            (self.publish if number % BURST else self.request)("q", body)

    def depth(self) -> int:
        return int(self.ask("STREAM.INFO.Q", {})["state"]["messages"])


def pair(root: Path, cleanup: ExitStack, *, synced: bool = False) -> tuple[Broker, Broker]:
    *ports, leaf_port = free_ports(3)
    sync = "sync_interval: always" if synced else ""

    def server(name: str, leaf: str, stream: dict[str, object]) -> Nats:
        config = f"leafnodes {{ {leaf} }}\njetstream {{ store_dir: data, domain: {name}, {sync} }}"
        return Nats(root / name, cleanup, ports.pop(), config, stream)

    remote = f'remotes: [{{ url: "nats://{HOST}:{leaf_port}", compression: off }}]'
    return (
        server("a", f"listen: {HOST}:{leaf_port}", {"subjects": ["q"]}),
        server("b", remote, {"sources": [{"name": "Q", "external": {"api": "$JS.a.API"}}]}),
    )
