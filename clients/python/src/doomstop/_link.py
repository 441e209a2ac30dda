"""A process's connection to the HTTP API: one thread sends events, one reads commands, one times the waits.

Answers come by the stream of commands, so that one session's wait never delays another's
events. Only while there is no stream does a POST wait for them.
"""

from __future__ import annotations

import codecs
import contextlib
import functools
import itertools
import json
import random
import re
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from urllib.parse import urlencode

import urllib3

from ._commands import Command
from ._merge import Entry
from ._outbox import Outbox, log
from ._usage import amount
from ._view import View
from ._waiting import Signal, Until, Waits

# Well past the server's patience, so that a batch is not resent while it may still land.
_POST_TIMEOUT = 15.0
_MAX_RETRY_AFTER = 60.0
# Three of the server's heartbeats.
SILENCE_LIMIT = 30.0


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


class Link:
    def __init__(self, settings: Settings, *, forked: bool) -> None:
        self.settings = settings
        self.forked = forked  # its client was made in another process
        self.view = View()
        self.outbox = Outbox(settings.buffer, settings.buffer_bytes)
        self.failure = ""  # why events are not getting through
        self.prefix = secrets.token_hex(10) + "-"  # of every id, so that the stream can pick our answers
        self._own_id = re.compile(self.prefix + "([0-9a-f]+)")
        self._serials = itertools.count(1)
        self._headers = {"Authorization": f"Bearer {settings.token}"} if settings.token else {}
        self._http = urllib3.PoolManager(maxsize=2, retries=False)
        self._signal = Signal()
        self._closed = threading.Event()

        self._started = False
        self._heard: float | None = None
        self._streaming = False
        self._cursor = ""
        self._retry_after = 0.0
        self._last_answered = 0  # the earliest of our events that the stream's latest read had an answer to
        self._stream: urllib3.BaseHTTPResponse | None = None
        self._threads = [
            threading.Thread(target=self._send, name="doomstop_send", daemon=True),
            threading.Thread(target=self._follow, name="doomstop_follow", daemon=True),
            threading.Thread(target=self._signal.keep_time, name="doomstop_clock", daemon=True),
        ]
        # A first connection would import this, and a fork during that import leaves the child without it for good.
        codecs.lookup("idna")
        for thread in self._threads:
            thread.start()

    def new_id(self) -> str:
        return f"{self.prefix}{next(self._serials):x}"

    def trouble(self) -> str:
        """Say why events or commands are not getting through, if so."""
        deaf = self._heard is None or time.monotonic() - self._heard > SILENCE_LIMIT
        return self.failure or ("commands cannot be read" if deaf else "")

    def _until(self, condition: Callable[[], object], timeout: float) -> Waits[None]:
        """Wait for something that the events so far will bring about.

        The time runs only while none of them leaves and none is answered.
        """
        if condition():
            return
        latest = self.outbox.serial
        newest_id = next(self._serials)

        def progress() -> object:
            return min(self.outbox.through, latest), min(self._last_answered, newest_id)

        yield Until(self._signal, condition, timeout, progress)

    def started(self) -> Waits[None]:
        """Wait, once, until the stops of keys and tenants are known or doomstop proves unreachable."""
        if not self._started:
            yield from self._until(lambda: self.failure or self._heard or self._started, self.settings.start_timeout)
            self._started = True

    def known(self, session_id: str, agent_id: str) -> Waits[None]:
        """Wait for a reply that says whether an agent is stopped."""
        latest = self.outbox.serial
        yield from self._until(
            lambda: self.failure or self.view.knows(session_id, agent_id) or self.outbox.through >= latest,
            self.settings.start_timeout,
        )

    def answer(self, event_id: str) -> Waits[Command | None]:
        yield from self._until(lambda: self.view.answer(event_id), self.settings.await_timeout)
        answer = self.view.answer(event_id)
        if answer is None:
            self.outbox.count_unanswered()
        return answer

    def flush(self, timeout: float, *, unless_failing: bool = False) -> Waits[bool]:
        goal = self.outbox.serial
        yield Until(self._signal, lambda: self.outbox.through >= goal or (unless_failing and self.failure), timeout)
        return self.outbox.through >= goal

    def close(self, timeout: float) -> Waits[None]:
        self.outbox.seal()
        yield from self.flush(timeout)
        self._closed.set()
        if left := self.outbox.close():
            log.warning("%d events were dropped at close: %s", left, self.failure or "no time was left")
        self._signal.close()
        if stream := self._stream:
            with contextlib.suppress(OSError, RuntimeError, ValueError):  # it has ended by itself
                stream.shutdown()

    def join(self) -> None:
        """Wait for the threads of a closed link. One that is inside a request ends when that times out."""
        for thread in self._threads:
            thread.join(0.1)
        self._http.clear()

    def _retry(self, what: str, attempt: Callable[[], None]) -> None:
        """Try until it works or the link closes, with pauses that grow from 50 ms to 2 s."""
        pause = 0.05
        warn_at = time.monotonic() + 1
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
            if batch := self.outbox.take():
                self._retry("send events", functools.partial(self._post, batch))

    def _post(self, batch: list[Entry]) -> None:
        if self._retry_after and self._closed.wait(self._retry_after):
            return
        self._retry_after = 0
        wait = 0 if self._streaming else min(self.settings.await_timeout, 30)
        try:
            response = self._http.request(
                "POST",
                f"{self.settings.url}/v1/events?wait_ms={int(wait * 1000)}",
                body=b"\n".join(entry.line for entry in batch),
                headers={**self._headers, "Content-Type": "application/jsonl"},
                timeout=_POST_TIMEOUT + wait,
            )
            if response.status == 429:
                self._retry_after = min(amount(response.headers.get("Retry-After")) or 0, _MAX_RETRY_AFTER)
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
        accepted = reply.get("accepted", 0)
        rejected = {rejection["index"] for rejection in reply.get("rejected", ())}
        unknown = set(reply.get("unknown", ()))
        for index, entry in enumerate(batch):
            if accepted and index not in rejected and entry.session_id not in unknown:
                self.view.vouch(entry.session_id, entry.agent_id)
        self.outbox.finish(accepted)
        self._signal.announce()

    def _follow(self) -> None:
        while not self._closed.is_set():
            self._retry("read commands", self._listen)

    def _listen(self) -> None:
        """Read one stream. If it worked for a while, return, so that it is resumed without a pause."""
        began = time.monotonic()
        query = urlencode({"tenant": self.settings.tenant, "answers": self.prefix, "cursor": self._cursor})
        self._stream = response = self._http.request(
            "GET",
            f"{self.settings.url}/v1/commands?{query}",
            headers=self._headers,
            timeout=SILENCE_LIMIT,
            preload_content=False,
        )
        try:
            if response.status != 200:
                raise ConnectionError(_refusal(response))
            rest = b""
            while not self._closed.is_set() and (chunk := response.read1(1 << 18)):
                *messages, rest = (rest + chunk).split(b"\n\n")
                answered = [serial for message in messages if (serial := self._take(message))]
                self._last_answered = min(answered, default=self._last_answered)
                self._signal.announce()
            raise ConnectionError("the stream ended")
        except (OSError, urllib3.exceptions.HTTPError):
            if not self._streaming or time.monotonic() - began < 1:
                raise
        finally:
            self._streaming = False
            response.close()
            response.release_conn()

    def _take(self, message: bytes) -> int:
        """Take in a message of the stream, and return the serial of the event that it answers, if that is ours."""
        fields = {name: value for name, _, value in (line.partition(b": ") for line in message.split(b"\n"))}
        event_id = ""
        if fields.get(b"event") == b"command":
            command = Command.read(json.loads(fields[b"data"]))
            self.view.apply(command)
            event_id = command.event_id
        elif fields.get(b"event") == b"reset":
            self.view.reset()
            self._cursor = ""
        elif fields.get(b"event") == b"ready":
            self._streaming = True
            self._heard = time.monotonic()
        self._cursor = fields.get(b"id", b"").decode() or self._cursor
        ours = self._own_id.fullmatch(event_id)
        return int(ours[1], 16) if ours else 0


def _refusal(response: urllib3.BaseHTTPResponse) -> str:
    return f"doomstop answered {response.status}: {response.data[:300].decode(errors='replace')!r}"
