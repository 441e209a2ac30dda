"""The events that wait to be sent. A full outbox loses no spend."""

from __future__ import annotations

import logging
import queue
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, replace

from ._merge import Entry, merge_by_key, merge_by_session, merge_round_sizes
from ._standing import Reply
from ._waiting import BriefLock

log = logging.getLogger("doomstop")

_BATCH_BYTES = 512 << 10
BATCH_EVENTS = 1000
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
    """Takes events from any thread, and hands them to those that send.

    A session is in one batch at most, which keeps its events in order.
    """

    def __init__(self, max_events: int, max_bytes: int) -> None:
        self.serial = 0  # of the latest event
        self.through = 0  # every event up to this serial has left
        self._max_events = max_events
        self._max_bytes = max_bytes
        self._lock = BriefLock()
        self._wakes: queue.SimpleQueue[None] = queue.SimpleQueue()  # for senders that have nothing to do
        self._queue: OrderedDict[int, Entry] = OrderedDict()  # by serial
        self._sending: set[int] = set()  # the serials of the entries that are being sent
        self._busy: set[str] = set()  # their sessions
        self._woken = False  # a sender is about to look for a batch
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

    def put(
        self,
        session_id: str,
        agent_id: str,
        line: bytes,
        listener: Callable[[Reply | None], None] | None = None,
        *,
        spend: bool,
        awaited: bool,
    ) -> int:
        """Queue an event and return its serial, or 0 if there was no room. For spend there always is."""
        with self._lock:
            out_of_bytes = self._bytes + len(line) > self._max_bytes
            full = out_of_bytes or len(self._queue) >= self._max_events
            if not self._sealed and (spend or not full):
                # Making room reads the whole queue, so it waits until there is enough to gain.
                if out_of_bytes and self._loose >= self._max_bytes // 16:
                    self._make_room()
                self.serial += 1
                entry = Entry(self.serial, time.monotonic(), session_id, agent_id, line, spend, listener)
                self._queue[entry.serial] = entry
                self._oldest = self._oldest or entry.queued_at
                self._bytes += len(line)
                self._loose += len(line)
                self._stats.awaited += awaited
                if session_id not in self._busy:
                    self._wake_a_sender()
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
        sending = [entry for entry in self._queue.values() if entry.serial in self._sending]
        free = [entry for entry in self._queue.values() if entry.serial not in self._sending]
        waiting = free
        for shrink in (self._drop_others, merge_by_session, merge_by_key, merge_round_sizes):
            free = shrink(free)
            self._bytes = sum(len(entry.line) for entry in sending + free)
            if self._bytes <= self._max_bytes // 2:
                break
        self._queue = OrderedDict(sorted((entry.serial, entry) for entry in sending + free))
        for entry in waiting:
            if entry.listener and self._queue.get(entry.serial) is not entry:
                entry.listener(None)
        self._loose = 0

    def _drop_others(self, entries: list[Entry]) -> list[Entry]:
        kept = [entry for entry in entries if entry.spend]
        self._stats.dropped += len(entries) - len(kept)
        return kept

    def _wake_a_sender(self) -> None:
        if not self._woken:
            self._woken = True
            self._wakes.put(None)

    def take(self) -> list[Entry]:
        """Wait for a batch, which stays queued until `finish`. It may be empty, as it is after close."""
        self._wakes.get()
        batch: list[Entry] = []
        size = 0
        sessions = Counter[str]()
        with self._lock:
            self._woken = False
            for entry in self._queue.values():
                if size > _BATCH_BYTES or len(batch) == BATCH_EVENTS:
                    self._wake_a_sender()
                    break
                if entry.session_id not in self._busy and sessions[entry.session_id] < _BATCH_PER_SESSION:
                    sessions[entry.session_id] += 1
                    batch.append(entry)
                    size += len(entry.line)
            self._sending.update(entry.serial for entry in batch)
            self._busy.update(sessions)
            if self._closed:
                self._wake_a_sender()
        return batch

    def finish(self, batch: list[Entry], delivered: int) -> None:
        """Remove a batch that was taken. What was not delivered of it is dropped."""
        with self._lock:
            if self._closed:
                return
            self._last_lag = time.monotonic() - batch[0].queued_at
            for entry in batch:
                del self._queue[entry.serial]
                self._bytes -= len(entry.line)
                self._sending.discard(entry.serial)
                self._busy.discard(entry.session_id)
            self._stats.delivered += delivered
            self._stats.dropped += len(batch) - delivered
            first = next(iter(self._queue.values()), None)
            self._oldest = first.queued_at if first else 0
            self.through = first.serial - 1 if first else self.serial
            if len(self._queue) > len(self._sending):
                self._wake_a_sender()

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
            self._wake_a_sender()
        return left
