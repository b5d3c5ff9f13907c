"""Builds exits as their authors would, and runs them on the channel from LONDON to PARIS."""

import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from conftest import PATIENCE, PROJECT, XMITQ, Agent, reserve_port, run, until

SOURCES = PROJECT / "tests/interop/exits"
EXAMPLES = PROJECT / "exits/examples"
CHANNEL = "LONDON.TO.PARIS"
# In each template, the code that runs at loading is on line 2, and the hook's code on line 4.
TEMPLATES = {
    "py": "SETTINGS = ['token']\n{at_load}\ndef on_message(context, message):\n    {in_hook}\n",
    "mjs": "export const settings = ['token'];\n{at_load}\n"
    "export function onMessage(context, message) {{\n{in_hook}\n}}\n",
    "java": "import java.util.*; import xmitq.exit.*; class Mine implements MessageExit {{\n"
    "{at_load}\npublic void onMessage(Context context, Message message) throws Exception {{\n"
    '{in_hook}\n}} public List<String> settings() {{ return List.of("token"); }} }}\n',
}


def attempt(*args, **options):
    """Runs xmitq, and returns its exit status and all that it printed."""
    done = subprocess.run(
        [XMITQ, *args], capture_output=True, text=True, timeout=PATIENCE, check=False, **options
    )
    return done.returncode, done.stdout + done.stderr


def assert_fails(args, status, *parts, **options):
    found, output = attempt(*args, **options)
    assert found == status and all(part in output for part in parts), output
    return output


def build(source, name, folder):
    """Puts a source file in the place of a new project's own, and returns the exit's file."""
    if source.suffix in (".py", ".mjs"):
        return shutil.copy(source, folder / f"{name}{source.suffix}")
    language = {".c": "c", ".rs": "rust", ".java": "java"}[source.suffix]
    project = folder / f"{language}-project" / name
    run([XMITQ, "exit", "new", project, "--lang", language])
    if language == "c":
        shutil.copy(source, project / f"{name}.c")
        run(["make"], cwd=project)
        return project / f"{name}.so"
    if language == "rust":
        shutil.copy(source, project / "src/lib.rs")
        run(["cargo", "build", "--offline", "--target-dir", "target"], cwd=project)
        return project / f"target/debug/lib{name}.so"
    (project / "src/Checker.java").unlink()
    shutil.copy(source, project / "src")
    run(["make", f"CLASS={source.stem}"], cwd=project)
    return project / f"{name}.jar"


def write_exit(language, folder, at_load="", in_hook=None):
    """Returns the file of the exit `mine`."""
    source = folder / f"Mine.{language}"
    in_hook = in_hook or ("pass" if language == "py" else "")
    source.write_text(TEMPLATES[language].format(at_load=at_load, in_hook=in_hook))
    shutil.rmtree(folder / "java-project", ignore_errors=True)
    return Path(build(source, "mine", folder))


class Link:
    """Two agents that `init` has made. PARIS also has the queue OTHER."""

    def __init__(self, folder, held):
        self.held = held
        sites = [f"{name}=127.0.0.1:{reserve_port(held)}" for name in ("LONDON", "PARIS")]
        run([XMITQ, "init", folder, *sites])
        self.london, self.paris = (Agent(folder / name, None, None) for name in ("london", "paris"))
        self.london.edit('type = "sender"\n', 'type = "sender"\nreconnect_max = "200ms"\n')
        self.append(self.paris, '[[queue]]\nname = "OTHER"')

    def install(self, file):
        for agent in (self.london, self.paris):
            shutil.copy(file, agent.folder / "exits")

    def append(self, agent, tables):
        (agent.folder / "xmitq.toml").write_text(f"{agent.config()}\n{tables}\n")

    def configure(self, london="", paris=""):
        for agent, keys in ((self.london, london), (self.paris, paris)):
            agent.edit(f'name = "{CHANNEL}"\n', f'name = "{CHANNEL}"\n{keys}\n')

    def start(self, london="", paris="", **options):
        self.configure(london, paris)
        for agent in (self.paris, self.london):
            self.start_agent(agent, **options)

    def start_agent(self, agent, **options):
        agent.start(**options)
        self.held.callback(stop, agent)

    def put(self, body, *options, **properties):
        pairs = [f"--property={name}={value}" for name, value in properties.items()]
        self.london.xmitq("put", "INBOX@PARIS", body, *options, *pairs)

    def delivered(self, queue="INBOX"):
        until("LONDON has sent all", lambda: self.london.depth("PARIS") == 0)
        return take_all(self.paris, queue)


def stop(agent):
    """An agent that is stopped cleanly leaves no helper's files behind."""
    agent.process.terminate()
    agent.process.wait(PATIENCE)
    print(agent.log()[-4000:])


def take_all(agent, queue):
    depth = agent.depth(queue)
    return agent.messages("get", queue, "--count", str(depth)) if depth else []


def bodies(messages):
    return [message["body"] for message in messages]


def channel(agent, name=CHANNEL):
    return next(row for row in agent.messages("status")[0]["channels"] if row["name"] == name)


def await_reason(agent, *parts):
    """Waits until the channel's status has all the parts, and returns that status as text."""
    seen = []

    def has_all():
        seen.append(str(channel(agent)))
        return all(part in seen[-1] for part in parts)

    until(f"the status has {parts}", has_all)
    return seen[-1]


def await_log(agent, part):
    until(f"the log has {part!r}", lambda: part in agent.log())


@pytest.fixture
def link(tmp_path):
    with ExitStack() as held:
        yield Link(tmp_path / "site", held)
