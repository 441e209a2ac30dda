a cap on steps:
  policy: {max_steps: 4}
  script:
    - {do: session}
    - {do: run, model: healthy, warned_at: 3, want: {asked: 4, ran: 3, finals: 1, end: max_steps}}

a cap on steps with no final response:
  policy: {max_steps: 4, allow_final_response: false}
  script:
    - {do: session}
    - {do: run, model: healthy, warned_at: 3, want: {asked: 4, ran: 3, finals: 0, end: max_steps}}

a cap on cost:
  policy: {max_cost_usd: 0.04}
  script:
    - {do: session}
    - {do: run, model: healthy, warned_at: 3, want: {asked: 4, ran: 3, finals: 1, end: max_cost}}

a person is told of a stop at $50, and goes on with a prompt:
  client: {always_await: true}
  script:
    - {do: session}
    - {do: step}
    - {do: usage, reply: {usage: {cost: 60}}}
    - {do: step, want: {final: true}}
    - do: state
      want:
        notice: "doomstop stopped this run: it has spent $60.00 of the $50.00 allowed since a person's last prompt. To go on, a person must send a new prompt, or an operator resume the session with a higher limit."
    - {do: turn, source: schedule}
    - {do: run, model: healthy, want: {asked: 0, end: max_cost}}
    - {do: turn, source: human}
    - {do: step, want: {final: false, refused: ""}}
    - {do: call, tool: read, arguments: {page: 1}, output: a page, want: {ran: true}}

an agent that always asks cannot outrun a cap:
  policy: {max_cost_usd: 0.04, allow_final_response: false}
  client: {always_await: true}
  script:
    - {do: session}
    - {do: run, model: healthy, want: {asked: 4, ran: 3, finals: 0, end: max_cost}}

a new process obeys a key's stop:
  policy: {budgets: [{key_id: k, limit_usd: 0.02}]}
  client: {key_id: k}
  script:
    - {do: session}
    - {do: usage, reply: {usage: {cost: 1}}}
    - {do: spent, until: {usd: 1}}
    - {do: open}
    - {do: session}
    - {do: run, model: healthy, want: {asked: 0, end: budget_exhausted}}

a process that has been running obeys a stop from before its time:
  script:
    - {do: session, id: s}
    - {do: flush}
    - {do: operator, command: session stop s}
    - {do: open}
    - {do: session, as: other}
    - {do: run, on: other, model: healthy, steps: 2, want: {ran: 2}}
    - {do: session, id: s}
    - {do: step, want: {refused: stopped, reason: operator}}
    - {do: open}
    - {do: session, id: s}
    - {do: call, tool: fetch, arguments: {}, output: page, want: {refused: blocked, reason: operator}}

and a sub-agent's:
  script:
    - {do: session, id: s}
    - {do: agent, as: helper, id: helper}
    - {do: run, on: helper, model: failing, want: {end: doom_loop}}
    - {do: open}
    - {do: session, id: s, source: retry}
    - {do: run, model: healthy, steps: 2, want: {ran: 2}}
    - {do: agent, as: helper, id: helper}
    - {do: step, on: helper, want: {refused: stopped, reason: doom_loop}}

an operator stops a running session, and resumes it:
  client: {always_await: true}
  script:
    - {do: session, id: s}
    - {do: run, model: healthy, steps: 2, want: {ran: 2}}
    - {do: flush}
    - {do: operator, command: session stop s}
    - {do: call, tool: fetch, arguments: {}, output: page, want: {refused: blocked, reason: operator}}
    - {do: operator, command: session resume s}
    - {do: session, id: s}
    - {do: run, model: healthy, steps: 2, want: {ran: 2, end: done}}
