"""What a hook may return or raise."""

from __future__ import annotations

from typing import ClassVar, NamedTuple, overload


class Decision(Exception):
    """An answer with a reason. The partner sees the reason too, so keep secrets out of it."""

    result: ClassVar[str]


class Reject(Decision):
    """The message becomes a dead letter, without the exit's changes."""

    result = "reject"


class Pause(Decision):
    """The channel pauses, and the exit gets the same message again in a second."""

    result = "pause"


class Refuse(Decision):
    """A security exit does not accept the partner."""

    result = "refuse"


class Close(Decision):
    """The channel closes, and then reconnects. The message stays on its transmission queue."""

    result = "close"


class Accept:
    """This end accepts the partner. A user, if one is given, becomes the channel's user."""

    @overload
    def __init__(self) -> None: ...

    @overload
    def __init__(self, user: str) -> None: ...

    def __init__(self, user: object = ...) -> None:
        # Otherwise `Accept(users.get(name))` would accept a partner who is not among the users.
        if user is not ... and not isinstance(user, str):
            raise TypeError(f"the user must be a str, and not {type(user).__name__}")
        self.user = user if isinstance(user, str) else None


class Send(NamedTuple):
    """Sends a token of up to 32 KiB to the partner's security exit."""

    token: bytes


class Ask(NamedTuple):
    """Sends a token, and refuses the partner if it does not send a token back."""

    token: bytes


class Retry(NamedTuple):
    """Tries the put again, after up to a day. The default is the channel's `put_retry_interval`."""

    seconds: float | None = None


class GiveUp(NamedTuple):
    """Tries the put one last time. If it fails, the message becomes a dead letter."""


class Failure(NamedTuple):
    """A put that failed at the receiving end."""

    attempts: int
    """How many puts of this message have failed on this connection, counting from 1."""
    reason: str
    """A stable code, such as "queue_full"."""
    detail: str
    """An explanation for people."""
