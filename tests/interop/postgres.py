"""A PostgreSQL server on loopback, and a proxy that can lose what passes to or from it."""

import os
import select
import shutil
import socket
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

from conftest import reserve_port, run, until

INITDB = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
PROGRAMS = (INITDB or Path(shutil.which("initdb")).resolve()).parent
# The server refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None
PASSWORD = "open-sesame"


class Server:
    def __init__(self, held, primary=None):
        self.home = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="xmitq-pg-")))
        self.data, self.port, self.process = self.home / "data", reserve_port(held), None
        self.url = f"postgres://app:{PASSWORD}@127.0.0.1:{self.port}/app"
        self.own(self.home)
        if primary:
            self.run("pg_basebackup", *primary.login(), "-D", self.data, "-R", "-c", "fast", "-N")
        else:
            self.run("initdb", "-D", self.data, "-U", "root", "-N", "--auth-host=scram-sha-256")
        self.start()
        held.callback(self.stop, "immediate")
        if not primary:
            self.sql(f"CREATE ROLE app LOGIN PASSWORD '{PASSWORD}'", "postgres")
            self.sql("CREATE DATABASE app OWNER app", "postgres")

    def own(self, path):
        if USER:
            shutil.chown(path, USER)

    def run(self, program, *args):
        return run([PROGRAMS / program, *args], user=USER, cwd=self.home)

    def login(self):
        return ["-h", self.home, "-p", str(self.port), "-U", "root"]

    def sql(self, text, database="app"):
        return self.run("psql", *self.login(), "-XAtq", "-d", database, "-c", text).strip()

    def set(self, key, value):
        self.sql(f"ALTER SYSTEM SET {key} = '{value}'")
        self.sql("SELECT pg_reload_conf()")
        until(f"{key} is set", lambda: self.sql(f"SHOW {key}") == str(value))

    def start(self):
        place = ["-D", self.data, "-h", "127.0.0.1", "-p", str(self.port), "-k", self.home]
        with (self.home / "log").open("a") as log:
            command = [PROGRAMS / "postgres", *place]
            self.process = subprocess.Popen(command, user=USER, cwd=self.home, stderr=log)

        def answers():
            assert self.process.poll() is None, (self.home / "log").read_text()
            return subprocess.run([PROGRAMS / "pg_isready", "-q", *self.login()]).returncode == 0

        until("the database answers", answers)

    def stop(self, mode):
        """The mode `immediate` is a crash, from which the next start recovers."""
        if self.process.poll() is None:
            self.run("pg_ctl", "stop", "-D", self.data, "-m", mode, "-W")
            self.process.wait()


class Proxy:
    """It passes a request on only once the caller has paused, and so counts round trips."""

    def __init__(self, held, server):
        self.listener = held.enter_context(socket.create_server(("127.0.0.1", 0)))
        held.callback(self.listener.shutdown, socket.SHUT_RDWR)
        self.url = server.url.replace(str(server.port), str(self.listener.getsockname()[1]))
        self.target, self.round_trips, self.is_silent = server.port, 0, False
        # The next connection to carry this text is cut: before the server has it, or has answered.
        self.lose_request, self.lose_answer = None, None
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                caller = self.listener.accept()[0]
                threading.Thread(target=self.carry, args=[caller], daemon=True).start()

    def carry(self, caller):
        target = ("127.0.0.1", self.target)
        with suppress(OSError), caller, socket.create_connection(target) as server:
            for end in caller, server:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while select.select([caller, server], [], []):
                request, is_open = gather(caller)
                if self.lose_request and self.lose_request in request:
                    self.lose_request = None
                    return
                if request and not self.is_silent:
                    server.sendall(request)
                    # A heartbeat is a simple query.
                    self.round_trips += not request.startswith(b"Q")
                answer, goes_on = gather(server)
                if self.lose_answer and self.lose_answer in request:
                    while b"COMMIT" not in answer:
                        answer += server.recv(1 << 16)
                    self.lose_answer = None
                    return
                if not self.is_silent:
                    caller.sendall(answer)
                if not (is_open and goes_on):
                    return


def gather(end):
    """All that comes before a pause, and whether more may come."""
    data = b""
    while select.select([end], [], [], 0.01 if data else 0)[0]:
        more = end.recv(1 << 20)
        if not more:
            return data, False
        data += more
    return data, True
