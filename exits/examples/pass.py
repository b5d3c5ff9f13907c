"""A message exit that does nothing. `xmitq bench exits` uses it to measure the cost of a call."""

from xmitq_exit import Context, Message


def on_message(context: Context, message: Message) -> None:
    pass
