"""Qpid Proton for Python."""

import subprocess
import sys
import uuid
from contextlib import closing
from pathlib import Path

import proton
import pytest
from conftest import PATIENCE, XMITQ, run, until
from proton import Condition, Delivery, Link, Message, SSLDomain, symbol
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import (
    AtMostOnce,
    Container,
    Copy,
    DurableSubscription,
    Filter,
    LinkOption,
    Selector,
)
from proton.utils import BlockingConnection, LinkDetached, SyncRequestResponse

BODIES = [
    "é足",
    b"\0\xff",
    None,
    7,
    [1, "two", [3.0]],
    {"order": {"lines": [1, 2], "id": uuid.UUID(int=5)}, "grade": proton.char("A")},
    {1: symbol("one")},
    proton.Array(proton.UNDESCRIBED, proton.Data.INT, 1, 2),
    proton.Described(symbol("money"), proton.decimal64(5)),
]


def connect(agent, **options):
    return closing(BlockingConnection(agent.url, timeout=PATIENCE, **options))


def bare(message):
    """As Proton encodes it, which shows every type."""
    message.annotations = message.instructions = None
    message.ttl, message.first_acquirer = 0, False
    return message.encode()


def test_a_message_crosses_agents_as_it_was(london, paris):
    with connect(london) as near, connect(paris) as far:
        sender, receiver = near.create_sender("FAR"), far.create_receiver("INBOX")
        for body in BODIES:
            sent = Message(
                body,
                id=proton.ulong(7),
                correlation_id=b"\1",
                reply_to="amqp://elsewhere/replies",
                content_encoding="identity",
                reply_to_group_id="g",
                creation_time=1.5,
                durable=True,
                properties={"s": symbol("x"), "u": proton.ushort(2), "t": proton.timestamp(3)},
                annotations={symbol("x-opt-trace"): "abc"},
            )
            sender.send(sent)
            got = receiver.receive()
            receiver.accept()
            assert got.annotations == sent.annotations
            assert bare(got) == bare(sent)


def test_commands_show_nested_values(london, paris):
    with connect(london) as connection:
        sender = connection.create_sender("FAR")
        for body in BODIES[3:8]:
            sender.send(Message(body))
        sender.send(Message(b'{"a": 1}', inferred=True, content_type="application/json"))
    *values, text = (paris.next("INBOX") for _ in range(6))
    order = {"order": {"lines": [1, 2], "id": str(uuid.UUID(int=5))}, "grade": "A"}
    assert [it["values"] for it in values] == [7, BODIES[4], order, [[1, "one"]], [1, 2]]
    assert (text["body_kind"], text["body"]) == ("text", '{"a": 1}')


def test_every_outcome(london):
    for text in ["rejected", "released", "failed", "not here"]:
        london.xmitq("put", "WORK", text)
    with connect(london) as connection:
        receiver = connection.create_receiver("WORK", credit=0)

        def settle(state, **fields):
            message = receiver.receive()
            delivery = receiver.fetcher.unsettled[0]
            for name, value in fields.items():
                setattr(delivery.local, name, value)
            receiver.settle(state)
            return message.body, message.delivery_count

        condition = Condition("app:invalid", "no such shop")
        assert settle(Delivery.REJECTED, condition=condition) == ("rejected", 0)
        assert settle(Delivery.RELEASED) == ("released", 0)
        assert settle(Delivery.ACCEPTED) == ("released", 0)
        assert settle(Delivery.MODIFIED, failed=True) == ("failed", 0)
        assert settle(Delivery.ACCEPTED) == ("failed", 1)
        assert settle(Delivery.MODIFIED, undeliverable=True) == ("not here", 0)
        connection.create_sender("WORK").send(Message("later"))
        assert settle(Delivery.ACCEPTED) == ("later", 0)
        assert london.next("WORK")["body"] == "not here"

        dead = connection.create_receiver("DLQ", options=Copy()).receive()
        assert dead.annotations["x-opt-dead-letter-reason"] == "rejected_by_consumer"
        assert "no such shop [app:invalid]" in dead.annotations["x-opt-dead-letter-detail"]
    london.xmitq("dlq", "replay", "--reason", "rejected_by_consumer")
    assert london.next("WORK")["body"] == "rejected"


def test_settled_links(london):
    with connect(london) as connection:
        receiver = connection.create_receiver("WORK", options=AtMostOnce())
        connection.create_sender("WORK", options=AtMostOnce()).send(Message("once", durable=True))
        assert receiver.receive().body == "once"
        assert london.depth("WORK") == 0
        # There is no outcome to carry the refusal.
        with pytest.raises(LinkDetached, match="message-size-exceeded"):
            connection.create_sender("SMALL", options=AtMostOnce()).send(Message("x" * 2000))
            connection.wait(lambda: False)


def test_the_agent_settles_second_if_asked(london):
    class Second(LinkOption):
        def apply(self, link):
            link.rcv_settle_mode = Link.RCV_SECOND

    london.xmitq("put", "WORK", "a")
    with connect(london) as connection:
        receiver = connection.create_receiver("WORK", options=Second())
        receiver.receive()
        delivery = receiver.fetcher.unsettled[0]
        delivery.update(Delivery.ACCEPTED)
        connection.wait(lambda: delivery.settled)
        assert london.depth("WORK") == 0


def test_request_and_reply_through_a_dynamic_source(london, paris):
    reply = 'xmitq put "$XMITQ_REPLY_TO" pong --correlation-id "$XMITQ_CORRELATION_ID"'
    command = [XMITQ, "get", "INBOX", "--wait", "100s", "--exec", reply.replace("xmitq", XMITQ, 1)]
    with subprocess.Popen(command, cwd=paris.folder), connect(london) as connection:
        assert SyncRequestResponse(connection, "FAR").call(Message("ping")).body == "pong"


def test_durable_subscription(london):
    def subscribe():
        container = Container()
        container.container_id = "fan"
        connection = BlockingConnection(london.url, timeout=PATIENCE, container=container)
        options = [DurableSubscription(), Selector("goal")]
        return connection, connection.create_receiver("topic://news/#", name="n", options=options)

    subscribe()[0].close()
    for text, goal in [("miss", "false"), ("goal", "true")]:
        london.xmitq("publish", "news/a", text, "--property", f"goal:={goal}")
    london.kill()
    london.start()
    connection, receiver = subscribe()
    got = receiver.receive()
    assert (got.body, got.address) == ("goal", "topic://news/a")
    receiver.close()
    connection.close()
    assert "fan|n" not in london.xmitq("subscription", "list")


class Mover(MessagingHandler, TransactionHandler):
    """Moves one message in a transaction that it aborts, and then in one that it commits."""

    def __init__(self, url):
        super().__init__(prefetch=0, auto_accept=False)
        self.url, self.rounds = url, []

    def on_start(self, event):
        self.container, self.connection = event.container, event.container.connect(self.url)
        self.receiver = self.container.create_receiver(self.connection, "WORK")
        self.sender = self.container.create_sender(self.connection, "INBOX")
        self.on_transaction_aborted(event)

    def on_transaction_aborted(self, event):
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event):
        self.rounds.append((event.message.body, event.message.delivery_count))
        self.transaction.send(self.sender, Message(f"round {len(self.rounds)}"))
        self.transaction.accept(event.delivery)
        self.transaction.discharge(failed=len(self.rounds) == 1)

    def on_transaction_committed(self, event):
        self.connection.close()


def test_transactions(london):
    london.xmitq("put", "WORK", "order")
    mover = Mover(london.url)
    Container(mover).run()
    assert mover.rounds == [("order", 0), ("order", 1)]
    assert london.xmitq("get", "INBOX", "--all", "--lines") == "round 2\n"
    assert london.depth("WORK") == 0


def test_refusals(london):
    with connect(london) as connection:
        unknown = Filter({symbol("x"): proton.Described(symbol("other:filter"), "a")})
        for address, options, words in [
            ("NONE", None, "amqp:not-found"),
            ("a b", None, "is not a valid address"),
            ("WORK", Selector("a >"), "amqp:invalid-field"),
            ("WORK", unknown, "amqp:not-implemented"),
        ]:
            with pytest.raises(LinkDetached, match=words):
                connection.create_receiver(address, options=options, name=words)

        relay, nested = connection.create_sender(None), []
        for _ in range(200):
            nested = [nested]
        for message, condition in [
            (Message("nowhere"), "amqp:not-found"),
            (Message(nested, address="WORK"), "amqp:decode-error"),
            (Message(address="WORK", user_id=b"clerk"), "amqp:unauthorized-access"),
        ]:
            assert relay.send(message, error_states=[]).remote.condition.name == condition
        relay.send(Message("fine", address="WORK"))
    assert london.xmitq("get", "WORK", "--all") == "fine"


def test_heartbeats_go_both_ways(london):
    london.edit("[amqp]\n", '[amqp]\nidle_timeout = "3s"\n')
    london.xmitq("reload")
    with connect(london, heartbeat=3) as connection:
        transport = connection.conn.transport
        connection.wait(lambda: min(transport.frames_input, transport.frames_output) >= 9)
        connection.create_sender("WORK").send(Message("still here"))
    assert london.next("WORK")["body"] == "still here"


def test_tls_with_a_certificate_of_the_listeners_own(secure, tmp_path):
    own = ["--host", "localhost", "--out", "london/amqp"]
    run([XMITQ, "cert", "issue", "LONDON", *own], cwd=tmp_path)
    table = 'tls = { cert = "amqp/london.pem", key = "amqp/london.key" }'
    secure.edit("[amqp]\n", f"[amqp]\n{table}\n")
    secure.xmitq("reload")
    domain = SSLDomain(SSLDomain.MODE_CLIENT)
    domain.set_trusted_ca_db(str(tmp_path / "ca.pem"))
    domain.set_peer_authentication(SSLDomain.VERIFY_PEER_NAME)

    def put(**options):
        with connect(secure, ssl_domain=domain, virtual_host="localhost", **options) as connection:
            connection.create_sender("WORK").send(Message())
        return secure.next("WORK")["context"]["user"]

    assert put(user="clerk", password="sesame") == "clerk"
    secure.edit("[amqp]\n", "[amqp]\nrequire_certificate = true\n")
    secure.xmitq("reload")
    with pytest.raises(proton.ConnectionException):
        put(user="clerk", password="sesame")
    until("the log says why", lambda: "`require_certificate`" in secure.log())
    certs = tmp_path / "app/certs"
    domain.set_credentials(str(certs / "app.pem"), str(certs / "app.key"), None)
    assert put(allowed_mechs="EXTERNAL") == "app"


def test_example(london):
    example = Path(__file__).parents[2] / "examples/amqp/hello.py"
    assert run([sys.executable, example, london.url]) == "hello from Python\n"
    assert london.depth("INBOX") == 0


def test_a_client_is_listed_can_be_closed_and_is_named_in_the_history(london):
    with connect(london) as connection:
        connection.create_sender("INBOX").send(Message(id="order-1", body="hello"))
        connection.create_receiver("INBOX").receive()
        (listed,) = london.messages("connections")
        assert (listed["user"], listed["queues"][0]["leased"]) == ("app", 1)
        (put,) = london.messages("trace", "order-1")
        assert (put["user"], put["now"]["state"]) == ("app", "leased")

        london.xmitq("connections", "--close", str(listed["id"]))
        with pytest.raises(proton.ConnectionException, match="an operator has closed"):
            connection.wait(lambda: False)
    assert london.xmitq("get", "INBOX", "--lines", "--wait", "1m") == "hello\n"
