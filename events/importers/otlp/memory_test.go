package otlp

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events/importers/otlp/otlptest"
	"github.com/doomstop/doomstop/test/seeded"
)

const floodBytes = 300 << 10

// checkAllocation counts all that is allocated, garbage too, so no peak can be higher.
func checkAllocation(t rapid.TB, encoding Encoding, body []byte, timesSize int) {
	const allowance = 1 << 20
	names()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	var x Export
	if x.Add(encoding, body) == nil {
		for range x.Events(x.Placements()) { //nolint:revive // making them is the work
		}
	}
	runtime.ReadMemStats(&after)
	if used := int(after.TotalAlloc - before.TotalAlloc); used > timesSize*len(body)+allowance {
		t.Fatalf("%d bytes took %d times as many", len(body), used/len(body))
	}
}

func flood(unit string) string { return strings.Repeat(unit, floodBytes/len(unit)) }

var jsonUnits = []string{`{}`, `[]`, `1`, `""`, `null`, `{"":1}`, `[[1]]`, `{"key":"a"}`, `{"key":"session.id"}`, `{"key":"gen_ai.prompt.0.role"}`,
	`{"key":"ai.usage.x"}`, `{"name":"exception"}`, `{"name":"gen_ai.tool.message"}`, `{"intValue":1}`, `{"spans":[{}]}`, `{"text":""}`,
	`{"type":"tool_call"}`, `{"role":"tool"}`, `{"name":"t","args":1}`, `{"toolResult":{}}`}

// A shape has %L where it takes the items of a list, or %M where it takes the members of an object.
func fill(t *rapid.T, shapes ...string) string {
	shape := rapid.SampledFrom(shapes).Draw(t, "shape")
	unit := rapid.SampledFrom(jsonUnits).Draw(t, "unit")
	if strings.Contains(shape, "%M") {
		unit = `"":` + unit
	}
	items := flood(unit+",") + unit
	return strings.NewReplacer("%L", items, "%M", items).Replace(shape)
}

func TestMemoryFollowsTheBytesOfJSON(t *testing.T) {
	inSpan := func(members string) string {
		return `{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"` + otlptest.TraceID(1) + `","spanId":"0000000000000001",` +
			`"attributes":[{"key":"gen_ai.operation.name","value":{"stringValue":"chat"}}],` + members + `}]}]}]}`
	}
	seeded.Check(t, func(t *rapid.T) {
		body := fill(t, `{%M}`, `{"resourceSpans":[%L]}`, `{"resourceSpans":[{"resource":{"attributes":[%L]}}]}`, `{"resourceSpans":[{"scopeSpans":[%L]}]}`,
			`{"resourceSpans":[{"scopeSpans":[{"spans":[%L]}]}]}`, inSpan(`%M`), inSpan(`"attributes":[%L]`), inSpan(`"events":[%L]`), inSpan(`"links":[%L]`),
			inSpan(`"events":[{"name":"gen_ai.choice","attributes":[%L]}]`),
			inSpan(`"attributes":[{"key":"gen_ai.input.messages","value":{"arrayValue":{"values":[%L]}}}]`),
			inSpan(`"attributes":[{"key":"output.value","value":{"kvlistValue":{"values":[%L]}}}]`))
		checkAllocation(t, JSON, []byte(body), 16)
	})
}

func TestMemoryFollowsTheBytesOfContent(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		content := fill(t, `[%L]`, `{%M}`, `[{%M}]`, `[{"role":"user","parts":[%L]}]`, `[{"role":"tool","content":[%L]}]`, `[{"role":"assistant","tool_calls":[%L]}]`,
			`[{"role":"user","parts":[{"toolResult":{"content":[%L]}}]}]`, `{"usage":{"iterations":[%L]}}`, `{"result":[%L]}`, `{"contents":[%L]}`, `['', %L]`)
		key := rapid.SampledFrom([]string{"gen_ai.input.messages", "gen_ai.output.messages", "input.value", "output.value", "gen_ai.prompt.0.content",
			"gen_ai.completion.0.tool_calls", "gcp.vertex.agent.llm_request", "metadata.usage_object", "session.id"}).Draw(t, "attribute")
		operation := rapid.SampledFrom([]string{"chat", "execute_tool"}).Draw(t, "operation")
		span := Span{Trace: 1, ID: 1, Attributes: Attributes{"gen_ai.operation.name": operation, key: content}}
		checkAllocation(t, Protobuf, otlptest.Protobuf(span), 32)
	})
}

func within(content string, fields ...protowire.Number) string {
	for i := len(fields) - 1; i >= 0; i-- {
		content = string(appendField(nil, fields[i], []byte(content)))
	}
	return content
}

func TestMemoryFollowsTheBytesOfProtobuf(t *testing.T) {
	text := func(key, value string) string {
		return within(within(key, keyField)+within(value, valueField, stringField), attributesField)
	}
	ids := func(n int) string {
		return within(fmt.Sprintf("%016d", n), traceIDField) + within(fmt.Sprintf("%08d", n), spanIDField)
	}
	seeded.Check(t, func(t *rapid.T) {
		number := rapid.SampledFrom([]protowire.Number{1, 2, 9, 11, 13}).Draw(t, "field")
		unit := within(rapid.SampledFrom([]string{"", within("", 1), within("", 2), within("", 5), within("gen_ai.prompt.0.a", keyField), within("exception", eventNameField)}).Draw(t, "unit"), number)
		items := flood(unit)
		chat := ids(1) + text("gen_ai.operation.name", "chat")
		inValue := func(value string) string {
			return within(chat+within(within("gen_ai.output.messages", keyField)+within(value, valueField), attributesField), 1, 2, 2)
		}
		bodies := []string{items, within(items, 1), within(items, 1, 1), within(items, 1, 2), within(chat+items, 1, 2, 2),
			inValue(within(items, arrayField)), inValue(within(items, objectField))}
		checkAllocation(t, Protobuf, []byte(bodies[rapid.IntRange(0, len(bodies)-1).Draw(t, "level")]), 32)
	})

	// The shortest spans that are kept. A request may have only so many that are calls.
	for extra, timesSize := range map[string]int{"": 12, text("session.id", "s"): 24, text("llm.request.type", "chat"): 100} {
		var spans strings.Builder
		for n := 1; spans.Len() < floodBytes; n++ {
			spans.WriteString(within(ids(n)+extra, listField))
		}
		checkAllocation(t, Protobuf, []byte(within(spans.String(), 1, 2)), timesSize)
	}
}
