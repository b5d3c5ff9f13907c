"""A message exit. It rejects a message whose body is larger than `limit` bytes. On every other
message, it sets the property `checked_by` to the name of the agent.

xmitq_exit/__init__.py documents the hooks, and examples/ has exits that do more.
"""

from xmitq_exit import Close, Context, Message, Reject

VERSION = "0.1.0"
SETTINGS = ["limit"]


def on_init(context: Context) -> None:
    """`xmitq check` calls this too, so validate the exit's settings here."""
    if not context.setting("limit", "0").isdecimal():
        raise Close("`limit` must be a number of bytes")


def on_message(context: Context, message: Message) -> None:
    limit = context.setting("limit")
    if limit is not None and len(message.body) > int(limit):
        raise Reject(f"the body is larger than {limit} bytes")
    message.properties["checked_by"] = context.manager
