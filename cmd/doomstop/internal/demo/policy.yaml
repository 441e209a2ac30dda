# The default rules, a cost cap that is low enough to meet, and a tool that may be paused.
max_cost_usd: 0.50
tools:
  check_stock: {pause_when_failing: true}
