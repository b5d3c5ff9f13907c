"""A message, as a hook reads and changes it."""

from __future__ import annotations

import json
from datetime import datetime
from typing import Any, TypedDict, Union, cast
from uuid import UUID

from ._answers import Reject
from ._values import Value, decode, encode

UTF_8_LABELS = ("utf-8", "utf8", "1208")

Id = Union[str, bytes, UUID, int]


class Headers(TypedDict, total=False):
    """The headers that a message may have. An address is "QUEUE@AGENT" or "QUEUE".

    `priority`, `persistent`, `hops` and `topic` are read-only. Delete a key to clear a header.
    """

    destination: str
    id: Id
    correlation_id: Id
    priority: int
    persistent: bool
    hops: int
    type: str
    reply_to: str
    addressed_to: str
    group: Id
    sequence: int
    last_in_group: bool
    report: int
    feedback: int
    body_kind: int
    content_type: str
    format: str
    charset: str
    user: str
    accounting_token: bytes
    identity_data: str
    application_type: str
    application: str
    put_time: datetime
    origin_data: str
    topic: str


class Part:
    """The headers or the properties of a message, with a copy that shows what has changed."""

    __slots__ = ("current", "original")

    def __init__(self, encoded: dict[str, Any]) -> None:
        self.original = {name: decode(value) for name, value in encoded.items()}
        self.current = dict(self.original)

    def changed(self) -> dict[str, object]:
        """Returns the new values. The others are not sent back, so they keep their exact types."""
        changed = {}
        for name, value in self.current.items():
            old = self.original.get(name, self)
            if value is not old and (type(value) is not type(old) or value != old):
                changed[name] = encode(name, value)
        return changed

    def removed(self) -> list[str]:
        return [name for name in self.original if name not in self.current]


class Message:
    """A message. Its changes take effect when `on_message` returns."""

    __slots__ = ("_body", "_encoded", "_headers", "_is_rewritten", "_json", "_properties")

    def __init__(self, encoded: bytes, body: bytes) -> None:
        # Many exits read only the body, so the rest is parsed when it is first needed.
        self._encoded = encoded
        self._json: Any = None
        self._headers: Part | None = None
        self._properties: Part | None = None
        self._body = body
        self._is_rewritten = False

    @property
    def body(self) -> bytes:
        """The body, as it is sent."""
        return self._body

    @body.setter
    def body(self, body: bytes) -> None:
        if not isinstance(body, (bytes, bytearray)):
            raise TypeError(
                f"`body` must be bytes, not {type(body).__name__}; for a str, set `text`"
            )
        self._body = bytes(body)
        self._is_rewritten = True

    @property
    def text(self) -> str:
        """The body as UTF-8. Reading it rejects a message whose body is anything else."""
        is_ascii_text = self._body.isascii() and 0 not in self._body
        if not is_ascii_text and self._has_other_charset():
            raise Reject("the body is not in UTF-8; list the exit `convert` before this one")
        try:
            return self._body.decode()
        except UnicodeDecodeError:
            raise Reject("the body is not UTF-8 text") from None

    @text.setter
    def text(self, text: str) -> None:
        if (body := text.encode()) != self._body:
            self.body = body
            if self._has_other_charset():
                self.headers["charset"] = "UTF-8"

    def _has_other_charset(self) -> bool:
        # The search of the bytes saves parsing the headers of most messages.
        may_have_label = self._headers is not None or b'"charset"' in self._encoded
        return may_have_label and self.headers.get("charset", "utf-8").lower() not in UTF_8_LABELS

    @property
    def properties(self) -> dict[str, Value]:
        """The properties. Set or delete a key to change the message."""
        if self._properties is None:
            self._properties = Part(self._parsed()["properties"])
        return self._properties.current

    @property
    def headers(self) -> Headers:
        """The headers that are present. Set or delete a key to change the message."""
        if self._headers is None:
            self._headers = Part(self._parsed()["headers"])
        return cast(Headers, self._headers.current)

    @property
    def destination(self) -> str:
        """Where the message will be put, as "QUEUE@AGENT" or "QUEUE"."""
        return self.headers.get("destination", "")

    @destination.setter
    def destination(self, address: str) -> None:
        self.headers["destination"] = address

    def _parsed(self) -> Any:
        if self._json is None:
            self._json = json.loads(self._encoded)
        return self._json

    def _new_body(self) -> bytes | None:
        return self._body if self._is_rewritten else None

    def _changes(self) -> dict[str, object] | None:
        if self._json is None:
            return None
        changes: dict[str, object] = {}
        if self._headers is not None:
            cleared = dict.fromkeys(self._headers.removed())
            changes["headers"] = {**self._headers.changed(), **cleared}
        if self._properties is not None:
            changes["properties"] = self._properties.changed()
            changes["remove"] = self._properties.removed()
        return changes if any(changes.values()) else None
