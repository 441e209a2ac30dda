# Coding agents: long sessions that rightly repeat `edit, test, edit, test`.
# The default loop rules leave that alone, so this only sets the caps and
# says which arguments make two calls the same.
max_steps: 400          # per agent and turn; a person's next prompt starts again at 0
max_cost_usd: 40
max_cost_window: day    # sessions are resumed for days, so cap each day of one
max_agents: 64

tools:
  # A new description or a longer timeout does not make a command new.
  Bash: {loop_key: {ignore: [description, timeout]}}
  bash: {loop_key: {ignore: [description, timeout]}}
  WebFetch: {loop_key: [url]}
  WebSearch: {loop_key: {fields: [query], normalize: [trim, lowercase, collapse_whitespace]}}
  # Waiting for a background job is not a loop.
  BashOutput: {loop_key: false}
  TaskOutput: {loop_key: false}

budgets:
  # Each key by itself: give every developer or pipeline a key_id.
  - {key_id: "*", limit_usd: 150, limit_reset: daily, warn_at: [0.8]}
  # All of a tenant's keys together.
  - {limit_usd: 10000, limit_reset: monthly, warn_at: [0.5, 0.8]}
