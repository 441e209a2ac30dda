package events

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A credential is replaced by redactedPrefix, the first redactedBytes of its digest in hex, and "]".
// No character of that needs an escape, so it may stand in JSON at any depth of quoting.
const (
	redactedPrefix = "[redacted-"
	redactedBytes  = 6
)

// Redact replaces each credential in an event's arguments, loop key, output, text and message with
// a digest of it. SessionID salts the digest, so set it first. Calls that were equal stay equal,
// calls that differed still differ, and every other byte stays. A second Redact changes nothing.
//
// An output or a text that changes gains the digests that Conceal would have made of it. The rules
// read those first, so they judge what the agent saw, whichever way it was sent.
//
// Redact never writes to the bytes that the event points at, so it is safe on a shallow copy.
func (e *Event) Redact() { e.redact() }

func (e *Event) redact() (changed bool) {
	arguments, inArguments := redactJSON(e.SessionID, e.Arguments)
	loopKey, inLoopKey := redactJSON(e.SessionID, e.LoopKey)
	output, inOutput := redactJSON(e.SessionID, e.Output)
	text, inText := redactJSON(e.SessionID, e.Text)
	message := RedactText(e.SessionID, e.Message)
	inMessage := message != e.Message
	if inOutput || inText {
		e.Conceal()
	}
	e.Arguments = arguments
	e.LoopKey = loopKey
	e.Output = output
	e.Text = text
	e.Message = message
	return inArguments || inLoopKey || inOutput || inText || inMessage
}

// RedactJSON is Redact for one value of a session, such as arguments that are kept apart from their event.
func RedactJSON(sessionID string, value jsontext.Value) jsontext.Value {
	value, _ = redactJSON(sessionID, value)
	return value
}

func redactJSON(sessionID string, value []byte) (_ []byte, changed bool) {
	if !mayHoldCredential(value) {
		return value, false
	}
	search := searches.Get().(*credentialSearch)
	defer searches.Put(search)
	found := search.inValue(value)
	return replaceCredentials(sessionID, value, found), len(found) > 0
}

var searches = sync.Pool{New: func() any { return new(credentialSearch) }}

// RedactText is Redact for any text, broken JSON included.
func RedactText(sessionID, text string) string {
	if text == "" {
		return text
	}
	data := []byte(text)
	return string(replaceCredentials(sessionID, data, new(credentialSearch).inText(data)))
}

// RedactRecord is Redact for a record that another program wrote. One without a credential is
// returned as it is. An event with one is encoded anew, which drops the fields that are not ours.
// Anything else is redacted as text.
func RedactRecord(record []byte) []byte {
	e, err := Decode(record)
	if err != nil {
		return replaceCredentials(string(SessionOf(record)), record, new(credentialSearch).inText(record))
	}
	if !e.redact() {
		if _, elsewhere := redactJSON(e.SessionID, record); !elsewhere {
			return record
		}
	}
	redacted, _ := e.EncodeWithinLimit() // what was decoded can be encoded
	return redacted
}

// EncodeWithinLimit is Encode for an event that Redact may have made longer. Past MaxEventBytes it
// conceals what already has its digests, and so loses nothing that the rules read.
func (e *Event) EncodeWithinLimit() ([]byte, error) {
	data, err := e.Encode()
	if len(data) <= MaxEventBytes || e.OutputHash == "" && e.TextDigest == "" {
		return data, err
	}
	concealed := *e
	concealed.Conceal()
	return concealed.Encode()
}

// replaceCredentials returns data itself if nothing was found, and otherwise a copy.
func replaceCredentials(sessionID string, data []byte, found []credential) []byte {
	if len(found) == 0 {
		return data
	}
	digest := hmac.New(sha256.New, []byte(sessionID))
	out := make([]byte, 0, len(data)+len(found)*(len(redactedPrefix)+2*redactedBytes))
	copied := 0
	var sum []byte
	for i, c := range found {
		digest.Reset()
		digest.Write(found[i].sum[:])
		sum = digest.Sum(sum[:0])
		out = append(out, data[copied:c.from]...)
		out = append(out, redactedPrefix...)
		out = hex.AppendEncode(out, sum[:redactedBytes])
		out = append(out, ']')
		copied = c.to
	}
	return append(out, data[copied:]...)
}

func isRedacted(text []byte) bool { return bytes.Contains(text, []byte(redactedPrefix)) }
