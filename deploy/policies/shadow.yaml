# The first policy of a rollout: doomstop says what it would do, and does nothing.
# Each block or stop goes out as `observe` with `would: block` or `would: stop`,
# no client waits, and the console shows them as "would block" and "would stop".
enforce: false

# Put in the limits that you mean to enforce, to see whom they would hit.
max_steps: 250
max_cost_usd: 50
budgets:
  - {key_id: "*", limit_usd: 500, limit_reset: daily, warn_at: [0.8]}

# Next, enforce one rule for everyone:
#
# rules:
#   repeat_failing: {enforce: true}
#
# or every rule for one tenant:
#
# tenants:
#   internal: {enforce: true}
