package keys

import (
	"context"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/escrow"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/rig"
	"github.com/doomstop/doomstop/test/seeded"
)

func drawAct(t *rapid.T) Act {
	at := time.UnixMilli(rapid.Int64Range(1, 1<<47).Draw(t, "time")).UTC()
	return Act{Time: at, By: rapid.String().Draw(t, "by"), Why: rapid.String().Draw(t, "why")}
}

func drawKey(t *rapid.T) Key {
	key := Key{
		Name:       rapid.String().Draw(t, "name"),
		Role:       rapid.SampledFrom([]Role{Agent, Admin, Operator}).Draw(t, "role"),
		Tenant:     rapid.String().Draw(t, "tenant"),
		KeyID:      rapid.String().Draw(t, "key id"),
		Content:    rapid.Bool().Draw(t, "content"),
		Unattended: rapid.Bool().Draw(t, "unattended"),
		Models:     append([]string(nil), rapid.SliceOfN(rapid.String(), 0, 3).Draw(t, "models")...),
		Expires:    drawAct(t).Time,
		Created:    drawAct(t),
		Request:    rapid.Uint64().Draw(t, "request"),
	}
	key.Issue()
	return key
}

func TestRecordsGiveOneResultInAnyOrderAndNumber(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		var records []stream.Record
		var want []Key
		for range rapid.IntRange(1, 4).Draw(rt, "keys") {
			key := drawKey(rt)
			records = append(records, key.Record(), key.Record())
			if rapid.Bool().Draw(rt, "revoked") {
				key.Revoked = drawAct(rt)
				records = append(records, key.Record())
			}
			want = append(want, key)
		}
		account := want[0].Account()
		var budget Budget
		for seq := range int64(3) {
			limit := events.Money(rapid.Int64Min(0).Draw(rt, "limit"))
			budget = Budget{KeyBudget: escrow.KeyBudget{Limit: limit, Reset: escrow.Daily, Timezone: "Asia/Tokyo"}, Seq: seq + 1, Set: drawAct(rt)}
			records = append(records, budget.Record(account))
		}

		table := newTable()
		for _, record := range rapid.Permutation(records).Draw(rt, "order") {
			_, err := table.add(&record)
			rig.Must(t, err)
		}
		for _, key := range want {
			got, _ := table.find(key.digest.id())
			rig.Equal(t, got, key)
		}
		rig.Equal(t, table.budgetOf(account), budget)
	})
}

func TestCompactionCannotUndoARevocation(t *testing.T) {
	key := Key{Role: Operator}
	key.Issue()
	made := key.Record()
	key.Revoked.Time = time.Now()
	if string(made.Key) == string(key.Record().Key) {
		t.Error("a late copy of the record that made the key would replace its revocation")
	}
}

func TestARecordThatCannotBeReadEndsItsKey(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		key := drawKey(rt)
		table := newTable()
		_, err := table.add(new(key.Record()))
		rig.Must(t, err)
		key.Revoked = drawAct(rt)
		record := key.Record()
		if rapid.Bool().Draw(rt, "newer") {
			record.Value[0]++
		} else {
			record.Value = record.Value[:rapid.IntRange(1, len(record.Value)-1).Draw(rt, "length")]
		}
		ended, err := table.add(&record)
		rig.Fails(t, err, nil)
		rig.Equal(t, ended, key.digest.id())
		rig.Equal(t, len(table.keys), 0)
	})
}

// The bytes are spelled out, so that a change of format cannot pass unseen.
func TestVersion1StillOpens(t *testing.T) {
	sum := digestOf("secret")
	value := "\x01\x20" + string(sum[:]) + "\x01n\x05agent\x04acme\x05alice\x02\x01\x02m*\xe8\x07\x01\x02me\x03why\x00\x00\x00\x07"
	want := Key{
		ID: "2bb80d537b1da3e3", Name: "n", Role: Agent, Tenant: "acme", KeyID: "alice", Unattended: true, Models: []string{"m*"},
		Expires: time.Unix(1, 0).UTC(), Created: Act{Time: time.UnixMilli(1).UTC(), By: "me", Why: "why"}, Request: 7, digest: sum,
	}
	rig.Must(t, new(Key).decode(value))
	rig.Equal(t, unpack(value), want)
	var budget Budget
	rig.Must(t, budget.decode("\x01\x09\x05\x05daily\x03UTC\x00\x00\x00"))
	rig.Equal(t, budget, Budget{KeyBudget: escrow.KeyBudget{Limit: 5, Reset: escrow.Daily, Timezone: "UTC"}, Seq: 9})
}

func FuzzRecord(f *testing.F) {
	key := Key{Role: Agent, Tenant: "acme", Models: []string{"m"}}
	key.Issue()
	for _, record := range []stream.Record{key.Record(), Budget{Seq: 1}.Record(key.Account())} {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, name, value []byte) {
		table := newTable()
		if _, err := table.add(&stream.Record{Key: name, Value: value}); err != nil && len(table.keys)+len(table.budgets) > 0 {
			t.Errorf("kept a record after: %v", err)
		}
		for _, kept := range table.keys {
			rig.Must(t, new(Key).decode(kept))
		}
	})
}

func TestAModelMatchesAsARegexpWould(t *testing.T) {
	seeded.Check(t, func(rt *rapid.T) {
		pattern := rapid.StringMatching(`[ab*]{0,6}`).Draw(rt, "pattern")
		name := rapid.StringMatching(`[ab]{0,5}`).Draw(rt, "name")
		if want := regexp.MustCompile("^" + strings.ReplaceAll(pattern, "*", ".*") + "$").MatchString(name); matches(pattern, name) != want {
			rt.Fatalf("want %t", want)
		}
	})
}

func connect(r *rig.Rig) *Ring {
	ring := new(Ring)
	ring.Connect(r.Cluster, hclog.NewNullLogger())
	return ring
}

func follow(t testing.TB, ring *Ring) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		ring.Follow(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func publish(t testing.TB, r *rig.Rig, records ...stream.Record) {
	rig.Must(t, r.Cluster.Publish(rig.Context(t), r.Topics.Keys, 0, records))
}

func TestARequestEndsWithItsOwnKey(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	ring := connect(r)
	follow(t, ring)
	rig.Must(t, ring.AwaitLoaded(rig.Context(t)))
	admit := func(key *Key) *Admission {
		secret := key.Issue()
		publish(t, r, key.Record())
		rig.Must(t, ring.Sync(rig.Context(t)))
		admission, err := ring.Admit(rig.Context(t), secret)
		rig.Must(t, err)
		return admission
	}
	var leaked Key
	kept := admit(&Key{})
	revoked := admit(&leaked)
	leaked.Revoked.Time = time.Now()
	publish(t, r, leaked.Record())
	<-revoked.Context.Done()
	rig.Equal(t, Ended(revoked.Context), ErrRevoked)

	brief := Key{Expires: time.Now().Add(500 * time.Millisecond)}
	filed := Filed{}
	rig.Must(t, filed.Add(Digest("brief"), brief))
	ring.Replace(filed)
	expired, err := ring.Admit(rig.Context(t), "brief")
	if err == nil { // unless the machine was too slow to begin in time
		<-expired.Context.Done()
		err = Ended(expired.Context)
		expired.Done()
	}
	rig.Equal(t, err, ErrExpired)

	rig.Must(t, kept.Context.Err())
	kept.Done()
	revoked.Done()
	ring.mu.Lock()
	defer ring.mu.Unlock()
	rig.Equal(t, len(ring.open), 0)
}

func TestNoKeyIsJudgedUntilAllAreRead(t *testing.T) {
	t.Parallel()
	ring := connect(rig.New(t))
	ring.topic.followed.Store(true)
	var key Key
	secret := key.Issue()
	rig.Must(t, ring.take(new(key.Record()))) // its revocation may come next
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := ring.Admit(ctx, secret)
	rig.Equal(t, err, ErrUnread)
}

func TestOnlyKeysThatEndedLongAgoAreDeleted(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	now := time.Now()
	longAgo := now.Add(-Remembered - time.Hour)
	for _, key := range []Key{
		{Name: "kept", Created: Act{Time: longAgo}},
		{Name: "kept", Expires: now},
		{Name: "kept", Revoked: Act{Time: now}},
		{Name: "deleted", Expires: longAgo},
		{Name: "deleted", Revoked: Act{Time: longAgo}},
	} {
		key.Issue()
		publish(t, r, key.Record())
	}
	rig.Must(t, connect(r).Prune(rig.Context(t), now))
	ring := connect(r)
	rig.Must(t, ring.Sync(rig.Context(t)))
	var names []string
	for key := range ring.All() {
		names = append(names, key.Name)
	}
	rig.Equal(t, names, []string{"kept", "kept", "kept"})
}

// BenchmarkMillion times a start with a million keys in the topic, and weighs them.
func BenchmarkMillion(b *testing.B) {
	for _, budgets := range []bool{false, true} {
		b.Run(fmt.Sprint("budgets=", budgets), func(b *testing.B) {
			r := rig.New(b)
			act := Act{Time: time.Now(), By: "platform-admin", Why: "signed up"}
			budget := Budget{KeyBudget: escrow.KeyBudget{Limit: 20 * events.Dollar, Reset: escrow.Daily}, Seq: act.Time.UnixMicro(), Set: act}
			var secret string
			for tenant := range 1000 {
				var records []stream.Record
				for user := range 1000 {
					key := Key{Role: Agent, Tenant: fmt.Sprint("tenant-", tenant), KeyID: fmt.Sprint("user-", 1000*tenant+user), Created: act}
					secret = key.Issue()
					records = append(records, key.Record())
					if budgets {
						records = append(records, budget.Record(key.Account()))
					}
				}
				publish(b, r, records...)
			}

			var ring *Ring
			for b.Loop() {
				ring = connect(r)
				stop := follow(b, ring)
				rig.Must(b, ring.AwaitLoaded(b.Context()))
				b.StopTimer()
				stop()
				b.StartTimer()
			}
			const requests = 100_000
			began := time.Now()
			for range requests {
				admission, err := ring.Admit(b.Context(), secret)
				rig.Must(b, err)
				admission.Done()
			}
			b.ReportMetric(float64(time.Since(began))/requests, "ns/admission")
			began = time.Now()
			listed := 0
			for range ring.All() {
				listed++
			}
			b.ReportMetric(time.Since(began).Seconds(), "s/list")
			rig.Equal(b, listed, 1_000_000)
			with := heap()
			ring.made = nil
			b.ReportMetric((with-heap())/(1<<20), "MiB")
		})
	}
}

func heap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties the pools
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestOurOwnSecretsAreRedactedFromEvents(t *testing.T) {
	for _, prefix := range []string{"dsr_", "dsk_", "dst_"} {
		secret := NewSecret(prefix)
		if text := events.RedactText("s", "login "+secret+"\n"); !HoldsSecret(secret) || strings.Contains(text, secret[len(prefix):]) {
			t.Errorf("a secret was left in %q", text)
		}
	}
}
