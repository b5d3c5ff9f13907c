"""The console, in headless Chromium. SCREENSHOTS names a folder for pictures of each step."""

import os
import re
import shutil
from pathlib import Path

import pytest
from conftest import PATIENCE, until
from playwright.sync_api import expect, sync_playwright

MARKUP = (
    '<img src=x onerror="window.ran = 1"><script>window.ran = 1</script>'
    '<b id="made">bold</b> &amp; </pre></summary><svg onload="window.ran = 1">'
)

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    # It resolves no name but these, so it can reach nothing beyond this host.
    rules = "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=[rules, "--no-proxy-server"]
        )


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda it: "Content Security Policy" in it.text and faults.append(it.text)
        )
        yield page
        assert faults == []


def sign_in(page, agent, user="operator", password="sesame", place=""):
    page.goto(f"{agent.web}/#/{place}")
    expect(page.get_by_label("User")).to_be_focused()
    page.keyboard.type(user)
    page.keyboard.press("Tab")
    page.keyboard.type(f"{password}\n")


def verdict(page):
    return page.get_by_role("banner").get_by_role("status")


def shoot(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{name}.png", full_page=True)


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("it => it === document.activeElement"):
            return
    pytest.fail("the keyboard does not reach it")


def test_a_channel_turns_unhealthy_with_its_reason_and_recovers(page, london, paris):
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    sign_in(page, london)
    route = page.locator(".route", has_text="LONDON.TO.PARIS")
    expect(verdict(page)).to_have_text("Healthy")
    expect(route).to_contain_text("running")
    expect(route).to_contain_text("FAR → INBOX@PARIS")
    shoot(page, "healthy")

    paris.kill()
    london.xmitq("put", "FAR", "--lines", input="1\n2\n3\n")
    trouble = page.get_by_role("region", name="Needs attention")
    expect(trouble).to_contain_text("LONDON.TO.PARIS is retrying")
    expect(trouble).to_contain_text("connection refused; check that the agent")
    expect(route).to_contain_text("3 waiting")
    expect(route.locator(".badge")).to_have_text("retrying")
    expect(verdict(page)).to_have_text("2 problems")
    shoot(page, "unhealthy")
    route.get_by_role("link").first.click()
    expect(page.get_by_role("figure").first).to_contain_text("peak 3")

    paris.start()
    expect(verdict(page)).to_have_text("Healthy")
    assert all(url.startswith(london.web) for url in fetched)


def test_an_agent_that_does_not_respond_is_not_shown_as_healthy(page, london):
    sign_in(page, london)
    expect(verdict(page)).to_have_text("Healthy")
    london.kill()
    expect(page.get_by_role("alert")).to_contain_text("The data shown is from")
    expect(verdict(page)).to_have_text("No contact")
    shoot(page, "no-contact")
    london.start()
    expect(verdict(page)).to_have_text("Healthy")


def test_a_dead_letter_is_replayed_once_its_cause_is_fixed(page, london, paris):
    london.xmitq("put", "ORDERS@PARIS", "--lines", input="order 1\norder 2\n")
    sign_in(page, paris)
    page.get_by_role("link", name=re.compile(r"Dead letters ?2")).click()
    first, second = (page.locator(".message", has_text=f"order {n}") for n in (1, 2))
    expect(first).to_contain_text("unknown_queue")
    first.get_by_role("button", name="Replay").click()
    refused = "1 dead letter could not be replayed (unknown_queue)"
    expect(page.locator("#outcome")).to_contain_text(refused)
    shoot(page, "dead-letters")

    paris.edit('name = "STATE"', 'name = "ORDERS"')
    paris.xmitq("reload")
    first.get_by_role("button", name="Replay").click()
    expect(page.locator("#outcome")).to_contain_text("Replayed 1 dead letter.")
    expect(first).to_have_count(0)
    assert [message["body"] for message in paris.messages("browse", "ORDERS")] == ["order 1"]

    for answer, left in (("Cancel", 1), ("Discard", 0)):
        second.get_by_role("button", name="Discard").click()
        page.get_by_role("dialog").get_by_role("button", name=answer).click()
        expect(second).to_have_count(left)
        assert len(paris.messages("dlq", "list")) == left


def test_a_double_click_replays_one_message(page, london, paris):
    london.xmitq("put", "ORDERS@PARIS", "--lines", input="order 1\norder 2\n")
    until("both are dead", lambda: len(paris.messages("dlq", "list")) == 2)
    paris.edit('name = "STATE"', 'name = "ORDERS"')
    paris.xmitq("reload")
    sign_in(page, paris, place="dead-letters")
    first = page.locator(".message").first.get_by_role("button", name="Replay")
    first.click()
    expect(page.locator(".message")).to_have_count(1)
    # The second click of a double click finds the next message's button under the pointer.
    first.dispatch_event("click", {"detail": 2})
    assert first.get_attribute("aria-disabled") == "false"
    assert len(paris.messages("dlq", "list")) == 1


def test_replay_all_uses_the_selector_that_is_typed(page, london, paris):
    for shop in "1", "2":
        london.xmitq("put", "ORDERS@PARIS", shop, "--property", f"shop:={shop}")
    until("both are dead", lambda: len(paris.messages("dlq", "list")) == 2)
    paris.edit('name = "STATE"', 'name = "ORDERS"')
    paris.xmitq("reload")
    sign_in(page, paris, place="dead-letters")
    page.get_by_label("Selector").fill("shop = 2")
    page.get_by_role("button", name="Replay all").click()
    expect(page.get_by_role("dialog")).to_contain_text("where shop = 2")
    page.get_by_role("dialog").get_by_role("button", name="Replay all").click()
    expect(page.locator("#outcome")).to_contain_text("Replayed 1 dead letter.")
    assert paris.xmitq("get", "ORDERS", "--all") == "2"


@pytest.mark.parametrize(
    ("partners", "label"), [('"*"', "Stop"), ('["LONDON", "ROME", "*"]', "Stop for all partners")]
)
def test_stop_applies_to_every_partner_of_the_channel_that_it_names(
    page, london, paris, partners, label
):
    paris.edit('"receiver"\npartner = "LONDON"', f'"receiver"\npartner = {partners}')
    paris.xmitq("reload")
    sign_in(page, paris, place="channel/LONDON.TO.PARIS/LONDON")
    subject = "LONDON.TO.PARIS" if label == "Stop" else "of LONDON.TO.PARIS"
    page.get_by_role("button", name=f"{label} {subject}", exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=label).click()
    expect(page.locator("#outcome")).to_contain_text("topped")
    paris.edit(f"partner = {partners}", 'partner = ["OSLO", "*"]')
    paris.xmitq("reload")
    rows = paris.messages("status")[0]["channels"]
    assert [row["state"] for row in rows if row["partner"] == "OSLO"] == ["stopped"]


def test_copies_that_share_an_id_are_counted_before_they_go(page, london, paris):
    london.xmitq("put", "X@PARIS,Y@PARIS", input="to both")
    until("both are dead", lambda: len(paris.messages("dlq", "list")) == 2)
    sign_in(page, paris, place="dead-letters")
    expect(page.locator(".message")).to_have_count(2)
    page.get_by_role("button", name="Discard").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("2 dead letters have this id")
    page.get_by_role("dialog").get_by_role("button", name="Discard").click()
    expect(page.locator(".message")).to_have_count(0)


def test_markup_in_a_message_shows_as_text(page, london):
    labels = ["--correlation-id", MARKUP, "--property", f"<i>={MARKUP}"]
    labels += ["--property", "big:=9007199254740993"]
    london.xmitq("put", "WORK", *labels, input=f"{MARKUP}\u202e")
    sign_in(page, london, place="queue/WORK")
    page.locator("summary").click()
    expect(page.locator("pre")).to_have_text(MARKUP + r"\u{202e}")
    expect(page.get_by_text(MARKUP, exact=True)).to_have_count(2)
    expect(page.get_by_text("9007199254740993")).to_be_visible()
    assert page.locator(".message :is(img, script, b, i, svg)").count() == 0
    assert page.evaluate("() => window.ran") is None
    shoot(page, "markup")


def test_messages_are_browsed_by_page_and_by_selector(page, london):
    london.xmitq("put", "WORK", "--lines", input="".join(f"note {n}\n" for n in range(30)))
    london.xmitq("put", "WORK", "--property", "shop:=12", input="chosen")
    sign_in(page, london, place="queue/WORK")
    expect(page.locator(".message")).to_have_count(25)
    page.get_by_role("button", name="Next").click()
    expect(page.locator("summary").first).to_have_text("note 25")
    page.get_by_label("Selector").fill("shop = 12")
    page.keyboard.press("Enter")
    expect(page.locator("summary")).to_have_text(["chosen"])


def test_the_keyboard_stops_and_starts_a_channel(page, london):
    london.edit('type = "sender"\n', 'type = "sender"\nmessage_exits = ["audit"]\n')
    london.xmitq("reload")
    sign_in(page, london)
    tab_to(page, page.locator(".route").get_by_role("link", name="LONDON.TO.PARIS"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="Exits")).to_contain_text("audit")
    tab_to(page, page.get_by_role("button", name="Stop LONDON.TO.PARIS"))
    page.keyboard.press("Enter")
    shoot(page, "question")
    tab_to(page, page.get_by_role("dialog").get_by_role("button", name="Stop"))
    page.keyboard.press("Enter")
    expect(page.locator(".reason")).to_contain_text("stopped by an operator")
    assert london.messages("status")[0]["channels"][0]["state"] == "stopped"
    shoot(page, "channel")
    expect(page.get_by_role("button", name="Start LONDON.TO.PARIS")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.locator(".heading .badge")).to_have_text("running")


def test_a_narrow_screen_needs_no_sideways_scrolling(page, london):
    london.xmitq("put", "WORK", input="x" * 500)
    page.set_viewport_size({"width": 340, "height": 700})
    sign_in(page, london)
    places = {"": ".route", "channel/LONDON.TO.PARIS/PARIS": ".facts", "queue/WORK": ".message"}
    for place, part in places.items():
        page.goto(f"{london.web}/#/{place}")
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 340
        shoot(page, f"narrow-{part[1:]}")


def test_one_who_may_only_look_gets_no_buttons_and_no_messages(page, london):
    london.xmitq("put", "WORK", input="secret")
    sign_in(page, london, "clerk", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("the password is wrong")
    shoot(page, "sign-in")
    page.goto("about:blank")
    sign_in(page, london, "clerk", place="channel/LONDON.TO.PARIS/PARIS")
    expect(page.get_by_role("main")).to_contain_text("User clerk cannot make changes here")
    assert page.get_by_role("main").get_by_role("button").count() == 0
    page.goto(f"{london.web}/#/queue/WORK")
    expect(page.get_by_role("alert")).to_contain_text("user clerk does not have permission")
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    assert "WORK" not in page.locator("body").inner_text()


def test_another_site_cannot_act_through_the_browser(page, london, paris):
    london.edit("tls = false\n\n", 'tls = false\nanonymous = "operator"\n\n')
    london.xmitq("reload")
    stop = f"{london.web}/v1/channels/LONDON.TO.PARIS/stop"
    # A page with no policy of its own represents the other site.
    page.route(
        f"{paris.web}/",
        lambda it: it.fulfill(
            content_type="text/html",
            body=f'<form method="post" action="{stop}"><button>Win</button></form>',
        ),
    )
    page.goto(paris.web)
    page.get_by_role("button").click()
    expect(page.locator("body")).to_contain_text("cross_site")
    page.goto(f"http://other.example:{london.web_port}/")
    expect(page.get_by_role("alert")).to_contain_text("add the name to hosts")
    assert london.messages("status")[0]["channels"][0]["state"] != "stopped"
    page.goto(london.web)
    expect(page.get_by_role("banner")).to_contain_text("operator")


def test_the_cluster_and_its_members_are_shown(page, london, paris):
    ports = [re.search(r'listen = "(.*)"', it.config()).group(1) for it in (london, paris)]
    for agent, address in zip((london, paris), ports, strict=True):
        table = f'name = "SHOPS"\naddress = "{address}"\nrepositories = "LONDON={ports[0]}"'
        agent.edit("[http]", f'[cluster]\n{table}\nreroute_after = "1s"\n\n[http]')
        agent.edit('name = "WORK"\n', 'name = "WORK"\ncluster = true\nweight = 3\n')
        agent.xmitq("reload")
    sign_in(page, london)
    expect(page.get_by_role("heading", name="Cluster SHOPS")).to_be_visible()
    member = page.get_by_role("row").filter(has_text=ports[1])
    expect(member).to_contain_text("WORK (3)")
    paris.xmitq("cluster", "suspend")
    expect(member).to_contain_text("suspended")
    paris.xmitq("cluster", "resume")
    expect(member).to_contain_text("active")
    paris.kill()
    london.xmitq("put", "WORK@PARIS", "by the channel that the file defines")
    london.xmitq("put", "WORK", "--lines", input="one\ntwo\n")
    expect(member).to_contain_text("unreachable")
    shoot(page, "cluster")
