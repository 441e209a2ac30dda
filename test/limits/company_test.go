package limits_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/embedded"
	"github.com/doomstop/doomstop/test/model"
	"github.com/doomstop/doomstop/test/rig"
)

const company = `enforce: false
budgets:
  - {enforce: true, limit_reset: daily, timezone: Asia/Kolkata, limit_usd: 7}
  - {enforce: true, limit_reset: daily, timezone: Asia/Kolkata, limit_usd: 3, key_id: "eng-*", shared: true}
  - {enforce: true, limit_reset: daily, timezone: Asia/Kolkata, limit_usd: 2.20, key_id: "*"}
  - {enforce: true, limit_reset: daily, timezone: Asia/Kolkata, limit_usd: 1.50, model: gpt-4.1}
`

// An employee is a kind of caller. Its requests tell the provider whose they are.
type employee struct{ key, model string }

var employees = []employee{
	{"eng-a", "gpt-5"}, {"eng-b", "gpt-5"}, {"eng-b", "gpt-4.1"},
	{"a", "gpt-5"}, {"a", "gpt-5"}, {"a", "gpt-4.1"}, {"b", "gpt-5"},
}

func (e employee) fields() string {
	return fmt.Sprintf(`%s"model":%q,"user":%q,`, capped, e.model, e.key)
}

// limits are the policy's budgets that pay for the employee.
func (e employee) limits() map[string]events.Money {
	const cent = events.Dollar / 100
	limits := map[string]events.Money{"the company": 700 * cent, "person " + e.key: 220 * cent}
	if strings.HasPrefix(e.key, "eng-") {
		limits["the team"] = 300 * cent
	}
	if e.model == "gpt-4.1" {
		limits["the model"] = 150 * cent
	}
	return limits
}

// workday has 200 callers go on until each is refused. It returns a function that waits for them.
func workday(gateways []*gateway) (wait func()) {
	var callers sync.WaitGroup
	for i := range 200 {
		e := employees[i%len(employees)]
		callers.Go(func() { gateways[i%len(gateways)].drain(e.key, fmt.Sprintf(`%s"stream":%t,`, e.fields(), i >= 100)) })
	}
	gateways[0].w.t.Cleanup(callers.Wait)
	return callers.Wait
}

// expectCompanyBill wants a day's bill within every limit, and 90% used of each employee's tightest.
func expectCompanyBill(t *testing.T, day []*model.Request) {
	t.Helper()
	billed := map[string]events.Money{}
	for _, r := range day {
		for name := range (employee{key: gjson.Get(r.Body, "user").Str, model: r.Model}).limits() {
			billed[name] += r.Cost
		}
	}
	t.Log("the provider billed", billed)
	for _, e := range employees {
		used := false
		for name, limit := range e.limits() {
			used = used || billed[name] >= limit/10*9
			if billed[name] > limit {
				t.Errorf("%s was billed $%s of $%s", name, billed[name], limit)
			}
		}
		if !used {
			t.Errorf("%v was refused, with less than 90%% of each of its limits used", e)
		}
	}
}

func TestACompanyKeepsToAllItsLimitsThroughFaultsAndALocalMidnight(t *testing.T) {
	rig.Slow(t, "has 200 callers work through two days")
	t.Parallel()
	w := bareWorld(t, embedded.Config{})
	midnight := time.Now().UTC().Truncate(24 * time.Hour).Add(42*time.Hour + 30*time.Minute) // in Kolkata
	setClock := func(to time.Time) { w.skewNano.Store(int64(time.Until(to))) }
	setClock(midnight.Add(-time.Hour))
	w.startProcessor(company)
	gateways := w.gateways(4, "")

	w.closeGateAfter(50)
	wait := workday(gateways)
	w.awaitInFlight(200)
	gateways[0].Kill()
	gateways[1].Signal(syscall.SIGSTOP)
	w.openGate()
	gateways[0].start()
	gateways[2].drain("eng-a", employees[0].fields())
	gateways[1].Signal(syscall.SIGCONT)
	wait()
	firstDay := w.model.Requests()
	expectCompanyBill(t, firstDay)
	w.Settle()

	setClock(midnight.Add(time.Minute))
	var callers sync.WaitGroup // a gateway learns of a jump of the clock from the answer to its next claim
	for _, g := range gateways {
		for _, e := range employees {
			callers.Go(func() {
				for status := 0; status != http.StatusOK && t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
					status, _ = g.ask(e.key, e.fields())
				}
			})
		}
	}
	callers.Wait()
	w.closeGateAfter(0)
	wait = workday(gateways)
	w.awaitInFlight(200)
	w.processor.Kill()
	w.openGate()
	w.startProcessor(company)
	wait()
	expectCompanyBill(t, w.model.Requests()[len(firstDay):])
	w.Run("replay", "--verify")
}

func TestOnlyWhatABudgetSelectsIsRefusedUntilItIsGrantedMore(t *testing.T) {
	t.Parallel()
	const dear, other = capped + `"model":"gpt-4.1",`, capped + `"model":"gpt-5",`
	w := newWorld(t, "")
	g := w.gateways(1, "")[0]
	for _, key := range []string{"eng-a", "eng-b", "a"} {
		g.expect(key, dear, http.StatusOK)
	}
	w.Run("policy", "apply", rig.File(t, "later.yaml", `budgets:
  - {key_id: "eng-*", shared: true, limit_usd: 0.02}
  - {key_id: a, model: gpt-4.1, limit_usd: 0.02}
`))
	rig.Eventually(t, "the budgets, with what was spent before them", func() bool {
		shown := w.Run("budget", "show", "--format", "json")
		return strings.Contains(shown, `"shared":true,"spent_usd":0.016`) && strings.Contains(shown, `"model":"gpt-4.1","spent_usd":0.008`)
	})
	for _, key := range []string{"eng-a", "a"} {
		g.drain(key, dear)
	}
	g.expect("eng-b", other, http.StatusPaymentRequired, "doomstop_team_limit", "team eng-*")
	g.expect("a", dear, http.StatusPaymentRequired, "doomstop_model_limit", "key a on gpt-4.1")
	g.expect("a", other, http.StatusOK)
	g.expect("b", dear, http.StatusOK)

	w.Start("budget", "grant", "1", "--tenant", "acme", "--key-id", "a", "--why", "which?").Fails("no budget")
	rig.Contains(t, w.Run("budget", "grant", "1", "--tenant", "acme", "--key-id", "eng-*", "--why", "more"), "eng-* (shared)", "all time", "$1.00")
	w.Run("budget", "grant", "1", "--tenant", "acme", "--key-id", "a", "--model", "gpt-4.1", "--why", "more")
	for _, key := range []string{"eng-b", "a"} {
		rig.Eventually(t, "the grant", func() bool { status, _ := g.ask(key, dear); return status == http.StatusOK })
	}
}

func TestAnAliasIsHeldToTheBudgetOfTheModelThatAnswersIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "budgets: [{model: gpt-4.1, limit_usd: 0.1}]\nfallback_price: {input: 2, output: 8}")
	provider := w.model.URL
	relay := httptest.NewServer(http.HandlerFunc(func(out http.ResponseWriter, r *http.Request) {
		asked, _ := io.ReadAll(r.Body)
		status, body := rig.Post(r.Context(), w.client, provider+r.URL.Path, "any", strings.Replace(string(asked), `"house"`, `"gpt-4.1"`, 1))
		out.Header().Set("Content-Type", "application/json")
		out.WriteHeader(status)
		_, _ = io.WriteString(out, body)
	}))
	t.Cleanup(relay.Close)
	w.model.URL = relay.URL
	g := w.gateways(1, "")[0]
	const alias = capped + `"model":"house",`
	g.expect("a", alias, http.StatusOK)
	for range 20 {
		g.judged("a", alias)
	}
	g.expect("a", alias, http.StatusPaymentRequired, "doomstop_model_limit")
	w.expectUsed(w.model.Bill(), events.Dollar/10)
}
