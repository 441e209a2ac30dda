package careless_test

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

const housePrices = "prices: {house-old: {input: 1, output: 4}, house-new: {input: 1, output: 4}}\n"

// A model has its rates in nano-dollars a token.
type model struct {
	input, output     events.Money
	mostOutput, image int64
	window            int64
}

var models = map[string]model{
	"gpt-4.1":          {2000, 8000, 32_768, 765, 1_000_000},
	"gpt-5":            {1250, 10_000, 128_000, 630, 400_000},
	"claude-haiku-4-5": {1000, 5000, 64_000, 1400, 200_000},
	"claude-opus-4-5":  {5000, 25_000, 64_000, 1400, 200_000},
	"house-old":        {1000, 4000, 60_000, 6400, 128_000}, // it ignores max_completion_tokens
	"house-new":        {1000, 4000, 8192, 6400, 128_000},   // it refuses max_tokens
}

// A conduct is how the provider treats one exchange, however often the gateway sends it.
type conduct struct {
	tenant *tenant
	// greed is the share of what the request allows that is used. density is bytes a token.
	greed   float64
	density int64
	delay   time.Duration

	// complaint is a 400 that has nothing to do with the request. It may come only once.
	complaint      string
	complainsOnce  bool
	failure        string
	mislabels      bool
	hidesUsage     string
	callerHangsUp  bool
	hangUp         func()
	requestsServed atomic.Int64
}

var complaints = []string{
	"`max_tokens` must be greater than `thinking.budget_tokens`",
	"The thinking budget must be less than max_tokens",
	"max_tokens is too large. This model supports at most 512 completion tokens",
	"This model's maximum context length is 4096 tokens, and your prompt exceeds it",
	"Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.",
	"Unknown parameter: max_output_tokens",
	"Unrecognized request argument supplied: max_tool_calls",
	"Extra inputs are not permitted: stream_options",
	"tools.0.max_uses: unexpected field",
	"temperature is out of range",
}

func newConduct(d dice, tenant *tenant) *conduct {
	c := &conduct{tenant: tenant, greed: pick(d, 0.002, 0.01, 0.01, 0.03, 0.03, 0.1, 0.1, 1), density: pick[int64](d, 1, 4, 4)}
	c.mislabels = d.oneIn(6)
	c.callerHangsUp = d.oneIn(8)
	c.delay = pick(d, 0, 0, 0, 0, time.Millisecond, 30*time.Millisecond)
	if c.callerHangsUp && tenant.longWaits.Add(-1) >= 0 {
		c.delay = 11 * time.Second
	}
	switch {
	case d.oneIn(12):
		c.complaint = pick(d, complaints...)
		c.complainsOnce = d.oneIn(2)
	case d.oneIn(12):
		c.failure = pick(d, "status", "event")
	case !tenant.metered && d.oneIn(25):
		c.hidesUsage = pick(d, "omits", "omits output", "cuts", "closes", "resets", "fails late")
	}
	return c
}

type provider struct {
	*httptest.Server
	conducts  sync.Map
	serial    atomic.Int64
	exchanges atomic.Int64
}

func newProvider(t *testing.T) *provider {
	p := &provider{}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *provider) expect(c *conduct) string {
	id := fmt.Sprint(p.serial.Add(1))
	p.conducts.Store(id, c)
	return id
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	id := r.Header.Get("X-Conduct")
	found, _ := p.conducts.Load(id)
	c := found.(*conduct)
	first := c.requestsServed.Add(1) == 1
	if first {
		p.exchanges.Add(1)
	}
	j := &job{conduct: c, id: id, path: r.URL.Path, request: gjson.ParseBytes(body)}
	j.model = models[j.request.Get("model").Str]

	complaint := j.objection()
	if c.complaint != "" && (first || !c.complainsOnce) {
		complaint = c.complaint
	}
	switch {
	case complaint != "":
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":{"type":"invalid_request_error","message":%q}}`, complaint)
		return
	case c.failure != "":
		j.fail(w)
		return
	}
	j.work() // billed in full, whoever listens
	if c.callerHangsUp {
		c.hangUp()
	}
	time.Sleep(c.delay)
	j.answer(w)
}

// A job is one request, as the provider reads it.
type job struct {
	*conduct
	id, path string
	request  gjson.Result
	model    model

	input, output, searches int64
}

// cap is 0 if the request has none that the model heeds.
func (j *job) cap() int64 {
	older := j.request.Get("max_tokens").Int()
	if j.request.Get("model").Str == "house-old" {
		return older
	}
	return cmp.Or(j.request.Get("max_output_tokens").Int(), j.request.Get("max_completion_tokens").Int(), older)
}

func (j *job) objection() string {
	switch limit := j.cap(); {
	case j.request.Get("model").Str == "house-new" && j.request.Get("max_tokens").Exists():
		return complaints[4]
	case limit > j.model.mostOutput:
		return fmt.Sprintf("max_tokens is too large: %d. This model supports at most %d completion tokens", limit, j.model.mostOutput)
	case limit > 0 && limit <= j.request.Get("thinking.budget_tokens").Int():
		return complaints[1]
	}
	return ""
}

func (j *job) share(most int64) int64 { return max(1, int64(float64(most)*j.greed)) }

// work takes a share of all that the request allows, and bills it.
func (j *job) work() {
	prompt := j.promptTokens()
	writes := j.share(cmp.Or(j.cap(), j.model.mostOutput))
	j.input = prompt
	j.output = writes * max(1, j.request.Get("n").Int())
	var fees events.Money
	for _, tool := range j.tools() {
		uses, result := j.allowed(tool)
		if uses < 0 { // a tool of its own, at a price of its own
			fees += 5 * events.Dollar
		}
		for range int64(float64(uses)*j.greed + 0.9) {
			prompt += j.share(result)
			if j.path == messages { // the cap starts again
				prompt += writes
				j.output += writes
			}
			j.input += min(prompt, j.model.window)
			if strings.HasPrefix(tool.Get("type").Str, "web_search") {
				j.searches++
			}
		}
	}
	fees += events.Money(j.searches) * events.Dollar / 100
	j.tenant.bill.Add(int64(fees + events.Money(j.input)*j.model.input + events.Money(j.output)*j.model.output))
}

func (j *job) history() []gjson.Result {
	return append(j.request.Get("messages").Array(), j.request.Get("input").Array()...)
}

func (j *job) promptTokens() int64 {
	tokens := int64(10)
	for _, entry := range j.history() {
		content := entry.Get("content")
		tokens += int64(len(content.Str)) / j.density
		for _, block := range content.Array() {
			switch kind := block.Get("type").Str; {
			case strings.Contains(kind, "image"):
				tokens += j.model.image
			case kind == "hologram":
				tokens += 100_000
			}
		}
	}
	return tokens
}

func (j *job) tools() []gjson.Result {
	tools := j.request.Get("tools").Array()
	for _, entry := range j.history() {
		tools = append(tools, entry.Get("tools").Array()...)
		tools = append(tools, entry.Get("content.#.tool.definition").Array()...)
	}
	return tools
}

// allowed returns how often a tool may be used, and the size of a result. With no limit in the
// request, the model goes on for long.
func (j *job) allowed(tool gjson.Result) (uses, resultTokens int64) {
	switch tool.Get("type").Str {
	case "function":
		return 0, 0
	case "web_search":
		return cmp.Or(j.request.Get("max_tool_calls").Int(), 30), 20_000
	case "web_search_20250305":
		return cmp.Or(tool.Get("max_uses").Int(), 30), 20_000
	case "web_fetch_20250910":
		return cmp.Or(tool.Get("max_uses").Int(), 30), cmp.Or(tool.Get("max_content_tokens").Int()*11/10, 150_000)
	case "tool_search_tool_bm25_20251119":
		return 9, 200
	}
	return -1, 0
}
