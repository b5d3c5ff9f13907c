"""Exits for xmitq in Python. The agent supplies this package, so there is nothing to install.

An exit is one file. This is a complete one:

    from xmitq_exit import Context, Message, Reject

    def on_message(context: Context, message: Message) -> None:
        if "shop" not in message.properties:
            raise Reject("the property shop is missing")
        message.properties["seen_by"] = context.manager

Each connection runs the file in a process of its own, so global variables hold the state of one
connection. The file may define these names, and needs the hooks of at least one kind of exit:

    VERSION = "1.0"        The exit's own version, which the status shows.
    SETTINGS = ["limit"]   The keys that it accepts in the configuration.

    on_init(context) -> None
        Called first, and also by `xmitq check` and `xmitq reload`. Check the settings here.
    on_connected(context) -> None
        Called once the partner's certificate and the binding are known.
    on_end(context, reason: str) -> None
        Called last, even if `on_init` failed.

    on_security(context, turn: int, token: bytes) -> Accept | Send | Ask
        A security exit. It may raise `Refuse`. Turns are numbered from 1, and the end that accepted
        the connection has the odd turns. `token` is empty in turn 1, and also if the partner has
        accepted or has no security exit, so an empty token proves nothing.
    on_send(context, segment: bytes) -> bytes | None
    on_receive(context, segment: bytes) -> bytes | None
        A send and receive exit. Each returns what replaces the segment, or None to leave it.
        `on_receive` must restore the bytes that `on_send` was given.
    on_message(context, message: Message) -> None
        A message exit. It changes the message in place, or raises `Reject` or `Pause`. It may see
        a message again after a broken connection.
    on_retry(context, message: Message, failure: Failure) -> Retry | GiveUp
        A retry exit. It is called for each failed put at the receiving end.

Any hook may raise `Close`. Any other exception also closes the channel, which then reconnects.
What the exit prints, or logs with the module `logging`, goes to the agent's log.
"""

from ._answers import Accept, Ask, Close, Failure, GiveUp, Pause, Refuse, Reject, Retry, Send
from ._context import Context
from ._message import Headers, Message
from ._values import Typed, Value

__all__ = [
    "Accept",
    "Ask",
    "Close",
    "Context",
    "Failure",
    "GiveUp",
    "Headers",
    "Message",
    "Pause",
    "Refuse",
    "Reject",
    "Retry",
    "Send",
    "Typed",
    "Value",
]
