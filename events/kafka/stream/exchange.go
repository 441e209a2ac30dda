package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
)

// maxResponse is above the largest batch that a broker accepts by default (100 MiB). It keeps a
// garbled length from becoming an allocation.
const maxResponse = 128 << 20

var errNoLeader = errors.New("the partition has no leader")

// buffers holds one message and what was decoded from it. They are pooled per Cluster and taken
// only once an answer arrives, so a partition that is waiting for records holds none.
type buffers struct {
	wire    []byte
	plain   []byte // decompressed records
	records []Record
	headers []Header
	aborted []abortedTransaction
}

// exchange is a request about one partition, encoded by hand and carried to the partition's
// leader by kafka-go's transport.
type exchange struct {
	api       protocol.ApiKey
	version   int16
	topic     string
	partition int32
	leader    int32
	pool      *sync.Pool
	request   []byte
	response  *buffers
	small     [160]byte // room for most requests
}

// newExchange starts a request with its header. The caller appends the body to request.
func (c *Cluster) newExchange(api protocol.ApiKey, version int16, topic string, partition int) *exchange {
	e := &exchange{api: api, version: version, topic: topic, partition: int32(partition), pool: &c.buffers}
	b := appendInt32(e.small[:0], 0) // the length, filled in by call
	b = appendInt16(appendInt16(b, int16(api)), version)
	b = appendInt32(b, 0) // a connection carries one request at a time, so one correlation id serves
	e.request = appendString(b, clientID)
	return e
}

// appendTarget appends the list of one topic and one partition with which request bodies end.
func (e *exchange) appendTarget(b []byte) []byte {
	b = appendString(appendInt32(b, 1), e.topic)
	return appendInt32(appendInt32(b, 1), e.partition)
}

func (e *exchange) ApiKey() protocol.ApiKey                 { return e.api }
func (e *exchange) Required(map[protocol.ApiKey]int16) bool { return true }

func (e *exchange) Broker(cluster protocol.Cluster) (protocol.Broker, error) {
	if partition, ok := cluster.Topics[e.topic].Partitions[e.partition]; ok {
		if leader, ok := cluster.Brokers[partition.Leader]; ok {
			e.leader = leader.ID
			return leader, nil
		}
	}
	return protocol.Broker{}, errNoLeader
}

func (e *exchange) RawExchange(rw io.ReadWriter) (protocol.Message, error) {
	if _, err := rw.Write(e.request); err != nil {
		return nil, err
	}
	head := e.small[:8]
	if _, err := io.ReadFull(rw, head); err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(head)) - 4
	if size < 0 || size > maxResponse || binary.BigEndian.Uint32(head[4:]) != 0 {
		return nil, errMalformed
	}
	e.response = e.pool.Get().(*buffers)
	if int64(cap(e.response.wire)) < size {
		e.response.wire = make([]byte, size+size/64) // append would add a quarter, to megabytes
	}
	e.response.wire = e.response.wire[:size]
	_, err := io.ReadFull(rw, e.response.wire)
	return e, err
}

// call sends e. After an error the connection's goroutine may still be using e's memory, so none
// of it may be reused.
func (c *Cluster) call(ctx context.Context, wait time.Duration, e *exchange) error {
	binary.BigEndian.PutUint32(e.request, uint32(len(e.request)-4))
	_, err := c.send(ctx, wait, e)
	if errors.Is(err, errNoLeader) || errors.Is(err, kafka.BrokerNotAvailable) {
		// The transport also knows no leader when it never reached a broker, or may not see the topic.
		n, cause := c.Partitions(ctx, e.topic)
		if cause != nil {
			return cause
		}
		if int(e.partition) >= n {
			return fmt.Errorf("the topic has only %d partitions", n)
		}
	}
	return err
}

// ask sends e and lets read decode the answer, which does not outlive it.
func (c *Cluster) ask(ctx context.Context, e *exchange, read func(*decoder) (code int16)) error {
	if err := c.call(ctx, 0, e); err != nil {
		return err
	}
	defer c.buffers.Put(e.response)
	d := decoder{rest: e.response.wire}
	code := read(&d)
	if d.failed {
		return errMalformed
	}
	return c.check(code)
}

func appendInt16(b []byte, v int16) []byte   { return binary.BigEndian.AppendUint16(b, uint16(v)) }
func appendInt32(b []byte, v int32) []byte   { return binary.BigEndian.AppendUint32(b, uint32(v)) }
func appendInt64(b []byte, v int64) []byte   { return binary.BigEndian.AppendUint64(b, uint64(v)) }
func appendString(b []byte, s string) []byte { return append(appendInt16(b, int16(len(s))), s...) }

// decoder reads Kafka's primitive types. Past the end it returns zeros and sets failed.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(n int64) []byte {
	if n < 0 || n > int64(len(d.rest)) {
		d.rest, d.failed = nil, true
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}

func (d *decoder) fixed(size int64) (v int64) {
	for _, b := range d.take(size) {
		v = v<<8 | int64(b)
	}
	return v
}

func (d *decoder) int16() int16 { return int16(d.fixed(2)) }
func (d *decoder) int32() int32 { return int32(d.fixed(4)) }
func (d *decoder) int64() int64 { return d.fixed(8) }

func (d *decoder) varint() int64 {
	v, n := binary.Varint(d.rest)
	if n <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// skipTarget passes the list of one topic and one partition that answers appendTarget.
func (d *decoder) skipTarget() {
	topics := d.int32()
	d.take(int64(d.int16()))
	if partitions := d.int32(); topics != 1 || partitions != 1 {
		d.failed = true
	}
	d.int32()
}
