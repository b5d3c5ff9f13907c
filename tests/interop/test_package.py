"""The Debian package, unpacked away from the checkout."""

import os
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
