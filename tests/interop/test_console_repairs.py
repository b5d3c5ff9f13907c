"""Repairing dead letters and clearing held channels in the console."""

import re
import signal

from conftest import PROJECT, run, until
from console_support import (
    answer,
    await_dead_letters,
    button,
    expect_outcome,
    shoot,
    sign_in,
    verdict,
)
from playwright.sync_api import expect


def put_lines(agent, queue, count, *options):
    lines = "".join(f'{{"order":{n},"for":"{queue}"}}\n' for n in range(count))
    agent.xmitq("put", queue, "--lines", *options, input=lines)


def add_queue(agent, name, keys=""):
    agent.edit('name = "STATE"\n', f'name = "STATE"\n\n[[queue]]\nname = "{name}"\n{keys}\n')
    agent.xmitq("reload")


def trouble(page):
    return page.get_by_role("region", name="Needs attention")


def test_dead_letters_are_grouped_and_each_group_is_repaired_in_its_own_way(page, london, paris):
    put_lines(london, "ORDERS@PARIS", 150)
    put_lines(london, "RETURNS@PARIS", 30)
    add_queue(
        london, "ROME", 'type = "remote"\nremote_manager = "ROME"\ntransmission_queue = "PARIS"'
    )
    put_lines(london, "STOCK@ROME", 120)
    await_dead_letters(paris, 300)
    sign_in(page, paris, place="dead-letters")
    filters = page.get_by_role("group", name="Filter by reason").get_by_role("link")
    expect(filters).to_have_text(["All 300", "unknown_queue 180", "unknown_manager 120"])
    rows = page.get_by_role("region", name="Groups").locator("tbody tr")
    expect(rows.locator("td:nth-child(2)")).to_have_text(["150", "120", "30"])
    expect(page.locator(".message")).to_have_count(25)
    shoot(page, "dead-letters")

    filters.last.click()
    expect(rows).to_have_count(1)
    expect(page.locator(".message").first).to_contain_text("STOCK@ROME")
    rows.get_by_role("button", name="Replay elsewhere").click()
    expect(page.get_by_role("dialog")).to_contain_text("Replay 120 dead letters elsewhere?")
    page.get_by_role("dialog").get_by_label("Destination").fill("WORK")
    shoot(page, "replay-elsewhere")
    answer(page, "Replay")
    expect_outcome(page, "well", "Replayed 120 dead letters.")
    assert paris.depth("WORK") == 120

    filters.first.click()
    discard = rows.filter(has_text="RETURNS@PARIS").get_by_role("button", name="Discard")
    discard.click()
    answer(page, "Cancel", "Discard 30 dead letters?")
    discard.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    # One more arrives while the question is open, and was not counted.
    put_lines(london, "RETURNS@PARIS", 1)
    await_dead_letters(paris, 181)
    answer(page, "Discard", "Discard 30 dead letters?")
    expect_outcome(page, "well", "Discarded 30 dead letters.")
    expect(rows.locator("td:nth-child(2)")).to_have_text(["150", "1"])


def test_a_partial_replay_is_not_an_error_and_a_failed_one_is(page, london, paris):
    put_lines(london, "ORDERS@PARIS", 5)
    await_dead_letters(paris, 5)
    sign_in(page, paris, place="dead-letters")
    button(page, "Replay all dead letters").click()
    answer(page, "Replay", "5 cannot be replayed now (unknown_queue)")
    expect_outcome(page, "down", "Replayed 0 of 5 dead letters.")

    add_queue(paris, "ORDERS", "max_depth = 3")
    button(page, "Replay all dead letters").click()
    answer(page, "Replay", "2 cannot be replayed now (queue_full)")
    expect_outcome(page, "slow", "Replayed 3 of 5 dead letters.", "2 stayed (queue_full)")
    expect(page.locator(".message")).to_have_count(2)
    shoot(page, "partial-replay")


def test_only_the_ticked_copy_of_a_message_goes(page, london, paris):
    london.xmitq("put", "X@PARIS,Y@PARIS", input="to both")
    await_dead_letters(paris, 2)
    sign_in(page, paris, place="dead-letters")
    page.locator(".message", has_text="for Y@PARIS").get_by_role("checkbox").check()
    discard = button(page, "Discard the selected messages")
    # The second click of a double click may find another button under the pointer.
    discard.dispatch_event("click", {"detail": 2})
    assert discard.get_attribute("aria-disabled") == "false"
    discard.click()
    answer(page, "Discard", "Discard 1 dead letter?")
    expect(page.locator(".message")).to_have_text([re.compile("for X@PARIS")])


def test_all_means_all_that_the_search_finds(page, london, paris):
    for shop in "1", "2":
        london.xmitq("put", "ORDERS@PARIS", shop, "--property", f"shop:={shop}")
    await_dead_letters(paris, 2)
    add_queue(paris, "ORDERS")
    sign_in(page, paris, place="dead-letters")
    replay = page.get_by_role("button", name=re.compile("^Replay all dead"))
    expect(replay).to_be_visible()
    page.get_by_label("Id or selector").fill("shop = 2")
    expect(replay).to_have_count(0)
    page.keyboard.press("Enter")
    button(page, "Replay all dead letters that match shop = 2").click()
    answer(page, "Replay", "Replay 1 dead letter?")
    expect_outcome(page, "well", "Replayed 1 dead letter.")
    assert paris.xmitq("get", "ORDERS", "--all") == "2"


def test_retry_now_says_whether_the_channel_works(page, london, paris):
    london.edit('reconnect_max = "100ms"', 'reconnect_min = "1h"\nreconnect_max = "1h"')
    paris.kill()
    london.xmitq("reload")
    sign_in(page, london)
    button(page, "Retry now LONDON.TO.PARIS").click()
    expect_outcome(page, "down", "LONDON.TO.PARIS is still not moving", "connection refused")
    shoot(page, "retry-failed")
    paris.start()
    button(page, "Retry now LONDON.TO.PARIS").click()
    expect_outcome(page, "well", "LONDON.TO.PARIS is running.")


def test_a_message_that_crashes_an_exit_is_skipped(page, london, paris):
    source, include = PROJECT / "tests/agents/libraries/faulty.c", PROJECT / "exits/include"
    library = paris.folder / "exits/faulty.so"
    run(["cc", "-shared", "-fPIC", "-DSEGFAULT", "-I", include, source, "-o", library])
    paris.edit('type = "receiver"\n', 'type = "receiver"\nmessage_exits = ["faulty"]\n')
    paris.xmitq("reload")
    london.xmitq("put", "INBOX@PARIS", "--lines", input="poison\nafter\n")
    sign_in(page, paris)
    skip = button(trouble(page), "Skip the message on LONDON.TO.PARIS")
    expect(skip).to_be_visible()
    shoot(page, "crashing-exit")
    skip.click()
    answer(page, "Skip the message", "becomes a dead letter")
    assert paris.next("INBOX")["body"] == "after"
    assert [message["body"] for message in paris.messages("dlq", "list")] == ["poison"]
    expect(skip).to_have_count(0)


def test_a_channel_that_waits_for_a_queue_is_cleared_beside_its_reason(page, london, paris):
    paris.xmitq("queue", "inhibit", "SMALL")
    put_lines(london, "SMALL@PARIS", 7)
    sign_in(page, paris, place="channel/LONDON.TO.PARIS/LONDON")
    problem = page.locator(".problem")
    button(problem, "Allow puts on SMALL").click()
    expect_outcome(page, "well", "allows puts again")

    expect(problem).to_contain_text("queue_full")
    shoot(page, "full-queue")
    button(problem, "Move all messages of SMALL").click()
    page.get_by_role("dialog").get_by_label("Destination").fill("WORK")
    answer(page, "Move", "Move 2 messages?")
    expect_outcome(page, "well", "Moved 2 messages.")

    until("it is full again", lambda: paris.depth("SMALL") == 2)
    button(problem, "Clear all messages of SMALL").click()
    answer(page, "Clear", "Clear 2 messages?")
    expect_outcome(page, "well", "Deleted 2 messages.")

    until("only the last one waits", lambda: london.depth("PARIS") == 1)
    button(problem, "Skip the message on LONDON.TO.PARIS").click()
    answer(page, "Skip the message")
    expect(page.locator(".heading .badge")).to_have_text("running")
    assert [paris.depth(queue) for queue in ("WORK", "SMALL", "DLQ")] == [2, 2, 1]


def test_messages_in_doubt_are_resolved(page, london, paris):
    sign_in(page, london)
    expect(verdict(page)).to_have_text("Healthy")
    paris.process.send_signal(signal.SIGSTOP)
    put_lines(london, "INBOX@PARIS", 2)
    until("both are sent", lambda: london.messages("status")[0]["channels"][0]["in_doubt"] == 2)
    paris.kill()
    london.xmitq("channel", "stop", "LONDON.TO.PARIS")
    expect(button(trouble(page), "Resend in doubt on LONDON.TO.PARIS")).to_be_visible()
    shoot(page, "in-doubt")
    button(trouble(page), "Discard in doubt on LONDON.TO.PARIS").click()
    answer(page, "Discard in doubt", "2 messages may or may not have reached the partner")
    expect_outcome(page, "well", "discarded 2 messages in doubt")
    assert london.depth("PARIS") == 0
