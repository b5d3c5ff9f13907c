"""Finding, reading and tracing messages in the console."""

import re

from conftest import until
from console_support import answer, await_dead_letters, button, shoot, sign_in
from playwright.sync_api import expect

MARKUP = (
    '<img src=x onerror="window.ran = 1"><script>window.ran = 1</script>'
    '<b id="made">bold</b> &amp; </pre></summary><svg onload="window.ran = 1">'
)


def put(agent, queue, *options, **input):
    return agent.messages("put", queue, *options, **input)[0]["id"]


def put_bytes(agent, body, *options):
    (agent.folder / "body").write_bytes(body)
    return put(agent, "WORK", "--file", "body", *options)


def search(page, text):
    page.get_by_label("Id or selector").fill(text)
    page.keyboard.press("Enter")


def open_message(page, agent, id):
    page.goto(f"{agent.web}/#/queue/WORK?search={id}")
    page.locator(".preview").click()


def choose_view(page, name):
    page.get_by_role("group", name="Form of the body").get_by_role("link", name=name).click()


def expect_download(page, downloads, body):
    save = button(page, "Download the body")
    if page.context.browser.browser_type.name == "firefox":
        # Playwright misses the download of a file that a script has made, so watch the folder.
        save.click()
        until("it is saved", lambda: body in [it.read_bytes() for it in downloads.glob("*.bin")])
        return
    with page.expect_download() as started:
        save.click()
    assert started.value.suggested_filename.endswith(".bin")
    assert started.value.path().read_bytes() == body


def test_markup_in_a_message_stays_text(page, london, downloads):
    labels = ["--correlation-id", MARKUP, "--property", f"<i>={MARKUP}"]
    body = f"{MARKUP}\u202e"
    put(london, "WORK", *labels, input=body)
    sign_in(page, london, place="queue/WORK")
    page.locator(".preview").click()
    expect(page.locator("pre")).to_have_text(MARKUP + r"\u{202e}")
    expect_download(page, downloads, body.encode())
    assert page.locator("main :is(img, script, b, i, svg)").count() == 0
    shoot(page, "markup")
    page.get_by_role("link", name=MARKUP).click()
    expect(page.locator(".timeline")).to_contain_text("Waiting on queue WORK")
    assert page.evaluate("() => window.ran") is None


def test_json_and_xml_are_formatted_and_properties_show_their_types(page, london):
    json = '{"order":9007199254740993,"note":"a, \\"b\\": [c]","lines":[{"price":1.10},{}]}'
    properties = ["shop=12", "till:int=3", "big:=9007199254740993"]
    first = put(london, "WORK", json, *(f"--property={it}" for it in properties))
    second = put(
        london, "WORK", '<?xml version="1.0"?><order id="7"><item>tea</item><gift/></order>'
    )
    sign_in(page, london)
    expect(button(page, "Sign out")).to_be_visible()
    open_message(page, london, first)
    expect(page.locator("pre")).to_be_visible()
    assert page.locator("pre").text_content().splitlines() == [
        "{",
        '  "order": 9007199254740993,',
        '  "note": "a, \\"b\\": [c]",',
        '  "lines": [',
        "    {",
        '      "price": 1.10',
        "    },",
        "    {}",
        "  ]",
        "}",
    ]
    cells = page.get_by_role("region", name="Properties").get_by_role("cell")
    expect(cells).to_have_text(
        ["shop", "string", '"12"', "till", "int", "3", "big", "long", "9007199254740993"]
    )
    shoot(page, "message")
    choose_view(page, "Text")
    expect(page.locator("pre")).to_have_text(json)

    open_message(page, london, second)
    expect(page.locator("pre")).to_contain_text("tea")
    assert page.locator("pre").text_content().splitlines() == [
        '<?xml version="1.0"?>',
        '<order id="7">',
        "  <item>tea</item>",
        "  <gift/>",
        "</order>",
    ]


def test_a_whole_body_is_shown_in_any_character_set_and_downloaded(page, london, downloads):
    large = b"x" * 600_000 + b"THE END"
    binary = bytes(range(256)) * 100
    ids = [
        put_bytes(london, large),
        put_bytes(london, binary),
        put_bytes(london, "Grüße".encode("cp037"), "--charset", "IBM037"),
    ]
    sign_in(page, london, place="queue/WORK")
    expect(page.locator(".preview").last).to_have_text("Grüße")

    open_message(page, london, ids[0])
    page.get_by_role("link", name="Last").click()
    expect(page.locator("pre")).to_contain_text("THE END")
    expect_download(page, downloads, large)

    open_message(page, london, ids[1])
    expect(page.locator("pre")).to_contain_text("00000040 40 41 42 43")
    shoot(page, "hex")
    page.get_by_role("link", name="Next").click()
    expect(page.locator("pre")).to_contain_text(re.compile("^00004000"))
    expect_download(page, downloads, binary)

    open_message(page, london, ids[2])
    expect(page.locator("pre")).to_have_text("Grüße")
    choose_view(page, "Hex")
    expect(page.locator("pre")).to_contain_text("c7 99 dc 59 85")


def test_a_search_takes_ids_hints_at_types_and_reaches_the_end_of_a_deep_queue(page, london):
    london.xmitq("put", "WORK", "--lines", input="filler\n" * 110_000)
    id = put(london, "WORK", "chosen", "--property", "shop=12", "--correlation-id", "order 7")
    sign_in(page, london, place="queue/WORK")
    for text in id, "order 7":
        search(page, text)
        expect(
            page.get_by_role("button", name=f"Clear all messages that match {text}")
        ).to_be_visible()
        expect(page.locator(".preview")).to_have_text(["chosen"])

    search(page, "shop = 12")
    expect(page.locator(".empty")).to_contain_text("compares types")
    shoot(page, "type-hint")
    page.get_by_role("link", name="shop = '12'").click()
    expect(page.locator(".preview")).to_have_text(["chosen"])
    expect(page.get_by_label("Id or selector")).to_have_value("shop = '12'")

    search(page, "shop = = 12")
    expect(page.get_by_role("alert")).to_contain_text("selector")
    search(page, "0f8fad5b-d9cb-469f-a165-70867728950e")
    page.get_by_role("link", name="Trace it").click()
    expect(page.locator(".empty")).to_contain_text("The history of LONDON goes back to")


def test_the_url_holds_the_search_the_page_and_the_message(page, london):
    lines = "".join(f"note {n}\n" for n in range(30))
    london.xmitq("put", "WORK", "other")
    london.xmitq("put", "WORK", "--lines", "--property", "shop:=12", input=lines)
    sign_in(page, london, place="queue/WORK")
    search(page, "shop = 12")
    expect(page.locator(".preview").first).to_have_text("note 0")
    shoot(page, "queue")
    page.get_by_role("link", name="Next").click()
    expect(page.locator(".preview").first).to_have_text("note 25")
    page.reload()
    expect(page.locator(".preview").first).to_have_text("note 25")
    expect(page.get_by_label("Id or selector")).to_have_value("shop = 12")

    # The list keeps itself up to date.
    london.xmitq("put", "WORK", "late", "--property", "shop:=12")
    page.locator(".preview", has_text="late").click()
    expect(page.locator("pre")).to_have_text("late")
    shared = page.url.split("#/")[1]
    button(page, "Sign out").click()
    expect(page.get_by_label("Password")).to_be_visible()
    page.goto("about:blank")
    sign_in(page, london, place=shared)
    expect(page.locator("pre")).to_have_text("late")

    london.xmitq("get", "WORK", "--all")
    expect(page.locator(".empty")).to_contain_text("no longer on the queue")
    page.get_by_role("main").get_by_role("link", name="Trace").click()
    expect(page.locator(".journey .heading .badge")).to_have_text("delivered")


def test_a_trace_shows_each_step_and_says_when_an_agent_is_down(page, london, paris):
    id = put(london, "ORDERS@PARIS,WORK", "order 4711")
    await_dead_letters(paris, 1)
    sign_in(page, paris, place=f"trace?id={id}")
    page.get_by_role("link", name="Show it").click()
    page.locator(".preview").click()
    button(page, "Replay this message").click()
    answer(page, "Cancel", "1 cannot be replayed now")
    paris.edit('name = "STATE"', 'name = "ORDERS"')
    paris.xmitq("reload")
    paris.xmitq("dlq", "replay", "--all")
    paris.next("ORDERS")

    sign_in(page, london, place="trace")
    page.get_by_label("Id to trace").fill(f" {id} ")
    page.keyboard.press("Enter")
    steps = ["Put", "Sent", "Arrived", "Became a dead letter", "Moved", "Got"]
    far = page.locator(".journey").first
    expect(far.locator(".event strong")).to_have_text(steps)
    expect(far.locator(".elapsed").last).to_have_text(re.compile(r"^\+\d"))
    expect(page.locator(".journey .heading .badge")).to_have_text(["delivered", "waiting"])
    shoot(page, "trace")

    paris.kill()
    button(page, "Trace").click()
    expect(far.locator(".place")).to_contain_text("LONDON cannot ask PARIS")
    shoot(page, "trace-unreachable")
