"""The client, which opens sessions."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from urllib.parse import urlsplit

from ._encoding import fit
from ._guard import Source
from ._link import Link, Settings, Stats
from ._session import Session
from ._waiting import arun, run


class Client:
    """A connection to doomstop for one tenant, safe in threads, event loops and forked workers.

    Nothing touches the network before the first session. Times are in seconds.

    Args:
        url: Default: DOOMSTOP_URL, or else http://127.0.0.1:8787.
        token: Default: DOOMSTOP_TOKEN.
        tenant: Needed only without a token, or with an operator's.
        key_id: Names the API key that sessions spend from. It is never the secret.
        await_timeout: Bounds the wait for one answer.
        start_timeout: Bounds the one wait of a new process for the stops in force.
        always_await: Ask before every step and call, for agents faster than the round trip.
        fail_closed: Refuse steps and calls, with Unavailable, while doomstop cannot be asked.
        send_outputs: Send tool outputs whole, in place of their hashes.
        buffer: How many events may wait to be sent.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        token: str | None = None,
        tenant: str = "",
        key_id: str = "",
        await_timeout: float = 0.25,
        start_timeout: float = 2.0,
        always_await: bool = False,
        fail_closed: bool = False,
        send_outputs: bool = False,
        buffer: int = 10_000,
    ) -> None:
        url = (url or os.environ.get("DOOMSTOP_URL") or "http://127.0.0.1:8787").strip().rstrip("/")
        if (parts := urlsplit(url)).scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("doomstop: the URL must look like http://127.0.0.1:8787")
        self._token = (token or os.environ.get("DOOMSTOP_TOKEN", "")).strip()
        if not (self._token.isascii() and self._token.isprintable()):
            raise ValueError("doomstop: the token must be one line, as `doomstop token` prints it")
        self._settings = Settings(
            url, fit(tenant), await_timeout, start_timeout, always_await, fail_closed, send_outputs, buffer
        )
        self._key_id = key_id
        self._lock = threading.Lock()
        self._link: Link | None = None

    def session(self, id: str = "", *, key_id: str = "", agent_id: str = "", source: Source | None = None) -> Session:
        """Open a session and begin a turn. This never waits.

        Args:
            id: Continues a session, with its cost. The default is a new one.
            key_id: Replaces the client's.
            agent_id: Opens it as a sub-agent whose root runs in another process.
            source: Who began this turn. Say "retry" when running failed work again, which keeps its streaks.
        """
        return Session(self._connect, id or self._connect().new_id(), key_id or self._key_id, agent_id, source)

    def _connect(self) -> Link:
        if link := self._own_link():
            return link
        with self._lock:
            self._link = self._own_link() or Link(self._settings, self._token)
            atexit.register(self.close)
            return self._link

    def _own_link(self) -> Link | None:
        # A fork copies the link but not its threads.
        return self._link if self._link and self._link.pid == os.getpid() else None

    @property
    def stats(self) -> Stats:
        """The counts so far, in this process."""
        return link.stats() if (link := self._own_link()) else Stats()

    def flush(self, timeout: float = 5.0) -> bool:
        """Wait for the events so far to reach Kafka, and return whether none is still waiting."""
        return run(link.flush(timeout)) if (link := self._own_link()) else True

    async def aflush(self, timeout: float = 5.0) -> bool:
        """Like flush, for asyncio."""
        return await arun(link.flush(timeout)) if (link := self._own_link()) else True

    def close(self, timeout: float = 5.0) -> None:
        """Flush, and drop what is left after the timeout. This also happens when Python exits."""
        atexit.unregister(self.close)
        if link := self._own_link():
            run(link.close(timeout))
            link.join()

    async def aclose(self, timeout: float = 5.0) -> None:
        """Like close, for asyncio."""
        await asyncio.to_thread(self.close, timeout)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Client:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
