package embedded

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// stampNextProduce gives kfake the LogAppendTime that it accepts as a setting and then ignores.
// Without it, one producer with a wrong clock would expire every session.
func stampNextProduce(cluster *kfake.Cluster, clock func() time.Time) {
	cluster.ControlKey(int16(kmsg.Produce), func(request kmsg.Request) (kmsg.Response, error, bool) {
		// A hook keeps the last request of every connection it ever saw, so each is used once.
		cluster.DropControl()
		stampNextProduce(cluster, clock)

		now := clock().UnixMilli()
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			info := cluster.TopicInfo(topic.Topic)
			if info == nil {
				info = cluster.TopicIDInfo(topic.TopicID)
			}
			if info == nil {
				continue
			}
			if kind := info.Configs["message.timestamp.type"]; kind != nil && *kind == "LogAppendTime" {
				for i := range topic.Partitions {
					topic.Partitions[i].Records = stamp(topic.Partitions[i].Records, now)
				}
			}
		}
		return nil, nil, false
	})
}

// stamp returns the batch with every record's time set to now. It rewrites the records, since
// kfake spoils the checksum of a batch that has Kafka's flag for this. For a damaged batch it
// returns nil, which kfake refuses as corrupt.
func stamp(raw []byte, now int64) []byte {
	const crcAt, checkedFrom, framed, codecMask, appendTimeFlag = 17, 21, 12, 0x07, 0x08
	checksum := func(b []byte) uint32 { return crc32.Checksum(b[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)) }
	var batch kmsg.RecordBatch
	if batch.ReadFrom(raw) != nil || uint32(batch.CRC) != checksum(raw) {
		return nil
	}
	var records bytes.Buffer
	source := bytes.NewReader(batch.Records)
	if codec := compress.Compression(batch.Attributes & codecMask).Codec(); codec != nil {
		r, w := codec.NewReader(source), codec.NewWriter(&records)
		defer r.Close()
		if err := clearDeltas(w, r, batch.NumRecords); w.Close() != nil || err != nil {
			return nil
		}
	} else if clearDeltas(&records, source, batch.NumRecords) != nil {
		return nil
	}
	batch.Attributes &^= appendTimeFlag
	batch.FirstTimestamp, batch.MaxTimestamp, batch.Records = now, now, records.Bytes()
	raw = batch.AppendTo(nil)
	binary.BigEndian.PutUint32(raw[framed-4:], uint32(len(raw)-framed))
	binary.BigEndian.PutUint32(raw[crcAt:], checksum(raw))
	return raw
}

// clearDeltas copies count records, each of which starts with its length, a byte of attributes
// and its time relative to the batch's.
func clearDeltas(to io.Writer, from io.Reader, count int32) error {
	r, w := bufio.NewReader(from), bufio.NewWriter(struct{ io.Writer }{to}) // a codec's ReadFrom would end its frame
	for range count {
		length, err := binary.ReadVarint(r)
		if err != nil {
			return err
		}
		head, _ := r.Peek(1 + binary.MaxVarintLen64) // a short record ends sooner
		if len(head) < 2 {
			return io.ErrUnexpectedEOF
		}
		_, n := binary.Varint(head[1:])
		rest := length - 1 - int64(n)
		if n <= 0 || rest < 0 {
			return io.ErrUnexpectedEOF
		}
		if _, err := w.Write(append(binary.AppendVarint(w.AvailableBuffer(), rest+2), head[0], 0)); err != nil {
			return err
		}
		if _, err := r.Discard(1 + n); err != nil {
			return err
		}
		if _, err := io.CopyN(w, r, rest); err != nil {
			return err
		}
	}
	return w.Flush()
}
