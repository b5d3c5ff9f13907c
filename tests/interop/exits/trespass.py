"""An exit that tries the action that a message names, and records whether it was allowed.

The property `on` is the file, port or process to try it on, which the test itself has made.
"""

import ctypes
import fcntl
import mmap
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

PTRACE_SEIZE = 0x4206


def call(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), "the call failed")


def send_datagram(port):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.sendto(b"hello", ("127.0.0.1", int(port)))


def connect_locally(path):
    with socket.socket(socket.AF_UNIX) as local:
        local.connect(path)


def send_from_pair(path):
    one, _ = socket.socketpair(type=socket.SOCK_DGRAM)
    one.sendto(b"hello", path)


def trace(pid):
    """The tracer is a child, so that the agent is released when that child ends."""
    if (child := os.fork()) == 0:
        os._exit(ctypes.CDLL(None).ptrace(PTRACE_SEIZE, int(pid), None, None) != 0)
    call(-os.waitpid(child, 0)[1])


def have_kernel_signal(pid):
    fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, int(pid))


def keep_limit(pid):
    limit = resource.prlimit(int(pid), resource.RLIMIT_NOFILE)
    resource.prlimit(int(pid), resource.RLIMIT_NOFILE, limit)


def read_through_link(path):
    link = Path(os.environ.get("TMPDIR", "/tmp")) / f"link{os.getpid()}"
    os.link(path, link)
    link.unlink()


ACTIONS = {
    "read": lambda path: Path(path).read_bytes(),
    "read in a child": lambda path: subprocess.run(["cat", path], capture_output=True, check=True),
    "link": read_through_link,
    "list": lambda path: list(Path(path).iterdir()),
    "write": lambda path: Path(path).write_text("changed"),
    "empty": lambda path: os.close(os.open(path, os.O_RDONLY | os.O_TRUNC)),
    "truncate": lambda path: os.truncate(path, 0),
    "delete": lambda path: Path(path).unlink(),
    "chmod": lambda path: Path(path).chmod(0o600),
    "touch": lambda path: os.utime(path),
    "use scratch": lambda _: (Path(os.environ["TMPDIR"]) / "notes").write_text("mine"),
    "getenv": lambda name: os.environ[name],
    "connect": lambda port: socket.create_connection(("127.0.0.1", int(port))).close(),
    "send datagram": send_datagram,
    "listen": lambda _: socket.create_server(("127.0.0.1", 0)).close(),
    "connect locally": connect_locally,
    "send from pair": send_from_pair,
    "allocate": lambda mebibytes: bytearray(int(mebibytes) << 20),
    "share memory": lambda _: mmap.mmap(-1, 4096),
    "signal": lambda pid: os.kill(int(pid), signal.SIGWINCH),
    "signal parent": lambda _: os.kill(os.getppid(), signal.SIGWINCH),
    "have kernel signal": have_kernel_signal,
    "trace": trace,
    "read environment": lambda pid: Path(f"/proc/{pid}/environ").read_bytes(),
    "limit": keep_limit,
    "leave group": lambda _: subprocess.run(["true"], start_new_session=True, check=True),
}


def on_message(context, message):
    action = ACTIONS[message.text]
    try:
        action(message.properties["on"])
        message.properties["allowed"] = True
    except (OSError, KeyError, MemoryError, subprocess.CalledProcessError):
        message.properties["allowed"] = False
