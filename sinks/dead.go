package sinks

import (
	"bytes"
	"cmp"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

// maxDeadValue leaves room in a record for JSON's escapes, which take up to six bytes for one.
const maxDeadValue = 128 << 10

// deadVersion is the format of a dead letter. Version 1 had no tenant.
const deadVersion = 2

// Dead is a record of the dead-letter topic. Topic, Partition and Offset find the original.
type Dead struct {
	Version int    `json:"version"`
	Cause   string `json:"cause"`
	// Tenant is empty if the original does not show whose it is.
	Tenant    string    `json:"tenant,omitzero"`
	Topic     string    `json:"topic"`
	Partition int       `json:"partition"`
	Offset    int64     `json:"offset"`
	Time      time.Time `json:"time"`
	Bytes     int       `json:"bytes"`
	// The first 128 KiB of the original, with its credentials redacted: as text, or in base64 if it is not UTF-8.
	Value  string `json:"value,omitzero"`
	Base64 []byte `json:"value_base64,omitzero"`
}

// DeadLetter wraps a record that could not be read or delivered.
func DeadLetter(topic string, partition int, record *stream.Record, cause error) stream.Record {
	dead := Dead{Version: deadVersion, Topic: topic, Partition: partition, Offset: record.Offset,
		Time: time.UnixMilli(record.Time).UTC(), Bytes: len(record.Value)}
	dead.Tenant = tenantOf(topic, record.Value)
	sessionID := string(events.SessionOf(record.Value))
	dead.Cause = events.RedactText(sessionID, cause.Error())
	redacted := events.RedactText(sessionID, string(record.Value))
	head := []byte(redacted[:min(len(redacted), maxDeadValue)])
	if utf8.Valid(head) {
		dead.Value = string(head)
	} else {
		dead.Base64 = head
	}
	value, _ := json.Marshal(dead, jsontext.AllowInvalidUTF8(true)) // nothing else in it can fail
	return stream.Record{Value: value}
}

// DecodeDead reads a dead letter of any version.
func DecodeDead(data []byte) (Dead, error) {
	var dead Dead
	err := json.Unmarshal(data, &dead, jsontext.AllowInvalidUTF8(true))
	if dead.Version == 1 {
		dead.Tenant = tenantOf(dead.Topic, append([]byte(dead.Value), dead.Base64...))
	}
	return dead, err
}

// tenantOf reads a record for as far as it is JSON. Only a whole event that names no tenant is the
// default tenant's: in a broken one, the name may be in the part that cannot be read.
func tenantOf(topic string, value []byte) (tenant string) {
	value = bytes.TrimPrefix(value, []byte("\ufeff"))
	decoder := jsontext.NewDecoder(bytes.NewReader(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	if open, err := decoder.ReadToken(); err != nil || open.Kind() != '{' {
		return ""
	}
	for decoder.PeekKind() != '}' {
		name, err := decoder.ReadToken()
		if err != nil {
			return tenant
		}
		isTenant := name.String() == "tenant"
		member, err := decoder.ReadValue()
		if err != nil {
			return tenant
		}
		var named events.Step // a string or an integer, as every identifier is
		if isTenant && named.UnmarshalJSON(member) != nil {
			return ""
		}
		tenant = cmp.Or(string(named), tenant)
	}
	if tenant == "" && strings.HasSuffix(topic, ".events") {
		return events.Default
	}
	return tenant
}
