package ledger

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/doomstop/doomstop/events"
)

// The fixture is the journal of a gateway that died with a predecessor's unaccounted credit still to report,
// one request in flight, and usage in every state from landed to merged.
func TestAVersion2JournalIsChargedOnce(t *testing.T) {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/v2")); err != nil {
		t.Fatal(err)
	}
	left := must(parseJournal(must(os.ReadFile(dir + "/stored.journal"))))
	var unaccounted []string
	for _, dead := range left.predecessors {
		unaccounted = append(unaccounted, fmt.Sprint(dead.Gateway, " ", dead.unaccountedOn(events.Account{Tenant: "acme", KeyID: "k"})))
	}
	if want := []string{"first 0.75", "second 1.5"}; !slices.Equal(unaccounted, want) {
		t.Errorf("got the unaccounted amounts %q, want %q", unaccounted, want)
	}

	b := newBench(t, dir, "")
	b.journal.die()
	b.open(dir)
	var got []string
	for _, e := range b.inKafka {
		got = append(got, fmt.Sprint(e.ID, " ", e.Cost, " ", e.Estimated))
	}
	slices.Sort(got)
	if want := []string{"r3 0.03 false", "r4 0.04 false", "r5 0.05 false", "r6 0.13 false", "r8 0.5 true"}; !slices.Equal(got, want) {
		t.Errorf("Kafka has %q, want %q", got, want)
	}
}
