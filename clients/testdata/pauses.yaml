a new process obeys the pause of a tool, and calls it again once it is resumed:
  script:
    - {do: operator, command: tool pause fetch}
    - {do: open}
    - {do: session}
    - {do: call, tool: search, arguments: {q: 1}, output: found, want: {ran: true}}
    - {do: stats, want: {awaited: 0}}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, want: {refused: blocked, reason: tool_paused}}
    - {do: operator, command: tool resume fetch}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, want: {ran: true}}

a tool that fails in several sessions is paused in one that has never called it:
  policy: {tools: {fetch: {pause_when_failing: {sessions: 2, window: 1h, rest: 1h}}}}
  script:
    - {do: session, as: first}
    - {do: call, on: first, tool: fetch, arguments: {page: 1}, error: timeout, want: {ran: true}}
    - {do: session, as: second}
    - {do: call, on: second, tool: fetch, arguments: {page: 2}, error: timeout, want: {ran: true}}
    - {do: flush}
    - {do: operator, command: tool pause another}
    - {do: open}
    - {do: session}
    - {do: call, tool: fetch, arguments: {page: 3}, output: three, want: {refused: blocked, reason: tool_paused}}

a model that insists on a paused tool is stopped, until the pause ends:
  script:
    - {do: operator, command: tool pause fetch}
    - {do: open}
    - {do: session}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, times: 5, want: {refused: blocked, reason: tool_paused}}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, want: {refused: blocked, reason: doom_loop}}
    - {do: operator, command: tool resume fetch}
    - {do: step, until: {refused: "", final: false}}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, want: {ran: true}}

a client that cannot reach doomstop does not stay paused:
  client: {await_timeout_ms: 2000}
  script:
    - {do: operator, command: tool pause fetch}
    - {do: open}
    - {do: session}
    - {do: call, tool: fetch, arguments: {page: 1}, output: one, want: {refused: blocked, reason: tool_paused}}
    - {do: outage}
    - {do: call, tool: fetch, arguments: {page: 2}, output: two, until: {ran: true}}
    - {do: recovery}
