package spans

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

func stored(m *Memory) []byte {
	c := codec.Writer(nil)
	m.Walk(c)
	return c.Written()
}

// Every table is filled with the longest entries that it takes.
func TestMemoryIsBounded(t *testing.T) {
	for _, long := range []string{"", strings.Repeat("x", events.MaxIdentifier-10)} {
		var m Memory
		largest := 0
		for i := range 3000 {
			at := time.Unix(1.8e9+int64(i/4), 0)
			for _, kind := range []events.Type{events.Turn, events.Usage, events.ToolCall, events.ToolResult} {
				name := fmt.Sprint(i, kind)
				span := &events.Span{Trace: name, ID: name, Source: fmt.Sprint(i), Start: at, End: at.Add(time.Second), Export: name, Place: 1 << 40, ForParent: true}
				m.Admit(&events.Event{Type: kind, Source: events.Human, ID: name, Span: span, Step: events.Step(long + name), CallID: long + fmt.Sprint(i/4), InputTokens: events.MaxTokens})
			}
			if i%20 == 0 {
				largest = max(largest, len(stored(&m)))
			}
		}
		if largest > MaxBytes || largest < MaxBytes*3/4 {
			t.Errorf("it takes %d bytes", largest)
		}
	}
}

func TestTheSetOfIDsKeepsTheNewest(t *testing.T) {
	var set idSet
	hash := func(i int) uint64 { return xxhash.Sum64String(fmt.Sprint(i)) }
	for i := range 20_000 {
		if !set.add(hash(i)) || set.add(hash(i)) || set.add(hash(max(0, i-(keepBlocks-1)*idsInBlock))) {
			t.Fatalf("at %d", i)
		}
	}
}

func TestTheLargestMemoryOfVersion2Opens(t *testing.T) {
	span := func(i int) *events.Span {
		return &events.Span{Trace: "t", ID: fmt.Sprint(i), Start: time.Unix(1.8e9+int64(i), 0), End: time.Unix(1.8e9+int64(i), 1e8)}
	}
	old := codec.Writer(nil)
	old.Ints(new(span(511).Start.UnixMicro()), new(span(0).Start.UnixMicro()))
	old.Hashes(new(hashOf("t")))
	old.Ints(new(int64(32768)))
	for i := range 32768 {
		old.Hashes(new(hashOf(fmt.Sprint("id", i))))
	}
	old.Ints(new(int64(0)), new(int64(512)))
	for i := range 512 {
		c := toolCallOf(&events.Event{Span: span(i), Tool: "t", CallID: fmt.Sprint("call", i)})
		c.walkVersion2(old)
	}

	var m Memory
	c := codec.Reader(old.Written())
	m.Walk(c)
	if err := c.End(); err != nil || len(stored(&m)) > MaxBytes {
		t.Fatalf("%v, %d bytes", err, len(stored(&m)))
	}
	result := events.Event{Type: events.ToolResult, Span: span(511), CallID: "call511"}
	again := events.Event{Type: events.Usage, Span: span(511), ID: "id32767"}
	turn := events.Event{Type: events.Turn, Source: events.Human, Span: span(600), ID: "forgotten"}
	if !m.Admit(&result) || m.Admit(&again) || m.Admit(&turn) {
		t.Error("it has lost its latest call, id or turn")
	}
}
