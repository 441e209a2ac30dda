package apis

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/jpeg"
	"image/png"
	"runtime"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/clients/gateway/apis/chat"
	"github.com/doomstop/doomstop/clients/gateway/apis/messages"
	"github.com/doomstop/doomstop/clients/gateway/apis/responses"
	"github.com/doomstop/doomstop/clients/gateway/wire"
	"github.com/doomstop/doomstop/test/seeded"
)

// A place is a request with a gap in which a tool, or a block of content, can stand.
type place struct {
	api  wire.API
	body string
}

func (p place) with(t interface{ Fatal(...any) }, filling string) *wire.Request {
	return parseRequest(t, p.api, strings.Replace(p.body, "GAP", filling, 1))
}

var (
	messagesToolPlaces = []place{
		{messages.API{}, `{` + greeting + `,"tools":[{"name":"f"},GAP]}`},
		{messages.API{}, `{"messages":[{"role":"system","content":[{"type":"tool_addition","tool":{"type":"tool_definition","definition":GAP}}]}]}`},
	}
	responsesToolPlaces = []place{
		{responses.API{}, `{"input":"hi","tools":[GAP]}`},
		{responses.API{}, `{"input":"hi","tools":[{"type":"namespace","tools":[GAP]}]}`},
		{responses.API{}, `{"input":[{"type":"additional_tools","tools":[GAP]}]}`},
		{responses.API{}, `{"input":[{"type":"tool_search_output","tools":[{"type":"namespace","tools":[GAP]}]}]}`},
	}
	otherPlaces = []place{
		{chat.API{}, `{` + greeting + `,"tools":[GAP]}`},
		{chat.API{}, `{"messages":[{"role":"user","content":[GAP]}]}`},
		{messages.API{}, `{` + greeting + `,"system":[GAP]}`},
		{messages.API{}, `{"messages":[{"role":"user","content":[{"type":"tool_result","content":[GAP]}]}]}`},
		{messages.API{}, `{"messages":[{"role":"user","content":[{"type":"document","source":{"type":"content","content":[GAP]}}]}]}`},
		{responses.API{}, `{"input":[GAP]}`},
		{responses.API{}, `{"input":[{"type":"function_call_output","output":[GAP]}]}`},
		{responses.API{}, `{"input":[{"type":"computer_call_output","output":GAP}]}`},
	}
)

func TestWhatIsUnknownHasNoWorstCaseWhereverItStands(t *testing.T) {
	places := append(append(otherPlaces[:len(otherPlaces):len(otherPlaces)], messagesToolPlaces...), responsesToolPlaces...)
	seeded.Check(t, func(t *rapid.T) {
		p := rapid.SampledFrom(places).Draw(t, "place")
		near := rapid.SampledFrom([]string{"", "function", "text", "web_search", "computer_", "bash_20250124", "image", "memory_"}).Draw(t, "near")
		kind := fmt.Sprintf(rapid.SampledFrom([]string{"%s%s", "%[2]s%[1]s"}).Draw(t, "order"), near, rapid.StringMatching(`_?zq[a-z_]{0,6}`).Draw(t, "new"))
		if unbounded := p.with(t, `{"type":"`+kind+`","name":"n"}`).Demand.Unbounded; !strings.Contains(unbounded, kind) {
			t.Fatalf("the type %s in %s is refused as %q", kind, p.body, unbounded)
		}
	})
	for _, p := range places {
		if p.with(t, `{"type":"web_search","type":"text"}`).Demand.Unbounded == "" {
			t.Errorf("two types pass in %s", p.body)
		}
	}
}

func TestUnknownFieldsAndWhatToolsWereGivenPass(t *testing.T) {
	const body = `{"new":{"type":"zq"},"tools":[{"name":"f","input_schema":{"type":"zq"}}],
		"messages":[{"role":"assistant","new":[{"type":"zq"}],"content":[{"type":"tool_use","input":{"content":[{"type":"zq"}]}}]}]}`
	if d := parseRequest(t, messages.API{}, body).Demand; d.Unbounded != "" || !d.AgentTools {
		t.Errorf("got %+v", d)
	}
}

// Reading a request again as it is sent must show all its limits as the caller's own, and no more
// work than was reserved.
func TestTheLimitsThatAreSentAreThoseThatWereReserved(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		p := rapid.SampledFrom(append(messagesToolPlaces[:2:2], responsesToolPlaces...)).Draw(t, "place")
		kinds := []string{"web_search", "file_search", "mcp"}
		if p.api == (messages.API{}) {
			kinds = []string{"web_search_20250305", "web_fetch_20260209"}
		}
		own := rapid.SampledFrom([]string{``, `,"max_uses":4`, `,"max_uses":null`, `,"max_uses":0`, `,"max_content_tokens":900`}).Draw(t, "own")
		r := p.with(t, `{"type":"`+rapid.SampledFrom(kinds).Draw(t, "kind")+`"`+own+`}`)
		limits := wire.ToolLimits{Uses: rapid.Int64Range(1, 10).Draw(t, "uses"), ResultTokens: rapid.Int64Range(1, 50_000).Draw(t, "size")}
		reserved := r.Demand.Hosted.Work(limits)

		a := wire.NewAsk(r)
		a.LimitTools(r.Demand.Hosted, limits)
		sent := parseRequest(t, p.api, a.String()).Demand.Hosted.Work(wire.ToolLimits{Uses: 1e6, ResultTokens: 1e6})
		if reserved.Rounds == 0 || sent != reserved || strings.Contains(own, "4") && !strings.Contains(a.String(), own) {
			t.Fatalf("reserved %+v, and %s allows %+v", reserved, a, sent)
		}
	})
}

func TestAnImageIsSmallOnlyIfItsHeaderSaysSo(t *testing.T) {
	encoded := func(width int, asJPEG bool) string {
		var file bytes.Buffer
		picture := image.NewGray(image.Rect(0, 0, width, 8))
		if asJPEG {
			_ = jpeg.Encode(&file, picture, nil)
		} else {
			_ = png.Encode(&file, picture)
		}
		return "data:image/any;base64," + base64.StdEncoding.EncodeToString(file.Bytes())
	}
	for url, small := range map[string]int64{encoded(8, false): 1, encoded(1024, true): 1, encoded(1025, false): 0, "https://files.test/a.png": 0} {
		w := otherPlaces[1].with(t, `{"type":"image_url","image_url":{"url":"`+url+`"}}`).Demand.Weight
		if w.SmallImages != small || w.Images != 1-small {
			t.Errorf("%.60s weighs %+v", url, w)
		}
	}
}

func TestReadingARequestTakesMemoryByItsBytesWhateverItsShape(t *testing.T) {
	const size = 256 << 10
	places := append([]place{
		{chat.API{}, `{` + greeting + `,"models":[GAP]}`},
		{chat.API{}, `{` + greeting + `,"plugins":[GAP]}`},
		{messages.API{}, `{` + greeting + `,"fallbacks":[GAP]}`},
	}, messagesToolPlaces[0], responsesToolPlaces[2], otherPlaces[1], otherPlaces[2], otherPlaces[6])
	for _, p := range places {
		for _, element := range []string{`1`, `{}`, `[]`, `{"type":"image"}`, `{"type":"zq"}`, `{"type":"web_search"}`} {
			body := []byte(strings.Replace(p.body, "GAP", strings.Repeat(element+",", size/(len(element)+1))+element, 1))
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _ = readRequest(p.api, body) // some are refused
			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 4*size {
				t.Errorf("%d bytes of %s in %s took %d", size, element, p.body, allocated)
			}
		}
	}
}
