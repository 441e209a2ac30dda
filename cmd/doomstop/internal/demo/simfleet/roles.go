package simfleet

import (
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events"
)

// A role is one kind of agent. One of them runs at a time, session after session.
type role struct {
	name, tenant, keyID, model string
	// stepCost is what the first step costs. Later ones cost more, as the context grows.
	stepCost events.Money
	// earlier is what the role had spent today before the simulation began.
	earlier events.Money
	// healthy is the work of a good session. Every troubleEvery-th goes on to repeat trouble.
	healthy      []call
	trouble      []call
	troubleEvery int
}

// A call's arguments are JSON. With a failure it always fails, and with an output it always
// gives that; otherwise its output is new each time.
type call struct {
	tool, arguments, failure, output string
	// downFor limits the failure to the start of every outageEvery.
	downFor time.Duration
}

const outageEvery = 3 * time.Minute

const cent = events.Dollar / 100

func roles() []role {
	invoice := call{tool: "fetch_invoice", arguments: `{"invoice_id":"INV-2041"}`, failure: "upstream timed out"}
	test := call{tool: "run_tests", arguments: `{"target":"./billing/..."}`}
	var reading []call
	for page := range 60 {
		reading = append(reading, call{tool: "read_page", arguments: fmt.Sprintf(`{"page":%d}`, page)})
	}
	return []role{{
		name: "support", tenant: "acme", keyID: "support-bot", model: "gpt-4.1-mini", stepCost: cent / 5, earlier: 49 * events.Dollar,
		healthy: []call{{tool: "find_customer", arguments: `{"ticket":8812}`}, {tool: "list_orders", arguments: `{"limit":5}`}},
		trouble: []call{invoice}, troubleEvery: 2,
	}, {
		name: "refunds", tenant: "globex", keyID: "back-office", model: "gpt-4.1", stepCost: cent / 4, earlier: 96 * events.Dollar,
		healthy: []call{{tool: "read_ticket", arguments: `{"ticket":417}`}},
		trouble: []call{invoice}, troubleEvery: 2,
	}, {
		name: "coder", tenant: "acme", keyID: "ci-agents", model: "claude-sonnet-4-5", stepCost: cent / 2, earlier: 18 * events.Dollar,
		healthy: []call{
			{tool: "read_file", arguments: `{"path":"billing/tax.go"}`},
			{tool: "edit_file", arguments: `{"path":"billing/tax.go","line":40}`}, test,
			{tool: "edit_file", arguments: `{"path":"billing/tax.go","line":52}`}, test,
		},
		trouble: []call{
			{tool: "edit_file", arguments: `{"path":"billing/rates.go","line":9}`, failure: "the text to replace was not found"},
			{tool: "read_file", arguments: `{"path":"billing/rates.go"}`, output: "package billing"},
		}, troubleEvery: 3,
	}, {
		name: "research", tenant: "initech", keyID: "research", model: "gemini-2.5-pro", stepCost: cent / 4, earlier: 9 * events.Dollar,
		healthy: reading[:2],
		trouble: []call{{tool: "web_search", arguments: `{"query":"Q3 churn report"}`, output: "no results"}}, troubleEvery: 3,
	}, {
		name: "orders", tenant: "initech", keyID: "shop", model: "gpt-4.1-mini", stepCost: cent / 10,
		healthy: []call{{tool: "check_stock", arguments: `{"item":"A-17"}`, failure: "503 Service Unavailable", downFor: time.Minute}},
	}, {
		name: "crawler", tenant: "globex", keyID: "trial", model: "gpt-4.1", stepCost: 30 * cent,
		healthy: reading,
	}}
}
