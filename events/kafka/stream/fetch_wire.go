package stream

import (
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

const readCommitted = 1

// A want is one partition of a fetch, and an answer is what the broker has for it.
type want struct {
	partition int
	offset    int64
}

type answer struct {
	code      int16
	throttled bool
	end       int64
	written   int64 // the high watermark
	aborted   []abortedTransaction
	records   []byte
}

// newFetch asks the leader of the first partition for up to so many bytes of each.
func (c *Cluster) newFetch(topic string, wants []want, wait time.Duration, bytes int32) *exchange {
	e := c.newExchange(protocol.Fetch, 10, topic, wants[0].partition) // the first version that may carry zstd
	r := appendInt32(e.request, -1)                                   // not a replica
	r = appendInt32(r, int32(wait.Milliseconds()))
	r = appendInt32(r, 1) // the least bytes to wait for
	r = appendInt32(r, max(bytes, fetchBytes))
	r = append(r, readCommitted)
	r = appendInt32(appendInt32(r, 0), -1) // no fetch session
	r = appendString(appendInt32(r, 1), topic)
	r = appendInt32(r, int32(len(wants)))
	for _, w := range wants {
		r = appendInt32(r, int32(w.partition))
		r = appendInt32(r, -1) // any leader epoch
		r = appendInt64(r, w.offset)
		r = appendInt64(r, -1) // log start is for replicas
		r = appendInt32(r, bytes)
	}
	e.request = appendInt32(r, 0) // nothing forgotten
	return e
}

// readAnswers returns the answer to each want. Their records alias the response.
func (c *Cluster) readAnswers(response []byte, wants []want) ([]answer, error) {
	d := decoder{rest: response}
	d.int32() // throttle time
	if err := c.check(d.int16()); err != nil {
		return nil, err
	}
	d.int32() // session
	answers := make([]answer, len(wants))
	for i := range answers {
		answers[i].throttled = true // a broker leaves partitions out while the client is over its quota
	}
	for topics := d.int32(); topics > 0 && !d.failed; topics-- {
		d.take(int64(d.int16()))
		for partitions := d.int32(); partitions > 0 && !d.failed; partitions-- {
			partition := int(d.int32())
			i := slices.IndexFunc(wants, func(w want) bool { return w.partition == partition })
			if i < 0 {
				return nil, errMalformed
			}
			answers[i] = d.answer()
		}
	}
	if d.failed {
		return nil, errMalformed
	}
	return answers, nil
}

func (d *decoder) answer() answer {
	a := answer{code: d.int16()}
	a.written = d.int64()
	a.end = d.int64()
	d.int64() // log start
	for n := d.int32(); n > 0 && !d.failed; n-- {
		a.aborted = append(a.aborted, abortedTransaction{producer: d.int64(), first: d.int64()})
	}
	a.records = d.take(int64(max(d.int32(), 0)))
	return a
}

// fill decodes an answer from b.Next on. If that has records, b must have the buffers that hold them.
func (c *Cluster) fill(b *Batch, a *answer) error {
	if a.throttled {
		b.End = max(b.End, b.Next+1)
		return nil
	}
	if err := c.check(a.code); err != nil {
		return err
	}
	b.End = a.end
	b.Withheld = max(0, a.written-a.end)
	if len(a.records) == 0 {
		return nil
	}
	buf := b.buffers
	buf.plain = buf.plain[:0]
	buf.headers = buf.headers[:0]
	buf.aborted = a.aborted
	b.Records = buf.records[:0]
	return b.decode(a.records)
}
