"""What the adapters for frameworks share."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import os
from collections.abc import Iterator

from . import _usage
from ._client import Client
from ._guard import Source, Step
from ._session import Session

# The run from within which code is called. A run begun there is its sub-agent, whatever the framework.
_current: contextvars.ContextVar[Run | None] = contextvars.ContextVar("doomstop_run", default=None)


def current() -> Run | None:
    return _current.get()


def shared_client() -> Client:
    """Return the client of adapters that are given none. A client has threads, and an adapter may be made per run."""
    return _client_for(os.environ.get("DOOMSTOP_URL"), os.environ.get("DOOMSTOP_TOKEN"))


@functools.cache
def _client_for(url: str | None, token: str | None) -> Client:
    return Client(url, token=token)


class Run:
    """One run of a framework's agent: a turn of a session, or a sub-agent of the run that began it."""

    def __init__(
        self, client: Client, session_id: object, key_id: str = "", source: Source | None = None, agent_id: str = ""
    ) -> None:
        caller = current()
        self._owns_session = not (caller or session_id)
        self._history = 0
        self.session: Session = (
            caller.session.agent(agent_id)
            if caller
            else client.session(str(session_id or ""), key_id=key_id, source=source)
        )

    def note_history(self, length: int) -> bool:
        """Take a history that has shrunk since the last step for a compaction, and return whether it has."""
        compacted = length < self._history
        self._history = length
        if compacted:
            self.session.compaction()
        return compacted

    def step(self, history: int) -> Step:
        self.note_history(history)
        return self.session.step()

    async def astep(self, history: int) -> Step:
        self.note_history(history)
        return await self.session.astep()

    def record(self, reply: object, text: str | None, model: str = "") -> None:
        """Record one reply. Its id is left out, because frameworks make up ids that repeat."""
        self.session._charge(_usage.find(reply, model) | {"response_id": ""})
        self.session.text(text)

    @contextlib.contextmanager
    def requesting(self) -> Iterator[None]:
        """Record a provider's refusal, if one is raised."""
        try:
            yield
        except Exception as error:
            status = getattr(error, "status_code", None)
            if isinstance(status, int):
                self.session.provider_error(status)
            raise

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def end(self) -> None:
        """End the session, unless it has an id under which it may go on."""
        if self._owns_session:
            self.session.end()

    @property
    def stop_reason(self) -> str | None:
        return stop.reason.value if (stop := self.session.stopped) else None
