package events

import (
	"errors"
	"fmt"
	"unsafe"
)

// MaxDigestBytes limits output_sketch and text_digest.
const MaxDigestBytes = 4096

// Conceal replaces an event's output and text with what the rules need of them, so that they need
// not leave the agent's machine. Digests that the event already has stay, as the rules read those first.
func (e *Event) Conceal() {
	var outcomes Outcomes
	if len(e.Output) > 0 && e.OutputHash == "" {
		masked := outcomes.maskedOutput(e)
		outcomes.sketch.draw(masked)
		e.OutputHash = hashOfMasked(masked)
		e.OutputSketch = outcomes.sketch.String()
	}
	if len(e.Text) > 0 && e.TextDigest == "" {
		masked := outcomes.masked(e.Text)
		e.TextDigest = digestText(masked).String()
		e.ActionDigest = findAction(masked).String()
	}
	e.Output = nil
	e.Text = nil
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
