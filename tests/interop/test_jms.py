"""Qpid JMS. Each public method of the classes in jms/ is one test, against a new pair of agents."""

import random
import re
import subprocess
from pathlib import Path

import pytest
from conftest import PATIENCE, java, run, until

SCENARIOS = [
    f"{source.stem}.{name}"
    for source in sorted(Path(__file__).parent.glob("jms/*.java"))
    for name in re.findall(r"public void (\w+)\(", source.read_text())
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(london, paris, scenario):
    run(java("Scenario", scenario, london.url, paris.url), cwd=london.folder.parent)


def test_transactions_lose_and_repeat_nothing_while_agents_are_killed(london, paris):
    london.xmitq("put", "STATE", "0")
    chance = random.Random(1414)
    command = java("Pipeline", london.url, paris.url)
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as pipeline:
        try:
            for _ in range(40):
                goal = paris.depth("WORK") + chance.randrange(1, 200)
                until("more have been moved", lambda goal=goal: paris.depth("WORK") >= goal)
                victim = chance.choice([london, paris])
                victim.kill()
                victim.start()
            sent = int(pipeline.communicate(timeout=PATIENCE)[0])
        finally:
            pipeline.kill()
    assert paris.xmitq("get", "WORK", "--all", "--lines").split() == [
        str(number) for number in range(1, sent + 1)
    ]
    assert (london.depth("PARIS"), paris.depth("INBOX"), london.depth("STATE")) == (0, 0, 1)


def test_tls_with_a_certificate_or_a_password(secure, tmp_path):
    trust = ["-keystore", "trust.p12", "-storepass", "secret", "-file", "ca.pem"]
    run(["keytool", "-importcert", "-noprompt", *trust], cwd=tmp_path)
    own = ["-in", "app/certs/app.pem", "-inkey", "app/certs/app.key", "-out", "app.p12"]
    run(["openssl", "pkcs12", "-export", "-passout", "pass:secret", *own], cwd=tmp_path)
    url = f"{secure.url}?transport.trustStoreLocation=trust.p12&transport.trustStorePassword=secret"

    def hello(options):
        command = java("Hello", url + options, "WORK")
        return subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=PATIENCE
        )

    certified = hello("&transport.keyStoreLocation=app.p12&transport.keyStorePassword=secret")
    assert certified.stdout == "hello from Java\n", certified.stderr
    assert (
        "user clerk does not have permission to get from WORK"
        in hello("&jms.username=clerk&jms.password=sesame").stderr
    )
    assert secure.next("WORK")["context"]["user"] == "clerk"
    for options in ["&jms.username=clerk&jms.password=wrong", ""]:
        assert "JMSSecurityRuntimeException" in hello(options).stderr


def test_example(london):
    assert run(java("Hello", london.url)) == "hello from Java\n"
    assert london.depth("INBOX") == 0
