package events

import (
	"errors"
	"fmt"
	"unsafe"
)

// MaxDigestBytes limits output_sketch and text_digest.
const MaxDigestBytes = 4096

// Conceal replaces an event's output with what the rules need of it, so that it need not leave
// the agent's machine.
func (e *Event) Conceal() {
	if len(e.Output) > 0 {
		e.OutputHash = OutputHash(e.Output)
		e.Output = nil
	}
}

func (d *Decoder) readDigest(into *string, value token) error {
	text := value.text()
	switch {
	case value.raw[0] != '"':
		return errors.New("must be a string")
	case len(text) > MaxDigestBytes:
		return fmt.Errorf("is %d bytes and the limit is %d", len(text), MaxDigestBytes)
	case d != nil && d.Borrow:
		*into = unsafe.String(unsafe.SliceData(text), len(text))
	default:
		*into = string(text)
	}
	return nil
}
