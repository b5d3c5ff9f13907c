"""The console of a hub with many partners."""

from contextlib import ExitStack

import pytest
from conftest import reserve_port
from console_support import PHONE, shoot, sign_in
from playwright.sync_api import expect

SHOP = """
[[queue]]
name = "SHOP{number}"
type = "transmission"

[[channel]]
name = "LONDON.TO.SHOP{number}"
partner = "SHOP{number}"
type = "sender"
connect = "127.0.0.1:{port}"
start = "{start}"
"""


def add_shops(london, count, closed_port):
    """The last three shops are found to be down. The others are idle until they have a message."""
    with (london.folder / "xmitq.toml").open("a") as file:
        for number in range(1, count + 1):
            start = "auto" if number > count - 3 else "on_message"
            file.write(SHOP.format(number=number, port=closed_port, start=start))
    london.xmitq("reload")


@pytest.mark.parametrize("count", [60, 1000])
def test_the_worst_partners_come_first_and_the_totals_count_all(page, london, count):
    with ExitStack() as held:
        add_shops(london, count, reserve_port(held))
        oldest, busiest, last = (f"SHOP{count - back}" for back in (1, 2, 0))
        london.xmitq("put", f"PRICES@{oldest}", "first")
        london.xmitq("put", f"PRICES@{busiest}", "--lines", input="price\n" * 40)
        london.xmitq("put", "PRICES@SHOP55", "--lines", input="price\n" * 7)
        sign_in(page, london)

        partners = page.get_by_role("region", name="Partners")
        names = partners.locator("tbody td:first-child")
        expect(names.first).to_have_text(oldest)
        expect(names.nth(3)).to_have_text(last)
        assert names.all_inner_texts()[:6] == [oldest, busiest, "SHOP55", last, "PARIS", "SHOP1"]
        totals = partners.locator(".totals dd")
        expect(totals).to_contain_text([f"{count + 1:,}", "4", "48", f"for {oldest}"])
        expect(partners).to_contain_text(f"1 to 25 of {count + 1:,}")
        queues = page.get_by_role("region", name="Queues").locator("tbody td:first-child")
        expect(queues.first).to_have_text(oldest)
        shoot(page, f"hub-{count}")

        page.set_viewport_size(PHONE)
        partners.get_by_role("link", name="Next").click()
        expect(names.first).to_have_text("SHOP21")
        partners.get_by_role("link", name="Sort by Waiting").click()
        expect(names.first).to_have_text(busiest)
        page.get_by_role("link", name=f"4 of {count + 1:,} partners have a problem").click()
        page.reload()
        expect(names).to_have_text([busiest, "SHOP55", oldest, last])
        page.get_by_role("searchbox").press_sequentially(last.lower())
        expect(names).to_have_text([last])
        expect(totals.first).to_have_text(f"{count + 1:,}")

        names.get_by_role("link").click()
        expect(page.locator(".problem")).to_contain_text("connection refused")
        expect(page.get_by_role("button", name=f"Retry now LONDON.TO.{last}")).to_be_visible()
        shoot(page, "partner")
