outputs and words stay at home:
  script:
    - {do: session}
    - {do: step}
    - {do: text, text: The password is swordfish.}
    - {do: text, text: " \n"}
    - {do: call, tool: read, arguments: {path: a.txt}, output: a private letter}
    - {do: compaction}
    - {do: end}
    - {do: sent, has: [text_digest, output_hash, output_sketch, a.txt, compaction, session_end], lacks: [swordfish, private, '"1.0.']}

unless the user says otherwise:
  client: {send_outputs: true, send_text: true}
  script:
    - {do: session}
    - {do: step}
    - {do: text, text: The password is swordfish.}
    - {do: call, tool: read, arguments: {path: a.txt}, output: a private letter}
    - {do: sent, has: [swordfish, private]}

a loop key keeps the arguments at home:
  script:
    - {do: session}
    - {do: call, tool: read, arguments: {path: a.txt}, loop_key: the file, output: ""}
    - {do: sent, has: [the file], lacks: [a.txt]}

a reply with no usage is estimated:
  script:
    - {do: session}
    - {do: usage, reply: {model: gpt-4.1, choices: []}}
    - {do: spent, until: {free: false}}
    - {do: sent, has: ['"estimated":true']}

two records of one response count once:
  script:
    - {do: session}
    - {do: usage, reply: {id: r1, usage: {cost: 1}}}
    - {do: usage, reply: {id: r1, usage: {cost: 3}}}
    - {do: spent, until: {usd: 3}}

agents carry on through an outage, and are judged after it:
  script:
    - {do: outage}
    - {do: open, await_timeout_ms: 20}
    - {do: session, id: s}
    - {do: run, model: failing, steps: 8, want: {ran: 8, end: done}}
    - {do: recovery}
    - {do: flush}
    - {do: call, tool: fetch, arguments: {n: 0}, error: timeout, until: {refused: blocked, reason: doom_loop}}

unless they fail closed:
  script:
    - {do: outage}
    - {do: open, fail_closed: true, await_timeout_ms: 20}
    - {do: session, id: s}
    - {do: step, want: {refused: unavailable}}
    - {do: call, tool: fetch, arguments: {}, output: page, want: {refused: unavailable}}
    - {do: recovery}
    - {do: step, until: {refused: ""}}

one wait is enough to learn that doomstop is frozen:
  script:
    - {do: freeze}
    - {do: open, start_timeout_ms: 20, await_timeout_ms: 20, always_await: true}
    - {do: session, id: first}
    - {do: step}
    - {do: session, id: second}
    - {do: run, model: healthy, steps: 3, want: {ran: 3}}
    - {do: stats, want: {awaited: 1}}
    - {do: recovery}
    - {do: spent, until: {usd: 0.04}}

spend outlasts an outage that fills the buffer:
  script:
    - {do: outage}
    - {do: open, buffer: 10, await_timeout_ms: 20}
    - {do: session}
    - {do: run, model: healthy, steps: 49, want: {ran: 49}}
    - {do: recovery}
    - {do: spent, until: {usd: 0.5}}

summed replies cost what they cost apart:
  script:
    - {do: outage}
    - {do: open, buffer: 10, buffer_bytes: 40000, await_timeout_ms: 20}
    - {do: replies, count: 600, near: [200000, 272000], within: 900, sessions: 3}
    - {do: recovery}
    - {do: sent, has: ['"requests":2', 'doomstop:unattached']}
    - {do: spent, until: {as_apart: true}}

and so do those right at a threshold:
  script:
    - {do: outage}
    - {do: open, buffer: 10, buffer_bytes: 60000, await_timeout_ms: 20}
    - {do: replies, count: 600, near: [200000], within: 1, sessions: 1}
    - {do: recovery}
    - {do: sent, has: ['"requests":']}
    - {do: spent, until: {as_apart: true}}

credentials do not reach Kafka, and their calls are still blocked:
  client: {send_outputs: true, send_text: true, always_await: true}
  script:
    - {do: session}
    - {do: step}
    - {do: text, text: "I will try postgres://app:swordfish@db."}
    - {do: call, tool: sh, arguments: {run: "psql postgres://app:swordfish@db"}, error: "no postgres://app:swordfish@db", want: {ran: true}}
    - {do: step}
    - {do: call, tool: sh, arguments: {run: "psql postgres://app:swordfish@db"}, error: "no postgres://app:swordfish@db", want: {ran: true}}
    - {do: step}
    - {do: call, tool: sh, arguments: {run: "psql postgres://app:swordfish@db"}, output: rows, want: {refused: blocked}}
    - {do: step}
    - {do: call, tool: sh, arguments: {run: "psql postgres://app:marlin@db"}, output: rows, want: {ran: true}}
    - {do: call, tool: http, arguments: {}, loop_key: {X-Api-Key: swordfish-1}, output: "", want: {ran: true}}
    - {do: sent, has: ["psql postgres://app:[redacted-"], lacks: [swordfish, marlin]}

a client that is told to slow down loses nothing:
  script:
    - {do: throttle}
    - {do: session}
    - {do: run, model: healthy, steps: 9, want: {ran: 9}}
    - {do: spent, until: {usd: 0.1}}
    - {do: stats, want: {dropped: 0}}
