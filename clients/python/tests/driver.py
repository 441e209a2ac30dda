"""Turns the lines of the clients' contract into calls. clients/testdata/README.md defines them."""

import dataclasses
import json
import sys

import doomstop


class ToolError(Exception):
    pass


class Driver:
    def __init__(self):
        self.client = None
        self.sessions = {}

    def answer(self, line):
        action = line.pop("do")
        session = self.sessions.get(line.pop("on", ""))
        try:
            if hasattr(self, action):
                return getattr(self, action)(session, line)
            return getattr(session, action)(**line)
        except (doomstop.Blocked, doomstop.Stopped) as refusal:
            kind = type(refusal).__name__.lower()
            return {"refused": kind, "reason": refusal.reason, "message": refusal.command.message}
        except doomstop.Unavailable:
            return {"refused": "unavailable"}

    def open(self, _, line):
        if self.client:
            self.client.close()
        for name in ("await_timeout", "start_timeout"):
            line[name] = line.pop(name + "_ms") / 1000
        self.client = doomstop.Client(**line)

    def session(self, _, line):
        name = line.pop("as", "")
        self.sessions[name] = self.client.session(**line)

    def agent(self, session, line):
        name = line.pop("as", "")
        self.sessions[name] = session.agent(**line)

    def call(self, session, line):
        try:
            with session.call(line["tool"], line["arguments"], loop_key=line.get("loop_key")) as call:
                if "error" in line:
                    raise ToolError(line["error"])
                call.output = line["output"]
        except ToolError:
            pass
        return {"ran": True}

    def state(self, session, _):
        stop = session.stopped
        return {"stopped": stop and stop.reason, "notice": stop and stop.notice, "observed": session.observed}

    def stats(self, *_):
        return self.client.stats

    def flush(self, *_):
        self.client.flush(60)


driver = Driver()
for text in sys.stdin:
    print(json.dumps(driver.answer(json.loads(text)) or {}, default=dataclasses.asdict), flush=True)
