package events

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// The kinds of control record.
const (
	KindCommand = "command"
	KindAlert   = "alert"
)

// Number is an exact JSON number: a count, or dollars.
type Number string

// Count is n as a Number.
func Count[T ~int | ~int64](n T) Number { return Number(strconv.FormatInt(int64(n), 10)) }

// Number is the amount in dollars.
func (m Money) Number() Number { return Number(m.String()) }

func (n Number) MarshalJSON() ([]byte, error) { return []byte(n), nil }

func (n *Number) UnmarshalJSON(raw []byte) error {
	if jsontext.Value(raw).Kind() != '0' {
		return fmt.Errorf("%.20q is not a number", raw)
	}
	*n = Number(raw)
	return nil
}

// Control is one record of the control topic. At most one field is set.
type Control struct {
	Command *Command
	Alert   *Alert
}

// ID is the same for every delivery of the record.
func (c Control) ID() string {
	switch {
	case c.Command != nil:
		return c.Command.ID
	case c.Alert != nil:
		return c.Alert.ID
	}
	return ""
}

// Encode returns the record as one line of JSON, without the line end.
func (c Control) Encode() ([]byte, error) {
	if c.Command != nil {
		return json.Marshal(c.Command)
	}
	return json.Marshal(c.Alert, json.Deterministic(true))
}

// DecodeControl reads a control record. One of an unknown kind has neither field set.
func DecodeControl(data []byte) (c Control, err error) {
	if bytes.HasPrefix(data, []byte(`{"kind":"`+KindCommand+`"`)) && json.Unmarshal(data, &c.Command) == nil {
		return c, nil // most records are, and one pass is enough for them
	}
	var head struct {
		Kind string `json:"kind"`
	}
	switch err = json.Unmarshal(data, &head); head.Kind {
	case KindCommand:
		err = json.Unmarshal(data, &c.Command)
	case KindAlert:
		err = json.Unmarshal(data, &c.Alert)
	}
	if err != nil {
		return Control{}, fmt.Errorf("unreadable control record: %w", err)
	}
	return c, nil
}

// DeriveID makes an id from the parts of a cause, so that folding it again gives the same id.
func DeriveID(cause ...string) string {
	var text []byte
	for _, part := range cause {
		text = append(binary.AppendUvarint(text, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:16])
}
