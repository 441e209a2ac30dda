package events

import (
	"bytes"
	"errors"
	"fmt"
)

// The names of measureAt go no deeper, and are no longer, than these.
const (
	maxReportDepth = 3
	maxPathBytes   = 96
)

// A report is what one usage object says, in the provider's own terms.
type report struct {
	// besideText is set if the object is not only usage, so that "42" may be a model's answer.
	besideText bool

	counts [measureCount]int64
	has    [measureCount]bool

	cost       *Money
	upstream   *Money
	byok       bool
	tier       string
	speed      string
	region     string
	iterations token
	// fault is the first figure that could not be read. The others still count.
	fault error
}

// ReadUsage adds to e what a provider's or a framework's usage object says. What e already has
// stands. An error names the first figure that could not be read; the others have been.
func (e *Event) ReadUsage(object []byte) error {
	s := scanner{data: object}
	value, ok := s.token(MaxDepth)
	if !ok || !s.atEnd() || !value.isObject() {
		return errors.New("must be a JSON object")
	}
	return e.readUsage(value)
}

func (e *Event) readUsage(object token) error {
	var r report
	r.read(object)
	r.addTo(e)
	return r.fault
}

func (r *report) read(object token) {
	path := make([]byte, 0, maxPathBytes)
	for name, value := range object.members() {
		r.readMember(path, name, value, 1)
	}
}

func (r *report) readMember(parent []byte, name, value token, depth int) {
	path := appendPlain(parent, name.text())
	m := measureAt(path)
	switch {
	case value.isNull() || len(path) > maxPathBytes:
	case m == iterationList:
		r.iterations = value
	case value.isObject():
		r.readMembers(path, value, depth)
	case value.isList():
		r.readItems(path, value, depth)
	case m != unknownMeasure:
		if isPlainWord(path) && !r.isFigure(value) {
			return
		}
		if err := r.set(m, value); err != nil && r.fault == nil {
			r.fault = fmt.Errorf("%s: %w", name.text(), err)
		}
		r.noteTier(path)
	}
}

// isFigure reports whether the value of a plain word is a count.
func (r *report) isFigure(value token) bool {
	if value.isNumber() || r.besideText {
		return value.isNumber()
	}
	_, _, err := parseDecimal(value.text(), 0)
	return err == nil
}

func (r *report) readMembers(path []byte, object token, depth int) {
	if depth >= maxReportDepth {
		return
	}
	path = append(path, '.')
	for name, value := range object.members() {
		r.readMember(path, name, value, depth+1)
	}
}

func (r *report) readItems(path []byte, list token, depth int) {
	path = append(path, '.')
	for item := range list.items() {
		for name, label := range item.members() {
			if key := string(name.text()); key == "modality" || key == "ttl" {
				r.readMembers(appendPlain(path, label.text()), item, depth+1)
				break
			}
		}
	}
}

// noteTier reads the tier that LangChain tells only in the names of its counts.
func (r *report) noteTier(path []byte) {
	for _, tier := range [...]string{"priority", "flex"} {
		if bytes.Contains(path, []byte("details."+tier)) {
			r.tier = tier
		}
	}
}

func (r *report) set(m measure, value token) error {
	r.has[m] = true
	switch m {
	case costInDollars:
		return readAmount(&r.cost, value, 0)
	case costTotal:
		var total *Money
		err := readAmount(&total, value, 0)
		if total != nil && *total > 0 {
			r.cost = total
		}
		return err
	case costInTicks:
		return readAmount(&r.cost, value, 10)
	case upstreamCost:
		return readAmount(&r.upstream, value, 0)
	case ownKey:
		return readBool(&r.byok, value)
	case tierServed:
		return readIdentifier(&r.tier, value)
	case speedServed:
		return readIdentifier(&r.speed, value)
	case regionServed:
		return readIdentifier(&r.region, value)
	}
	limit := int64(MaxCount)
	if m.isTokens() {
		limit = MaxTokens
	}
	var n int64
	if err := readBounded(&n, value, limit); err != nil {
		return err
	}
	// Relays repeat a figure under several names, and leave some of them at 0.
	r.counts[m] = max(r.counts[m], n)
	return nil
}
