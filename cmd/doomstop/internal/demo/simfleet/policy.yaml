# The policy of `doomstop dev --demo`.
max_steps: 40
max_cost_usd: 5
budgets:
  - {key_id: "*", limit_usd: 60, limit_reset: daily, warn_at: [0.8]}
tools:
  check_stock:
    pause_when_failing: {sessions: 3, window: 20s, rest: 15s}
alerts:
  tool_failing: {sessions: 3}
tenants:
  globex:
    budgets:
      - {limit_usd: 400, limit_reset: monthly, warn_at: [0.8]}
      - {key_id: trial, limit_usd: 5, limit_reset: daily}
