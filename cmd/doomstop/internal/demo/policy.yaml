# The default rules, and a cost cap that is low enough to meet.
max_cost_usd: 0.50
