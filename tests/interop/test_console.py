"""The console's overview, channels and sessions, in real browsers."""

import re

import pytest
from conftest import XMITQ, run
from console_support import button, shoot, sign_in, verdict
from playwright.sync_api import expect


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
    expect(page.get_by_role("alert")).to_contain_text("the session has ended")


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


def test_one_who_may_only_look_gets_no_buttons_and_no_messages(page, london):
    london.xmitq("put", "WORK", input="secret")
    sign_in(page, london, "clerk", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("the password is wrong")
    shoot(page, "sign-in")
    page.goto("about:blank")
    sign_in(page, london, "clerk", place="channel/LONDON.TO.PARIS/PARIS")
    expect(page.get_by_role("main")).to_contain_text("User clerk cannot make changes here")
    assert page.get_by_role("main").get_by_role("button").count() == 0
    page.goto(f"{london.web}/#/trace?id=any")
    expect(page.get_by_role("alert")).to_contain_text("does not have permission to trace")
    page.goto(f"{london.web}/#/queue/WORK")
    expect(page.get_by_role("alert")).to_contain_text("does not have permission to browse")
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


def test_a_session_survives_a_reload_and_ends_in_every_tab_at_sign_out(page, london):
    sign_in(page, london, place="queue/WORK")
    expect(page.get_by_role("heading", name="WORK")).to_be_visible()
    page.reload()
    expect(page.get_by_role("heading", name="WORK")).to_be_visible()
    stored = page.evaluate("() => Object.values(localStorage).concat(document.cookie).join('')")
    assert re.fullmatch("[0-9a-f]{32}", stored)

    other_tab = page.context.new_page()
    other_tab.goto(london.web)
    with other_tab.expect_response("**/v1/session?"):
        button(other_tab, "Sign out").click()
    for tab in other_tab, page:
        expect(tab.get_by_label("Password")).to_be_visible()
    replay = ["curl", "-s", "-H", f"Authorization: Bearer {stored}", f"{london.web}/v1/user"]
    assert "the session has ended" in run(replay)


def test_a_session_ends_at_a_new_password_and_at_its_time(page, london, password_hash):
    sign_in(page, london)
    expect(verdict(page)).to_have_text("Healthy")
    london.edit(password_hash, run([XMITQ, "client", "password"], input="changed\n"))
    london.xmitq("reload")
    expect(page.get_by_role("alert")).to_contain_text("a change of password")
    assert "LONDON.TO.PARIS" not in page.locator("body").inner_text()

    sign_in(page, london, password="changed")
    expect(verdict(page)).to_have_text("Healthy")
    london.edit("[http]\n", '[http]\nsession_timeout = "1s"\n')
    london.xmitq("reload")
    expect(page.get_by_role("alert")).to_contain_text("the session has expired")
