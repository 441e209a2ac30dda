"""Child processes, which often end without running atexit, and would take their last events with them."""

from __future__ import annotations

import asyncio
import multiprocessing
import multiprocessing.util

from ._link import Link
from ._waiting import run

_TIMEOUT = 5.0


def flush_at_exit(link: Link) -> None:
    """Cover a multiprocessing worker that ends by itself."""
    if multiprocessing.parent_process():
        multiprocessing.util.Finalize(None, lambda: run(link.flush(_TIMEOUT)), exitpriority=0)


def deliver_spend(link: Link) -> None:
    """Wait until spend has left a process that may be ended at any moment.

    A pool's workers are daemons, and it terminates them as soon as it has their results. A handler
    for that signal could make the pool hang. Other children wait too, unless that would hold up
    an event loop, as in a web server's workers.
    """
    child = link.forked or multiprocessing.parent_process() is not None
    if multiprocessing.current_process().daemon or (child and not _in_event_loop()):
        run(link.flush(_TIMEOUT, unless_failing=True))


def _in_event_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
