package sinks

import (
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events/stream"
)

// maxDeadValue leaves room in a record for JSON's escapes, which take up to six bytes for one.
const maxDeadValue = 128 << 10

// Dead is a record of the dead-letter topic. Topic, Partition and Offset find the original.
type Dead struct {
	Version   int       `json:"version"`
	Cause     string    `json:"cause"`
	Topic     string    `json:"topic"`
	Partition int       `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time"`
	Bytes     int       `json:"bytes"`
	// The first 128 KiB of the original: as text, or in base64 if it is not UTF-8.
	Value  string `json:"value,omitzero"`
	Base64 []byte `json:"value_base64,omitzero"`
}

// DeadLetter wraps a record that could not be read or delivered.
func DeadLetter(topic string, partition int, record *stream.Record, cause error) stream.Record {
	dead := Dead{Version: 1, Cause: cause.Error(), Topic: topic, Partition: partition, Offset: record.Offset,
		Time: time.UnixMilli(record.Time).UTC(), Bytes: len(record.Value)}
	if head := record.Value[:min(len(record.Value), maxDeadValue)]; utf8.Valid(head) {
		dead.Value = string(head)
	} else {
		dead.Base64 = head
	}
	value, _ := json.Marshal(dead, jsontext.AllowInvalidUTF8(true)) // nothing else in it can fail
	return stream.Record{Value: value}
}
