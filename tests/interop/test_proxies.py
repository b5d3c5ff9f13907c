"""Channels and clients through real proxies: tinyproxy for HTTP, and microsocks for SOCKS5."""

import os
import socket
import subprocess
from contextlib import ExitStack

import pytest
from conftest import XMITQ, reserve_port, run, until

CHANNEL = 'name = "LONDON.TO.PARIS"\n'
# The password needs percent escapes in a URL. tinyproxy allows only a few special characters.
PASSWORDS = {"http": ("se.same", "se%2Esame"), "socks5": ("se/sa@me", "se%2Fsa%40me")}


def command(scheme, port, password, folder):
    if scheme == "socks5":
        login = ["-u", "ann", "-P", password] if password else []
        return ["microsocks", "-i", "127.0.0.1", "-p", str(port), *login]
    config = folder / "tinyproxy.conf"
    login = f"BasicAuth ann {password}\n" if password else ""
    config.write_text(f"Listen 127.0.0.1\nPort {port}\nAllow 127.0.0.1\nTimeout 600\n{login}")
    return ["tinyproxy", "-d", "-c", config]


class Proxy:
    def __init__(self, scheme, folder, held):
        self.scheme, self.folder, self.port = scheme, folder, reserve_port(held)
        self.process = None

    def start(self, password):
        arguments = command(self.scheme, self.port, password, self.folder)
        self.process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL)

        def listens():
            assert self.process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until("the proxy listens", listens)

    def stop(self):
        self.process.kill()
        self.process.wait()

    def url(self, password=None):
        login = f"ann:{password}@" if password else ""
        return f"{self.scheme}://{login}127.0.0.1:{self.port}"


@pytest.fixture(params=PASSWORDS)
def proxy(request, tmp_path):
    with ExitStack() as held:
        proxy = Proxy(request.param, tmp_path, held)
        held.callback(proxy.stop)
        yield proxy


def await_reason(agent, *parts):
    def has_reason():
        channels = agent.messages("status")[0]["channels"]
        reason = next(row for row in channels if row["name"] == "LONDON.TO.PARIS")["reason"]
        return all(part in (reason or "") for part in parts)

    until(f"the channel's reason has {parts}", has_reason)


def test_a_channel_logs_in_and_follows_its_proxy_through_failures(london, paris, proxy):
    password, escaped = PASSWORDS[proxy.scheme]
    proxy.start(password)
    url_file = london.folder / "proxy.url"
    url_file.write_text(proxy.url("wrong") + "\r\n")
    london.edit(CHANNEL, CHANNEL + 'proxy = { file = "proxy.url" }\n')
    london.xmitq("reload")
    await_reason(london, proxy.url(), "the proxy answered", "check the user and password")

    url_file.write_text(proxy.url(escaped))
    london.xmitq("reload")
    body = "x" * 1_000_000
    london.xmitq("put", "INBOX@PARIS", input=body)
    assert paris.xmitq("get", "INBOX", "--wait", "100s") == body

    proxy.stop()
    await_reason(london, "check that the proxy is running")
    proxy.start(password)
    paris.kill()
    await_reason(london, "the proxy answered", "check that the partner is running")
    paris.start()
    london.xmitq("put", "INBOX@PARIS", "again")
    assert paris.next("INBOX")["body"] == "again"
    assert "ann:" not in london.log() and password not in london.log()


def test_tls_runs_from_end_to_end(london, paris, proxy, tmp_path):
    """The proxy looks up the name, and an agent from another CA is still refused behind it."""
    proxy.start(None)
    london.edit(CHANNEL, CHANNEL + f'proxy = "{proxy.url()}"\n')
    london.edit('connect = "127.0.0.1:', 'connect = "localhost:')
    london.xmitq("reload")
    london.xmitq("put", "INBOX@PARIS", "hello")
    assert paris.next("INBOX")["body"] == "hello"

    paris.kill()
    run([XMITQ, "init", tmp_path / "other", "LONDON=127.0.0.1:1", "PARIS=127.0.0.1:2"])
    for file in (tmp_path / "other/paris/certs").iterdir():
        (paris.folder / "certs" / file.name).write_bytes(file.read_bytes())
    paris.start()
    await_reason(london, proxy.url(), "certificate")


def test_a_client_connects_through_the_proxy(london, proxy, tmp_path):
    password, escaped = PASSWORDS[proxy.scheme]
    proxy.start(password)
    london.edit("[[queue]]", '[[channel]]\nname = "CLIENTS"\ntype = "client"\n\n[[queue]]')
    london.xmitq("reload")
    port = london.config().split('listen = "')[1].split('"')[0].split(":")[1]
    run([XMITQ, "client", "new", "app", f"LONDON=127.0.0.1:{port}"], cwd=tmp_path)
    config = tmp_path / "app/xmitq.toml"
    config.write_text('proxy = { env = "PROXY_URL" }\n' + config.read_text())

    def put(url):
        arguments = [XMITQ, "-c", config, "put", "WORK", "hello"]
        environment = os.environ | {"PROXY_URL": url}
        return subprocess.run(arguments, env=environment, capture_output=True, text=True)

    refused = put(proxy.url())
    assert refused.returncode != 0 and "check the user and password" in refused.stderr
    assert put(proxy.url(escaped)).returncode == 0
    assert london.depth("WORK") == 1
