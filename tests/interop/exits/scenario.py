"""The exit of test_exits.py, which says what each instruction means."""

import os

from xmitq_exit import Accept, Ask, Close, GiveUp, Pause, Refuse, Reject, Retry, Send

VERSION = "1.2"
SETTINGS = ["label", "words", "secret", "healed"]
pauses = 0


def on_init(context):
    if context.setting("label") == "bad":
        raise Close("the label is bad")
    if context.kind == "segment":
        context.reserve(1)


def on_connected(context):
    has_certificate = int(context.certificate[0] == 0x30)
    context.info(f"connected {context.partner} {has_certificate} {context.binding[:4].hex()}")


def on_end(context, reason):
    context.info(f"ended: {reason}")


def on_security(context, turn, token):
    secret = context.setting("secret").encode()
    if context.dialled:
        return Send(secret) if token == b"who?" else Accept()
    if turn == 1:
        return Ask(b"who?")
    if token != secret:
        raise Refuse("the secret is wrong")
    return Accept("teller")


def on_send(context, segment):
    return bytes(byte ^ 0x55 for byte in segment) + b"!"


def on_receive(context, segment):
    if not segment.endswith(b"!"):
        raise Close("the mark is missing")
    return bytes(byte ^ 0x55 for byte in segment[:-1])


def on_retry(context, message, failure):
    context.info(f"retry {failure.attempts} {failure.reason} {message.text}")
    return Retry(0.001) if failure.attempts < 3 else GiveUp()


def on_message(context, message):
    global pauses
    properties = message.properties
    properties["trail"] = properties.get("trail", "") + context.setting("label", "X")
    do = None if context.setting("healed") else properties.get("do")
    if do == "tell":
        words = "+".join(context.settings("words"))
        place = f"{context.manager} {context.channel} {context.channel_type} {context.address}"
        properties["told"] = f"{words} {context.setting('secret')} {context.user} {place}"
    elif do == "rewrite":
        message.text = f"<{message.text}>"
        message.headers["correlation_id"] = message.headers["id"]
        message.headers["sequence"] = message.headers["priority"] + 1
        message.headers["user"] = "clerk"
        del message.headers["type"]
        del properties["doomed"]
        properties.update(count=properties["small"] + 1, half=0.5, yes=True, raw=b"\0\xff")
    elif do == "redirect":
        message.destination = "OTHER@PARIS"
    elif do == "reject":
        raise Reject("it was told to reject")
    elif do == "pause" and (pauses := pauses + 1) <= 2:
        raise Pause("it was told to pause")
    elif do == "skip":
        context.skip_rest()
    elif do == "last":
        context.last_call()
    elif do == "bloat":
        properties["large"] = "x" * 300_000
    elif do == "log":
        context.warn("a warning")
        print("a printed line")
    elif do == "close":
        raise Close("it was told to close")
    elif do == "promote":
        message.headers["priority"] = 9
    elif do == "quit":
        os._exit(3)
    while do == "loop":
        pass
