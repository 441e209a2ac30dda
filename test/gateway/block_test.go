package gateway_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

const stuckArguments = `{"id":"INV-1"}`

// anyReply makes the stuck call at most steps, among parts that depend on each other.
func anyReply(r *model.Request) model.Reply {
	seed, _ := strconv.ParseUint(r.Header.Get("X-Seed"), 10, 64)
	ofRun := rand.New(rand.NewPCG(seed, 2))
	ofStep := rand.New(rand.NewPCG(seed, uint64(len(r.History))+3))
	stuck := model.Call{Tool: "fetch_invoice", Args: stuckArguments}
	if r.API == model.Responses {
		kinds := []string{"", "", model.CustomCall, model.ComputerCall, model.ToolSearchCall, model.NovelCall}
		stuck.Kind = kinds[ofRun.IntN(len(kinds))]
	}
	reply := model.Reply{Calls: []model.Call{stuck}, Novel: ofRun.IntN(3) == 0 && ofStep.IntN(2) == 0}
	if ofStep.IntN(2) == 0 {
		reply.Text = fmt.Sprint("Step ", len(r.History))
	}
	if ofRun.IntN(2) == 0 && ofStep.IntN(3) > 0 {
		reply.Searches = []model.Search{{Query: fmt.Sprint("invoice ", len(r.History)), Pending: ofStep.IntN(2) == 0}}
	}
	// The other call fails too, so that it is no progress and the stuck one's count goes on.
	other := model.Call{Tool: "look", Args: fmt.Sprintf(`{"page":%d}`, len(r.History))}
	switch ofStep.IntN(6) {
	case 0, 1:
		reply.Calls = []model.Call{stuck, other}
	case 2:
		reply.Calls = []model.Call{other, stuck}
	case 3:
		reply.Calls = []model.Call{other}
	}
	if r.ToolsOff {
		reply = model.Reply{Text: model.FinalAnswer}
	}
	return reply
}

func TestTheProviderAcceptsEveryHistoryAfterABlock(t *testing.T) {
	t.Parallel()
	// This rule counts the stuck call through any progress, such as a search's.
	w := newWorld(t, "rules: {futile: {observe: 2, block: 3, stop: 6}}")
	provider := model.Start(t, model.Options{Script: anyReply, Key: upstreamKey})
	var gateways []*gateway
	for range 2 {
		gateways = append(gateways, w.launchBefore(provider.URL+"/v1", t.TempDir(), patient).ready())
	}
	eachSeed(15*len(wires()), func(seed int) {
		wire := wires()[seed%len(wires())]
		t.Run(fmt.Sprint(seed, " ", wire), func(t *testing.T) {
			a := newAgent(t, wire, gateways[:1+seed/len(wires())%2]...).named()
			a.headers = append(a.headers, "X-Seed", strconv.Itoa(seed))
			a.chatModel = "gemini-3.1-pro-preview"
			a.tool = func(call model.Call) string { return "Error: no answer to " + call.Args }
			a.say(loop)
			for step := range 12 {
				if _, done := a.step(); done {
					a.say(fmt.Sprint("Go on from step ", step))
				}
			}
		})
	})
	rig.Must(t, provider.Err())
	blocked := map[string]bool{}
	for _, result := range w.events("a", events.ToolResult) {
		if result.Status == events.Blocked {
			blocked[result.SessionID] = true
		}
	}
	if len(blocked) < 12*len(wires()) {
		t.Errorf("only %d runs had a call withheld", len(blocked))
	}
}

func TestAReplyWithAnUnknownPartEndsTheTurnWithTheBlock(t *testing.T) {
	t.Parallel()
	w := &modelWorld{world: newWorld(t, "")}
	w.model = model.Start(t, model.Options{Key: upstreamKey, Script: func(r *model.Request) model.Reply {
		return model.Reply{Novel: true, Calls: []model.Call{model.FailingCall(r)}}
	}})
	w.gateways = []*gateway{w.launchBefore(w.model.URL+"/v1", t.TempDir(), patient).ready()}
	w.each(t, "a new type", func(t *testing.T, a *agent, asks func() []*model.Request) {
		if a.api == model.Chat || a.api == model.Gemini {
			t.Skip("the model has no new part for it")
		}
		rig.Contains(t, a.say(loop).work(), "[doomstop] This call was not run.")
		rig.Equal(t, len(a.ran), 2)
		rig.Equal(t, len(asks()), 3)
		a.say("Try again.").step()
	})
}

func TestAHeldStreamIsKeptAliveWhileTheUpstreamIsSilent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "")
	provider := model.Start(t, model.Options{Script: model.Failing, Key: upstreamKey})
	target, err := url.Parse(provider.URL)
	rig.Must(t, err)
	// The ask after the block gets no answer until the agent has had its sign of life.
	signs := map[model.API]string{model.Chat: ": doomstop", model.Messages: "event: ping", model.Responses: "event: response.in_progress"}
	heard := map[string]chan struct{}{}
	for api := range signs {
		heard[string(api)] = make(chan struct{})
	}
	proxy := httputil.NewSingleHostReverseProxy(target)
	var seen sync.Map
	silent := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		if api := r.Header.Get("X-Held"); api != "" {
			if _, again := seen.LoadOrStore(api, true); again {
				select {
				case <-heard[api]:
				case <-r.Context().Done():
				}
			}
		}
		_ = http.NewResponseController(out).EnableFullDuplex() // or the proxy may find the request's body closed
		proxy.ServeHTTP(out, r)
	}))
	t.Cleanup(silent.Close)
	g := w.launchBefore(silent.URL+"/v1", t.TempDir(), patient).ready()

	for api, sign := range signs {
		t.Run(string(api), func(t *testing.T) {
			t.Parallel()
			a := newAgent(t, wire{api: api, stream: true}, g).say(loop)
			a.step()
			a.step()
			a.headers = []string{"X-Held", string(api)}
			route, body, headers := a.request()
			response, err := g.open(rig.Context(t), route, a.key, body, headers...)
			rig.Must(t, err)
			defer response.Body.Close()
			release := sync.OnceFunc(func() { close(heard[string(api)]) })
			defer release()
			var stream strings.Builder
			for lines := bufio.NewScanner(response.Body); lines.Scan(); {
				stream.WriteString(lines.Text() + "\n")
				if lines.Text() == sign {
					release()
				}
			}
			rig.Equal(t, lastWords(t, hear(t, a.wire, stream.String()).text), model.FinalAnswer)
			rig.Equal(t, response.Trailer.Get(stopHeader), "doom_loop") // since its headers had gone
		})
	}
}
