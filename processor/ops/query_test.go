package ops

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"
	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/fold/session"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/seeded"
)

var defaultPolicy = policy.Default()

type storedRows map[string][]byte

func (rows storedRows) each(prefix, from []byte, visit func(key, row []byte) bool) error {
	for _, key := range slices.Sorted(maps.Keys(rows)) {
		if bytes.HasPrefix([]byte(key), prefix) && key >= string(from) && !visit([]byte(key), rows[key]) {
			break
		}
	}
	return nil
}

func (rows storedRows) add(t rapid.TB, tenant, id string, dollars int) {
	e, err := events.Decode(fmt.Appendf(nil, `{"type":"usage","tenant":%q,"session_id":%q,"step":1,"cost_usd":%d}`, tenant, id, dollars))
	if err != nil {
		t.Fatal(err)
	}
	var state session.State
	new(session.Folder).Fold(defaultPolicy, &state, e, 1)
	rows[string(session.Key(nil, tenant, id))] = state.EncodeRow(nil)
}

func TestPagesOfSeveralPartitionsMakeTheWholeListInOrder(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		q := query{
			Filter: SessionFilter{States: States(), Tenant: rapid.SampledFrom([]string{"", "a"}).Draw(t, "tenant")},
			Order:  rapid.SampledFrom([]Order{byName, Costliest}).Draw(t, "order"),
			Limit:  rapid.IntRange(1, 4).Draw(t, "limit"),
		}
		partitions := []storedRows{{}, {}, {}}
		var want []rank
		for n := range rapid.IntRange(0, 30).Draw(t, "sessions") {
			s := Session{Tenant: rapid.SampledFrom([]string{"a", "a-b", "ab", "b"}).Draw(t, "of"), ID: fmt.Sprint("s", n)}
			dollars := rapid.IntRange(0, 3).Draw(t, "dollars")
			s.Cost = events.Money(dollars) * events.Dollar
			partitions[rapid.IntRange(0, 2).Draw(t, "home")].add(t, s.Tenant, s.ID, dollars)
			if q.Filter.Tenant == "" || q.Filter.Tenant == s.Tenant {
				want = append(want, q.Order.rank(&s))
			}
		}
		slices.SortFunc(want, rank.compare)

		var got []rank
		for more := true; more; {
			question, _ := json.Marshal(q)
			replies := make([]reply, len(partitions))
			for i, rows := range partitions {
				answer, err := Answer(question, rows.each)
				if err != nil || json.Unmarshal(answer, &replies[i]) != nil {
					t.Fatal(err, answer)
				}
			}
			merged := merge(replies)
			if q.Order != byName && merged.Tally.Sessions != int64(len(want)) {
				t.Fatalf("the total is %d, want %d", merged.Tally.Sessions, len(want))
			}
			for _, row := range merged.Rows {
				got = append(got, row.Rank)
				q.After = &row.Rank
			}
			more = merged.More
		}
		if !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}

// Whoever may ask cannot bring a processor down.
func FuzzAnswer(f *testing.F) {
	rows := storedRows{}
	for n := range 5 {
		rows.add(f, "a", fmt.Sprint("s", n), n)
	}
	for _, limit := range []int{-1, 0, 1} {
		f.Add(fmt.Appendf(nil, `{"filter":{"states":["running"]},"order":"cost","limit":%d}`, limit))
	}
	f.Fuzz(func(t *testing.T, question []byte) {
		answer, err := Answer(question, rows.each)
		if err == nil && json.Unmarshal(answer, new(reply)) != nil {
			t.Fatalf("the answer is %s", answer)
		}
	})
}
