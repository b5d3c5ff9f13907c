"""The Debian package, unpacked away from the checkout."""

import os
import re
import subprocess

import pytest
from conftest import PROJECT, run


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    package = run([PROJECT / "packaging/deb", folder]).strip()
    assert "libc6" in run(["dpkg-deb", "--field", package, "Depends"])
    run(["dpkg-deb", "--extract", package, folder / "root"])
    return folder / "root"


def test_its_program_writes_an_exit_that_builds_and_loads(root, tmp_path):
    run([root / "usr/bin/xmitq", "exit", "new", "mine", "--lang", "c"], cwd=tmp_path)
    run(["make"], cwd=tmp_path / "mine")
    assert "mine" in run(
        [root / "usr/bin/xmitq", "exit", "test", "./mine.so"], cwd=tmp_path / "mine"
    )


def test_an_mqi_program_builds_against_it_and_starts(root, tmp_path):
    mqi, source = root / "usr/lib/xmitq", root / "usr/share/doc/xmitq/mqi/examples/context.c"
    link = [f"-L{mqi}/lib64", f"-Wl,-rpath,{mqi}/lib64", "-lmqm_r"]
    run(["cc", f"-I{mqi}/inc", source, *link], cwd=tmp_path)
    done = subprocess.run(["./a.out", "INBOX"], cwd=tmp_path, capture_output=True, check=False)
    assert b"2058" in done.stderr


def test_its_man_pages_are_found(root):
    page = run(["man", "xmitq-put"], env={**os.environ, "MANPATH": f"{root}/usr/share/man"})
    assert "--dedupe-key" in page


def test_systemd_accepts_its_unit_and_finds_it_hardened(root, tmp_path):
    unit = tmp_path / "xmitq.service"
    text = (root / "lib/systemd/system/xmitq.service").read_text()
    unit.write_text(text.replace("=/usr/bin/", f"={root}/usr/bin/"))
    run(["systemd-analyze", "verify", "--man=no", "--recursive-errors=no", unit])
    # Of 100, where an ordinary service has 96.
    run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit])


def system_calls(names):
    """Expands systemd's groups of system calls."""
    calls = {name for name in names if not name.startswith("@")}
    for group in set(names) - calls:
        lines = run(["systemd-analyze", "syscall-filter", "--no-pager", group]).splitlines()[1:]
        calls |= system_calls([line.strip() for line in lines if "#" not in line and line.strip()])
    return calls


def test_its_unit_allows_what_confined_programs_need(root):
    unit = (root / "lib/systemd/system/xmitq.service").read_text()
    allowed = set()
    for minus, names in re.findall("^SystemCallFilter=(~?)(.*)", unit, re.M):
        calls = system_calls(names.split())
        allowed = allowed - calls if minus else allowed | calls
    landlock = {f"landlock_{call}" for call in ("create_ruleset", "add_rule", "restrict_self")}
    assert landlock | {"seccomp", "close_range", "prlimit64", "prctl", "capget"} <= allowed
    assert "mount" not in allowed and "\nMemoryDenyWriteExecute" not in unit
