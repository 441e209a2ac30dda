# Short, cheap tasks, such as a support or billing agent. Too tight for coding agents.
max_steps: 15
max_cost_usd: 0.50
# After a stop, one more step with tools off, so that the user gets an answer.
allow_final_response: true

rules:
  # A failing call: noticed on its second step, refused on its third, and the session ends on its sixth.
  repeat_failing: {observe: 2, block: 3, stop: 6}

tools:
  # "INV-42", " inv-42" and "42" are the same invoice.
  fetch_invoice:
    loop_key: {fields: [invoice_id], normalize: [trim, lowercase], strip_prefix: [inv-]}
  # Polled on purpose. max_steps still ends it.
  check_status: {loop_key: false}

budgets:
  # Many sessions, each under its cap, can still empty an account. Days start at 00:00 UTC.
  - {key_id: "*", limit_usd: 50, limit_reset: daily, warn_at: [0.8], include_byok_in_limit: true}
