"""The PostgreSQL store: PARIS is two agents that share a database, and LONDON is their partner."""

import gzip
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import pytest
from conftest import PATIENCE, PROJECT, XMITQ, Agent, reserve_port, run, until
from postgres import PASSWORD, PROGRAMS, USER, Proxy, Server
from proton import ConnectionException
from proton.utils import BlockingConnection

STORE = '\n[store]\npostgres = { file = "url" }\n'
PARIS = """
[[queue]]
name = "BACK"
type = "remote"
remote_queue = "INBOX"
remote_manager = "LONDON"

[http]
listen = "127.0.0.1:{web_port}"
tls = false
"""


@pytest.fixture
def held():
    with ExitStack() as held:
        yield held


@pytest.fixture
def server(held):
    return Server(held)


class Hub:
    def __init__(self, folder, held):
        ports = [reserve_port(held) for _ in range(3)]
        run([XMITQ, "init", folder, f"LONDON=127.0.0.1:{ports[0]}", f"PARIS=127.0.0.1:{ports[1]}"])
        shutil.copytree(folder / "paris", folder / "spare")
        names = ["london", "paris", "spare"]
        self.all = [Agent(folder / name, 0, reserve_port(held)) for name in names]
        self.london, *self.twins = self.all
        first, second = (f'"127.0.0.1:{port}"' for port in ports[1:])
        self.london.edit(first, f'[{first}, {second}]\nheartbeat = "1s"')
        self.twins[1].edit(first, second)
        for twin in self.twins:
            twin.edit('type = "receiver"', 'type = "receiver"\nallow_queues = ["*@*"]')
            append(twin, PARIS.format(web_port=twin.web_port))
        held.callback(self.end)

    def use(self, url):
        for twin in self.twins:
            (twin.folder / "url").write_text(url)
            append(twin, STORE)
        return self

    def start(self):
        for agent in self.all:
            agent.start()
        return self

    def active(self):
        until("an agent is active", lambda: any(map(is_ready, self.twins)))
        return next(filter(is_ready, self.twins), None) or self.active()

    def other(self, twin):
        return self.twins[twin is self.twins[0]]

    def end(self):
        for agent in (agent for agent in self.all if agent.process):
            agent.kill()
            print(agent.log()[-3000:])
            assert "internal error" not in agent.log() and PASSWORD not in agent.log()


@pytest.fixture
def hub(tmp_path, held):
    return Hub(tmp_path, held)


def append(agent, text):
    with (agent.folder / "xmitq.toml").open("a") as file:
        file.write(text)


def attempt(agent, *args, **options):
    command = [XMITQ, *args]
    return subprocess.run(command, cwd=agent.folder, capture_output=True, text=True, **options)


def status(agent):
    return agent.messages("status")[0]


def channel(agent, name):
    return next(row for row in status(agent)["channels"] if row["name"] == name)


def readiness(agent):
    try:
        return build_opener(ProxyHandler({})).open(f"{agent.web}/readyz", timeout=10).status, ""
    except HTTPError as refusal:
        return refusal.status, json.load(refusal)["detail"]


def is_ready(agent):
    return readiness(agent)[0] == 200


def numbered(first, count, lead=""):
    return [f"{lead}{n} {'x' * (n % 7 * 400)}" for n in range(first, first + count)]


def stop(agent):
    agent.process.terminate()
    assert agent.process.wait() == 0


class Load:
    """Messages go from LONDON through PARIS and back, and a program at PARIS adds its own."""

    def __init__(self, hub):
        self.hub, self.goes_on, self.got = hub, True, []
        self.sent = {"far ": [], "near ": []}
        work = [self.put_far, self.put_near, self.get]
        self.threads = [threading.Thread(target=self.repeat, args=[it], daemon=True) for it in work]
        for thread in self.threads:
            thread.start()

    def repeat(self, step):
        while self.goes_on:
            step()
            time.sleep(0.02)

    def arrived(self, lead):
        return [line for line in self.got if line.startswith(lead)]

    def put_far(self):
        sent = self.sent["far "]
        if sum(map(len, self.sent.values())) < len(self.got) + 3000:
            lines = numbered(len(sent), 300, "far ")
            self.hub.london.xmitq("put", "BACK@PARIS", "--lines", input="\n".join(lines))
            sent += lines

    def put_near(self):
        sent = self.sent["near "]
        lines = numbered(len(sent), 20, "near ")
        put = ["put", "BACK", "--lines", "--dedupe-key", f"from {len(sent)}"]
        while all(attempt(it, *put, input="\n".join(lines)).returncode for it in self.hub.twins):
            time.sleep(0.02)
        sent += lines

    def get(self):
        self.got += attempt(self.hub.london, "get", "INBOX", "--all", "--lines").stdout.splitlines()

    def await_progress(self):
        wanted = {lead: len(sent) + 1 for lead, sent in self.sent.items()}
        until("new messages arrive", lambda: all(len(self.arrived(k)) >= wanted[k] for k in wanted))

    def finish(self):
        self.goes_on = False
        for thread in self.threads:
            thread.join()
        until("LONDON has sent all", lambda: self.hub.london.depth("PARIS") == 0)
        until("PARIS has sent all", lambda: self.hub.active().depth("LONDON") == 0)
        self.get()
        for lead, sent in self.sent.items():
            is_same = self.arrived(lead) == sent
            assert is_same, f"{len(self.arrived(lead))} arrived of {len(sent)}"
        for agent in self.hub.london, self.hub.active():
            assert status(agent)["warnings"] == []
        assert "now has a different store" not in self.hub.london.log()
        print(f"measured: {len(self.got)} messages arrived once and in order")


def test_the_store_conforms(server):
    command = ["cargo", "test", "--workspace", "--lib", "postgres::", "--", "--ignored"]
    settings = os.environ | {"XMITQ_TEST_POSTGRES": server.url}
    done = subprocess.run(command, cwd=PROJECT, env=settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "entries_match_a_model ... ok" in done.stdout


def test_kills_freezes_and_restarts_lose_and_repeat_nothing(server, hub):
    load, takeovers = Load(hub.use(server.url).start()), {"kill": [], "freeze": []}
    for fault in ["kill", "kill", "freeze", "kill", "kill", "restart"] * 5:
        load.await_progress()
        active, began = hub.active(), time.monotonic()
        standby = hub.other(active)
        if fault == "restart":
            server.stop("immediate" if len(takeovers["freeze"]) % 2 else "fast")
            server.start()
            continue
        active.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        until("the standby has taken over", lambda standby=standby: is_ready(standby))
        takeovers[fault].append(time.monotonic() - began)
        if fault == "kill":
            active.process.wait()
            active.start()
        else:
            active.process.send_signal(signal.SIGCONT)
        until("the former owner is a standby", lambda active=active: status(active)["standby"])
    load.await_progress()
    load.finish()
    for fault, times in takeovers.items():
        print(f"measured: takeover after a {fault}:", *(f"{it:.2f}" for it in sorted(times)))


def test_files_arrive_once_across_takeovers(server, hub, tmp_path):
    inbox, outbox = tmp_path / "inbox", tmp_path / "outbox"
    for twin in hub.twins:
        append(twin, f'\n[[folder]]\nreceive = "FILES"\ninto = "{inbox}"\n')
    folder = f'\n[[folder]]\nsend = "{outbox}"\nto = "FILES@PARIS"\nsettle_time = "100ms"\n'
    append(hub.london, folder)
    hub.use(server.url).start()
    sent = {f"{number}": os.urandom(number * 10_000) for number in range(100)}
    outbox.mkdir(exist_ok=True)
    for name, content in sent.items():
        (outbox / name).write_bytes(content)
    for arrived in (10, 40, 70):
        until("more have arrived", lambda n=arrived: len(list(inbox.glob("[0-9]*"))) >= n)
        twin = hub.active()
        twin.kill()
        twin.start()
    until("all are confirmed", lambda: not any(outbox.iterdir()))
    assert {path.name: path.read_bytes() for path in inbox.iterdir()} == sent


def test_a_promoted_synchronous_replica_carries_on(held, server, hub):
    replica = Server(held, server)
    server.set("synchronous_standby_names", "*")
    both = f"127.0.0.1:{server.port},127.0.0.1:{replica.port}"
    load = Load(hub.use(server.url.replace(f"127.0.0.1:{server.port}", both)).start())
    load.await_progress()
    assert not re.search("warning: .*(PostgreSQL|database)", attempt(hub.twins[0], "check").stderr)
    server.stop("immediate")
    replica.run("pg_ctl", "promote", "-D", replica.data)
    load.await_progress()
    load.finish()


def test_a_standby_says_so_and_takes_over_what_operators_have_ordered(server, hub):
    active, standby = hub.use(server.url).start().twins
    assert f"process {active.process.pid} at 127.0.0.1" in status(standby)["standby"]
    assert "PARIS, standby" in standby.xmitq("status", "--check")
    assert "PARIS, active on PostgreSQL" in active.xmitq("status")
    assert readiness(standby) == (503, "this agent (PARIS) is a standby")
    for command in "put INBOX lost", "backup copy", "queue inhibit INBOX", "route INBOX":
        refused = attempt(standby, *command.split())
        assert refused.returncode == 3 and "is a standby" in refused.stderr
    append(standby, '[[queue]]\nname = "NEW"\n')
    assert "queue NEW: added" in standby.xmitq("reload")
    standby.edit('name = "NEW"', 'name = "NEWER"')
    warning = "queue NEW is removed or has a new type, so this agent cannot take over while"
    assert warning in attempt(standby, "reload", "--dry-run").stderr
    active.xmitq("channel", "stop", "PARIS.TO.LONDON")
    active.xmitq("put", "BACK", "waits")
    stop(active)
    until("the standby has taken over", lambda: is_ready(standby))
    until("it is stopped", lambda: channel(standby, "PARIS.TO.LONDON")["state"] == "stopped")
    hub.london.xmitq("put", "NEW@PARIS", "hello")
    assert standby.next("NEW")["body"] == "hello"
    assert standby.depth("LONDON") == 1


@pytest.mark.parametrize("loss", ["lose_request", "lose_answer"])
def test_a_commit_that_is_cut_off_is_resolved_from_the_database(held, server, hub, loss):
    proxy = Proxy(held, server)
    paris = hub.use(proxy.url).twins[0]
    paris.start()
    setattr(proxy, loss, b"only once")
    paris.xmitq("put", "INBOX", "only once")
    assert getattr(proxy, loss) is None
    assert paris.xmitq("get", "INBOX", "--all", "--lines") == "only once\n"
    assert "waiting for the database" in paris.log() and "is closed" not in paris.log()


def test_an_agent_that_loses_the_database_gives_way(held, server, hub):
    proxy, (active, standby) = Proxy(held, server), hub.use(server.url).twins
    (active.folder / "url").write_text(proxy.url)
    hub.start()
    active.xmitq("put", "INBOX", "before")
    proxy.is_silent = True
    until("the standby has taken over", lambda: is_ready(standby))
    until("the other has stepped down", lambda: "does not have" in readiness(active)[1])
    assert "cannot be reached" in status(active)["warnings"][0]
    hub.london.xmitq("put", "INBOX@PARIS", "after")
    assert [standby.next("INBOX")["body"] for _ in range(2)] == ["before", "after"]
    proxy.is_silent = False
    until("it is a standby", lambda: status(active)["standby"])


def test_a_caller_is_sent_on_while_the_database_is_away(held, server, hub):
    paris, port = hub.use(server.url).twins[0], reserve_port(held)
    append(paris, f'[amqp]\nlisten = "127.0.0.1:{port}"\ntls = false\nanonymous = "app"\n')
    append(paris, '[[access]]\nuser = "app"\nput = ["INBOX"]\n')
    paris.start()
    BlockingConnection(f"127.0.0.1:{port}", timeout=PATIENCE).close()
    server.stop("fast")
    until("it has noticed", lambda: "waiting for the database" in paris.log())
    # On a slow machine it may have stepped down by now.
    why = r"this agent \(PARIS\) (is waiting for its database|does not have its store open)"
    with pytest.raises(ConnectionException, match=why):
        BlockingConnection(f"127.0.0.1:{port}", timeout=PATIENCE).create_sender("INBOX")
    hub.london.start()
    hub.london.xmitq("put", "INBOX@PARIS", "waits")
    until("the partner is told", lambda: re.search(why, hub.london.log()))


def test_round_trips_do_not_grow_with_a_batch(held, server, hub):
    proxy = Proxy(held, server)
    paris = hub.use(proxy.url).twins[0]
    paris.start()
    before, lines = proxy.round_trips, "\n".join(map(str, range(2000)))
    paris.xmitq("put", "BACK", "--lines", "--atomic", "--dedupe-key", "k", input=lines)
    paris.xmitq("queue", "move", "LONDON", "INBOX", "--all")
    assert paris.xmitq("get", "INBOX", "--all", "--lines").strip() == lines
    assert 0 < proxy.round_trips - before < 200


def test_an_agent_waits_for_its_database_and_not_for_a_wrong_password(server, hub):
    paris = hub.use(server.url).twins[0]
    server.stop("fast")
    paris.start()
    assert attempt(paris, "status", "--check").returncode == 1 and not is_ready(paris)
    server.start()
    until("it is active", lambda: is_ready(paris))
    spare = hub.twins[1]
    server.sql(f"CREATE ROLE other LOGIN PASSWORD '{PASSWORD}'")
    for url, cause in [
        (server.url.replace("app:", "other:"), "belongs to another database role"),
        (server.url.replace("app:", "app:wrong-"), "password authentication failed"),
        (server.url.replace(f":{PASSWORD}", ""), "password missing"),
        (server.url + "?sslmode=verify-full", "has an option that xmitq does not support"),
        (server.url + "?sslmode=require", "does not name a CA to trust"),
    ]:
        (spare.folder / "url").write_text(url)
        for command in "run", "check":
            said = attempt(spare, command, timeout=60)
            assert said.returncode and cause in said.stderr and PASSWORD not in said.stderr


def test_the_order_of_hosts_does_not_decide_whether_to_wait(held, server, hub):
    server.sql(f"CREATE ROLE other LOGIN PASSWORD '{PASSWORD}'")
    server.sql('CREATE SCHEMA "xmitq_PARIS" AUTHORIZATION other')
    paris = hub.use(server.url).twins[0]
    up, down = f"127.0.0.1:{server.port}", f"127.0.0.1:{reserve_port(held)}"
    for hosts in f"{up},{down}", f"{down},{up}":
        url = server.url.replace(up, hosts)
        (paris.folder / "url").write_text(url)
        said = attempt(paris, "check")
        assert said.returncode and "belongs to another database role" in said.stderr
        (paris.folder / "url").write_text(url.replace("app:", "app:wrong-"))
        said = attempt(paris, "check")
        assert said.returncode == 0 and "password authentication failed" in said.stderr


def test_a_standby_makes_no_new_store_in_place_of_one_that_has_gone(server, hub):
    active, standby = hub.use(server.url).start().twins
    server.sql('DROP SCHEMA "xmitq_PARIS" CASCADE')
    active.kill()
    until("it says so", lambda: "the store was there earlier" in str(status(standby)["warnings"]))
    assert not is_ready(standby)


def test_a_missing_replica_holds_up_a_put_and_shows_in_a_takeover(server, hub):
    active, standby = hub.use(server.url).start().twins
    server.set("synchronous_standby_names", "missing")
    put = subprocess.Popen([XMITQ, "put", "INBOX", "not safe"], cwd=active.folder)
    cancel = "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
    until("it waits", lambda: server.sql(cancel))
    until("the agent has noticed", lambda: "replica was cancelled" in active.log())
    active.kill()
    assert put.wait() == 5
    until("the standby says so", lambda: "synchronous replica" in str(status(standby)["warnings"]))
    assert status(standby)["standby"] is None
    server.set("synchronous_standby_names", "")
    until("it has taken over", lambda: is_ready(standby))


def test_a_server_that_says_nothing_is_passed_over(held, server, hub):
    silent = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    paris = hub.use(server.url.replace("@", f"@127.0.0.1:{silent},")).twins[0]
    paris.start()
    paris.xmitq("put", "INBOX", "through the second")


def test_check_warns_of_settings_that_lose_commits(held, server, hub):
    paris = hub.use(server.url).twins[0]
    assert not re.search("PostgreSQL|database", attempt(paris, "check").stderr)
    for key in "fsync", "full_page_writes", "synchronous_commit":
        server.set(key, "off")
        assert key in attempt(paris, "check").stderr
    Server(held, server)
    until("it warns", lambda: "synchronous_standby_names" in attempt(paris, "check").stderr)


def test_an_agent_that_has_run_makes_no_new_store(server, hub):
    paris = hub.use(server.url).twins[0]
    paris.start()
    stop(paris)
    server.sql('DROP SCHEMA "xmitq_PARIS" CASCADE')
    assert "has run before" in attempt(paris, "run", timeout=PATIENCE).stderr


def test_commits_stay_synchronous_when_the_server_is_told_otherwise(server, hub):
    server.set("synchronous_commit", "remote_apply")
    server.set("wal_writer_delay", "10s")
    paris = hub.use(server.url).twins[0]
    paris.start()
    server.set("synchronous_commit", "off")
    for n in range(5):
        paris.xmitq("put", "INBOX", str(n))
    server.stop("immediate")
    paris.kill()
    server.start()
    paris.start()
    assert paris.xmitq("get", "INBOX", "--all") == "01234"


def test_a_publication_for_all_tables_does_no_harm_even_to_an_older_store(server, hub):
    paris = hub.use(server.url).twins[0]
    paris.start()
    server.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    paris.xmitq("put", "INBOX", "a")
    stop(paris)
    server.sql('ALTER TABLE "xmitq_PARIS".store REPLICA IDENTITY DEFAULT')
    paris.start()
    assert paris.xmitq("get", "INBOX") == "a"


def test_a_role_needs_three_connections_and_need_not_own_the_tables(server, hub):
    active, standby = hub.use(server.url).twins
    active.start()
    stop(active)
    table = '"xmitq_PARIS".store'
    server.sql(f"ALTER TABLE {table} OWNER TO root, REPLICA IDENTITY DEFAULT")
    server.sql(f"GRANT ALL ON {table} TO app; ALTER ROLE app CONNECTION LIMIT 3")
    active.start()
    active.xmitq("put", "INBOX", "a")
    standby.start()
    until("it is a standby", lambda: status(standby)["standby"])


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_pooler_is_refused_unless_it_keeps_sessions(held, server, hub, mode):
    port, settings = reserve_port(held), server.home / "pgbouncer.ini"
    settings.write_text(
        f"[databases]\napp = host={server.home} port={server.port} user=app\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = any\npool_mode = {mode}\n"
    )
    pooler = subprocess.Popen(["/usr/sbin/pgbouncer", "--quiet", settings], user=USER)
    held.callback(pooler.wait)
    held.callback(pooler.kill)
    url = server.url.replace(str(server.port), str(port))
    ask = [PROGRAMS / "psql", "-XAtq", url, "-c", "SHOW search_path"]
    until("it answers", lambda: subprocess.run(ask, capture_output=True).returncode == 0)
    paris = hub.use(url).twins[0]
    if mode == "session":
        paris.start()
        paris.xmitq("put", "INBOX", "a")
        return
    for command in "check", "run":
        said = attempt(paris, command, timeout=PATIENCE)
        assert said.returncode != 0 and "pooler" in said.stderr
    assert "xmitq" not in run(ask)


def test_tls_is_preferred_where_the_server_has_it(server, hub):
    paris, files = hub.use(server.url).twins[0], ["server.crt", "server.key"]
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", files[1]]
    run(["openssl", "req", "-x509", *key, "-subj", "/CN=db", "-out", files[0]], cwd=server.data)
    for file in files:
        server.own(server.data / file)
    server.set("ssl", "on")
    uses_tls = "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid)"
    for option, newest, expected in [
        ("", "TLSv1.3", "t"),
        ("?sslmode=prefer", "TLSv1.3", "t"),
        ("?sslmode=disable", "TLSv1.3", "f"),
        ("", "TLSv1.2", "f"),
    ]:
        server.set("ssl_max_protocol_version", newest)
        (paris.folder / "url").write_text(server.url + option)
        paris.start()
        ours = f"application_name = 'xmitq process {paris.process.pid}'"
        assert server.sql(f"{uses_tls} WHERE {ours}") == expected
        stop(paris)


def test_with_tls_the_database_must_bear_its_hosts_name(server, hub):
    paris, files = hub.use(server.url).twins[0], ["server.crt", "server.key"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", files[1]]
    names = ["-subj", "/CN=db", "-addext", "subjectAltName=IP:127.0.0.1"]
    leaf = ["-addext", "basicConstraints=critical,CA:FALSE"]
    signer = ["-CA", paris.folder.parent / "ca.pem", "-CAkey", paris.folder.parent / "ca.key"]
    run(
        ["openssl", "req", "-x509", *key, *names, *leaf, *signer, "-out", files[0]], cwd=server.data
    )
    for file in files:
        server.own(server.data / file)
    append(paris, 'tls = { ca = "certs/ca.pem" }\n')
    assert "does not support TLS" in attempt(paris, "check").stderr
    server.set("ssl", "on")
    paris.start()
    paris.xmitq("put", "INBOX", "secret")
    assert server.sql("SELECT count(*) FROM pg_stat_ssl WHERE ssl") == "2"
    (paris.folder / "url").write_text(server.url.replace("127.0.0.1", "localhost"))
    assert "not valid for name" in attempt(paris, "check").stderr


def test_a_store_moves_there_and_back_with_its_identity(server, hub):
    london, paris, lines = hub.london, hub.twins[0], numbered(0, 9000)
    move = ["store", "move", "--to"]

    def send(part):
        paris.start()
        london.xmitq("put", "INBOX@PARIS", "--lines", input="\n".join(part))
        until("they have arrived", lambda: london.depth("PARIS") == 0)

    london.start()
    send(lines[:5000])
    paris.xmitq("put", "INBOX", "tagged", "--correlation-id", "c", "--dedupe-key", "k")
    hub.use(server.url)
    assert "stop the agent first" in attempt(paris, *move, "postgres").stderr
    stop(paris)
    assert "xmitq store move --to postgres" in attempt(paris, "run").stderr
    assert "5001 messages" in attempt(paris, *move, "postgres").stderr.replace(",", "")
    send(lines[5000:7000])
    assert paris.xmitq("browse", "INBOX", "--correlation-id", "c", "--lines") == "tagged\n"
    assert "stop that agent and its standbys" in attempt(hub.twins[1], *move, "embedded").stderr
    stop(paris)
    paris.xmitq(*move, "embedded")
    assert "the store has been moved elsewhere" in attempt(hub.twins[1], "run").stderr
    paris.edit(STORE, "")
    send(lines[7000:])
    paris.xmitq("put", "INBOX", "tagged", "--dedupe-key", "k")
    got = paris.xmitq("get", "INBOX", "--all", "--lines").splitlines()
    assert got == [*lines[:5000], "tagged", *lines[5000:]]
    assert "now has a different store" not in london.log() and status(london)["warnings"] == []


def test_a_backup_is_an_embedded_store(server, hub):
    paris, spare = hub.use(server.url).twins
    paris.start()
    paris.xmitq("put", "INBOX,BACK", "one content, on two queues")
    paris.xmitq("backup", spare.folder / "data")
    spare.edit(STORE, "")
    spare.start()
    assert spare.next("INBOX")["body"] == "one content, on two queues"
    assert channel(spare, "PARIS.TO.LONDON")["in_doubt"] == 1
    paris.xmitq("queue", "clear", "LONDON", "--all")
    assert paris.next("INBOX")["body"] == "one content, on two queues"
    left = 'SELECT count(*) FROM "xmitq_PARIS".'
    assert [server.sql(left + table) for table in ("entry", "shared", "lane")] == ["0"] * 3


def test_the_store_of_the_first_release_opens_whole(held, server, tmp_path):
    frozen, london = PROJECT / "tests/frozen", Agent(tmp_path, 0, 0)
    dump = gzip.decompress((frozen / "postgres.sql.gz").read_bytes()).decode()
    run([PROGRAMS / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", server.url], input=dump)
    text = (frozen / "london.toml").read_text() + STORE
    for port in ":1001", ":1002":
        text = text.replace(port, f":{reserve_port(held)}")
    (tmp_path / "xmitq.toml").write_text(text)
    (tmp_path / "url").write_text(server.url)
    london.start()
    held.callback(london.kill)
    for command, expected in json.loads((frozen / "expected.json").read_text()).items():
        assert has_all(london.messages(*command.split()), expected), command
    large = london.xmitq("get", "LARGE", "--all", "--lines").split()
    assert large == [f"{n:01000}" for n in range(200)]


def has_all(found, expected):
    """An object may have gained fields."""
    if isinstance(expected, dict):
        return all(has_all(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(has_all, found, expected))
    return found == expected


def test_bench_drops_its_schemas(server, tmp_path):
    command = [XMITQ, "bench", "--postgres", "URL", "--size", "2KiB", "--count", "500", "--json"]
    report = json.loads(run([*command, "--dir", tmp_path], env=os.environ | {"URL": server.url}))
    assert report["count"] == 500
    assert server.sql("SELECT count(*) FROM pg_namespace WHERE nspname LIKE 'bench%'") == "0"
    inserted = "SELECT tup_inserted >= 1000 FROM pg_stat_database WHERE datname = 'app'"
    until("the server has counted the rows", lambda: server.sql(inserted) == "t")
