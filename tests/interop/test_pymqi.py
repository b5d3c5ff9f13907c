"""pymqi, which `run` has built from its own source against our headers and library."""

import re
import tomllib

import pymqi
import pytest
from conftest import PROJECT, run
from pymqi import CMQC

PUT = pymqi.PMO(Options=CMQC.MQPMO_SYNCPOINT)
GET = pymqi.GMO(Options=CMQC.MQGMO_SYNCPOINT)


@pytest.fixture
def manager(london, monkeypatch):
    monkeypatch.setenv("XMITQ_CONFIG_LONDON", str(london.folder / "xmitq.toml"))
    manager = pymqi.connect("LONDON")
    yield manager
    manager.disconnect()


def both_ways(manager, name):
    return pymqi.Queue(manager, name, CMQC.MQOO_INPUT_SHARED | CMQC.MQOO_OUTPUT | CMQC.MQOO_INQUIRE)


def reason(call, *args):
    with pytest.raises(pymqi.MQMIError) as raised:
        call(*args)
    return raised.value.reason


def test_puts_and_gets_are_committed_or_backed_out(manager, london):
    queue, md = both_ways(manager, "WORK"), pymqi.MD()
    queue.put(b"undone", pymqi.MD(), PUT)
    manager.backout()
    queue.put(b"kept", pymqi.MD(), PUT)
    assert london.depth("WORK") == 0
    manager.commit()
    assert london.depth("WORK") == 1
    assert queue.get(None, pymqi.MD(), GET) == b"kept"
    manager.backout()
    assert (queue.get(None, md, GET), md.BackoutCount) == (b"kept", 1)
    manager.commit()
    assert queue.inquire(CMQC.MQIA_CURRENT_Q_DEPTH) == 0
    assert reason(queue.get) == CMQC.MQRC_NO_MSG_AVAILABLE


def test_a_long_message_is_got_at_the_second_try_and_text_crosses_a_channel(manager, paris):
    queue, large = both_ways(manager, "WORK"), bytes(range(256)) * 4000
    queue.put(large)
    assert queue.get() == large
    manager.put1("FAR", "caf\u00e9")
    assert paris.next("INBOX")["body"] == "caf\u00e9"
    assert reason(manager.put1, "SMALL", large) == CMQC.MQRC_MSG_TOO_BIG_FOR_Q
    assert manager.inquire(CMQC.MQCA_Q_MGR_NAME).rstrip() == b"LONDON"


def test_a_subscription_gets_what_another_client_publishes(manager, london):
    subscription = pymqi.Subscription(manager)
    subscription.sub(sub_opts=CMQC.MQSO_CREATE | CMQC.MQSO_MANAGED, topic_string="News/#")
    london.xmitq("publish", "News/Paris", "rain")
    assert subscription.get() == b"rain"
    subscription.close(close_sub_queue=True)


def test_a_client_channel_is_called_with_a_password(london, tmp_path, monkeypatch):
    config = london.folder / "xmitq.toml"
    config.write_text(config.read_text() + '[[channel]]\nname = "APP.SVRCONN"\ntype = "client"\n')
    london.xmitq("reload")
    port = tomllib.loads(config.read_text())["listen"].rpartition(":")[2]
    client = tmp_path / "client.toml"
    client.write_text('connect = "unused:1"\npartner = "LONDON"\ntls.ca = "london/certs/ca.pem"\n')
    monkeypatch.setenv("XMITQ_CONFIG", str(client))
    call = ["LONDON", "APP.SVRCONN", f"127.0.0.1({port})", "clerk"]
    assert reason(pymqi.connect, *call, "barley") == CMQC.MQRC_NOT_AUTHORIZED
    manager = pymqi.connect(*call, "sesame")
    manager.put1("WORK", b"from a clerk")
    manager.disconnect()
    monkeypatch.delenv("XMITQ_CONFIG")
    assert london.next("WORK")["context"]["user"] == "clerk"


def test_our_headers_have_the_numbers_that_pymqi_has(tmp_path):
    include = f"-I{PROJECT}/mqi/include"
    macros = run(["cc", "-dM", "-E", include, PROJECT / "mqi/include/cmqec.h"])
    ours = {line.split()[1] for line in macros.splitlines()}
    theirs = {**vars(CMQC), **vars(pymqi.CMQXC), **vars(pymqi.CMQCFC)}
    # These grow with each release, or depend on the platform.
    moving = re.compile(
        "CURRENT_|_LAST_USED|_LENGTH_[0-9]|_NATIVE|MQAT_DEFAULT|MQ_MCA_USER_ID_LENGTH"
    )
    shared = [
        it for it in theirs if it in ours and type(theirs[it]) is int and not moving.search(it)
    ]
    checks = [f'_Static_assert((int){it} == (int){theirs[it]}, "{it}");' for it in shared]
    (tmp_path / "same.c").write_text("\n".join(["#include <cmqec.h>", *checks]))
    run(["cc", "-fsyntax-only", include, tmp_path / "same.c"])
    assert len(shared) > 1000
