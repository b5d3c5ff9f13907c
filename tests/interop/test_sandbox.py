"""The sandbox, tried by an exit on a real channel against the test's own files and servers."""

import ctypes
import os
import shutil
import socket
import sys
from pathlib import Path

import pytest
from conftest import XMITQ, run, until
from exit_support import SOURCES, assert_fails, await_reason, bodies, channel, write_exit

# Only `isolate = false` allows what no key of the table grants.
NO_SANDBOX = "false"
PR_SET_CHILD_SUBREAPER = 36


def environment(tmp_path, landlock):
    """Returns an environment in which the kernel seems to have this version of Landlock."""
    variables = {**os.environ, "AGENTS_SECRET": "sesame", "TMPDIR": str(tmp_path / "tmp")}
    (tmp_path / "tmp").mkdir()
    if landlock is not None:
        shim = tmp_path / "old_kernel.so"
        run(
            [
                "cc",
                "-shared",
                "-fPIC",
                f"-DVERSION={landlock}",
                "-o",
                shim,
                SOURCES / "old_kernel.c",
            ]
        )
        variables["LD_PRELOAD"] = str(shim)
    return variables


def may_trace():
    """Yama lets only root trace a process that is not its descendant."""
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return os.geteuid() == 0 or not scope.exists() or scope.read_text().strip() == "0"


def forbidden_actions(link, tmp_path):
    """Returns each value of `isolate`, with the actions that need it and their targets."""
    site, outside = link.london.folder, tmp_path / "outside"
    outside.mkdir()
    for name in ("a", "b", "c", "d", "e"):
        (outside / name).write_text("original")
    tcp = link.held.enter_context(socket.create_server(("127.0.0.1", 0)))
    udp = link.held.enter_context(socket.socket(type=socket.SOCK_DGRAM))
    udp.bind(("127.0.0.1", 0))
    datagrams = link.held.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    datagrams.bind(str(outside / "socket"))
    store = max((site / "data").glob("*.*"), key=lambda file: file.stat().st_size)
    agent = link.london.process.pid
    return {
        "{ read = ['certs/london.key'] }": [
            ("read", site / "certs/london.key"),
            ("read in a child", site / "certs/london.key"),
        ],
        "{ read = ['xmitq.toml', 'data'] }": [
            ("read", site / "xmitq.toml"),
            ("read", store),
            ("list", site / "data"),
        ],
        f"{{ read = ['{outside}'] }}": [("read", outside / "a")],
        f"{{ write = ['{outside}'] }}": [
            ("write", outside / "new"),
            ("write", outside / "b"),
            ("delete", outside / "c"),
        ],
        "{ network = true }": [
            ("connect", tcp.getsockname()[1]),
            ("send datagram", udp.getsockname()[1]),
            ("listen", ""),
        ],
        "{ memory = '1GiB' }": [("allocate", 600)],
        "{ env = ['AGENTS_SECRET'] }": [("getenv", "AGENTS_SECRET")],
        NO_SANDBOX: [
            ("connect locally", site / "data/xmitq.sock"),
            ("send from pair", outside / "socket"),
            ("link", site / "certs/london.key"),
            ("chmod", outside / "a"),
            ("touch", outside / "a"),
            ("empty", outside / "d"),
            ("truncate", outside / "e"),
            ("signal", agent),
            ("signal parent", ""),
            ("have kernel signal", agent),
            ("read environment", agent),
            ("limit", agent),
            ("leave group", ""),
            ("share memory", ""),
            *([("trace", agent)] if may_trace() else []),
        ],
    }


def allowed(link, actions):
    """Returns the actions that the exit could carry out."""
    for action, target in actions:
        link.put(action, on=target)
    results = [message["properties"]["allowed"] for message in link.delivered()]
    return [action for action, is_allowed in zip(actions, results, strict=True) if is_allowed]


# Version 1 came with Linux 5.13. It cannot stop signals or truncation, so seccomp must.
@pytest.mark.parametrize("landlock", [None, 1])
def test_each_forbidden_action_fails_until_it_is_granted(link, tmp_path, landlock):
    link.install(SOURCES / "trespass.py")
    line = 'message_exits = [{ name = "trespass" }]'
    link.start(line, env=environment(tmp_path, landlock))
    by_grant = forbidden_actions(link, tmp_path)
    everything = [action for actions in by_grant.values() for action in actions]
    assert allowed(link, [*everything, ("use scratch", "")]) == [("use scratch", "")]
    assert {file.read_text() for file in (tmp_path / "outside").glob("?")} == {"original"}

    def set_isolate(value):
        nonlocal line
        new_line = f'message_exits = [{{ name = "trespass", isolate = {value} }}]'
        link.london.edit(line, new_line)
        link.london.xmitq("reload")
        line = new_line

    # With all that a table can grant, apart from writing, the agent itself is still out of reach.
    set_isolate("{ read = ['/'], network = true }")
    assert allowed(link, by_grant[NO_SANDBOX] + [("write", tmp_path / "outside/new")]) == []
    for grant, actions in by_grant.items():
        set_isolate(grant)
        assert allowed(link, actions) == actions
        assert channel(link.london)["exits"][0]["confined"] == (grant != NO_SANDBOX)


@pytest.mark.parametrize(
    ("language", "at_load", "actions"),
    [
        (
            "mjs",
            "import * as fs from 'node:fs'; import { connect } from 'node:net';"
            "import { once } from 'node:events';",
            {
                "read": "fs.readFileSync('PATH/file');",
                "write": "fs.writeFileSync('PATH/new', '');",
                "network": "return once(connect(PORT, '127.0.0.1'), 'connect').then(() => {});",
            },
        ),
        (
            "java",
            "",
            {
                "read": 'new java.io.FileInputStream("PATH/file").close();',
                "write": 'java.nio.file.Files.writeString(java.nio.file.Path.of("PATH/new"), "");',
                "network": 'new java.net.Socket("127.0.0.1", PORT).close();',
            },
        ),
    ],
)
def test_the_other_languages_are_confined_too(tmp_path, language, at_load, actions):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as server:
        for key, code in actions.items():
            code = code.replace("PATH", str(tmp_path)).replace("PORT", str(server.getsockname()[1]))
            test = ["exit", "test", write_exit(language, tmp_path, at_load, code), "--text=m"]
            assert_fails(test, 1, "if the sandbox refused this")
            grant = "true" if key == "network" else [str(tmp_path)]
            assert "passed" in run([XMITQ, *test, f"--isolate={{ {key} = {grant} }}"])


def test_keys_stay_private_inside_a_folder_that_the_interpreter_needs(link, tmp_path):
    site = link.london.folder
    run([sys.executable, "-m", "venv", "--without-pip", "venv"], cwd=site)
    shutil.move(site / "certs/london.key", site / "venv/lib/london.key")
    link.london.edit("certs/london.key", "venv/lib/london.key")
    link.london.edit('name = "LONDON"\n', 'name = "LONDON"\ndata_dir = "venv/lib/data"\n')
    (site / "venv/lib/public").touch()
    link.install(SOURCES / "trespass.py")
    link.start('message_exits = [{ name = "trespass", host = ["venv/bin/python"] }]')
    actions = [
        ("read", "venv/lib/public"),
        ("read", "venv/lib/london.key"),
        ("list", "venv/lib/data"),
    ]
    assert allowed(link, actions) == actions[:1]

    # A key that another channel gets later becomes private too.
    link.london.xmitq("key", "new", "venv/lib/later.key")
    link.london.xmitq("channel", "stop", "LONDON.TO.PARIS")
    link.london.xmitq("channel", "start", "LONDON.TO.PARIS")
    assert allowed(link, [("read", "venv/lib/later.key")])
    other = 'name = "PARIS.TO.LONDON"\n'
    link.london.edit(
        other, other + 'message_exits = { name = "sign", key_file = "venv/lib/later.key" }\n'
    )
    assert "the sandbox of exit trespass changed" in link.london.xmitq("reload")
    assert not allowed(link, [("read", "venv/lib/later.key")])


@pytest.mark.parametrize(
    ("child", "count", "explanation"),
    [
        ("kept = b'a' * (40 << 20)", 4, "ran out of memory (`memory` in `isolate` allows 100.0"),
        ("kept = b'a' * (150 << 20)", 1, "ran out of memory"),
        ("pass", 40, "started more than the 32 processes or 1000 threads that a sandbox allows"),
    ],
)
def test_the_limits_hold_for_all_its_processes_together(link, tmp_path, child, count, explanation):
    at_load = f"import os, time\ndef child():\n    {child}; time.sleep(1000)"
    in_hook = f"[os.fork() or child() for _ in range({count})]; time.sleep(1000)"
    link.install(write_exit("py", tmp_path, at_load, in_hook))
    link.start('message_exits = [{ name = "mine", isolate = { memory = "100MiB" } }]')
    link.put("m")
    await_reason(link.london, explanation)


@pytest.mark.parametrize(
    ("language", "at_load", "in_hook"),
    [
        (
            "py",
            "import os, subprocess, time; kept = b'a' * (150 << 20)",
            "os.waitpid(os.fork() or time.sleep(1) or os._exit(0), 0); "
            "[subprocess.run('true') for _ in range(1500)]",
        ),
        (
            "mjs",
            "import { execFileSync } from 'node:child_process';"
            "const kept = Buffer.alloc(150 << 20, 1);",
            "for (let n = 0; n < 200; n++) execFileSync('true'); kept.at(0);",
        ),
    ],
)
def test_memory_that_a_child_shares_is_counted_once(tmp_path, language, at_load, in_hook):
    file = write_exit(language, tmp_path, at_load, in_hook)
    assert "passed" in run([XMITQ, "exit", "test", file, "--text=m", "--one-way", "--timeout=2m"])


def test_memory_that_is_mapped_and_never_used_does_not_count(tmp_path):
    in_hook = "[threading.Thread(target=time.sleep, args=[1]).start() for _ in range(100)]"
    file = write_exit("py", tmp_path, "import threading, time; unused = bytes(260 << 20)", in_hook)
    assert "passed" in run([XMITQ, "exit", "test", file, "--text=m", "--one-way"])


def adopt_orphans():
    """The first process of a container does this too."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def test_an_agent_that_adopts_orphans_is_left_with_no_zombies(link, tmp_path):
    link.install(write_exit("py", tmp_path, in_hook="while True: pass"))
    link.start('message_exits = [{ name = "mine", timeout = "100ms" }]', preexec_fn=adopt_orphans)
    link.put("m")
    await_reason(link.london, "hung for more than")
    link.london.xmitq("channel", "stop", "LONDON.TO.PARIS")
    lists = Path(f"/proc/{link.london.process.pid}/task")
    until("it has no children", lambda: not run(["sh", "-c", f"cat {lists}/*/children || true"]))


def test_a_scratch_folder_is_deleted_however_deep_it_is(link, tmp_path):
    # Each step wraps the tree in one more folder, which is quicker than descending into it.
    wrap = "[(os.mkdir('new'), os.rename('old', 'new/a'), os.rename('new', 'old')) for _ in DEPTH]"
    in_hook = f"os.chdir(context.scratch); os.mkdir('old'); os.mkdir('old/shut', 0); {wrap}"
    link.install(write_exit("py", tmp_path, "import os; DEPTH = range(20_000)", in_hook))
    link.start('message_exits = ["mine"]', env=environment(tmp_path, None))
    link.put("m")
    assert bodies(link.delivered()) == ["m"]
    link.london.xmitq("channel", "stop", "LONDON.TO.PARIS")
    until("the folder is deleted", lambda: not list((tmp_path / "tmp").iterdir()))
    assert channel(link.london)["state"] == "stopped"


def is_running(pid):
    status = Path(f"/proc/{pid}/stat")
    try:
        return status.read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_nothing_of_an_exit_outlives_a_killed_agent(link, tmp_path):
    in_hook = (
        "open(context.scratch + '/notes', 'w'); child = subprocess.Popen(['sleep', '1000']); "
        "context.info(f'pids {os.getppid()} {os.getpid()} {child.pid}.'); child.wait()"
    )
    link.install(write_exit("py", tmp_path, "import os, subprocess", in_hook))
    link.start('message_exits = ["mine"]', env=environment(tmp_path, None))
    link.put("m")
    until("the exit runs", lambda: "pids " in link.london.log())
    pids = link.london.log().split("pids ")[1].split(".")[0].split()
    assert all(map(is_running, pids)) and list((tmp_path / "tmp").glob("*/scratch/notes"))
    link.london.kill()
    until("its processes end", lambda: not any(map(is_running, pids)))
    assert list((tmp_path / "tmp").iterdir()) == []


def test_a_system_without_landlock_says_that_it_cannot_confine(link, tmp_path):
    link.install(write_exit("py", tmp_path))
    variables = environment(tmp_path, 0)
    link.start('message_exits = [{ name = "mine" }]', env=variables)
    link.put("m")
    assert bodies(link.delivered()) == ["m"]
    assert channel(link.london)["exits"][0]["confined"] is False
    for command in (["status"], ["exit", "list"]):
        assert "unconfined (the kernel's Landlock" in link.london.xmitq(*command, env=variables)
    link.london.edit('name = "mine"', 'name = "mine", isolate = {}')
    for command in ("check", "reload"):
        assert_fails([command], 2, "cannot confine it", cwd=link.london.folder, env=variables)
