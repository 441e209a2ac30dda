"""Guards an agent: reports its steps and tool calls to doomstop, and obeys the commands."""

from ._client import Client
from ._commands import Blocked, Command, Reason, Stopped, Unavailable
from ._guard import Source, Step
from ._outbox import Stats
from ._session import Session
from ._tool import Call

__all__ = [
    "Blocked",
    "Call",
    "Client",
    "Command",
    "Reason",
    "Session",
    "Source",
    "Stats",
    "Step",
    "Stopped",
    "Unavailable",
]
