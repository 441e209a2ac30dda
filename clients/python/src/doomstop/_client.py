"""The client, which opens sessions."""

from __future__ import annotations

import asyncio
import atexit
import os
import threading
from urllib.parse import urlsplit

from . import _workers
from ._encoding import fit
from ._guard import Source
from ._link import Link
from ._outbox import Stats
from ._post import Settings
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
        start_timeout: Bounds a turn's one wait for the stops in force.
        always_await: Ask before every step and call, for agents faster than the round trip.
        fail_closed: Refuse steps and calls, with Unavailable, while doomstop cannot be asked.
        send_outputs: Send tool outputs whole, in place of their hashes.
        send_text: Send the model's words whole, in place of their digests.
        buffer: How many events may wait to be sent before all but usage is dropped.
        buffer_bytes: How much may wait before other events give way to usage, and usage is summed.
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
        send_text: bool = False,
        buffer: int = 10_000,
        buffer_bytes: int = 32 << 20,
    ) -> None:
        url = (url or os.environ.get("DOOMSTOP_URL") or "http://127.0.0.1:8787").strip().rstrip("/")
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("doomstop: the URL must look like http://127.0.0.1:8787")
        token = (token or os.environ.get("DOOMSTOP_TOKEN", "")).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("doomstop: the token must be one line, as `doomstop token` prints it")
        self._settings = Settings(
            url=url,
            token=token,
            tenant=fit(tenant),
            await_timeout=await_timeout,
            start_timeout=start_timeout,
            always_await=always_await,
            fail_closed=fail_closed,
            send_outputs=send_outputs,
            send_text=send_text,
            buffer=buffer,
            buffer_bytes=buffer_bytes,
        )
        self._key_id = key_id
        self._pid = os.getpid()
        # By process, because a fork copies a link without its threads, and a lock that may be held.
        self._links: dict[int, Link] = {}
        self._locks: dict[int, threading.Lock] = {}

    def session(self, id: str = "", *, key_id: str = "", agent_id: str = "", source: Source | None = None) -> Session:
        """Open a session and begin a turn. This never waits.

        Args:
            id: Continues a session, with its cost. The default is a new one.
            key_id: Replaces the client's.
            agent_id: Opens it as a sub-agent whose root runs in another process.
            source: Who began this turn. Say "retry" when running failed work again, which keeps its streaks.
        """
        session = self._open(id, key_id, agent_id)
        session.turn(source)
        return session

    def _open(self, id: str, key_id: str, agent_id: str) -> Session:
        return Session(self._connect, id or self._connect().new_id(), key_id or self._key_id, agent_id)

    def _connect(self) -> Link:
        if link := self._own_link():
            return link
        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._links:
                self._links[pid] = Link(self._settings, forked=pid != self._pid)
                atexit.register(self.close)
                _workers.flush_at_exit(self._links[pid])
            return self._links[pid]

    def _own_link(self) -> Link | None:
        return self._links.get(os.getpid())

    @property
    def stats(self) -> Stats:
        """The counts so far, in this process."""
        return link.outbox.stats() if (link := self._own_link()) else Stats()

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
