package escrow

import (
	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// mostSieved bounds the accounts whose records a Sieve holds.
const mostSieved = 20_000

// A Sieve spares a reader of the balances topic the decoding of records that later ones replace.
// Until Kafka has compacted it, the topic has thousands for each busy account.
type Sieve struct {
	// Keep is given the records that are worth decoding.
	Keep   func(*stream.Record) error
	latest map[string]*sieved
}

type sieved struct {
	record stream.Record
	seq    int64
}

// Add copies a record, unless a later balance of its account has come.
func (s *Sieve) Add(record *stream.Record) error {
	seq := gjson.GetBytes(record.Value, "seq")
	if !seq.Exists() { // a deletion, or something for the reader to complain of
		if len(record.Value) == 0 {
			delete(s.latest, string(record.Key))
		}
		return s.Keep(record)
	}
	held := s.latest[string(record.Key)]
	if held == nil {
		if s.latest == nil {
			s.latest = map[string]*sieved{}
		}
		held = new(sieved)
		s.latest[string(record.Key)] = held
	} else if seq.Int() < held.seq {
		return nil
	}
	held.seq = seq.Int()
	held.record.Offset = record.Offset
	held.record.Key = append(held.record.Key[:0], record.Key...)
	held.record.Value = append(held.record.Value[:0], record.Value...)
	if len(s.latest) >= mostSieved {
		return s.Flush()
	}
	return nil
}

// Flush passes on the records that it holds, in no order.
func (s *Sieve) Flush() error {
	for _, held := range s.latest {
		if err := s.Keep(&held.record); err != nil {
			return err
		}
	}
	s.latest = nil
	return nil
}
