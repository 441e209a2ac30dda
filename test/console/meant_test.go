package console_test

import (
	"fmt"
	"html"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/doomstop/doomstop/processor/ops"
	"github.com/doomstop/doomstop/test/rig"
)

var hiddenField = regexp.MustCompile(`<input type="hidden" name="(\w+)" value="([^"]*)">`)

// form opens a page, and returns what its form would send with some fields filled in.
func (c client) form(path string, filled ...string) string {
	c.tb.Helper()
	values := url.Values{}
	for _, field := range hiddenField.FindAllStringSubmatch(c.get(path).is(200).body, -1) {
		values.Set(field[1], html.UnescapeString(field[2]))
	}
	for i := 0; i < len(filled); i += 2 {
		values.Set(filled[i], filled[i+1])
	}
	return values.Encode()
}

func TestAResumeLiftsOnlyWhatItShowed(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "max_cost_usd: 20")
	helper := func(id string) *run { return &run{tenant: "acme", key: "bot", id: id, agent: "helper", model: "small"} }
	large := &run{tenant: "acme", key: "bot", id: "large", model: "large"}
	f.fold(helper("forbidden").loop("fetch", 6), helper("costly").loop("fetch", 6), acme("costly").spend("20"), acme("plain").loop("fetch", 6), large.loop("fetch", 6))
	f.post("/v1/sessions/forbidden/stop", `{"why":"do not resume"}`).is(200)

	// The button keeps the list's filters, and the form leaves a stop that came after it was opened.
	const address = "/resume-tool?model=small&tool=fetch"
	f.get("/sessions?tool=fetch&model=small").is(200, html.EscapeString(address[1:]))
	f.get(address).is(200, "Resume 3 sessions?").lacks("id=large")
	sent := f.form(address, "why", "mended")
	f.fold(acme("later").loop("fetch", 6))
	f.post(address, sent).is(303)
	rig.Equal(t, f.list(""), states{"forbidden": ops.Stopped, "costly": ops.Stopped, "plain": ops.Running, "large": ops.Stopped, "later": ops.Stopped})
	rig.Equal(t, len(f.session("forbidden").Stops)+len(f.session("costly").Stops), 2)
	f.get("/activity").is(200, "3 sessions stopped on fetch", "id=plain", "id=costly")

	f.post("/v1/tools/fetch/resume", `{"why":"all"}`).is(200, `"resumed":2`)
	rig.Equal(t, f.list("state=stopped"), states{"forbidden": ops.Stopped, "costly": ops.Stopped})

	sent = f.form("/resume?id=costly", "why", "go on", "add_usd", "5")
	f.post("/v1/sessions/costly/stop", `{"why":"no"}`).is(200)
	f.post("/resume?id=costly", sent).is(409, "No stop that was named is still in force")
	f.post("/v1/sessions/costly/resume", `{"why":"x","stops":[]}`).is(409)
	rig.Equal(t, f.session("costly").Granted, 0)
	f.post("/v1/sessions/costly/resume", fmt.Sprintf(`{"why":"x","stops":[%q]}`, f.session("costly").Stops[0].ID)).is(200, `"state":"running"`)
}

func TestAnActionCountsOnceOverProcessorsAndRestarts(t *testing.T) {
	t.Parallel()
	const policy = "{max_cost_usd: 1, budgets: [{key_id: bot, limit_usd: 1000}]}"
	f := newFleet(t)
	stop := f.serve(policy, "")
	first := f.client
	stopSecond := f.serve(policy, "")
	f.fold(acme("s").spend("1"))

	const grant = `{"tenant":"acme","key_id":"bot","amount_usd":20,"why":"month end"}`
	resume := f.form("/resume?id=s", "why", "go on", "add_usd", " $1,000 ")
	var clicks sync.WaitGroup
	for _, c := range []client{first, f.client, first, f.client} {
		c.spec = loadSpec(t)
		clicks.Go(func() {
			granted := c.with("Idempotency-Key", "k").post("/v1/grants", grant)
			resumed := c.post("/resume?id=s", resume)
			if granted.status != 200 || resumed.status != 303 {
				t.Errorf("got %d %s and %d", granted.status, granted.body, resumed.status)
			}
		})
	}
	clicks.Wait()
	stop()
	stopSecond()
	f.serve(policy, "")
	f.with("Idempotency-Key", "k").post("/v1/grants", grant).is(200, `"limit_usd":1020`)
	f.post("/resume?id=s", resume).is(303)
	rig.Equal(t, f.session("s").Granted, 1000*dollar)

	f.with("Idempotency-Key", "k").post("/v1/grants", strings.Replace(grant, "20", "30", 1)).is(422, "another request")
	f.with("Idempotency-Key", "new").post("/v1/grants", grant).is(200, `"limit_usd":1040`)
}

func TestARepeatResumesNoneThatWereStoppedSince(t *testing.T) {
	t.Parallel()
	f := startFleet(t, "rules: {repeat_failing: {observe: off, block: off, stop: 2}}")
	var lines []string
	for n := range 1100 { // more than one entry of the admin log holds
		lines = append(lines, acme(fmt.Sprint("s", n)).loop("fetch", 2)...)
	}
	f.fold(lines)
	once := f.with("Idempotency-Key", "k")
	answer := once.post("/v1/tools/fetch/resume", `{"why":"mended"}`).is(200, `"resumed":1100`).body
	f.fold(acme("later").loop("fetch", 2))
	rig.Equal(t, once.post("/v1/tools/fetch/resume", `{"why":"mended"}`).body, answer)
	rig.Equal(t, f.list("state=stopped"), states{"later": ops.Stopped})
}
