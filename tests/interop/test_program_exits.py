"""What is particular to exits that are programs: their projects, hosts, mistakes and examples."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
from textwrap import dedent
from zipfile import ZipFile

import pytest
from conftest import PROJECT, TOOLS, XMITQ, reserve_port, run, until
from exit_support import (
    EXAMPLES,
    SOURCES,
    assert_fails,
    attempt,
    await_log,
    await_reason,
    bodies,
    build,
    channel,
    take_all,
    write_exit,
)

INTERPRETERS = {"py": "python3", "mjs": "node", "java": "java"}
LANGUAGES = list(INTERPRETERS)
ALLOCATE_FOREVER = {
    "py": "kept = [bytearray(1 << 20) for _ in range(10_000)]",
    "mjs": "for (const kept = []; ; ) kept.push({ text: `${kept.length}`.repeat(9) });",
    "java": "for (var kept = new ArrayList<byte[]>(); ; ) { kept.add(new byte[1 << 20]); }",
}


def assert_check_fails(link, *parts, keys='message_exits = ["mine"]', **options):
    link.configure(keys)
    return assert_fails(["check"], 2, *parts, cwd=link.london.folder, **options)


@pytest.mark.parametrize(
    ("language", "source", "file"),
    [
        ("python", "vet.py", "vet.py"),
        ("javascript", "vet.mjs", "vet.mjs"),
        ("java", "src/Checker.java", "vet.jar"),
    ],
)
def test_a_starter_is_tested_dropped_in_changed_and_reloaded(
    link, tmp_path, language, source, file
):
    installed = shutil.copy(XMITQ, tmp_path)
    project = tmp_path / "vet"
    run([installed, "exit", "new", project, "--lang", language])
    readme = (project / "README.md").read_text()
    commands = re.search(r"```sh\n(.*?)```", readme, re.S)[1]
    path = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}

    def test_and_install():
        assert "passed" in run(["sh", "-ec", commands], cwd=project, env=path)
        shutil.copy(project / file, link.london.folder / "exits")

    test_and_install()
    test = ["exit", "test", project / file]
    assert_fails([*test, "--set=limit=3", "--text=four"], 1, "the body is larger than 3 bytes")
    assert_fails([*test, "--set=limit=lots"], 1, "`limit` must be a number of bytes")
    link.start()
    link.configure(re.search(r"```toml\n(.*?)```", readme, re.S)[1])
    assert "channel LONDON.TO.PARIS: its definition changed" in link.london.xmitq("reload")
    link.put("first")
    assert link.delivered()[0]["properties"] == {"checked_by": "LONDON"}

    # Until a reload, even a new connection runs the code that was read before.
    (project / source).write_text((project / source).read_text().replace("checked_by", "seen_by"))
    test_and_install()
    link.paris.kill()
    link.paris.start()
    link.put("second")
    assert link.delivered()[0]["properties"] == {"checked_by": "LONDON"}
    assert "the file of exit vet changed" in link.london.xmitq("reload")
    link.put("third")
    assert link.delivered()[0]["properties"] == {"seen_by": "LONDON"}

    (link.london.folder / "exits" / file).write_text("((( half copied")
    assert_fails(["reload"], 2, "exit vet ", cwd=link.london.folder)
    link.put("fourth")
    assert link.delivered()[0]["properties"] == {"seen_by": "LONDON"}


def guide_blocks(marks):
    guide = (PROJECT / "docs/guides/write-an-exit.md").read_text()
    return [dedent(block) for block in re.findall(f"```{marks}\n(.*?) *```", guide, re.S)]


@pytest.mark.parametrize("language", ["python", "javascript", "java"])
def test_the_guide_works_as_it_is_written(link, tmp_path, language):
    folder = link.london.folder
    shutil.copy(XMITQ, tmp_path)
    path = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    [create], [send] = (guide_blocks(f"sh language={mark}") for mark in (language, "any"))
    plain, with_grants = (
        block[block.index("message_exits") :] for block in guide_blocks("toml program")
    )
    link.start()
    assert "passed" in run(["sh", "-ec", create], cwd=folder, env=path)
    link.configure(plain)
    assert '"properties":{"checked_by":"LONDON"}' in run(["sh", "-ec", send], cwd=folder, env=path)

    (folder / "rates.csv").touch()
    (folder / "cache").mkdir()
    link.london.edit(plain, with_grants)
    assert f"uses the network; reads {folder}/rates.csv" in link.london.xmitq("check")
    (folder / "orders.py").write_text(guide_blocks("python")[0])
    assert "BIG" in link.london.xmitq("exit", "test", "orders.py", '--text={"total": 5000}')


@pytest.mark.parametrize(
    ("language", "code", "place", "error"),
    [
        ("py", "int(context.setting('token'))", "exits/mine.py line 4", "ValueError: invalid"),
        ("mjs", "BigInt(context.setting('token'));", "exits/mine.mjs line 4", "SyntaxError: Can"),
        ("java", 'Long.parseLong(context.setting("token"));', "Mine.java line 4", "NumberFormat"),
    ],
)
def test_an_exception_has_its_place_and_traceback_but_no_secret(
    link, tmp_path, language, code, place, error
):
    link.install(write_exit(language, tmp_path, in_hook=code))
    (link.london.folder / "token").write_text("open-sesame")
    link.start('message_exits = [{ name = "mine", token = { file = "token" } }]')
    link.put("m")
    status = await_reason(link.london, f"in its message hook, at {place}: ", error, "(secret)")
    await_log(link.paris, place)
    assert re.search(r"ERROR .* exit mine: +(File|at) .*(mine|Mine)\.", link.london.log())
    assert "open-sesame" not in status + link.london.log() + link.paris.log()
    assert link.london.depth("PARIS") == 1


@pytest.mark.parametrize("language", LANGUAGES)
def test_check_names_a_missing_interpreter(link, tmp_path, language):
    link.install(write_exit(language, tmp_path))
    explanation = f"`{INTERPRETERS[language]}`, which was not found on the agent's PATH"
    assert_check_fails(link, explanation, "install ", env={"PATH": str(tmp_path)})
    link.london.edit('"mine"', '{ name = "mine", host = ["venv/bin/python"] }')
    assert_fails(["check"], 2, "london/venv/bin/python, which was not", cwd=link.london.folder)


@pytest.mark.parametrize(
    ("language", "at_load", "explanation"),
    [
        ("py", "def (", "has a syntax error, at exits/mine.py line 2: "),
        ("mjs", "let (", "has a syntax error, at exits/mine.mjs line "),
        ("py", "import nowhere", "missing import, at exits/mine.py line 2: ModuleNotFoundError"),
        ("mjs", "import 'nowhere';", "missing import, at exits/mine.mjs line 2: "),
        ("py", "1 / 0", "while it was being loaded, at exits/mine.py line 2: ZeroDivisionError"),
        ("mjs", "null.x;", "while it was being loaded, at exits/mine.mjs line 2: TypeError"),
        ("java", 'static int x = "".charAt(1);', "loaded, at Mine.java line 2: java.lang.String"),
        ("py", "while True: pass", "hung for more than 5 s while it was being loaded"),
        ("py", ALLOCATE_FOREVER["py"], "ran out of memory (`memory` in `isolate` allows 256"),
        ("mjs", ALLOCATE_FOREVER["mjs"], "ran out of memory (`memory` in `isolate` allows 256"),
        ("py", "async def on_init(context): pass", "on_init cannot be async"),
        ("py", "def on_end(reason): pass", "must have the form `def on_end(context, reason)`"),
        ("py", "SETTINGS = ['host']", "has a setting named `host`, but the agent reads that key"),
        ("py", "open('xmitq.toml')", "`read`, `write` or `network` in `isolate` may grant it"),
    ],
)
def test_check_explains_a_program_that_does_not_load(
    link, tmp_path, language, at_load, explanation
):
    link.install(write_exit(language, tmp_path, at_load=at_load))
    timeout = ', timeout = "1s"' if "while True" in at_load else ""
    assert_check_fails(link, explanation, keys=f'message_exits = [{{ name = "mine"{timeout} }}]')


def test_check_warns_of_code_that_is_never_called(link, tmp_path):
    link.install(write_exit("py", tmp_path, "def on_int(context): pass"))
    (link.london.folder / "exits/compress.py").touch()
    link.configure('message_exits = ["mine", "compress"]')
    status, output = attempt("check", cwd=link.london.folder)
    assert status == 0 and "on_int is not a hook, and is never called; is it on_init?" in output
    assert "uses the built-in exit compress, and not exits/compress.py" in output


def test_a_reason_has_no_secret_either(link, tmp_path):
    code = "raise Reject('bad ' + context.setting('token'))"
    link.install(write_exit("py", tmp_path, "from xmitq_exit import Reject", code))
    (link.london.folder / "token").write_text("open-sesame")
    link.start('message_exits = [{ name = "mine", token = { file = "token" } }]')
    link.put("m")
    assert link.london.next("DLQ")["dead_letter"]["detail"].endswith(": bad (secret)")


def test_options_in_host_replace_the_usual_ones(tmp_path):
    code = 'message.setProperty("heap", Runtime.getRuntime().maxMemory() >> 20);'
    host = ["--host=java", "--host=-Xmx64m", "--host=-XX:+UseG1GC"]
    output = run([XMITQ, "exit", "test", write_exit("java", tmp_path, in_hook=code), *host])
    assert "properties.heap = 64;" in output


def test_a_jar_keeps_the_services_of_all_its_libraries(tmp_path):
    project = tmp_path / "mine"
    run([XMITQ, "exit", "new", project, "--lang=java"])
    (project / "lib").mkdir()
    (tmp_path / "META-INF/services").mkdir(parents=True)
    for name in ("one", "two"):
        (tmp_path / "META-INF/services/java.sql.Driver").write_text(f"{name}.Driver")
        run(["jar", "cf", project / f"lib/{name}.jar", "META-INF"], cwd=tmp_path)
    run(["make"], cwd=project)
    with ZipFile(project / "mine.jar") as jar:
        assert jar.read("META-INF/services/java.sql.Driver").split() == [
            b"one.Driver",
            b"two.Driver",
        ]
    run(["make", "--always-make", "CLASS=Renamed"], cwd=project)
    assert_fails(["exit", "test", project / "mine.jar"], 2, "the jar has no class Renamed")


def test_check_explains_a_jar_that_lacks_a_class_or_is_no_exit(link, tmp_path):
    jar = write_exit("java", tmp_path, at_load="static class Gone {} Object gone = new Gone();")
    (jar.parent / "build/classes/Mine$Gone.class").unlink()
    run(["jar", "cfm", jar, "build/manifest", "-C", "build/classes", "."], cwd=jar.parent)
    link.install(jar)
    assert_check_fails(link, "has a missing import, at Mine.java line 2", "Mine$Gone")
    run(["jar", "cf", link.london.folder / "exits/mine.jar", "Makefile"], cwd=jar.parent)
    assert_fails(["check"], 2, "printed: no main manifest attribute", cwd=link.london.folder)


@pytest.mark.parametrize("language", LANGUAGES)
def test_running_out_of_memory_closes_only_the_channel(link, tmp_path, language):
    link.install(write_exit(language, tmp_path, in_hook=ALLOCATE_FOREVER[language]))
    link.start('message_exits = [{ name = "mine", isolate = { memory = "100MiB" } }]')
    link.put("m")
    await_reason(link.london, "ran out of memory (`memory` in `isolate` allows 100.0 MiB) in its")
    link.install(write_exit(language, tmp_path))
    link.london.xmitq("reload")
    assert bodies(link.delivered()) == ["m"]


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("py", "message.text = message.text.upper()"),
        ("mjs", "message.text = message.text.toUpperCase();"),
        ("java", "message.setText(message.text().toUpperCase());"),
    ],
)
def test_the_default_memory_holds_the_largest_message(tmp_path, language, code):
    (tmp_path / "large").write_text("a" * (100 << 20))
    file = write_exit(language, tmp_path, in_hook=code)
    output = run([XMITQ, "exit", "test", file, "--one-way", "--file", tmp_path / "large"])
    assert 'the body became "AAAA' in output


@pytest.mark.parametrize(
    ("language", "code", "explanation"),
    [
        ("py", "return False", "on_message returned bool, but it must return None"),
        ("py", "message.bdoy = b''", "AttributeError"),
        ("py", "message.headers['replyto'] = 'A'", "`replyto`: there is no such header"),
        ("py", "message.destination = 'a b@@'", "`destination`: the value is not valid"),
        ("py", "message.properties['a'] = 1 << 64", "`a`: the value is not valid, or is out of"),
        ("py", "message.properties['a'] = []", "`a` cannot hold a list"),
        ("py", "context.setting('tokn')", "`tokn` is not in the exit's SETTINGS"),
        ("py", "context.reserve(1)", "`reserve` is not allowed in this answer"),
        ("mjs", "return false;", "onMessage must return nothing"),
        ("mjs", "message.bdoy = '';", "not extensible"),
        ("mjs", "return new Promise(() => setTimeout(() => null.x));", "mine.mjs line 4: TypeErr"),
        ("mjs", "Promise.reject(new Error('not awaited'));", "line 4: Error: not awaited"),
        ("mjs", "(async () => { throw new Error('no'); })();", "in its message hook, at "),
        ("py", "import xmitq_exit; xmitq_exit.Accept(None)", "the user must be a str"),
        ("java", "new SecurityExit.Accept(null);", "the user must not be null"),
        ("mjs", "return import('xmitq-exit').then((sdk) => new sdk.Accept(null));", "be a string"),
        ("mjs", "throw 'a string';", "in its message hook"),
    ],
)
def test_a_mistake_never_lets_a_message_pass(tmp_path, language, code, explanation):
    assert_fails(["exit", "test", write_exit(language, tmp_path, in_hook=code)], 1, explanation)


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("py", "message.text += 'é'"),
        ("mjs", "message.text += 'é';"),
        ("java", 'message.setText(message.text() + "é");'),
    ],
)
def test_text_never_disagrees_with_the_character_set(tmp_path, language, code):
    file = write_exit(language, tmp_path, in_hook=code)
    test = ["exit", "test", file, "--one-way", "--file", tmp_path / "body"]
    (tmp_path / "body").write_text("caf")
    assert 'became "café"; charset = "UTF-8"' in run([XMITQ, *test, "--charset=latin1"])
    (tmp_path / "body").write_text("caf", encoding="utf-16-le")
    assert_fails([*test, "--charset=UTF-16LE"], 1, "the body is not in UTF-8")


def test_an_interpreter_that_an_upgrade_moves_is_found_again(link, tmp_path):
    for version in ("1", "2"):
        (tmp_path / version / "bin").mkdir(parents=True)
    shutil.copy(shutil.which("node"), tmp_path / "1/bin")
    (tmp_path / "current").symlink_to("1")
    link.install(write_exit("mjs", tmp_path))
    link.start('message_exits = ["mine"]', env={"PATH": f"{tmp_path}/current/bin"})
    link.put("before")
    assert bodies(link.delivered()) == ["before"]
    (tmp_path / "1/bin/node").rename(tmp_path / "2/bin/node")
    (tmp_path / "current").unlink()
    (tmp_path / "current").symlink_to("2")
    link.paris.kill()
    link.paris.start()
    link.put("after")
    assert bodies(link.delivered()) == ["after"]


@pytest.mark.parametrize("language", ["py", "mjs"])
def test_a_file_may_have_crlf_and_a_byte_order_mark(tmp_path, language):
    file = write_exit(language, tmp_path)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert "passed" in run([XMITQ, "exit", "test", file])


def test_a_library_of_the_same_name_is_still_the_one_used(link, tmp_path):
    link.install(build(EXAMPLES / "pass.c", "mine", tmp_path))
    link.install(write_exit("py", tmp_path, in_hook="raise ValueError"))
    link.start('message_exits = ["mine"]')
    link.put("m")
    assert bodies(link.delivered()) == ["m"]
    assert channel(link.london)["exits"][0]["path"] == "exits/mine.so"
    assert_fails(["exit", "test", "exits/mine.py"], 1, "ValueError", cwd=link.london.folder)


@pytest.mark.parametrize("venv", ["venv", "."])
def test_a_python_exit_uses_a_virtual_environment(link, tmp_path, venv):
    folder = link.london.folder
    run([sys.executable, "-m", "venv", "--without-pip", venv], cwd=folder)
    [packages] = (folder / venv).glob("lib/python*/site-packages")
    (packages / "scoring.py").write_text("SCORE = 7")
    code = "message.properties.update(score=SCORE, reads=os.access('certs', 0) and reads_key())"
    at_load = "import os; from scoring import SCORE\ndef reads_key():\n"
    at_load += "    return os.system('cat certs/london.key >/dev/null 2>&1') == 0"
    link.install(write_exit("py", tmp_path, at_load, code))
    assert_check_fails(link, "No module named 'scoring'", "virtual environment")
    link.london.edit('"mine"', f'{{ name = "mine", host = ["{venv}/bin/python"] }}')
    assert "passed" in link.london.xmitq("exit", "test", "mine")
    assert link.london.messages("exit", "list")[-1]["kinds"] == ["message"]
    link.start()
    link.put("m")
    assert link.delivered()[0]["properties"] == {"score": 7, "reads": False}


@pytest.mark.parametrize("file", ["scenario.py", "scenario.mjs", "Scenario.java"])
def test_the_hosts_of_the_sdks_conform(tmp_path, file):
    source = SOURCES / file
    test = [XMITQ, "exit", "test", build(source, "scenario", tmp_path), "--set=secret=a"]
    test.append("--check-host")
    assert run(test).count("the host ends its process after `end`") == 4


def bare_host(fault, folder):
    """Returns the command of the host, having written the exit `plain` for it."""
    (folder / "plain.txt").write_text(fault)
    return ["python3", str(SOURCES / "bare_host.py")]


def test_a_host_for_another_language_runs_its_exit(link):
    host = bare_host("", link.london.folder / "exits")
    link.start(f'message_exits = [{{ name = "plain", host = {host} }}]')
    link.put("m")
    assert bodies(link.delivered()) == ["m!"]
    test = ["exit", "test", "plain", "--one-way", *(f"--host={word}" for word in host)]
    assert link.london.xmitq(*test).count("  the host ") == 3


@pytest.mark.parametrize(
    ("fault", "status", "explanation"),
    [
        ("newer", 2, "uses version 2 of the exit protocol, but this xmitq supports version 1"),
        ("no counter", 1, "a counter that moved by 0 for 1 call)"),
        ("knows all", 1, "fails the check that it answers an unknown call with an error"),
        ("short read", 1, "fails the check that it answers and counts each call"),
        ("wrong result", 1, "answered `accept`, which is not a valid result"),
        ("misspelt", 1, "garbled reply (a wrong or missing member"),
        ("no data", 1, "data frames that do not match"),
        ("endless counting", 1, "hung for more than"),
        ("stays", 1, "fails the check that it ends its process after `end`"),
    ],
)
def test_exit_test_finds_a_host_that_does_not_conform(tmp_path, fault, status, explanation):
    host = [f"--host={word}" for word in bare_host(fault, tmp_path)]
    test = ["exit", "test", tmp_path / "plain.txt", "--one-way", "--timeout=1s", *host]
    assert_fails(test, status, explanation)


@pytest.mark.parametrize(
    ("fault", "explanation"),
    [("stray text", "(a frame of the unknown kind 104)"), ("bad json", "(invalid JSON near")],
)
def test_a_garbled_answer_closes_the_channel_and_loses_nothing(link, fault, explanation):
    host = bare_host(fault, link.london.folder / "exits")
    link.start(f'message_exits = [{{ name = "plain", host = {host} }}]')
    link.put("m")
    await_reason(link.london, f"sent the agent a garbled reply {explanation}")
    bare_host("", link.london.folder / "exits")
    link.london.xmitq("reload")
    assert bodies(link.delivered()) == ["m!"]


@pytest.mark.parametrize(
    "how", [[], ["--no-isolate"], ["--isolate", "{ read = [PREFIX], env = ['PYTHONHOME'] }"]]
)
def test_a_c_exit_can_embed_python(tmp_path, how):
    value = sysconfig.get_config_var
    flags = [f"-I{value('INCLUDEPY')}", f"-L{value('LIBDIR')}", f"-Wl,-rpath,{value('LIBDIR')}"]
    source = [f"-I{PROJECT}/exits/include", SOURCES / "embeds_python.c"]
    library = f"-lpython{value('LDVERSION')}"
    run(["cc", "-shared", "-fPIC", "-o", tmp_path / "embeds.so", *source, *flags, library])
    how = [word.replace("PREFIX", repr(sys.base_prefix)) for word in how]
    variables = {**os.environ, "PYTHONHOME": sys.base_prefix}
    assert "passed" in run([XMITQ, "exit", "test", tmp_path / "embeds.so", *how], env=variables)


def test_the_example_masks_card_numbers(link):
    link.install(EXAMPLES / "mask_cards.py")
    link.start('message_exits = ["mask_cards"]')
    cases = {
        '{"card": "4111 1111 1111 1111", "total": 1.10}': (
            '{"card": "**** **** **** 1111", "total": 1.10}'
        ),
        "[4111111111111111, 4111111111111112]": '["************1111", 4111111111111112]',
        '"paid 2027-01 \\u0034111111111111111 ok"': '"paid 2027-01 ************1111 ok"',
        '["Grüße", 0.4111111111111111]': '["Grüße", 0.4111111111111111]',
    }
    cases['["4111.1111.1111.1111", 4111111111111111.0]'] = (
        '["****.****.****.1111", "************1111.0"]'
    )
    for unchanged in ("1798761600009", json.dumps("1 " * 500_000), json.dumps("\n" * 1_500_000)):
        cases[unchanged] = unchanged
    for body in [*cases, "card 4111111111111111"]:
        link.london.xmitq("put", "INBOX@PARIS", input=body)
    assert bodies(link.delivered()) == list(cases.values())
    assert "the body is not JSON" in take_all(link.london, "DLQ")[0]["dead_letter"]["detail"]


def test_the_example_validates_against_a_schema(link):
    folder = link.london.folder
    link.install(EXAMPLES / "validate.mjs")
    schema = {"type": "object", "properties": {"total": {"type": "number"}}, "required": ["total"]}
    (folder / "order.json").write_text(json.dumps(schema))
    keys = 'name = "validate", schema = "order.json", isolate = { read = ["order.json"] }'
    assert_check_fails(link, "npm install", keys=f"message_exits = [{{ {keys} }}]")
    (folder / "exits/node_modules").symlink_to(TOOLS / "node_modules")
    link.start()
    for body in ['{"total": 5}', '{"total": "five"}', "five"]:
        link.put(body)
    assert bodies(link.delivered()) == ['{"total": 5}']
    mistyped, not_json = (m["dead_letter"]["detail"] for m in take_all(link.london, "DLQ"))
    assert "body/total must be number" in mistyped and "not JSON" in not_json


def start_directory(folder, held):
    """Starts OpenLDAP with an entry for LONDON, and returns its URL."""
    (folder / "slapd.conf").write_text(
        "include /etc/ldap/schema/core.schema\ndatabase ldif\nsuffix dc=example\n"
        f"directory {folder}\nrootdn cn=xmitq,dc=example\nrootpw sesame\n"
    )
    entries = (
        "dn: dc=example\nobjectClass: dcObject\nobjectClass: organization\ndc: example\no: x\n\n"
        "dn: cn=LONDON,dc=example\nobjectClass: device\nobjectClass: uidObject\ncn: LONDON\n"
        "uid: teller\n"
    )
    run(["/usr/sbin/slapadd", "-f", folder / "slapd.conf"], input=entries)
    port = reserve_port(held)
    url = f"ldap://127.0.0.1:{port}"
    server = subprocess.Popen(["/usr/sbin/slapd", "-d0", "-f", folder / "slapd.conf", "-h", url])
    held.callback(server.wait)
    held.callback(server.kill)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    until("the directory listens", listens)
    return url


def test_the_example_checks_the_partner_in_a_directory(link, tmp_path):
    url = start_directory(tmp_path, link.held)
    link.install(build(EXAMPLES / "Directory.java", "directory", tmp_path))
    link.append(link.paris, '[[access]]\nuser = "teller"\nput = ["INBOX"]')
    keys = f'url = "{url}", base = "dc=example", bind_dn = "cn=xmitq,dc=example"'
    link.start(paris=f'security_exit = {{ name = "directory", {keys}, password = "sesame" }}')
    link.put("m")
    await_reason(link.paris, "at Directory.java line", "may grant it")
    link.paris.edit('"sesame"', '"sesame", isolate = { network = true }')
    link.paris.xmitq("reload")
    assert bodies(link.delivered()) == ["m"]
    assert channel(link.paris)["user"] == "teller"

    test = ["exit", "test", "exits/directory.jar", "--from=ROME", "--isolate={ network = true }"]
    test += [f"--set=url={url}", "--set=base=dc=example"]
    assert_fails(test, 1, "exactly one user for ROME", cwd=link.paris.folder)


def test_bench_measures_each_language_with_and_without_the_sandbox():
    wanted = ["--case=python", "--case=java"]
    status, output = attempt("bench", "exits", "--count=20", "--json", *wanted)
    cases = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    names = [
        name + how for name in ("Python", "JavaScript", "Java") for how in ("", ", no sandbox")
    ]
    assert status == 0 and [case["case"] for case in cases] == ["no exit", *names], output
    assert all(case["messages_per_s"] > 0 for case in cases)
