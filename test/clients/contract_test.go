package clients_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goccy/go-yaml"
	"github.com/hashicorp/go-hclog"
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/test/rig"
)

// A scenario is described in clients/testdata/README.md.
type scenario struct {
	Policy fields   `json:"policy"`
	Client fields   `json:"client"`
	Script []fields `json:"script"`
}

func readScenarios(t *testing.T) map[string]scenario {
	paths, _ := filepath.Glob("../../clients/testdata/*.yaml")
	scenarios := map[string]scenario{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		rig.Must(t, err)
		text, err = yaml.YAMLToJSON(text)
		rig.Must(t, err)
		rig.Must(t, json.Unmarshal(text, &scenarios))
	}
	if len(scenarios) == 0 {
		t.Fatal("there are no scenarios")
	}
	return scenarios
}

func TestContract(t *testing.T) {
	scenarios := readScenarios(t)
	names := slices.Sorted(maps.Keys(scenarios))
	tenants := fields{}
	for i, name := range names {
		if policy := scenarios[name].Policy; policy != nil {
			tenants[fmt.Sprint("t", i)] = policy
		}
	}
	policy, err := json.Marshal(fields{"tenants": tenants})
	rig.Must(t, err)

	for language, newDriver := range drivers() {
		t.Run(language, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			drive := newDriver(t, r)
			address := r.Processor(t.TempDir(), "--policy", rig.File(t, "policy.yaml", string(policy))).URL()
			for i, name := range names {
				t.Run(name, func(t *testing.T) {
					script := scenarios[name].Script
					if language == overKafka && slices.ContainsFunc(script, func(line fields) bool { return line["do"] == "recovery" }) {
						t.Skip("the runner cuts off only HTTP")
					}
					p := newPlay(t, r, drive, address, fmt.Sprint("t", i), scenarios[name].Client)
					for _, line := range script {
						p.play(line)
					}
				})
			}
			t.Run("a reply costs what the one reader says", func(t *testing.T) {
				newPlay(t, r, drive, address, "replies", nil).compareReplies()
			})
		})
	}
}

// A play is one scenario with one client.
type play struct {
	t         *testing.T
	rig       *rig.Rig
	drive     driver
	tenant    string
	options   fields // of open
	network   *httptest.Server
	down      atomic.Bool
	frozen    atomic.Bool
	throttled atomic.Bool  // the next post gets 429
	apart     events.Money // what the replies that the runner made up cost, each by itself
	pages     int          // fetched by healthy agents, so that no two calls are alike
}

func newPlay(t *testing.T, r *rig.Rig, drive driver, address, tenant string, options fields) *play {
	p := &play{t: t, rig: r, drive: drive, tenant: tenant}
	target, err := url.Parse(address)
	rig.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = hclog.NewNullLogger().StandardLogger(nil)
	p.network = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for p.frozen.Load() {
			time.Sleep(time.Millisecond)
		}
		if p.down.Load() {
			http.Error(w, "no healthy upstream", http.StatusServiceUnavailable)
			return
		}
		if r.Method == http.MethodPost && p.throttled.Swap(false) {
			w.Header().Set("Retry-After", "1")
			http.Error(w, `{"error":"too many events"}`, http.StatusTooManyRequests)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		p.down.Store(false)
		p.frozen.Store(false)
		_, _ = drive(fields{"do": "flush"})
		p.down.Store(true)
		p.network.CloseClientConnections()
		p.network.Close()
	})
	// The waits are long so that a busy machine cannot change a result.
	patience := float64(rig.Patience.Milliseconds())
	p.options = fields{"url": p.network.URL, "tenant": tenant, "await_timeout_ms": patience, "start_timeout_ms": patience}
	maps.Copy(p.options, options)
	p.do(fields{"do": "open"})
	return p
}

func (p *play) play(line fields) {
	call := maps.Clone(line)
	for _, own := range []string{"want", "until", "times"} {
		delete(call, own)
	}
	if until, ok := line["until"].(map[string]any); ok {
		var answer fields
		defer func() { p.t.Logf("%v: %v", line, answer) }()
		rig.Eventually(p.t, fmt.Sprint(line), func() bool {
			answer = p.do(call)
			return matches(answer, until)
		})
		return
	}
	want, _ := line["want"].(map[string]any)
	for range max(1, line.number("times")) {
		if answer := p.do(call); !matches(answer, want) {
			p.t.Fatalf("%v\ngot  %v\nwant %v", call, answer, want)
		}
	}
}

// matches takes a field that is left out for false, 0 or empty.
func matches(answer, want fields) bool {
	for name, value := range want {
		got, wanted := fmt.Sprint(answer[name]), fmt.Sprint(value)
		got, _, _ = strings.Cut(got, " Details: ") // the rest of a notice depends on the way in
		blank := answer[name] == nil && slices.Contains([]string{"", "0", "false"}, wanted)
		if got != wanted && !blank {
			return false
		}
	}
	return true
}

func (p *play) do(line fields) fields {
	switch line["do"] {
	case "run":
		return p.run(line)
	case "operator":
		p.rig.Settle()
		p.rig.Run(append(strings.Fields(line.text("command")), "--tenant", p.tenant, "--why", "a test")...)
		p.rig.Settle()
		return nil
	case "outage":
		p.down.Store(true)
		p.network.CloseClientConnections()
		return nil
	case "freeze":
		p.frozen.Store(true)
		return nil
	case "throttle":
		p.throttled.Store(true)
		return nil
	case "recovery":
		p.down.Store(false)
		p.frozen.Store(false)
		return nil
	case "sent":
		p.checkSent(line)
		return nil
	case "replies":
		p.sendReplies(line)
		return nil
	case "spent":
		return p.spent()
	case "open":
		options := maps.Clone(p.options)
		maps.Copy(options, line)
		line = options
	}
	answer, err := p.drive(line)
	rig.Must(p.t, err)
	return answer
}

// sent returns the tenant's events in Kafka, once the client has flushed.
func (p *play) sent() (texts []string) {
	p.do(fields{"do": "flush"})
	partitions, err := p.rig.Cluster.Partitions(rig.Context(p.t), p.rig.Topics.Events)
	rig.Must(p.t, err)
	for partition := range partitions {
		p.rig.Each(p.rig.Topics.Events, partition, func(record *stream.Record) {
			if gjson.GetBytes(record.Value, "tenant").Str == p.tenant {
				texts = append(texts, string(record.Value))
			}
		})
	}
	return texts
}

func (p *play) checkSent(line fields) {
	sent := strings.Join(p.sent(), "\n")
	for name, wanted := range map[string]bool{"has": true, "lacks": false} {
		phrases, _ := line[name].([]any)
		for _, phrase := range phrases {
			if strings.Contains(sent, fmt.Sprint(phrase)) != wanted {
				p.t.Errorf("%s %q is not true of:\n%s", name, phrase, sent)
			}
		}
	}
}

func (p *play) spent() fields {
	p.do(fields{"do": "flush"})
	p.rig.Settle()
	dollars := 0.0
	for line := range strings.Lines(p.rig.Run("budget", "show", "--tenant", p.tenant, "--format", "json")) {
		if !gjson.Get(line, "key_id").Exists() {
			dollars = gjson.Get(line, "spent_usd").Float()
		}
	}
	return fields{"usd": dollars, "free": dollars == 0, "as_apart": math.Abs(dollars*float64(events.Dollar)-float64(p.apart)) < 1000}
}

// compareReplies sends a reply of every kind, and expects all that its price depends on to arrive.
func (p *play) compareReplies() {
	text, err := os.ReadFile("../../events/provider/testdata/replies.json")
	rig.Must(p.t, err)
	var vectors []fields
	rig.Must(p.t, json.Unmarshal(text, &vectors))
	raw := gjson.GetBytes(text, "#.reply").Array()
	for i, vector := range vectors {
		p.do(fields{"do": "session", "id": fmt.Sprint(i)})
		p.do(fields{"do": "usage", "reply": vector["reply"]})
	}
	arrived := map[string]*events.Event{}
	for _, text := range p.sent() {
		event, err := events.Decode([]byte(text))
		rig.Must(p.t, err)
		if event.Type == events.Usage {
			arrived[event.SessionID] = event
		}
	}
	billed := func(e *events.Event) string {
		var bare events.Event
		bare.SetUsage(e)
		text, _ := bare.Encode()
		return string(text)
	}
	for i, vector := range vectors {
		want, found := provider.Read([]byte(raw[i].Raw))
		want.Estimated = want.Estimated || !found
		if got := arrived[fmt.Sprint(i)]; got == nil {
			p.t.Errorf("%s: nothing arrived", vector["name"])
		} else if billed(got) != billed(&want) {
			p.t.Errorf("%s:\ngot  %s\nwant %s", vector["name"], billed(got), billed(&want))
		}
	}
}
