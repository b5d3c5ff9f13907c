"""What an exit may know and ask during a call."""

from __future__ import annotations

from typing import Any, overload

from ._answers import Close
from ._connection import ERROR, INFO, WARN, Connection


class Context:
    """The channel and its connection, the exit's settings, and the agent's log."""

    def __init__(self, request: Any, declared: list[str], connection: Connection) -> None:
        self.name: str = request["name"]
        """The exit's name in the configuration."""
        self.kind: str = request["kind"]
        """What the exit is configured as: "security", "segment", "message" or "retry"."""
        self.manager: str = request["manager"]
        """This agent's name."""
        self.partner: str = request["partner"]
        """The partner's name. Only TLS or a security exit verifies it."""
        self.channel: str = request["channel"]
        self.channel_type: str = request["channel_type"]
        self.sends: bool = request["sends"]
        """Whether messages leave this end."""
        self.dialled: bool = request["dialled"]
        """Whether this end opened the connection."""
        self.checking: bool = request["checking"]
        """Whether this is `xmitq check` or `xmitq reload`, with no connection."""
        self.address: str | None = request["address"]
        """The partner's IP address, unless `checking`."""
        self.port: int | None = request["port"]
        self.directory: str = request["directory"]
        """The configuration's folder, which is also the working directory."""
        self.scratch: str = request["scratch"]
        """A folder that the exit may write to. It is deleted when the connection ends."""
        self.user: str | None = request["user"]
        """The user that the security exit has accepted, or else the channel's `user`."""
        self.certificate: bytes | None = None
        """The partner's certificate in DER, from `on_connected` on. None without TLS."""
        self.binding = b""
        """32 bytes that both ends share, and no other connection has. Set for `on_connected`."""
        self.segment_size = 0
        """The most bytes that `on_send` or `on_receive` may return. Set for `on_connected`."""
        self._settings: dict[str, list[str]] = request["settings"]
        self._declared = {key.lower() for key in declared}
        self._connection = connection
        # These members are added to the answer of the running call.
        self._extras: dict[str, object] = {}

    @overload
    def setting(self, key: str) -> str | None: ...

    @overload
    def setting(self, key: str, default: str) -> str: ...

    def setting(self, key: str, default: str | None = None) -> str | None:
        """Returns a setting as text, even if the configuration has a number or a secret."""
        values = self.settings(key)
        if len(values) > 1:
            raise Close(f"`{key}` must be one value, and not a list")
        return values[0] if values else default

    def settings(self, key: str) -> list[str]:
        """Returns each value of a setting that is a list. A single value is a list of one."""
        if key.lower() not in self._declared:
            raise KeyError(f"`{key}` is not in the exit's SETTINGS")
        return self._settings.get(key.lower(), [])

    def info(self, text: object) -> None:
        """Writes to the agent's log, as `warn` and `error` do at their levels."""
        self._connection.log(INFO, str(text))

    def warn(self, text: object) -> None:
        self._connection.log(WARN, str(text))

    def error(self, text: object) -> None:
        self._connection.log(ERROR, str(text))

    def reserve(self, size: int) -> None:
        """In `on_init` of a send exit: declares the most bytes that `on_send` adds to a segment."""
        self._extras["reserve"] = max(0, int(size))

    def skip_rest(self) -> None:
        """Skips the later exits at this end for this segment or message, except the built-ins."""
        self._extras["skip_rest"] = True

    def last_call(self) -> None:
        """Asks that the running hook is not called again on this connection."""
        self._extras["last_call"] = True
