"""One table of scenarios, which the same exit must pass in each of the five languages.

The exit is `exits/scenario.*`. As a message exit, it appends its `label` to the property `trail`,
and then does what the property `do` says, unless it has the setting `healed`.
"""

import os
import re

import pytest
from conftest import until
from exit_support import (
    SOURCES,
    assert_fails,
    attempt,
    await_log,
    await_reason,
    bodies,
    build,
    channel,
    take_all,
)

FILES = ["scenario.c", "scenario.rs", "scenario.py", "scenario.mjs", "Scenario.java"]
PLAIN = 'message_exits = ["scenario"]'
TELLER = '[[access]]\nuser = "teller"\nput = ["INBOX"]'


@pytest.fixture(scope="module", params=FILES)
def exit_file(request, tmp_path_factory):
    return build(SOURCES / request.param, "scenario", tmp_path_factory.mktemp("build"))


@pytest.fixture(autouse=True)
def installed(link, exit_file):
    link.install(exit_file)


def entry(settings):
    return f'{{ name = "scenario", {settings} }}'


def chain(*labels):
    return f"message_exits = [{', '.join(entry(f'label = {label!r}') for label in labels)}]"


def test_it_is_told_its_settings_secrets_and_connection(link):
    (link.paris.folder / "token").write_text("sésame\n")
    link.append(link.paris, TELLER)
    settings = 'words = ["a", 2], secret = { file = "token" }'
    link.start(
        PLAIN.replace('"scenario"', entry("healed = true")),
        (f'user = "teller"\nmessage_exits = [{entry(settings)}]'),
    )
    link.put("m", do="tell")
    told = link.delivered()[0]["properties"]["told"]
    assert told == "a+2 sésame teller PARIS LONDON.TO.PARIS receiver 127.0.0.1"

    link.london.xmitq("channel", "stop", "LONDON.TO.PARIS")
    await_log(link.london, "exit scenario: ended: ")
    binding = re.search(r"connected PARIS 1 (\w{8})", link.london.log())[1]
    assert f"connected LONDON 1 {binding}" in link.paris.log()


def test_it_changes_the_body_headers_and_properties_and_leaves_the_rest(link):
    link.start(PLAIN)
    typed = ["small:short=7", "tiny:float=0.25", "huge:=18446744073709551615", "none:=null"]
    options = ["--type=order", "--priority=6", *(f"--property={each}" for each in typed)]
    link.put("Grüße", *options, do="rewrite", doomed="yes", __proto__='"odd"\t')
    [message] = link.delivered()
    assert (message["body"], message["correlation_id"]) == ("<Grüße>", message["id"])
    assert (message["sequence"], message.get("type")) == (7, None)
    assert message["context"]["user"] == "clerk"
    properties, types = message["properties"], message["property_types"]
    assert "doomed" not in properties and properties["__proto__"] == '"odd"\t'
    assert [properties[name] for name in ("count", "half", "yes", "small")] == [8, 0.5, True, 7]
    names = ("count", "half", "raw", "small", "tiny", "huge", "none")
    expected = ["long", "double", "bytes", "short", "float", "ulong", "null"]
    assert [types[name] for name in names] == expected


def test_a_new_destination_needs_permission(link):
    link.start(paris=f'{PLAIN}\nallow_queues = ["INBOX"]')
    link.put("refused", do="redirect")
    assert link.delivered("DLQ")[0]["dead_letter"]["reason"] == "not_authorized"
    link.paris.edit('["INBOX"]', '["INBOX", "OTHER"]')
    link.paris.xmitq("reload")
    link.put("allowed", do="redirect")
    assert bodies(link.delivered("OTHER")) == ["allowed"]


def test_a_rejected_or_oversized_message_is_a_dead_letter_as_it_was(link):
    link.start(PLAIN)
    for body, do in [("1", "pass"), ("2", "reject"), ("3", "bloat"), ("4", "pass")]:
        link.put(body, do=do)
    assert bodies(link.delivered()) == ["1", "4"]
    rejected, oversized = take_all(link.london, "DLQ")
    assert rejected["properties"] == {"do": "reject"}
    assert "it was told to reject" in rejected["dead_letter"]["detail"]
    assert (oversized["body"], oversized["dead_letter"]["reason"]) == ("3", "too_big")
    [counters] = channel(link.london)["exits"]
    assert (counters["rejections"], counters["failures"]) == (2, 0) and counters["calls"] >= 6


def test_a_pause_holds_back_the_message_and_those_after_it(link):
    link.start(PLAIN)
    link.put("1", do="pause")
    link.put("2")
    await_log(link.london, "it was told to pause")
    assert [(m["body"], m["properties"]["trail"]) for m in link.delivered()] == [
        ("1", "X"),
        ("2", "X"),
    ]


def test_flags_shape_the_chain_within_one_batch(link):
    link.configure(chain("A", "B"), chain("C"))
    link.start_agent(link.london)
    for do in ["pass", "skip", "pass", "last", "pass"]:
        link.put("m", do=do)
    link.start_agent(link.paris)
    trails = [message["properties"].get("trail") for message in link.delivered()]
    assert trails == ["ABC", "AC", "ABC", "ABC", None]


def test_what_it_logs_and_prints_is_in_the_agents_log(link):
    link.start(PLAIN)
    link.put("m", do="log")
    await_log(link.london, "WARN  LONDON.TO.PARIS: exit scenario: a warning")
    await_log(link.london, "exit scenario printed: a printed line")
    assert bodies(link.delivered()) == ["m"]


@pytest.mark.parametrize(
    ("do", "explanation"),
    [
        ("close", "closed the channel: it was told to close"),
        ("promote", "the field is read-only"),
        ("quit", "called exit(3) in its message hook"),
        ("loop", "hung for more than its `timeout` of 2 s in its message hook"),
    ],
)
def test_a_fault_names_its_message_and_loses_nothing(link, do, explanation):
    link.configure(f"message_exits = [{entry('timeout = ' + repr('2s'))}]")
    link.start_agent(link.london)
    link.put("1")
    link.put("2", do=do)
    link.put("3")
    culprit = link.london.messages("browse", "PARIS")[1]["id"]
    link.start_agent(link.paris)
    await_reason(link.london, "message exit `scenario` on LONDON", explanation, culprit)
    link.paris.xmitq("put", "INBOX@LONDON", "the other channel runs")
    assert link.london.next("INBOX")["body"] == "the other channel runs"

    link.london.edit("timeout = '2s'", "healed = true")
    link.london.xmitq("reload")
    assert bodies(link.delivered()) == ["1", "2", "3"]


def test_a_security_exit_refuses_or_names_the_user(link):
    link.append(link.paris, TELLER)
    link.start(*(f"security_exit = {entry(f'secret = {word!r}')}" for word in ("guess", "sesame")))
    link.put("m")
    await_reason(link.london, "on PARIS refused the connection: the secret is wrong")
    assert link.paris.depth("INBOX") == 0
    link.london.edit("guess", "sesame")
    link.london.xmitq("reload")
    assert bodies(link.delivered()) == ["m"]
    assert channel(link.paris)["user"] == "teller"


def test_a_segment_exit_uses_the_room_that_it_reserved(link, tmp_path):
    link.start('send_exits = ["scenario"]', 'receive_exits = ["scenario"]')
    body = os.urandom(150_000).hex()
    link.london.xmitq("put", "INBOX@PARIS", input=body)
    assert bodies(link.delivered()) == [body]

    link.london.edit('send_exits = ["scenario"]', "")
    link.london.xmitq("reload")
    link.put("m")
    await_log(link.paris, "closed the channel: the mark is missing")


def test_a_retry_exit_decides_until_it_gives_up(link):
    link.paris.edit('name = "INBOX"\n', 'name = "INBOX"\nmax_depth = 1\n')
    link.start(paris='retry_exit = "scenario"\nput_retry_interval = "1h"')
    link.put("a")
    link.put("b")
    assert bodies(link.delivered("DLQ")) == ["b"]
    calls = re.findall(r"exit scenario: (retry .*)", link.paris.log())
    assert calls == [f"retry {attempt} queue_full b" for attempt in (1, 2, 3)]


def test_check_and_reload_let_it_refuse_its_settings(link):
    link.start(chain("A"))
    until("the channel runs", lambda: channel(link.london)["state"] == "running")
    for mistake, explanation in [
        ("label = 'bad'", "the label is bad"),
        ("lable = 'A'", "`label`?"),
    ]:
        link.london.edit("label = 'A'", mistake)
        for command in ("check", "reload"):
            assert_fails([command], 2, explanation, cwd=link.london.folder)
        link.london.edit(mistake, "label = 'A'")
    link.put("m")
    assert link.delivered()[0]["properties"]["trail"] == "A"


def test_exit_test_tries_every_kind(exit_file):
    status, output = attempt("exit", "test", exit_file, "--set", "secret=sesame")
    assert status == 0, output
    for line in ["the user on PARIS is teller", "arrived unchanged in both", 'trail = "XX"']:
        assert line in output
    assert "queue_full: wait 1 ms, wait 1 ms, give up" in output
