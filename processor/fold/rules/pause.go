package rules

import (
	"slices"

	"github.com/cespare/xxhash/v2"
)

// HasStreakOf reports whether the agent has made some call of a tool more than once without progress.
func (m *Memory) HasStreakOf(tool string) bool {
	hash := xxhash.Sum64String(tool)
	return slices.ContainsFunc(m.streaks, func(s streak) bool { return s.tool == hash && (s.length > 1 || s.wasRefused()) })
}
