"""Commands, and the exceptions by which a session obeys them."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields
from datetime import datetime
from enum import Enum
from typing import Any


class Reason(str, Enum):
    """Why a command was given."""

    DOOM_LOOP = "doom_loop"
    MAX_STEPS = "max_steps"
    MAX_COST = "max_cost"
    MAX_TOTAL_TOKENS = "max_total_tokens"
    MAX_AGENTS = "max_agents"
    BUDGET_EXHAUSTED = "budget_exhausted"
    OPERATOR = "operator"
    TOOL_PAUSED = "tool_paused"
    OTHER = "other"

    @classmethod
    def _missing_(cls, value: object) -> Reason:
        return cls.OTHER

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True)
class Command:
    """A command, with the fields that a runtime acts on."""

    id: str
    action: str
    scope: str
    reason: Reason = Reason.OTHER
    rule: str = ""
    message: str = "This was refused, and retrying will not help. Report the problem and wrap up."
    advice: str = ""
    model: str = ""
    shadow: bool = False
    key_id: str = ""
    session_id: str = ""
    agent_id: str = ""
    turn_id: str = ""
    event_id: str = ""
    tool: str = ""
    streak: int = 0
    limit: float | None = None
    total: float | None = None
    allow_final_response: bool = False
    until: datetime | None = None
    seq: int = 0
    offset: int = 0
    notice: str = ""  # for people, as message is for the model

    @classmethod
    def read(cls, record: dict[str, Any]) -> Command:
        known = {field.name: record[field.name] for field in fields(cls) if field.name in record}
        known["reason"] = Reason(record.get("reason"))
        if "until" in known:
            # Python 3.10 reads neither "Z" nor nanoseconds.
            known["until"] = datetime.fromisoformat(re.sub(r"\.\d+", "", known["until"]).replace("Z", "+00:00"))
        return cls(**known)


class _Refusal(Exception):
    def __init__(self, command: Command) -> None:
        super().__init__(command)
        self.command = command
        self.reason = command.reason


class Blocked(_Refusal):
    """A tool call was not run. Give the text to the model as the tool's error, and go on.

    If the command is a stop, the next step ends the run.
    """

    def __str__(self) -> str:
        return self.command.message


class Stopped(_Refusal):
    """The run is over, and `reason` says why."""

    @property
    def notice(self) -> str:
        """What to show a person: why, at what cost, how to go on and where to look."""
        return self.command.notice or self.command.message

    def __str__(self) -> str:
        return f"stopped ({self.reason}): {self.notice}"


class Unavailable(Exception):
    """A step or a call was refused because doomstop cannot be asked, and the client fails closed."""
