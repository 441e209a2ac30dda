package ledger

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/processor/fold/fleet"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

const cent = events.Dollar / 100

// A bench joins a ledger to a fleet fold. Nothing passes between them but in exchange.
type bench struct {
	*Ledger
	t      rapid.TB
	policy *policy.Policy
	now    time.Time
	fold   *fleet.Fold
	tally  fleet.Tally

	emitted  []func() // each lands an event
	inKafka  []*events.Event
	requests int
}

func newBench(t rapid.TB, dir, text string) *bench {
	b := &bench{t: t, policy: must(policy.Parse("policy", text)), fold: fleet.New(), now: time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC)}
	b.open(dir)
	return b
}

func (b *bench) open(dir string) {
	b.emitted = nil
	b.Ledger = must(Open(Config{Dir: dir, Buffer: 3, Emit: b.emit, Log: hclog.NewNullLogger(), Now: func() time.Time { return b.now }}))
	b.SetPolicy(b.policy)
	b.Recover(nil)
	b.exchange()
	mark, _ := b.Mark(b.now)
	b.Confirm(mark)
}

func (b *bench) emit(e *events.Event, done func(emitter.Position, error)) error {
	b.emitted = append(b.emitted, func() {
		landed := must(events.Decode(must(e.Encode())))
		b.inKafka = append(b.inKafka, landed)
		b.tally.Count(landed, &session.Output{Spend: b.policy.For(e.Tenant).Charge(landed).Cost}, b.now.UnixMilli(), int64(len(b.inKafka)))
		done(emitter.Position{Offset: int64(len(b.inKafka) - 1)}, nil)
	})
	return nil
}

// exchange lands all usage and answers the claims that are due.
func (b *bench) exchange() {
	b.now = b.now.Add(ClaimEvery)
	for b.Tick(); len(b.emitted) > 0; b.Tick() {
		land := b.emitted[0]
		b.emitted = b.emitted[1:]
		land()
	}
	b.fold.Tick(b.policy, b.now.UnixMilli())
	for _, total := range b.tally.Unsent() {
		b.fold.Add(b.policy, &total, b.now.UnixMilli())
	}
	for _, claim := range b.Claims() {
		b.fold.Claim(b.policy, &claim, b.now.UnixMilli())
	}
	for _, balance := range b.fold.Take().Balances {
		b.Apply(must(escrow.DecodeBalance(balance.Encode())))
	}
}

func (b *bench) queue(least, most events.Money) *Ticket { return b.queueOn("k", least, most) }

func (b *bench) queueOn(keyID string, least, most events.Money) *Ticket {
	b.requests++
	id := fmt.Sprint("r", b.requests)
	estimate := &events.Event{Type: events.Usage, ID: id, SessionID: "s", Step: events.Step(id), Tenant: "acme", KeyID: keyID, Cost: new(least)}
	return b.Queue(Request{Estimate: estimate, Least: least, Most: most})
}

func decided(t *Ticket) bool {
	select {
	case <-t.Decided:
		return true
	default:
		return false
	}
}

func (b *bench) admit(cost events.Money) *Charge {
	ticket := b.queue(cost, cost)
	b.exchange()
	return must(b.Collect(ticket))
}

func TestASteadyStreamOfRequestsNeverWaits(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 200}]")
	inFlight := []*Charge{b.admit(cent)}
	for i := range 3000 {
		for range 4 {
			ticket := b.queue(cent, cent)
			if !decided(ticket) {
				t.Fatalf("request %d has to wait", b.requests)
			}
			inFlight = append(inFlight, must(b.Collect(ticket)))
		}
		for ; i > 5 && len(inFlight) > 20; inFlight = inFlight[1:] {
			b.Settle(inFlight[0], inFlight[0].usage)
		}
		b.exchange()
	}
	if b.claims > 300 {
		t.Errorf("%d requests took %d claims", b.requests, b.claims)
	}
}

func TestAnIdleAllowanceIsGivenBack(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 100}]")
	charge := b.admit(cent)
	b.Settle(charge, charge.usage)
	if held := b.Status().Allowance; held <= cent || held > 6*events.Dollar {
		t.Errorf("it holds $%s", held)
	}
	for range 45 {
		b.now = b.now.Add(time.Second)
		b.exchange()
	}
	if b.Holding() || len(b.pools) > 0 {
		t.Errorf("it still holds $%s", b.Status().Allowance)
	}
}

func TestAnAllowanceThatALateClaimRevivesIsGivenBack(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 1}]")
	ticket := b.queue(events.Dollar, events.Dollar)
	late := b.Claims()[0]
	b.run(2 * resendAfter)
	b.Release(must(b.Collect(ticket)))
	for range 12 * 60 { // until both sides have forgotten the allowance
		b.now = b.now.Add(time.Second)
		b.exchange()
	}
	b.fold.Claim(b.policy, &late, b.now.UnixMilli())
	b.run(time.Second)
	other := escrow.Claim{Gateway: "other", Account: late.Account, Seq: 1, Need: events.Dollar, Want: events.Dollar}
	b.fold.Claim(b.policy, &other, b.now.UnixMilli())
	if lent := b.fold.Take().Balances[0].Allowances["other"].Lent; lent != events.Dollar {
		t.Errorf("another gateway was lent $%s", lent)
	}
}

func TestAfterAPauseTheAllowanceIsAskedForAgain(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 100}]")
	b.admit(cent)
	b.now = b.now.Add(10 * time.Second)
	ticket := b.queue(cent, cent)
	if decided(ticket) {
		t.Error("it spent an allowance that an operator may have released")
	}
	b.exchange()
	must(b.Collect(ticket))
}

func TestARequestWaitsForThoseInFlightAndIsThenToldToTryAgain(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 1, limit_reset: daily}]")
	first := b.admit(80 * cent)
	if tooDear := b.queue(101*cent, 101*cent); !decided(tooDear) {
		t.Error("a request that can never fit has to wait")
	}
	impatient, patient := b.queue(50*cent, 50*cent), b.queue(50*cent, 50*cent)
	b.exchange()
	_, err := b.Collect(impatient)
	if !errors.Is(err, ErrBusy) {
		t.Errorf("got %+v", err)
	}
	b.Release(first)
	must(b.Collect(patient))
}

func TestRequestsWithNoCapShareTheCredit(t *testing.T) {
	b := newBench(t, t.TempDir(), "budgets: [{key_id: k, limit_usd: 10}]")
	var reserved []events.Money
	for range 50 {
		ticket := b.queue(cent, 100*events.Dollar)
		b.exchange()
		reserved = append(reserved, must(b.Collect(ticket)).Reserved())
	}
	if reserved[0] != 750*cent || reserved[2] < 25*cent || b.Status().Reserved > 10*events.Dollar {
		t.Errorf("they reserved %v", reserved)
	}
}

func TestAnOutageOfAnyLengthLosesNothingAndTakesBoundedRoom(t *testing.T) {
	dir := t.TempDir()
	seeded.Check(t, func(t *rapid.T) {
		b := newBench(t, dir, "")
		var want policy.Charge
		for range rapid.IntRange(1, 40).Draw(t, "requests") {
			charge := must(b.Collect(b.queue(cent, cent)))
			usage := *charge.usage
			usage.SessionID = fmt.Sprint("s", rapid.IntRange(0, 20).Draw(t, "session"))
			usage.Model = "gpt-4.1"
			usage.InputTokens = rapid.Int64Range(1, 400_000).Draw(t, "tokens")
			usage.BYOK = rapid.Bool().Draw(t, "byok")
			usage.Cost = nil
			b.Settle(charge, &usage)
			want = plus(want, b.policy.For("acme").Charge(&usage))
		}
		if held := b.Status().Buffered; held > 3+3+1 {
			t.Fatalf("%d charges are held", held)
		}
		if rapid.Bool().Draw(t, "crash") {
			b.journal.die()
			b.open(dir)
		}
		b.exchange()
		var got policy.Charge
		for _, e := range b.inKafka {
			got = plus(got, b.policy.For("acme").Charge(e))
		}
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("Kafka has %+v, want %+v", got, want)
		}
		b.journal.die()
		_ = removeJournal(b.journal.path)
	})
}

func plus(a, b policy.Charge) policy.Charge {
	return policy.Charge{Cost: a.Cost + b.Cost, BYOK: a.BYOK + b.BYOK, Tokens: a.Tokens + b.Tokens, Estimated: a.Estimated || b.Estimated}
}

func TestAVersion1JournalIsChargedOnce(t *testing.T) {
	dir := t.TempDir()
	const usage = `"usage":{"type":"usage","session_id":"s","tenant":"acme","key_id":"k","step":"x",`
	text := version1Header + "\n" +
		`{"id":"flying",` + usage + `"id":"flying","cost_usd":0.5}}` + "\n" +
		`{"id":"settled",` + usage + `"id":"settled","cost_usd":0.5}}` + "\n" +
		`{"id":"settled",` + usage + `"id":"settled","cost_usd":0.25},"sent":"2026-11-12T08:00:00Z"}` + "\n" +
		`{"id":"landed",` + usage + `"id":"landed","cost_usd":7}}` + "\n" + `{"id":"landed"}` + "\n"
	if err := os.WriteFile(filepath.Join(dir, "OLD.journal"), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	b := newBench(t, dir, "")
	b.journal.die()
	b.open(dir)
	var got string
	for _, e := range b.inKafka {
		got += fmt.Sprint(e.ID, " ", e.Cost, " ", e.Estimated, ", ")
	}
	if got != "flying 0.5 true, settled 0.25 false, " {
		t.Errorf("Kafka has %s", got)
	}
}
