package rig

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

// Producer writes to one partition as other people's producers do: with kafka-go's own encoder,
// with compression, and in transactions.
type Producer struct {
	Codec kafkago.Compression

	rig         *Rig
	topic       string
	partition   int
	transaction string
	session     kafkago.ProducerSession
	sequence    uint32
}

// Producer returns a Producer, which is transactional unless transactionalID is empty.
func (r *Rig) Producer(topic string, partition int, transactionalID string) *Producer {
	r.t.Helper()
	p := &Producer{rig: r, topic: topic, partition: partition, transaction: transactionalID}
	if transactionalID == "" {
		return p
	}
	p.insist(func() error {
		response, err := r.Admin.InitProducerID(Context(r.t), &kafkago.InitProducerIDRequest{
			TransactionalID: transactionalID, TransactionTimeoutMs: int(Patience.Milliseconds()), ProducerID: -1, ProducerEpoch: -1,
		})
		if err != nil {
			return err
		}
		p.session = *response.Producer
		return response.Error
	})
	return p
}

func (p *Producer) insist(op func() error) {
	p.rig.t.Helper()
	Must(p.rig.t, stream.Retry(Context(p.rig.t), nil, "produce", op))
}

// Send writes values as one batch, in the open transaction or a new one.
func (p *Producer) Send(values ...string) {
	t := p.rig.t
	t.Helper()
	records := make([]protocol.Record, len(values))
	for i, value := range values {
		records[i] = protocol.Record{Time: time.Now(), Value: protocol.NewBytes([]byte(value))}
	}
	set := protocol.RecordSet{Version: 2, Attributes: protocol.Attributes(p.Codec), Records: protocol.NewRecordReader(records...)}
	if p.transaction != "" {
		set.Attributes |= protocol.Transactional
	}
	var encoded bytes.Buffer
	_, err := set.WriteTo(&encoded)
	Must(t, err)
	if p.transaction != "" {
		p.enlist(encoded.Bytes()[4:]) // past the length of the set
		p.sequence += uint32(len(values))
	}
	p.insist(func() error {
		response, err := p.rig.Admin.RawProduce(Context(t), &kafkago.RawProduceRequest{
			Topic: p.topic, Partition: p.partition, RequiredAcks: kafkago.RequireAll, TransactionalID: p.transaction,
			RawRecords: protocol.RawRecordSet{Reader: bytes.NewReader(encoded.Bytes())},
		})
		if err != nil {
			return err
		}
		return response.Error
	})
}

// enlist adds the partition to the transaction and signs the batch, which kafka-go leaves anonymous.
func (p *Producer) enlist(batch []byte) {
	p.insist(func() error {
		response, err := p.rig.Admin.AddPartitionsToTxn(Context(p.rig.t), &kafkago.AddPartitionsToTxnRequest{
			TransactionalID: p.transaction, ProducerID: p.session.ProducerID, ProducerEpoch: p.session.ProducerEpoch,
			Topics: map[string][]kafkago.AddPartitionToTxn{p.topic: {{Partition: p.partition}}},
		})
		if err != nil {
			return err
		}
		return response.Topics[p.topic][0].Error
	})
	const crcAt, checkedFrom, producerAt, epochAt, sequenceAt = 17, 21, 43, 51, 53
	binary.BigEndian.PutUint64(batch[producerAt:], uint64(p.session.ProducerID))
	binary.BigEndian.PutUint16(batch[epochAt:], uint16(p.session.ProducerEpoch))
	binary.BigEndian.PutUint32(batch[sequenceAt:], p.sequence)
	binary.BigEndian.PutUint32(batch[crcAt:], crc32.Checksum(batch[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
}

// End commits or aborts the open transaction. Its marker is written a moment later.
func (p *Producer) End(commit bool) {
	p.rig.t.Helper()
	p.insist(func() error {
		response, err := p.rig.Admin.EndTxn(Context(p.rig.t), &kafkago.EndTxnRequest{
			TransactionalID: p.transaction, ProducerID: p.session.ProducerID, ProducerEpoch: p.session.ProducerEpoch, Committed: commit,
		})
		if err != nil {
			return err
		}
		return response.Error
	})
}
