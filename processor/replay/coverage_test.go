package replay

import (
	"strings"
	"testing"

	"github.com/doomstop/doomstop/test/rig"
)

func TestAHistoryTooThinToJudgeIsWarnedOf(t *testing.T) {
	whole := failing("s", "", 30, "0.01")
	result, page := replayed(t, whole, Options{})
	rig.Equal(t, page.WarningsText(), "")
	rig.Equal(t, len(result.Uncovered()), 0)

	result, page = replayed(t, strings.ReplaceAll(working("s", 30, "0.01"), `"arguments"`, `"not_recorded"`), Options{})
	const warning = "Arguments are missing from 30 of 30 calls."
	rig.Contains(t, page.WarningsText(), warning)
	rig.Contains(t, shown(t, result, page), warning)
	rig.Equal(t, len(result.Uncovered()), 1)
}
