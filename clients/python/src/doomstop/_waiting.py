"""One way to wait, for threads and for asyncio.

Logic that waits is written once, as a generator that yields what it waits for.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

T = TypeVar("T")

_TICK = 0.005
# A tick counts for no more than this, however late the clock's thread gets to run.
_LONGEST_TICK = 0.006
# The most that a busy process can add to a wait.
_GRACE = 30.0


class BriefLock:
    """A lock for short work that hundreds of threads share.

    Those who block on a plain lock are handed it while they still wait for the interpreter, so
    they form a queue that moves one thread switch at a time, and the sender waits in it for
    seconds. This one is taken only by a thread that is running.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            time.sleep(_TICK)

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Until(NamedTuple):
    """Wait until a condition holds, or for `timeout` seconds. The condition takes no lock.

    With `progress`, the timeout measures only doomstop's silence. It starts again whenever that
    value changes, and it runs slowly while this process starves the threads that talk to doomstop,
    as hundreds of busy threads do.
    """

    signal: Signal
    condition: Callable[[], object]
    timeout: float
    progress: Callable[[], object] | None = None

    @property
    def limit(self) -> float:
        return min(self.timeout + (_GRACE if self.progress else 0), threading.TIMEOUT_MAX)


@dataclass(eq=False)
class _Waiter:
    until: Until
    wake: Callable[[], object]
    progress: object = None
    silence: float = 0


class Signal:
    """Wakes those whose wait is over, and only those: waking all would starve the one who announces."""

    def __init__(self) -> None:
        self._waiters: dict[_Waiter, None] = {}
        self._needed = threading.Event()
        self._closed = False

    def announce(self) -> None:
        for waiter in self._waiters.copy():
            if waiter.until.condition():
                self._wake(waiter)

    @contextlib.contextmanager
    def waking(self, until: Until, wake: Callable[[], object]) -> Iterator[None]:
        waiter = _Waiter(until, wake)
        self._waiters[waiter] = None
        if until.progress and not self._needed.is_set():
            self._needed.set()
        if until.condition() or (self._closed and until.progress):
            self._wake(waiter)
        try:
            yield
        finally:
            self._waiters.pop(waiter, None)

    def keep_time(self) -> None:
        """Time the waits that have `progress`, until close. It needs a thread of its own."""
        while not self._closed:
            self._needed.wait()
            self._needed.clear()
            while not self._closed and self._tick():
                pass
        for waiter in self._waiters.copy():
            self._wake(waiter)

    def close(self) -> None:
        self._closed = True
        self._needed.set()

    def _tick(self) -> bool:
        """Let one tick pass, and return whether anyone is being timed."""
        began = time.monotonic()
        time.sleep(_TICK)
        elapsed = min(time.monotonic() - began, _LONGEST_TICK)
        timing = False
        for waiter in self._waiters.copy():
            if not waiter.until.progress:
                continue
            timing = True
            progress = waiter.until.progress()
            waiter.silence = waiter.silence + elapsed if progress == waiter.progress else 0
            waiter.progress = progress
            if waiter.silence >= waiter.until.timeout:
                self._wake(waiter)
        return timing

    def _wake(self, waiter: _Waiter) -> None:
        self._waiters.pop(waiter, None)
        with contextlib.suppress(RuntimeError):  # the waiter's event loop has closed
            waiter.wake()


Waits = Generator[Until, None, T]


def run(waits: Waits[T]) -> T:
    while True:
        try:
            until = next(waits)
        except StopIteration as end:
            result: T = end.value
            return result
        over = threading.Event()
        with until.signal.waking(until, over.set):
            over.wait(until.limit)


async def arun(waits: Waits[T]) -> T:
    while True:
        try:
            until = next(waits)
        except StopIteration as end:
            result: T = end.value
            return result
        await _await(until)


async def _await(until: Until) -> None:
    loop = asyncio.get_running_loop()
    over = asyncio.Event()
    with (
        until.signal.waking(until, lambda: loop.call_soon_threadsafe(over.set)),
        contextlib.suppress(asyncio.TimeoutError),
    ):
        await asyncio.wait_for(over.wait(), until.limit)
