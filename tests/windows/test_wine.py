"""Two agents of the Windows build, with exits that are DLLs."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

PROJECT = Path(__file__).resolve().parents[2]
XMITQ = ["wine", os.environ["XMITQ"]]
CHANNEL = "LONDON.TO.PARIS"
# Only a test that is failing waits this long.
PATIENCE = 120


def until(what, holds):
    deadline = time.monotonic() + PATIENCE
    while not holds():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)


def run(command, **options):
    # `get` flushes a pipe to learn that it has been read, and Wine cannot flush a Unix pipe.
    with tempfile.TemporaryFile("w+") as file:
        done = subprocess.run(
            command, stdout=file, stderr=subprocess.PIPE, text=True, timeout=PATIENCE, **options
        )
        file.seek(0)
        output = file.read()
    assert done.returncode == 0, output + done.stderr
    return output


def build(source, to):
    run(["x86_64-w64-mingw32-gcc", "-shared", "-Iexits/include", source, "-o", to], cwd=PROJECT)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return holder.getsockname()[1]


class Agent:
    def __init__(self, folder):
        self.folder, self.process = folder, None

    def xmitq(self, *args, **options):
        return run([*XMITQ, *args], cwd=self.folder, **options)

    def channel(self):
        rows = json.loads(self.xmitq("status", "--json"))["channels"]
        return next(row for row in rows if row["name"] == CHANNEL)

    def take(self, count):
        lines = self.xmitq("get", "INBOX", "--json", "--count", str(count), "--wait", "100s")
        return [json.loads(line) for line in lines.splitlines()]

    def use(self, source, keys=""):
        name, file = Path(source).stem, self.folder / "xmitq.toml"
        build(source, self.folder / f"exits/{name}.dll")
        line = f'name = "{CHANNEL}"\n'
        file.write_text(
            file.read_text().replace(
                line, f'{line}message_exits = [{{ name = "{name}"{keys} }}, "audit"]\n'
            )
        )

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*XMITQ, "run"], cwd=self.folder, stderr=log)
        until(
            "it answers",
            lambda: (
                subprocess.run([*XMITQ, "status"], cwd=self.folder, capture_output=True).returncode
                == 0
            ),
        )

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


@pytest.fixture(scope="session", autouse=True)
def wine(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("wine")
    # Without the last, Wine offers to download two of its parts.
    os.environ.update(WINEPREFIX=str(prefix), WINEDEBUG="-all", WINEDLLOVERRIDES="mscoree,mshtml=")
    subprocess.run(["wineserver", "--persistent"], check=True)
    subprocess.run(["wineboot"], check=True)
    if not (library := prefix / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        build("tests/windows/random.c", library)
    yield
    # It ends the server of this prefix, and no other.
    subprocess.run(["wineserver", "--kill"], check=True)


@pytest.fixture
def pair(tmp_path):
    sites = [f"{name}=127.0.0.1:{free_port()}" for name in ("LONDON", "PARIS")]
    run([*XMITQ, "init", ".", *sites], cwd=tmp_path)
    agents = [Agent(tmp_path / name) for name in ("london", "paris")]
    with ExitStack() as held:
        for agent in agents:
            held.callback(agent.kill)
        yield agents


def helpers():
    return run(["wine", "tasklist"]).count("xmitq.exe")


def test_the_demo_runs():
    assert "None lost" in run([*XMITQ, "demo"])


def test_messages_pass_a_c_exit_at_each_end_and_outlast_a_kill(pair):
    london, paris = pair
    london.use("exits/examples/stamp.c")
    paris.use("exits/examples/stamp.c", ", isolate = false")
    london.start()
    london.xmitq("put", "INBOX@PARIS", "--lines", input="".join(f"{n}\n" for n in range(1000)))
    london.kill()
    until("no helper outlives its agent", lambda: helpers() == 0)
    paris.start()
    london.start()
    got = paris.take(1000)
    assert [message["body"] for message in got] == [str(n) for n in range(1000)]
    assert all(set(message["properties"]) == {"sent_by", "received_by"} for message in got)
    assert got[0]["context"]["put_application_type"] == "windows"
    assert "\\" in got[0]["context"]["user"]
    assert len((paris.folder / "audit.jsonl").read_text().splitlines()) == 1000


def test_a_watched_folder_sends_its_files(pair):
    london, paris = pair
    for agent, keys in [
        (london, 'send = "outbox"\nto = "FILES@PARIS"\nsettle_time = "100ms"'),
        (paris, 'receive = "FILES"\ninto = "inbox/{from}"'),
    ]:
        with (agent.folder / "xmitq.toml").open("a") as file:
            file.write(f"\n[[folder]]\n{keys}\n")
    source = london.folder / "outbox/sub/large"
    source.parent.mkdir(parents=True)
    content = os.urandom(2_000_000)
    source.write_bytes(content)
    paris.start()
    london.start()
    until("the file has left", lambda: not any(source.parent.iterdir()))
    assert (paris.folder / "inbox/LONDON/sub/large").read_bytes() == content


def test_a_faulty_exit_is_named_and_the_agent_goes_on(pair):
    london, paris = pair
    london.use("tests/windows/faulty.c", ', timeout = "1s"')
    paris.start()
    london.start()
    for body, words in {"crash": "an access violation", "hang": "hung", "leave": "exit(7)"}.items():
        london.xmitq("put", "INBOX@PARIS", input=body)
        until(words, lambda words=words: words in (london.channel()["reason"] or ""))
        london.xmitq("channel", "skip", CHANNEL)
    london.xmitq("put", "INBOX@PARIS", input="sound")
    assert paris.take(1)[0]["body"] == "sound"


def test_an_agent_is_backed_up_feeds_a_command_and_stops_at_ctrl_c(pair):
    london, _ = pair
    london.start()
    london.xmitq("put", "INBOX", "--lines", input=f"short\n{'long' * 100_000}\n")
    london.xmitq("backup", "copy")
    assert london.xmitq("get", "INBOX", "--exec", 'echo "%XMITQ_DELIVERY_COUNT%"').strip() == '"0"'
    london.xmitq("put", "DLQ", "x", "--correlation-id", '" & echo ran & "')
    assert "ran" not in london.xmitq("get", "DLQ", "--exec", 'echo "%XMITQ_CORRELATION_ID%"')
    london.process.send_signal(signal.SIGINT)
    assert london.process.wait(PATIENCE) == 0
    assert "LONDON has stopped" in (london.folder / "log").read_text()

    (london.folder / "data").rename(london.folder / "old")
    (london.folder / "copy").rename(london.folder / "data")
    london.start()
    assert [len(message["body"]) for message in london.take(2)] == [5, 400_000]
