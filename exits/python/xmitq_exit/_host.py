"""The host for Python. It loads an exit, and calls its hooks as xmitq's exit protocol asks."""

from __future__ import annotations

import difflib
import importlib.util
import inspect
import io
import logging
import os
import signal
import sys
import threading
import traceback
from types import ModuleType
from typing import Any, Callable, Optional

from ._answers import Accept, Ask, Decision, Failure, GiveUp, Retry, Send
from ._connection import Connection, LogHandler, open_counter, to_json
from ._context import Context
from ._message import Message

PROTOCOL = 1
HOOKS = ("security", "send", "receive", "message", "retry")
PARAMETERS = {
    "on_init": ("context",),
    "on_connected": ("context",),
    "on_end": ("context", "reason"),
    "on_security": ("context", "turn", "token"),
    "on_send": ("context", "segment"),
    "on_receive": ("context", "segment"),
    "on_message": ("context", "message"),
    "on_retry": ("context", "message", "failure"),
}
# A reply ends once it has grown by this much, because small items may each become large.
MAX_GROWTH = 4 << 20
MAX_BODY = 100 << 20
MAX_TEXT = 20_000
THREAD_STACK = 2 << 20

Json = dict[str, Any]
# An answer, and the bytes that go with it.
Outcome = tuple[Json, Optional[bytes]]
PASS: Json = {"result": "pass"}
PASS_JSON = to_json(PASS)
TOO_LARGE: Json = {"result": "reject", "reason": "the exit made the message too large to send"}


def main() -> None:
    connection = Connection()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[LogHandler(connection)])
    # The agent starts the host with these ignored, which the exit's own children would inherit.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # Threads and NumPy's buffers take address space, of which a sandbox allows only so much.
    threading.stack_size(THREAD_STACK)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

    request, _ = connection.receive()
    try:
        host = Host(connection, request["file"], open_counter(request["counter"]))
        description = host.describe()
    except BaseException as error:  # The agent reports whatever the exit raises.
        failure = {"protocol": PROTOCOL, "error": describe_error(error, request["file"])}
        connection.reply(to_json(failure), [])
        return
    connection.reply(to_json(description), [])
    host.serve()


def load(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("__exit__", path)
    assert spec and spec.loader, "the agent runs this host only for a file that ends in .py"
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def check_hooks(module: ModuleType) -> None:
    """Finds the mistakes that would otherwise show only at the first message, or never."""
    for name, function in vars(module).items():
        if name in PARAMETERS:
            form = f"def {name}({', '.join(PARAMETERS[name])})"
            try:
                inspect.signature(function).bind(*PARAMETERS[name])
            except TypeError:
                raise TypeError(f"{name} must have the form `{form}`") from None
            if inspect.iscoroutinefunction(function):
                raise TypeError(f"{name} cannot be async; use `{form}`, and call asyncio.run in it")
        elif name.startswith("on") and inspect.isfunction(function):
            for near in difflib.get_close_matches(name.lower(), PARAMETERS, n=1, cutoff=0.85):
                logging.warning("%s is not a hook, and is never called; is it %s?", name, near)


def describe_error(error: BaseException, path: str) -> Json:
    """Returns the protocol's form of an exception, placed at the last line of the exit that ran."""
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == path), None)
    kind = "other"
    message = f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
    if isinstance(error, SyntaxError) and line is None:
        kind, line, message = "syntax", error.lineno or None, error.msg
    elif isinstance(error, ImportError):
        kind = "import"
    elif isinstance(error, MemoryError) or "can't start new thread" in message:
        kind = "memory"
    # The frames of the host would only distract from those of the exit.
    start = error.__traceback__
    while start and start.tb_frame.f_code.co_filename != path:
        start = start.tb_next
    text = "".join(traceback.format_exception(type(error), error, start))
    return {
        "kind": kind,
        "message": message[:MAX_TEXT],
        "file": path,
        "line": line,
        "traceback": text[-MAX_TEXT:],
    }


def wrong_return(hook: str, returned: object, expected: str) -> TypeError:
    return TypeError(f"on_{hook} returned {type(returned).__name__}, but it must {expected}")


class Host:
    """Runs one instance of an exit."""

    context: Context

    def __init__(self, connection: Connection, path: str, counter: memoryview) -> None:
        self.connection = connection
        self.path = path
        self.counter = counter
        self.exit = load(path)
        self.settings: list[str] = getattr(self.exit, "SETTINGS", [])
        self.extras: Json = {}

    def describe(self) -> Json:
        check_hooks(self.exit)
        if isinstance(self.settings, str) or not all(isinstance(k, str) for k in self.settings):
            raise TypeError('SETTINGS must be a list of names, such as ["limit"]')
        version = getattr(self.exit, "VERSION", None)
        return {
            "protocol": PROTOCOL,
            "version": None if version is None else str(version),
            "settings": list(self.settings),
            "hooks": [hook for hook in HOOKS if hasattr(self.exit, f"on_{hook}")],
        }

    def serve(self) -> None:
        handlers: dict[str, Callable[[Json, bytes, bytes], Outcome]] = {
            "init": self.init,
            "connected": self.connected,
            "security": self.security,
            "send": self.segment,
            "receive": self.segment,
            "message": self.message,
            "retry": self.retry,
            "end": self.end,
        }
        call = ""
        while call != "end":
            request, payloads = self.connection.receive()
            call = request["call"]
            if call == "init":
                self.context = Context(request, self.settings, self.connection)
                self.extras = self.context._extras
            self.context.user = request["user"]
            if call in ("message", "retry"):
                items = list(zip(payloads[::2], payloads[1::2]))
            else:
                items = [(b"", data) for data in payloads or [b""]]
            self.answer_each(handlers.get(call, self.unknown), request, items)

    def answer_each(
        self,
        handler: Callable[[Json, bytes, bytes], Outcome],
        request: Json,
        items: list[tuple[bytes, bytes]],
    ) -> None:
        """Calls a hook for each item, which is a pair of headers and data, and sends the reply."""
        answers = []
        new_data = []
        growth = 0
        counter, extras = self.counter, self.extras
        for headers, data in items:
            counter[0] += 1
            try:
                answer, new = handler(request, headers, data)
            except Decision as decision:
                answer, new = {"result": decision.result, "reason": str(decision)[:MAX_TEXT]}, None
            except BaseException as error:
                answer, new = {"result": "error", "error": describe_error(error, self.path)}, None
            counter[0] += 1
            if answer is PASS and new is None and not extras:
                answers.append(PASS_JSON)
                continue
            encoded = to_json({**answer, **extras, "data": new is not None})
            if len(encoded) > MAX_GROWTH or len(new or b"") > MAX_BODY:
                encoded, new = to_json(TOO_LARGE), None
            answers.append(encoded)
            growth += len(encoded)
            if new is not None:
                new_data.append(new)
                growth += max(0, len(new) - len(data))
            is_last = "last_call" in extras or answer["result"] not in ("pass", "reject")
            extras.clear()
            if is_last or growth > MAX_GROWTH:
                break
        self.connection.reply(b'{"answers":[%s]}' % b",".join(answers), new_data)

    def call_optional(self, hook: str, *arguments: object) -> Outcome:
        function = getattr(self.exit, f"on_{hook}", None)
        if function and (returned := function(self.context, *arguments)) is not None:
            raise wrong_return(hook, returned, "return None, or raise Close")
        return PASS, None

    def init(self, request: Json, headers: bytes, data: bytes) -> Outcome:
        return self.call_optional("init")

    def connected(self, request: Json, headers: bytes, data: bytes) -> Outcome:
        certificate = request["certificate"]
        self.context.certificate = None if certificate is None else bytes.fromhex(certificate)
        self.context.binding = bytes.fromhex(request["binding"])
        self.context.segment_size = request["segment_size"]
        return self.call_optional("connected")

    def end(self, request: Json, headers: bytes, data: bytes) -> Outcome:
        return self.call_optional("end", request["reason"])

    def security(self, request: Json, headers: bytes, token: bytes) -> Outcome:
        turn = self.exit.on_security(self.context, request["turn"], token)
        if isinstance(turn, Accept):
            return {"result": "accept", "user": turn.user}, None
        if isinstance(turn, (Send, Ask)) and isinstance(turn.token, (bytes, bytearray)):
            return {"result": "ask" if isinstance(turn, Ask) else "send"}, turn.token
        raise wrong_return("security", turn, "return Accept(), Send(bytes) or Ask(bytes)")

    def segment(self, request: Json, headers: bytes, segment: bytes) -> Outcome:
        new = getattr(self.exit, f"on_{request['call']}")(self.context, segment)
        if new is None:
            return PASS, None
        if isinstance(new, (bytes, bytearray)):
            # The exit may use a bytearray again before the reply is sent.
            return PASS, bytes(new)
        raise wrong_return(request["call"], new, "return bytes or None")

    def message(self, request: Json, headers: bytes, body: bytes) -> Outcome:
        message = Message(headers, body)
        if (returned := self.exit.on_message(self.context, message)) is not None:
            expected = "return None; change the message in place, or raise Reject or Pause"
            raise wrong_return("message", returned, expected)
        return with_changes(PASS, message)

    def retry(self, request: Json, headers: bytes, body: bytes) -> Outcome:
        message = Message(headers, body)
        failure = Failure(request["attempts"], request["reason"], request["detail"])
        retry = self.exit.on_retry(self.context, message, failure)
        if isinstance(retry, Retry):
            delay = None if retry.seconds is None else max(0, round(retry.seconds * 1000))
            return with_changes({"result": "retry", "delay_ms": delay}, message)
        if isinstance(retry, GiveUp):
            return with_changes({"result": "give_up"}, message)
        raise wrong_return("retry", retry, "return Retry() or GiveUp()")

    def unknown(self, request: Json, headers: bytes, data: bytes) -> Outcome:
        raise NotImplementedError(f"this host does not know the call {request['call']}")


def with_changes(answer: Json, message: Message) -> Outcome:
    changes = message._changes()
    return answer if changes is None else {**answer, "changes": changes}, message._new_body()
