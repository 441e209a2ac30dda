a healthy agent never waits:
  script:
    - {do: session}
    - {do: run, model: healthy, steps: 30, want: {asked: 30, ran: 30, finals: 0, end: done}}
    - {do: flush}
    - {do: stats, want: {awaited: 0, dropped: 0, pending: 0}}

nor does one whose session has a name:
  script:
    - {do: session, id: named}
    - {do: run, model: healthy, steps: 10, want: {ran: 10, end: done}}
    - {do: stats, want: {awaited: 0}}

an agent that heeds its block wraps up:
  script:
    - {do: session}
    - {do: run, model: failing, heeds: was not run, want: {asked: 3, ran: 2, finals: 0, end: done}}

one that does not is stopped, with a final response:
  script:
    - {do: session}
    - {do: run, model: failing, want: {asked: 6, ran: 2, finals: 1, end: doom_loop}}
    - {do: step, want: {refused: stopped, reason: doom_loop}}
    - {do: call, tool: other, arguments: {}, output: fine, want: {refused: blocked, reason: doom_loop}}
    - {do: stats, want: {unanswered: 0}}

work before a loop shifts the ladder:
  script:
    - {do: session}
    - {do: run, model: healthy, steps: 3, want: {ran: 3}}
    - {do: run, model: failing, want: {asked: 6, ran: 2, end: doom_loop}}

a human turn lifts a loop's stop, and a retry does not:
  script:
    - {do: session, id: s}
    - {do: run, model: failing, want: {end: doom_loop}}
    - {do: open}
    - {do: session, id: s, source: retry}
    - {do: step, want: {refused: stopped, reason: doom_loop}}
    - {do: turn, source: human}
    - {do: run, model: failing, want: {asked: 6, ran: 2, end: doom_loop}}

a sub-agent's loop leaves its root running:
  script:
    - {do: session}
    - {do: agent, as: helper, id: helper}
    - {do: run, on: helper, model: failing, want: {asked: 6, ran: 2, finals: 1, end: doom_loop}}
    - {do: run, model: healthy, steps: 2, want: {ran: 2, end: done}}

an unchanging success is a loop too:
  script:
    - {do: session}
    - {do: run, model: unchanged, want: {finals: 1, end: doom_loop}}

so is saying the same again and again:
  script:
    - {do: session}
    - {do: run, model: talking, want: {finals: 1, end: doom_loop}}

a call with no loop key is exempt:
  script:
    - {do: session}
    - {do: call, tool: wait, arguments: {}, loop_key: false, output: waited, times: 5, want: {ran: true}}

a policy on trial refuses nothing:
  policy: {enforce: false}
  script:
    - {do: session}
    - {do: run, model: failing, steps: 8, want: {ran: 8, end: done}}

advice reaches the very next step, and can end the loop:
  policy: {rules: {repeat_failing: {steer: 2}}}
  script:
    - {do: session}
    - {do: run, model: failing, heeds: advice, want: {asked: 2, ran: 2, advised: 1, end: done}}
    - {do: step, want: {advice: "", model: ""}}

an escalation lasts one step:
  policy: {rules: {repeat_failing: {escalate: 2}}, escalation: {model: wiser, max: 1}}
  script:
    - {do: session}
    - {do: run, model: failing, want: {ran: 2, models: [wiser], end: doom_loop}}
