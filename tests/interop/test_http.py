"""The HTTP interface, with curl, schemathesis and Prometheus."""

import json
import re
import subprocess
from contextlib import ExitStack
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
from conftest import PROJECT, TOOLS, reserve_port, run, until

OPERATOR = "operator:sesame"
ALERTS = PROJECT / "packaging/alerts.yml"


def curl(*args):
    return run(["curl", "--silent", "--show-error", "--noproxy", "*", *args])


def test_one_line_of_curl_puts(london, paris):
    receipt = curl("-u", OPERATOR, "-d", "hello", f"{london.web}/v1/queues/FAR/messages")
    message = paris.next("INBOX")
    assert (message["id"], message["body"]) == (json.loads(receipt)["id"], "hello")


def test_a_long_body_may_come_in_chunks(london, tmp_path):
    body = "0123456789" * 300_000
    (tmp_path / "body").write_text(body)
    chunked = ["-H", "Transfer-Encoding: chunked", "--data-binary", f"@{tmp_path}/body"]
    curl("-u", OPERATOR, *chunked, f"{london.web}/v1/queues/WORK/messages")
    assert london.next("WORK")["body"] == body
    refusal = curl("-u", OPERATOR, *chunked, f"{london.web}/v1/queues/SMALL/messages")
    assert json.loads(refusal)["reason"] == "too_big"


def test_over_tls_a_certificate_or_a_password_names_the_user(secure, tmp_path):
    def who(*proof):
        return json.loads(curl("--cacert", tmp_path / "ca.pem", *proof, f"{secure.web}/v1/user"))

    certs = tmp_path / "app/certs"
    assert who("--cert", certs / "app.pem", "--key", certs / "app.key")["user"] == "app"
    assert who("-u", "clerk:sesame")["user"] == "clerk"
    assert who()["reason"] == "not_authorized"


def test_schemathesis_finds_no_fault(london, paris, tmp_path):
    london.xmitq("put", "NOWHERE@PARIS", input="a dead letter")
    paris.xmitq("put", "INBOX", "--lines", input="a message\n" * 200)
    until("there is a dead letter", lambda: paris.messages("dlq", "list"))
    checks = "not_a_server_error,status_code_conformance,content_type_conformance"
    command = [
        TOOLS / "python/bin/schemathesis",
        "--config-file",
        PROJECT / "tests/interop/schemathesis.toml",
        "run",
    ]
    command += [
        f"{paris.web}/openapi.json",
        "--auth",
        OPERATOR,
        "--seed",
        "1",
        "--max-examples",
        "50",
    ]
    report = run([*command, "--checks", f"{checks},response_schema_conformance"], cwd=tmp_path)
    print(report)
    paths = json.loads((PROJECT / "docs/openapi.json").read_text())["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in report
    # Its requests have got past the checks of their parameters.
    assert paris.messages("status")[0]["listeners"][1]["messages"] > 0


@pytest.fixture
def prometheus(pair, tmp_path):
    """Scrapes both agents, with the alert rules, and answers queries."""
    job = {
        "job_name": "xmitq",
        "basic_auth": {"username": "clerk", "password": "sesame"},
        "static_configs": [{"targets": [f"127.0.0.1:{agent.web_port}" for agent in pair]}],
    }
    times = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    settings = {"global": times, "rule_files": [str(ALERTS)], "scrape_configs": [job]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    with ExitStack() as held:
        address = f"127.0.0.1:{reserve_port(held)}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=series"]
        server = subprocess.Popen(
            ["prometheus", *flags, f"--web.listen-address={address}"], cwd=tmp_path
        )
        held.enter_context(server)
        held.callback(server.kill)

        def query(text):
            assert server.poll() is None
            url = f"http://{address}/api/v1/query?{urlencode({'query': text})}"
            try:
                with build_opener(ProxyHandler({})).open(url) as answer:
                    return json.load(answer)["data"]["result"]
            except OSError:
                return []

        yield query


def test_prometheus_scrapes_a_pair_and_raises_alerts(london, paris, prometheus):
    def alert(name):
        until(name, lambda: prometheus(f'ALERTS{{alertname="{name}"}}'))

    london.xmitq("put", "FAR", "--lines", input="1\n2\n3\n")
    moved = 'xmitq_channel_messages_total{channel="LONDON.TO.PARIS"} == 3'
    until("both ends show them", lambda: len(prometheus(moved)) == 2)
    until("all is well", lambda: not prometheus('ALERTS{alertname!="XmitqDiskLow"}'))
    london.xmitq("put", "NOWHERE@PARIS", input="lost")
    alert("XmitqDeadLetters")
    london.xmitq("put", "SMALL", "--lines", input="1\n2\n")
    alert("XmitqQueueNearlyFull")
    paris.kill()
    alert("XmitqAgentDown")
    alert("XmitqChannelUnwell")


def test_promtool_passes_the_metrics_and_the_rules_and_docs_name_real_ones(london):
    london.edit('type = "sender"\n', 'type = "sender"\nmessage_exits = ["audit"]\n')
    london.xmitq("reload")
    london.xmitq("subscription", "add", 'odd "name" \\ here', "Sport/#")
    until(
        "it is connected", lambda: london.messages("status")[0]["channels"][0]["state"] == "running"
    )
    metrics = curl("-u", OPERATOR, f"{london.web}/metrics")
    run(["promtool", "check", "metrics"], input=metrics)
    run(["promtool", "check", "rules", ALERTS])
    served = set(re.findall(r"^xmitq_\w+", metrics, re.MULTILINE))
    assert set(re.findall(r"xmitq_\w+", ALERTS.read_text())) <= served
    manual = (PROJECT / "docs/reference/monitoring.md").read_text()
    for name in served:
        assert re.sub(r"^xmitq_|_(bucket|sum|count)$", "", name) in manual
