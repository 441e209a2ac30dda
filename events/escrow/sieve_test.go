package escrow

import (
	"fmt"
	"maps"
	"testing"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/test/seeded"
)

func TestASieveChangesNothingThatAReaderEndsUpWith(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		reader := func(seqs map[string]int64) func(*stream.Record) error {
			return func(record *stream.Record) error {
				if balance, err := DecodeBalance(record.Value); err == nil {
					seqs[string(record.Key)] = max(seqs[string(record.Key)], balance.Seq)
				} else {
					delete(seqs, string(record.Key))
				}
				return nil
			}
		}
		want, got := map[string]int64{}, map[string]int64{}
		sieve := Sieve{Keep: reader(got)}
		for _, seq := range rapid.SliceOfN(rapid.Int64Range(0, 9), 0, 40).Draw(t, "seqs") {
			account := events.Account{Tenant: `","seq":99,"`, KeyID: fmt.Sprint(rapid.IntRange(0, 2).Draw(t, "key"))}
			record := &stream.Record{Key: account.RecordKey()}
			if seq > 0 {
				record.Value = (&Balance{Version: BalanceVersion, Account: account, Seq: seq}).Encode()
			}
			_ = reader(want)(record)
			_ = sieve.Add(record)
		}
		_ = sieve.Flush()
		if !maps.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	})
}
