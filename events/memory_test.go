package events_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider"
)

func allocatedBy(run func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	run()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

// Each body is a head, one piece many times over, and a tail.
func TestMemoryFollowsTheBytesOfABody(t *testing.T) {
	const usage = `{"type":"usage","session_id":"s","step":1,`
	type parser struct {
		parse func([]byte)
		bytes int
		most  uint64 // allocated for each byte, garbage included
	}
	decode := parser{func(body []byte) { _, _ = events.Decode(body) }, 900_000, 32}
	read := parser{func(body []byte) { provider.Read(body) }, 2 << 20, 6}
	canonical := parser{func(body []byte) { events.Canonical(nil, body) }, 2 << 20, 10}
	redact := parser{func(body []byte) { events.RedactJSON("s", body) }, 200_000, 32}
	for _, c := range []struct {
		parser
		head, piece, tail string
	}{
		{decode, usage + `"parts":[`, `{},`, `{}]}`},
		{decode, usage + `"parts":[`, `{"model":"m"},`, `{}]}`},
		{decode, usage + `"parts":[{"parts":[`, `{"cost":1},`, `{}]}]}`},
		{decode, usage, `"usage":{},`, `"cost":1}`},
		{decode, usage, `"usage":{"iterations":[{"input":1},{"type":"message"}]},`, `"a":1}`},
		{decode, usage + `"usage":{"iterations":[`, `{},`, `{}]}}`},
		{decode, usage + `"usage":{"` + strings.Repeat("n", 1<<16) + `":[`, `{"ttl":1},`, `{}]}}`},
		{read, `{"usage":{"iterations":[`, `1,`, `1]}}`},
		{read, `{"usage":{"iterations":[`, `{"input":1},`, `{}]}}`},
		{read, `{"choices":[`, `{},`, `{}]}`},
		{read, `{"output":[`, `1,`, `1]}`},
		{read, `{"candidates":[{"groundingMetadata":{"webSearchQueries":[`, `1,`, `1]}}]}`},
		{read, `{"response":`, `[`, ``},
		{canonical, `[`, `1.0,`, `1]`},
		{canonical, `[`, `{"b":1,"a":1},`, `1]`},
		{canonical, `{`, `"b":1,"":1,`, `"a":1}`},
		{canonical, `"{`, `\"b\":1,`, `\"a\":1}"`},
		{canonical, ``, `[`, ``},
		{redact, `[`, `"",`, `1]`},
		{redact, `"`, `://:a@ `, `"`},
		{redact, `[`, `"://:a@",`, `1]`},
	} {
		body := []byte(c.head + strings.Repeat(c.piece, c.bytes/len(c.piece)) + c.tail)
		if used := allocatedBy(func() { c.parse(body) }); used > c.most*uint64(len(body)) {
			t.Errorf("%.60s%s… took %d bytes for each of its own", c.head, c.piece, used/uint64(len(body)))
		}
	}
}
