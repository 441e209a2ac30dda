# The defaults of version 1. They are part of its stored formats, so they never change.
mode: progress
enforce: true
allow_final_response: true
max_steps: 250
max_cost_usd: 50
max_cost_window: session
max_total_tokens: off
max_agents: off
session_ttl: 7d
rules:
  repeat_failing: {observe: 2, block: 3, stop: 6}
  repeat_unchanged: {observe: 3, block: 4, stop: 7}
  repeat_polling: {observe: 5, block: 20, stop: 23}
  same_error: {observe: 3, block: 6, stop: 9}
  futile: {observe: 4, block: 10, stop: 13}
  stall: {observe: 8, stop: 15}
fallback_price: {input: 5, output: 25, cache_read: 0.5, cache_write: 6.25}
alerts:
  session_stopped: {sessions: 1, window: 5m}
  spend_spike: {factor: 5, min_usd: 10, window: 5m}
  tool_failing: {sessions: 20, error_rate: 0.5, window: 5m}
  provider_limit: {errors: 1, window: 5m}
  unpriced_model: {window: 24h}
