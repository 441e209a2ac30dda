"""One request to POST /v1/events, which is all that this client asks of the server."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import urllib3

from ._commands import Command
from ._outbox import log
from ._standing import Reply
from ._usage import amount

_MAX_WAIT = 30.0
# Well past the server's patience, so that a batch is not resent while it may still land.
_TIMEOUT = 15.0
_MAX_RETRY_AFTER = 60.0


@dataclass(frozen=True, kw_only=True)
class Settings:
    url: str
    token: str = field(repr=False)
    tenant: str
    await_timeout: float
    start_timeout: float
    always_await: bool
    fail_closed: bool
    send_outputs: bool
    send_text: bool
    buffer: int
    buffer_bytes: int


class Throttled(ConnectionError):
    """The server took nothing, and has said how long to stay away."""

    def __init__(self, retry_after: float) -> None:
        super().__init__("doomstop answered 429: this token sends too much")
        self.retry_after = retry_after


class Body:
    """The server's reply to a batch of events."""

    def __init__(self, fields: dict[str, Any], sent_at: float) -> None:
        self.accepted: int = fields.get("accepted", 0)
        self._rejected = {rejection["index"] for rejection in fields.get("rejected", ())}
        self._unknown = set(fields.get("unknown", ()))
        self._sent_at = sent_at
        self._shared: list[Command] = []
        self._of_sessions: dict[str, list[Command]] = defaultdict(list)
        for command in map(Command.read, fields.get("commands") or ()):
            shared = command.scope in ("key", "tenant", "tool")
            (self._shared if shared else self._of_sessions[command.session_id]).append(command)

    def reply(self, index: int, session_id: str) -> Reply | None:
        """Return what it says to one of the events, or None if that was refused."""
        if not self.accepted or index in self._rejected:
            return None
        return Reply(self._shared + self._of_sessions[session_id], session_id in self._unknown, self._sent_at)


def post(http: urllib3.PoolManager, settings: Settings, lines: list[bytes]) -> Body:
    """Post events. It raises if they should be sent again: a bad token is the server's to mend."""
    wait = min(settings.await_timeout, _MAX_WAIT)
    headers = {"Content-Type": "application/jsonl"}
    if settings.token:
        headers["Authorization"] = f"Bearer {settings.token}"
    sent_at = time.monotonic()
    response = http.request(
        "POST",
        f"{settings.url}/v1/events?wait_ms={int(wait * 1000)}",
        body=b"\n".join(lines),
        headers=headers,
        timeout=_TIMEOUT + wait,
    )
    if response.status == 200:
        return Body(response.json(), sent_at)
    if response.status == 429:
        raise Throttled(min(amount(response.headers.get("Retry-After")) or 0, _MAX_RETRY_AFTER))
    refusal = f"doomstop answered {response.status}: {response.data[:300].decode(errors='replace')!r}"
    if response.status not in (400, 413):
        raise ConnectionError(refusal)
    log.error("events were refused and are dropped: %s", refusal)
    return Body(response.json() if response.data.startswith(b"{") else {}, sent_at)
