package policy

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// TokenCounts are tokens as a statement lists them. CacheRead and CacheWrite are parts of Input.
type TokenCounts struct {
	Input      int64 `json:"input_tokens,omitzero"`
	Output     int64 `json:"output_tokens,omitzero"`
	CacheRead  int64 `json:"cache_read_tokens,omitzero"`
	CacheWrite int64 `json:"cache_write_tokens,omitzero"`
}

func tokensOf(e *events.Event) TokenCounts {
	input, output := e.Tokens()
	return TokenCounts{Input: input, Output: output, CacheRead: e.CacheReadTokens, CacheWrite: max(e.CacheWriteTokens, e.CacheWriteLongTokens)}
}

// With combines each count with the other's.
func (t TokenCounts) With(other TokenCounts, op func(a, b int64) int64) TokenCounts {
	return TokenCounts{
		Input:      op(t.Input, other.Input),
		Output:     op(t.Output, other.Output),
		CacheRead:  op(t.CacheRead, other.CacheRead),
		CacheWrite: op(t.CacheWrite, other.CacheWrite),
	}
}

// Plus adds two counts.
func (t TokenCounts) Plus(other TokenCounts) TokenCounts { return t.With(other, events.Sum) }

// Above is how far each count exceeds the other's.
func (t TokenCounts) Above(other TokenCounts) TokenCounts {
	return t.With(other, func(a, b int64) int64 { return max(0, a-b) })
}

// Last returns the last n of the tokens. The cached input comes first, and the output last.
func (t TokenCounts) Last(n int64) TokenCounts {
	last := TokenCounts{Output: min(n, t.Output)}
	last.Input = min(n-last.Output, t.Input)
	earlier := t.Input - last.Input
	last.CacheRead = max(0, t.CacheRead-earlier)
	last.CacheWrite = max(0, t.CacheWrite-max(0, earlier-t.CacheRead))
	return last
}

// Walk codes the counts.
func (t *TokenCounts) Walk(c *codec.Codec) { c.Ints(&t.Input, &t.Output, &t.CacheRead, &t.CacheWrite) }
