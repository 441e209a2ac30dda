"""A process's connection to the HTTP API. It only posts events, and reads commands from the replies.

A few threads send, one polls for the agents that are active, and one times the waits.
"""

from __future__ import annotations

import codecs
import contextlib
import itertools
import json
import math
import random
import secrets
import threading
import time
from collections.abc import Callable, Mapping

import urllib3

from ._merge import Entry
from ._outbox import BATCH_EVENTS, Outbox, log
from ._post import Body, Settings, Throttled, post
from ._standing import FIRST_POLL, Standing
from ._waiting import Signal, Until, Waits

# More than one, so that a session's wait for an answer does not hold up the others' events.
_SENDERS = 4
_FIRST_PAUSE = 0.05
_LAST_PAUSE = 2.0


class Link:
    def __init__(self, settings: Settings, *, forked: bool) -> None:
        self.settings = settings
        self.forked = forked  # its client was made in another process
        self.outbox = Outbox(settings.buffer, settings.buffer_bytes)
        self.failure = ""  # why events are not getting through
        self._prefix = secrets.token_hex(10)
        self._serials = itertools.count(1)
        self._http = urllib3.PoolManager(maxsize=_SENDERS + 1, retries=False)
        self._signal = Signal()
        self._closed = threading.Event()
        self._not_before = -math.inf  # from Retry-After
        self._warn_at = math.inf
        self._active: dict[Standing, None] = {}
        self._any_active = threading.Event()

        jobs = [("send", self._send)] * _SENDERS + [("poll", self._poll), ("clock", self._signal.keep_time)]
        self._threads = [threading.Thread(target=job, name=f"doomstop_{name}", daemon=True) for name, job in jobs]
        # A first connection would import this, and a fork during that import leaves the child without it for good.
        codecs.lookup("idna")
        for thread in self._threads:
            thread.start()

    def new_id(self) -> str:
        return f"{self._prefix}-{next(self._serials):x}"

    def watch(self, standing: Standing) -> None:
        """Keep an agent's standing fresh, until it has been idle for a while or rests."""
        standing.active_at = time.monotonic()
        self._active[standing] = None
        if not self._any_active.is_set():
            self._any_active.set()

    def rest(self, standing: Standing) -> None:
        self._active.pop(standing, None)

    def until(self, condition: Callable[[], object], timeout: float) -> Waits[bool]:
        """Wait for something that the events so far will bring about, and return whether it came.

        The time runs only while none of them leaves.
        """
        if not condition():
            latest = self.outbox.serial
            yield Until(self._signal, condition, timeout, lambda: min(self.outbox.through, latest))
        return bool(condition())

    def flush(self, timeout: float, *, unless_failing: bool = False) -> Waits[bool]:
        goal = self.outbox.serial
        yield Until(self._signal, lambda: self.outbox.through >= goal or (unless_failing and self.failure), timeout)
        return self.outbox.through >= goal

    def close(self, timeout: float) -> Waits[None]:
        self.outbox.seal()
        yield from self.flush(timeout)
        self._closed.set()
        self._any_active.set()
        if left := self.outbox.close():
            log.warning("%d events were dropped at close: %s", left, self.failure or "no time was left")
        self._signal.close()

    def join(self) -> None:
        """Wait for the threads of a closed link. One that is inside a request ends when that times out."""
        for thread in self._threads:
            thread.join(0.1)
        self._http.clear()

    def fail(self, cause: str) -> None:
        """Note that events are not getting through, so that every session stops waiting. The next reply ends that."""
        now = time.monotonic()
        if not self.failure:
            self._warn_at = now + 1  # one lost connection is no outage
        self.failure = cause
        self._signal.announce()
        if now > self._warn_at and not self._closed.is_set():
            self._warn_at = now + 60
            log.warning("cannot send events, and will keep trying: %s", cause)

    def _post(self, lines: list[bytes]) -> Body:
        if self._closed.wait(max(0, self._not_before - time.monotonic())):
            raise ConnectionError("the client is closed")
        try:
            return post(self._http, self.settings, lines)
        except Throttled as refusal:
            self._not_before = time.monotonic() + refusal.retry_after
            raise

    def _send(self) -> None:
        while not self._closed.is_set():
            if batch := self.outbox.take():
                self._deliver(batch)

    def _deliver(self, batch: list[Entry]) -> None:
        """Try until it works or the link closes, with pauses that grow."""
        pause = _FIRST_PAUSE
        while True:
            try:
                body = self._post([entry.line for entry in batch])
                break
            except Exception as error:  # nothing may end this thread
                self.fail(str(error) or type(error).__name__)
            if self._closed.wait(pause * random.uniform(0.5, 1.5)):
                return
            pause = min(_LAST_PAUSE, pause * 1.5)
        for index, entry in enumerate(batch):
            if entry.listener:
                entry.listener(body.reply(index, entry.session_id))
        self.failure = ""
        self.outbox.finish(batch, body.accepted)
        self._signal.announce()

    def _poll(self) -> None:
        while self._any_active.wait() and not self._closed.wait(FIRST_POLL):
            self._any_active.clear()
            due = self._due_for_a_poll()
            if self._active or self._closed.is_set():
                self._any_active.set()
            if due and not self.failure and not self._ask_about(due):
                self._closed.wait(_LAST_PAUSE)

    def _due_for_a_poll(self) -> list[Standing]:
        now = time.monotonic()
        due = []
        for standing in self._active.copy():
            if standing.idle(now):
                self.rest(standing)
            elif standing.poll_is_due(now):
                due.append(standing)
        return due[:BATCH_EVENTS]

    def _ask_about(self, due: list[Standing]) -> bool:
        """Poll, and return whether that worked. If not, the agents grow stale, and then ask for themselves."""
        pings = ({"type": "ping", "tenant": self.settings.tenant} | standing.subject() for standing in due)
        with contextlib.suppress(Exception):
            body = self._post([encode(ping) for ping in pings])
            for index, standing in enumerate(due):
                if reply := body.reply(index, standing.session_id):
                    standing.update(reply)
            self._signal.announce()
            return body.accepted == len(due)
        return False


def encode(event: Mapping[str, object]) -> bytes:
    """Return an event as a line of JSON, without the fields that are empty."""
    return json.dumps({k: v for k, v in event.items() if not (v is None or v is False or v == "")}).encode()
