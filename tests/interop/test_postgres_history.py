"""The history of messages on the PostgreSQL store."""

import json
from contextlib import ExitStack

import pytest
from conftest import until
from postgres import Server


@pytest.fixture
def server():
    with ExitStack() as held:
        yield Server(held)


def move_to_postgres(agent, server):
    agent.kill()
    (agent.folder / "url").write_text(server.url)
    with (agent.folder / "xmitq.toml").open("a") as file:
        file.write('\n[store]\npostgres = { file = "url" }\n')
    agent.xmitq("store", "move", "--to", "postgres")
    agent.start()


def put(agent, address):
    return json.loads(agent.xmitq("put", address, "hello", "--json"))["id"]


def steps(agent, id):
    return [f"{event['manager']} {event['event']}" for event in agent.messages("trace", id)]


def test_the_history_goes_with_a_move_and_survives_a_kill(server, london, paris):
    id = put(london, "INBOX@PARIS")
    paris.xmitq("get", "INBOX", "--wait", "1m")
    move_to_postgres(paris, server)
    later = put(paris, "INBOX")
    paris.kill()
    paris.start()
    whole = ["LONDON put", "LONDON sent", "PARIS arrived", "PARIS got"]
    until("LONDON has connected again, and answers", lambda: steps(paris, id) == whole)
    assert steps(paris, later) == ["PARIS put"]


def test_a_damaged_history_does_not_keep_the_messages_from_being_read(server, london):
    move_to_postgres(london, server)
    put(london, "INBOX")
    london.kill()
    history = r"substr(key, 1, 4) = '\x00000013'"
    server.sql(f'UPDATE "xmitq_LONDON".record SET crc = crc # 1 WHERE {history}')
    london.start()
    assert london.xmitq("get", "INBOX", "--lines") == "hello\n"
    assert steps(london, put(london, "INBOX")) == ["LONDON put"]
    assert "a damaged record of the history" in london.log()
