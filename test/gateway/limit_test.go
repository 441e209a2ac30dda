package gateway_test

import (
	"fmt"

	"github.com/doomstop/doomstop/events"
)

const cent = events.Dollar / 100

func eachKey(dollars int) string {
	return fmt.Sprintf("budgets: [{key_id: \"*\", limit_usd: %d, limit_reset: never}]\n", dollars)
}
