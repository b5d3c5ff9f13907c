"""rhea. Each function of `scenarios` in rhea.mjs is one test, against a new pair of agents."""

import re
from pathlib import Path

import pytest
from conftest import TOOLS, run

SCENARIOS = re.findall(r"^  async (\w+)\(", Path(__file__).with_name("rhea.mjs").read_text(), re.M)


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_scenario(london, paris, scenario):
    run(["node", TOOLS / "js/rhea.mjs", scenario, str(london.port), str(paris.port)])


def test_tls(secure, tmp_path):
    run(["node", TOOLS / "js/rhea.mjs", "certificate", str(secure.port)], cwd=tmp_path)
    assert secure.next("WORK")["context"]["user"] == "app"


def test_example(london):
    assert run(["node", TOOLS / "js/hello.mjs", london.url]) == "hello from JavaScript\n"
    assert london.depth("INBOX") == 0
