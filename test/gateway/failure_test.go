package gateway_test

import (
	"context"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/test/rig"
)

func TestRefusalsEndTheRunOfEachProgram(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(500))
	g := w.gateway(t.TempDir(), "")
	tooDear := strings.Replace(ask(`"n":100,`), "1000", "1000000", 1)

	g.call(completions, "a", tooDear).expect(t, 402, `"code":402`, `"type":"budget_exhausted"`, `"limit_source":"doomstop_key_limit"`, "$500.00")
	anthropic := g.call("POST /v1/messages", "", tooDear, "X-Api-Key", "secret-a").expect(t, 402, `"limit_source":"doomstop_key_limit"`)
	rig.Equal(t, gjson.Get(anthropic.body, "[type,error.type]").Raw, `["error","billing_error"]`)
	g.call("POST /v1/messages", "", tooDear, "X-Api-Key", "wrong").expect(t, 401, "authentication_error")

	g.call(completions, "a", tooDear, "Originator", "codex_exec").expect(t, 400, `"limit_source":"doomstop_key_limit"`)
	opencode := g.call(completions, "a", tooDear, "X-Opencode-Session-Id", "s").expect(t, 402, `"limit_source":"doomstop_key_limit"`, "could cost")
	if retried := regexp.MustCompile(`429|50[0234]|524`).FindString(opencode.body); retried != "" {
		t.Errorf("opencode would retry for the %s in %s", retried, opencode.body)
	}
	w.awaitAlert(events.AlertProviderLimit, "doomstop_key_limit")
}

func TestFailuresCostWhatWasBilled(t *testing.T) {
	t.Parallel()
	w := newWorld(t, perKey(5))
	g := w.gateway(t.TempDir(), "  bills_after_hangup: false\n")
	g.chat("a", `"script":"fail",`).expect(t, 500)
	g.chat("a", `"script":"broke",`).expect(t, 402, "openrouter_credits")
	g.chat("a", `"script":"revoked",`).expect(t, 502, "gateway's own key")
	rig.Equal(t, g.remaining("a"), 5*events.Dollar)
	w.awaitAlert(events.AlertProviderLimit, "openrouter_credits")

	g.chat("a", `"script":"reset",`).expect(t, 502)
	g.chat("a", `"script":"break","stream":true,`).expect(t, 0)
	res, err := g.open(t.Context(), completions, "a", ask(`"script":"hold","stream":true,`))
	rig.Must(t, err)
	res.Body.Close()
	g.quiet()
	rig.Eventually(t, "the hang-up to reach the upstream", func() bool { return w.upstream.holding.Load() == 0 })
	rig.Equal(t, len(w.events("a", events.Usage)), 3)
	for _, used := range w.events("a", events.Usage) {
		if !used.Estimated || used.InputTokens == 0 {
			t.Errorf("a reply with no usage was charged as %+v", used)
		}
	}

	// A reply that is not streamed is billed whether or not its caller waits.
	ctx, hangUp := context.WithCancel(t.Context())
	var caller sync.WaitGroup
	caller.Go(func() { _, _ = g.open(ctx, completions, "b", ask(`"script":"hold",`)) })
	rig.Eventually(t, "the request", func() bool { return w.upstream.holding.Load() == 1 })
	hangUp()
	caller.Wait()
	close(w.upstream.release)
	g.quiet()
	if used := w.events("b", events.Usage); len(used) != 1 || used[0].OutputTokens != 1000 || used[0].Estimated {
		t.Errorf("after a hang-up: %+v", used)
	}

	w.upstream = newUpstream(t)
	impatient := w.gateway(t.TempDir(), "  timeout: 1s\n")
	impatient.chat("c", `"script":"hold",`).expect(t, 504)
	impatient.quiet()
	if left := impatient.remaining("c"); left > 5*events.Dollar-w.upstream.spent() {
		t.Errorf("a time-out that was billed $%s left $%s", w.upstream.spent(), left)
	}
	w.upstream.Close()
	impatient.chat("z", "").expect(t, 502)
	impatient.quiet()
	rig.Equal(t, impatient.remaining("z"), 5*events.Dollar)
}
