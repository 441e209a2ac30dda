"""A process's connection to the HTTP API: one thread sends events and one reads commands.

Answers come by the stream of commands, so that one session's wait never delays another's
events. Only while there is no stream does a POST wait for them.
"""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import logging
import os
import random
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from urllib.parse import urlencode

import urllib3

from ._commands import Command
from ._view import View
from ._waiting import Signal, Until, Waits

log = logging.getLogger("doomstop")

_BUFFER_BYTES = 32 << 20
_BATCH_BYTES = 512 << 10
# A batch may land twice, and the processor remembers only a session's last 64 ids.
_BATCH_PER_SESSION = 32
# Well past the server's patience, so that a batch is not resent while it may still land.
_POST_TIMEOUT = 15.0
# Three of the server's heartbeats.
_SILENCE_LIMIT = 30.0


@dataclass(frozen=True)
class Settings:
    url: str
    tenant: str
    await_timeout: float
    start_timeout: float
    always_await: bool
    fail_closed: bool
    send_outputs: bool
    buffer: int


@dataclass
class Stats:
    """Counts of events.

    Dropped ones found the buffer full, were refused, or were still waiting at close.
    Unanswered ones were waited for in vain.
    """

    pending: int = 0
    delivered: int = 0
    dropped: int = 0
    awaited: int = 0
    unanswered: int = 0


class Link:
    def __init__(self, settings: Settings, token: str) -> None:
        self.settings = settings
        self.pid = os.getpid()
        self.view = View()
        self.failure = ""  # why events are not getting through
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._http = urllib3.PoolManager(maxsize=2, retries=False)
        self._prefix = secrets.token_hex(10) + "-"  # of every id, so that the stream can pick our answers
        self._signal = Signal()

        self._lock = threading.Condition()
        self._serial = 0
        self._queue: deque[tuple[str, bytes]] = deque()
        self._bytes = 0
        self._finished = 0  # events that have left the queue
        self._stats = Stats()
        self._closing = False
        self._closed = threading.Event()

        self._start_deadline = time.monotonic() + settings.start_timeout
        self._started = False
        self._heard: float | None = None
        self._streaming = False
        self._cursor = ""
        self._stream: urllib3.BaseHTTPResponse | None = None
        self._threads = [
            threading.Thread(target=work, name=f"doomstop{work.__name__}", daemon=True)
            for work in (self._send, self._follow)
        ]
        for thread in self._threads:
            thread.start()

    def new_id(self) -> str:
        with self._lock:
            self._serial += 1
            return f"{self._prefix}{self._serial:x}"

    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats, pending=len(self._queue))

    def emit(self, session_id: str, line: bytes, awaited: bool) -> bool:
        """Queue an event, and return whether there was room."""
        with self._lock:
            if not (self._closing or len(self._queue) >= self.settings.buffer or self._bytes > _BUFFER_BYTES):
                self._queue.append((session_id, line))
                self._bytes += len(line)
                self._stats.awaited += awaited
                self._lock.notify()
                return True
            self._stats.dropped += 1
            first = self._stats.dropped == 1
        if first:
            log.warning("events are being dropped, as the buffer is full or the client closed; stats counts them")
        return False

    def trouble(self) -> str:
        """Say why events or commands are not getting through, if so."""
        deaf = self._heard is None or time.monotonic() - self._heard > _SILENCE_LIMIT
        return self.failure or ("commands cannot be read" if deaf else "")

    def started(self) -> Waits[None]:
        """Wait, once, until the stops in force are known or doomstop proves unreachable."""
        if not self._started:
            yield Until(self._signal, lambda: self.failure or (self._finished and self._heard), self._start_deadline)
            self._started = True

    def answer(self, event_id: str) -> Waits[Command | None]:
        yield Until(self._signal, lambda: self.view.answer(event_id), time.monotonic() + self.settings.await_timeout)
        answer = self.view.answer(event_id)
        with self._lock:
            self._stats.unanswered += answer is None
        return answer

    def flush(self, timeout: float) -> Waits[bool]:
        with self._lock:
            goal = self._finished + len(self._queue)
        yield Until(self._signal, lambda: self._finished >= goal, time.monotonic() + timeout)
        return self._finished >= goal

    def close(self, timeout: float) -> Waits[None]:
        with self._lock:
            self._closing = True
        yield from self.flush(timeout)
        with self._lock:
            self._closed.set()
            self._lock.notify()
            left = len(self._queue)
        self._finish(left, delivered=0)
        if left:
            log.warning("%d events were dropped at close: %s", left, self.failure or "no time was left")
        self._hang_up()

    def join(self) -> None:
        """Wait for the threads of a closed link. One that is inside a request ends when that times out."""
        for thread in self._threads:
            thread.join(0.1)
        self._http.clear()

    def _hang_up(self) -> None:
        if stream := self._stream:
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # it has ended by itself
                stream.shutdown()

    def _retry(self, what: str, attempt: Callable[[], None]) -> None:
        """Try until it works or the link closes, with pauses that grow from 50 ms to 2 s."""
        pause, warn_at = 0.05, time.monotonic() + 1
        while not self._closed.is_set():
            try:
                return attempt()
            except Exception as error:  # nothing may end these threads
                if time.monotonic() > warn_at and not self._closed.is_set():
                    log.warning("cannot %s, and will keep trying: %s", what, error)
                    warn_at = time.monotonic() + 60
            self._closed.wait(pause * random.uniform(0.5, 1.5))
            pause = min(2, pause * 1.5)

    def _send(self) -> None:
        while not self._closed.is_set():
            with self._lock:
                self._lock.wait_for(lambda: self._queue or self._closed.is_set())
                lines, size, sessions = [], 0, Counter[str]()
                for session_id, line in itertools.islice(self._queue, 1000):
                    sessions[session_id] += 1
                    if sessions[session_id] > _BATCH_PER_SESSION or size > _BATCH_BYTES:
                        break
                    lines.append(line)
                    size += len(line)
            self._retry("send events", functools.partial(self._post, lines))

    def _post(self, lines: list[bytes]) -> None:
        wait = 0 if self._streaming else min(self.settings.await_timeout, 30)
        try:
            response = self._http.request(
                "POST",
                f"{self.settings.url}/v1/events?wait_ms={int(wait * 1000)}",
                body=b"\n".join(lines),
                headers={**self._headers, "Content-Type": "application/jsonl"},
                timeout=_POST_TIMEOUT + wait,
            )
            if response.status in (400, 413):
                log.error("events were refused and are dropped: %s", _refusal(response))
            elif response.status != 200:  # such as a bad token: that is the server's to mend, and the events keep
                raise ConnectionError(_refusal(response))
            reply = response.json() if response.status == 200 or response.data.startswith(b"{") else {}
            for record in reply.get("commands", ()):
                self.view.apply(Command.read(record))
        except Exception as error:
            self.failure = str(error) or type(error).__name__
            self._signal.announce()
            raise
        self.failure = ""
        with self._lock:
            if not self._closed.is_set():
                self._finish(len(lines), reply.get("accepted", 0))

    def _finish(self, count: int, delivered: int) -> None:
        with self._lock:
            for _ in range(count):
                self._bytes -= len(self._queue.popleft()[1])
            self._finished += count
            self._stats.delivered += delivered
            self._stats.dropped += count - delivered
        self._signal.announce()

    def _follow(self) -> None:
        while not self._closed.is_set():
            self._retry("read commands", self._listen)

    def _listen(self) -> None:
        """Read one stream. If it worked for a while, return, so that it is resumed without a pause."""
        began = time.monotonic()
        query = urlencode({"tenant": self.settings.tenant, "answers": self._prefix, "cursor": self._cursor})
        self._stream = response = self._http.request(
            "GET",
            f"{self.settings.url}/v1/commands?{query}",
            headers=self._headers,
            timeout=_SILENCE_LIMIT,
            preload_content=False,
        )
        try:
            if response.status != 200:
                raise ConnectionError(_refusal(response))
            rest = b""
            while not self._closed.is_set() and (chunk := response.read1(1 << 16)):
                *messages, rest = (rest + chunk).split(b"\n\n")
                for message in messages:
                    self._take(message)
                self._signal.announce()
            raise ConnectionError("the stream ended")
        except (OSError, urllib3.exceptions.HTTPError):
            if not self._streaming or time.monotonic() - began < 1:
                raise
        finally:
            self._streaming = False
            response.close()
            response.release_conn()

    def _take(self, message: bytes) -> None:
        fields = {name: value for name, _, value in (line.partition(b": ") for line in message.split(b"\n"))}
        if fields.get(b"event") == b"command":
            self.view.apply(Command.read(json.loads(fields[b"data"])))
        elif fields.get(b"event") == b"reset":
            self.view.reset()
            self._cursor = ""
        elif fields.get(b"event") == b"ready":
            self._streaming, self._heard = True, time.monotonic()
        self._cursor = fields.get(b"id", b"").decode() or self._cursor


def _refusal(response: urllib3.BaseHTTPResponse) -> str:
    return f"doomstop answered {response.status}: {response.data[:300].decode(errors='replace')!r}"
