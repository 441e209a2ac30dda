package events

import (
	"runtime"
	"strings"
	"testing"
)

func TestDecodingTakesMemoryByTheBytesOfAnEvent(t *testing.T) {
	const mostPerByte = 24
	for _, shape := range [][3]string{
		{`"arguments":[`, `1,`, `1]`},
		{`"output":[`, `{},`, `{}]`},
		{``, `"a":1,`, `"a":1`},
		{``, `"usage":{},`, `"input_tokens":1`},
		{``, `"span":{},`, `"a":1`},
		{`"span":{"lacks":[`, `"",`, `""]}`},
		{`"parts":[`, `{},`, `{}]`},
		{`"parts":[`, `{"model":"m"},`, `{}]`},
		{`"parts":[`, `{"parts":[{"model":"m"}]},`, `{}]`},
		{`"usage":{"iterations":[`, `{"input_tokens":1},`, `{}]}`},
	} {
		filling := strings.Repeat(shape[1], (MaxEventBytes-200)/len(shape[1]))
		data := []byte(`{"type":"usage","session_id":"s","step":1,` + shape[0] + filling + shape[2] + "}")
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, _ = Decode(data) // a refusal must be as cheap
		runtime.ReadMemStats(&after)
		if perByte := (after.TotalAlloc - before.TotalAlloc) / uint64(len(data)); perByte > mostPerByte {
			t.Errorf("%s%s… takes %d bytes for each of its own", shape[0], shape[1], perByte)
		}
	}
}
