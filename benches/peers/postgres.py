"""A PostgreSQL server with its default settings, for both stores of `xmitq bench`."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from broker import HOST, Server, free_ports

# The server refuses to run as root.
USER = "nobody" if os.geteuid() == 0 else None


def output(*command: str | Path) -> str:
    done = subprocess.run(command, user=USER, cwd="/", capture_output=True, text=True, check=False)
    return "" if done.returncode else done.stdout


@contextmanager
def server() -> Iterator[tuple[str, str]]:
    """Yield its URL and its version."""
    with tempfile.TemporaryDirectory(prefix="xmitq-peer-") as root, ExitStack() as cleanup:
        place, port = Server(Path(root) / "pg", cleanup), str(free_ports(1)[0])
        for folder in (root, place.home) if USER else ():
            shutil.chown(folder, "nobody")
        data = place.home / "data"
        output("initdb", "-D", data, "-U", "bench")
        with (place.home / "output").open("ab") as log:
            command = ["postgres", "-D", str(data), "-h", HOST, "-p", port, "-k", ""]
            process = subprocess.Popen(command, user=USER, cwd=root, stderr=log)
        place.processes.append(process)
        cleanup.callback(process.wait)
        cleanup.callback(process.send_signal, signal.SIGQUIT)
        place.wait("postgres to start", lambda: output("pg_isready", "-h", HOST, "-p", port))
        yield f"postgres://bench@{HOST}:{port}/postgres", output("postgres", "-V").split()[2]
