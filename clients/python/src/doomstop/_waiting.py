"""One way to wait, for threads and for asyncio.

Logic that waits is written once, as a generator that yields what it waits for.
"""

from __future__ import annotations

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Signal:
    """Wakes whoever waits for the state of a link to change."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiters: set[Callable[[], object]] = set()

    def announce(self) -> None:
        with self._lock:
            waiters = list(self._waiters)
        for wake in waiters:
            with contextlib.suppress(RuntimeError):  # the waiter's event loop has closed
                wake()

    @contextlib.contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._waiters.add(wake)
        try:
            yield
        finally:
            with self._lock:
                self._waiters.discard(wake)


class Until(NamedTuple):
    """Wait until a condition holds, or time.monotonic() reaches a deadline."""

    signal: Signal
    condition: Callable[[], object]
    deadline: float

    def left(self) -> float:
        return 0 if self.condition() else max(0, self.deadline - time.monotonic())


Waits = Generator[Until, None, T]


def run(waits: Waits[T]) -> T:
    while True:
        try:
            until = next(waits)
        except StopIteration as end:
            result: T = end.value
            return result
        changed = threading.Event()
        with until.signal.waking(changed.set):
            while left := until.left():
                changed.wait(left)
                changed.clear()


async def arun(waits: Waits[T]) -> T:
    while True:
        try:
            until = next(waits)
        except StopIteration as end:
            result: T = end.value
            return result
        await _await(until)


async def _await(until: Until) -> None:
    loop, changed = asyncio.get_running_loop(), asyncio.Event()
    with until.signal.waking(lambda: loop.call_soon_threadsafe(changed.set)):
        while left := until.left():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(changed.wait(), left)
            changed.clear()
