"""Headless browsers for the console. SCREENSHOTS names a folder for pictures of each step."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import PATIENCE, until
from playwright.sync_api import expect, sync_playwright

DESKTOP = {"width": 1200, "height": 800}
PHONE = {"width": 360, "height": 740}

# Neither browser can reach anything beyond this host. Both know the name other.example.
CHROMIUM_ARGS = [
    "--host-resolver-rules=MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
]
FIREFOX_PREFERENCES = {
    "network.dns.localDomains": "other.example",
    "network.dns.forceResolve": "127.0.0.1",
    "network.proxy.type": 0,
}

# To take a picture in Firefox, Playwright adds an empty style, which the page's policy refuses.
SCREENSHOT_STYLE = "sha256-YjaKGiklmzC6wjXA513HAMmzus8VE61XCOT+SmwNZWA="

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="session")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request, downloads):
    with sync_playwright() as playwright:
        if request.param == "chromium":
            launched = playwright.chromium.launch(
                executable_path=shutil.which("chromium"), args=CHROMIUM_ARGS
            )
        else:
            # This channel drives an ordinary Firefox, and not Playwright's own build.
            launched = playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=shutil.which("firefox-esr"),
                firefox_user_prefs=FIREFOX_PREFERENCES,
                downloads_path=downloads,
            )
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    with browser.new_context(viewport=DESKTOP) as context:
        page, faults = context.new_page(), []
        context.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on(
            "console", lambda it: "Content Security Policy" in it.text and faults.append(it.text)
        )
        yield page
        assert [fault for fault in faults if SCREENSHOT_STYLE not in str(fault)] == []


def sign_in(page, agent, user="operator", password="sesame", place=""):
    page.goto(f"{agent.web}/#/{place}")
    expect(page.get_by_label("User")).to_be_focused()
    page.keyboard.type(user)
    page.keyboard.press("Tab")
    page.keyboard.type(password)
    page.keyboard.press("Enter")


def verdict(page):
    return page.get_by_role("banner").get_by_role("status")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def answer(page, label, question=""):
    """Waits for the dialog to ask the question, and presses one of its buttons."""
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text(question)
    button(dialog, label).click()


def expect_outcome(page, health, *parts):
    for part in parts:
        expect(page.locator(f"#outcome > .{health}")).to_contain_text(part)


def await_dead_letters(agent, count):
    until("all are dead letters", lambda: agent.depth("DLQ") == count)


def shoot(page, name):
    """Checks that the page fits a phone, and takes its pictures."""
    folder = os.environ.get("SCREENSHOTS")
    browser = page.context.browser.browser_type.name
    for device, viewport in ("phone", PHONE), ("desktop", DESKTOP):
        page.set_viewport_size(viewport)
        assert page.evaluate("() => document.documentElement.scrollWidth") <= viewport["width"]
        if folder:
            page.screenshot(path=Path(folder) / f"{name}-{device}-{browser}.png", full_page=True)
