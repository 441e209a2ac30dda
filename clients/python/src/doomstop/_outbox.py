"""The events that wait to be sent. A full outbox loses no spend."""

from __future__ import annotations

import itertools
import logging
import queue
import time
from collections import Counter, deque
from dataclasses import dataclass, replace

from ._merge import Entry, merge_by_key, merge_by_session, merge_round_sizes
from ._waiting import BriefLock

log = logging.getLogger("doomstop")

_BATCH_BYTES = 512 << 10
_BATCH_EVENTS = 1000
# A batch may land twice, and the processor remembers only a session's last 64 ids.
_BATCH_PER_SESSION = 32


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


class Outbox:
    """Takes events from any thread, and hands them in order to the one that sends."""

    def __init__(self, max_events: int, max_bytes: int) -> None:
        self.serial = 0  # of the latest event
        self.through = 0  # every event up to this serial has left
        self._max_events = max_events
        self._max_bytes = max_bytes
        self._lock = BriefLock()
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()  # for the sender, when it has nothing to do
        self._queue: deque[Entry] = deque()
        self._sending = 0  # how many entries, from the first, are being sent
        self._bytes = 0
        self._loose = 0  # bytes that _make_room has not seen yet
        self._oldest = 0.0  # when the first entry came, or 0
        self._last_lag = 0.0
        self._stats = Stats()
        self._sealed = False
        self._closed = False

    def stats(self) -> Stats:
        with self._lock:
            return replace(self._stats, pending=len(self._queue))

    def count_unanswered(self) -> None:
        with self._lock:
            self._stats.unanswered += 1

    def lag(self) -> float:
        """Return how long events take to leave just now."""
        oldest = self._oldest
        return max(self._last_lag, time.monotonic() - oldest if oldest else 0)

    def put(self, session_id: str, agent_id: str, line: bytes, *, spend: bool, awaited: bool) -> int:
        """Queue an event and return its serial, or 0 if there was no room. For spend there always is."""
        with self._lock:
            out_of_bytes = self._bytes + len(line) > self._max_bytes
            full = out_of_bytes or len(self._queue) >= self._max_events
            if not self._sealed and (spend or not full):
                # Making room reads the whole queue, so it waits until there is enough to gain.
                if out_of_bytes and self._loose >= self._max_bytes // 16:
                    self._make_room()
                self.serial += 1
                self._queue.append(Entry(self.serial, time.monotonic(), session_id, agent_id, line, spend))
                self._oldest = self._queue[0].queued_at
                self._bytes += len(line)
                self._loose += len(line)
                self._stats.awaited += awaited
                if len(self._queue) == 1:
                    self._wakes.put(None)
                return self.serial
            self._stats.dropped += 1
            first = self._stats.dropped == 1
        if first:
            log.warning("events are being dropped, as the buffer is full or the client closed; stats counts them")
        return 0

    def _make_room(self) -> None:
        """Shrink the queue to half its limit.

        Each way costs more than the one before: the rules miss calls, then steps, then sessions
        miss their cost, which only their key and tenant are charged, and at last the price list
        must have round thresholds. An entry that is being sent may have landed, and only its id
        keeps it from counting twice, so it stays.
        """
        entries = list(self._queue)
        sending = entries[: self._sending]
        free = entries[self._sending :]
        for shrink in (self._drop_others, merge_by_session, merge_by_key, merge_round_sizes):
            free = shrink(free)
            self._bytes = sum(len(entry.line) for entry in sending + free)
            if self._bytes <= self._max_bytes // 2:
                break
        self._queue = deque(sending + sorted(free))
        self._loose = 0

    def _drop_others(self, entries: list[Entry]) -> list[Entry]:
        kept = [entry for entry in entries if entry.spend]
        self._stats.dropped += len(entries) - len(kept)
        return kept

    def take(self) -> list[Entry]:
        """Wait for a batch, which stays queued until `finish`. It may be empty, as it is after close."""
        batch: list[Entry] = []
        size = 0
        sessions = Counter[str]()
        while not (self._queue or self._closed) or not self._wakes.empty():
            self._wakes.get()
        with self._lock:
            for entry in itertools.islice(self._queue, _BATCH_EVENTS):
                sessions[entry.session_id] += 1
                if sessions[entry.session_id] > _BATCH_PER_SESSION or size > _BATCH_BYTES:
                    break
                batch.append(entry)
                size += len(entry.line)
            self._sending = len(batch)
        return batch

    def finish(self, delivered: int) -> None:
        """Remove the batch that was taken. What was not delivered of it is dropped."""
        with self._lock:
            if self._closed:
                return
            self._last_lag = time.monotonic() - self._oldest
            for _ in range(self._sending):
                self._bytes -= len(self._queue.popleft().line)
            self._stats.delivered += delivered
            self._stats.dropped += self._sending - delivered
            self._sending = 0
            self._oldest = self._queue[0].queued_at if self._queue else 0
            self.through = self._queue[0].serial - 1 if self._queue else self.serial

    def seal(self) -> None:
        """Take no more events."""
        with self._lock:
            self._sealed = True

    def close(self) -> int:
        """Drop what is left, and return how many that was."""
        with self._lock:
            left = len(self._queue)
            self._queue.clear()
            self._stats.dropped += left
            self.through = self.serial
            self._closed = True
        self._wakes.put(None)
        return left
