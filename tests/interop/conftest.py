"""Agents for the tests, made with `init` and driven as a user would."""

import json
import os
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

pytest_plugins = ["console_support", "exit_support"]

XMITQ = os.environ["XMITQ"]
PROJECT = Path(__file__).resolve().parents[2]
TOOLS = PROJECT / "target/interop"
# Only a test that is failing waits this long.
PATIENCE = 120

SETTINGS = """
[amqp]
listen = "127.0.0.1:{port}"
tls = false
anonymous = "app"

[http]
listen = "127.0.0.1:{web_port}"
tls = false

[[access]]
user = "operator"
{password}
admin = true
put = ["*@*"]
get = ["*"]
publish = ["#"]

[[access]]
user = "app"
put = ["*@*"]
get = ["*"]
publish = ["#"]
subscribe = ["#"]

[[access]]
user = "clerk"
{password}
put = ["WORK"]

[[queue]]
name = "WORK"

[[queue]]
name = "STATE"

[[queue]]
name = "SMALL"
max_depth = 2
max_message_size = "1KiB"

[[queue]]
name = "POISON"
max_deliveries = 3
"""
ONLY = {
    "london": """
[[queue]]
name = "FAR"
type = "remote"
remote_queue = "INBOX"
remote_manager = "PARIS"

[[subscription]]
name = "sport for PARIS"
topic = "Sport/#"
queue = "SPORT@PARIS"
""",
    "paris": """
[[queue]]
name = "SPORT"
type = "topic"
topic = "Sport/#"
""",
}


def until(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.01)


def run(command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def java(*args):
    classes = f"{TOOLS}/classes:{TOOLS}/client/*"
    return ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classes, *args]


class Agent:
    def __init__(self, folder, port, web_port):
        self.folder, self.port, self.web_port, self.process = folder, port, web_port, None
        self.web = f"http://127.0.0.1:{web_port}"
        self.url = f"amqp://127.0.0.1:{port}"

    def xmitq(self, *args, **options):
        return run([XMITQ, *args], cwd=self.folder, **options)

    def messages(self, *args, **options):
        return [json.loads(line) for line in self.xmitq(*args, "--json", **options).splitlines()]

    def next(self, queue):
        return self.messages("get", queue, "--wait", "100s")[0]

    def depth(self, queue):
        queues = self.messages("status")[0]["queues"]
        return next(row["depth"] for row in queues if row["name"] == queue)

    def config(self):
        return (self.folder / "xmitq.toml").read_text()

    def edit(self, old, new):
        file = self.folder / "xmitq.toml"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new, 1))

    def log(self):
        return (self.folder / "log").read_text()

    def start(self, **options):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([XMITQ, "run"], cwd=self.folder, stderr=log, **options)

        def answers():
            assert self.process.poll() is None, self.log()
            status = subprocess.run([XMITQ, "status"], cwd=self.folder, capture_output=True)
            return status.returncode == 0

        until("the agent answers", answers)

    def kill(self):
        self.process.kill()
        self.process.wait()


def reserve_port(held):
    """A socket that is bound and not listening keeps its port for an agent that restarts."""
    holder = held.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]


@pytest.fixture(scope="session")
def password_hash():
    return run([XMITQ, "client", "password"], input="sesame\n")


@pytest.fixture
def pair(tmp_path, password_hash):
    with ExitStack() as held:
        sites = [f"{name}=127.0.0.1:{reserve_port(held)}" for name in ("LONDON", "PARIS")]
        run([XMITQ, "init", tmp_path, *sites])
        agents = [Agent(tmp_path / name, reserve_port(held), reserve_port(held)) for name in ONLY]
        for agent in agents:
            agent.edit('type = "sender"\n', 'type = "sender"\nreconnect_max = "100ms"\n')
            with (agent.folder / "xmitq.toml").open("a") as file:
                file.write(
                    SETTINGS.format(
                        port=agent.port, web_port=agent.web_port, password=password_hash
                    )
                )
                file.write(ONLY[agent.folder.name])
            agent.start()
            held.callback(agent.kill)
        yield agents
        for agent in agents:
            print(agent.log()[-3000:])
            assert "internal error" not in agent.log()


@pytest.fixture
def london(pair):
    return pair[0]


@pytest.fixture
def paris(pair):
    return pair[1]


@pytest.fixture
def secure(london, tmp_path):
    """LONDON with TLS and no anonymous user. The certificate of app is in app/certs."""
    run([XMITQ, "client", "new", "app", "LONDON=127.0.0.1:1"], cwd=tmp_path)
    london.edit('tls = false\nanonymous = "app"\n', "")
    london.edit("tls = false\n", "")
    london.xmitq("reload")
    london.web = london.web.replace("http", "https")
    london.url = f"amqps://127.0.0.1:{london.port}"
    return london
