package events

import (
	"bytes"
	"testing"
)

// An event that is taken can be passed on, and then means the same.
func FuzzDecode(f *testing.F) {
	f.Add([]byte(`{"type":"tool_call","session_id":7,"step":1.0,"tool":"t\u00e9","time":"2026-12-01 09:00","arguments":{"a":[1,null]},"await":"true","id":"e"}`))
	f.Add([]byte(`{"type":"tool_result","session_id":"s","call_id":"c","output":"x","span":{"trace":"t","id":"i","start":"2026-12-01T09:00:00Z"}}`))
	f.Add(usageEvent(`"prompt_tokens":"12","cost":{"total_cost":1e-3},"parts":[{"model":"m","time":1798000000}]`))
	f.Add(usageEvent(`"usage":{"input_tokens":999999999,"cache_read_input_tokens":1,"cacheDetails":[{"ttl":"1h","inputTokens":2}],"iterations":[{"type":"compaction","output_tokens":3}]}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := Decode(data)
		if err != nil {
			return
		}
		text, err := first.Encode()
		if err != nil {
			t.Fatal(err)
		}
		second, err := Decode(text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		if again, _ := second.Encode(); !bytes.Equal(again, text) {
			t.Fatalf("%s became %s", text, again)
		}
	})
}
