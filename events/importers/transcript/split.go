package transcript

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
)

// maxDocument bounds one transcript, and with it the reader's memory.
const maxDocument = 64 << 20

var errTooLarge = errors.New("the document is larger than the limit of 64 MiB; split it, or convert it to events")

// splitter receives the JSON documents of a file.
type splitter struct {
	document func(line int, data []byte) error
	boundary func() error // at the end of each top-level array
	broken   func(line int, cause error)
}

// split finds the documents of JSON Lines, of arrays, or of indented JSON. The first lines
// decide which. Only JSON Lines can be picked up again after a syntax error.
func split(text io.Reader, to splitter) error {
	lines := &lineReader{in: bufio.NewReaderSize(&sticky{from: text}, 1<<16)}
	if lines.opensArray() {
		return to.values(lines.in, lines.number)
	}
	var head []byte // a first line that opens an object and leaves it open
	for first := true; ; first = false {
		line, err := lines.next()
		if err == nil && first && line[0] == '{' && !jsontext.Value(line).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			head = append(bytes.Clone(line), '\n')
			at := lines.number
			line, err = lines.next()
			if err == nil && (line[0] != '{' || line[len(line)-1] != '}' || bytes.HasSuffix(head, []byte("[\n"))) {
				head = append(head, bytes.Repeat([]byte("\n"), lines.number-at-1)...)
				head = append(append(head, line...), '\n')
				return to.values(io.MultiReader(bytes.NewReader(head), lines.in), at-1)
			}
			if err := to.document(at, head); err != nil {
				return err
			}
		}
		switch {
		case errors.Is(err, errTooLarge):
			to.broken(lines.number, err)
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			to.broken(lines.number, unreadable(err))
			return nil
		default:
			if err := to.document(lines.number, line); err != nil {
				return err
			}
		}
	}
}

func unreadable(cause error) error {
	return fmt.Errorf("%w; the rest of the file was not read", withoutPath(cause))
}

// sticky repeats a reader's first error, which bufio would hand out only once.
type sticky struct {
	from io.Reader
	err  error
}

func (s *sticky) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		n, s.err = s.from.Read(p)
		if errors.Is(s.err, io.ErrUnexpectedEOF) {
			s.err = errors.New("the compressed file is cut off")
		}
	}
	return n, s.err
}

// lineReader reads lines that end in LF, CRLF or CR, without reading ahead of them, so
// that a pipe's lines are handled as they arrive.
type lineReader struct {
	in      *bufio.Reader
	number  int // of the last line returned
	line    []byte
	afterCR bool
}

// opensArray skips leading white space and reports whether "[" follows.
func (l *lineReader) opensArray() bool {
	for {
		next, err := l.in.Peek(1)
		if err != nil || !bytes.ContainsAny(next, " \t\r\n") {
			return err == nil && next[0] == '['
		}
		if next[0] == '\n' {
			l.number++
		}
		_, _ = l.in.Discard(1) // peeked, so it cannot fail
	}
}

// next returns the next line that is not blank, trimmed.
func (l *lineReader) next() ([]byte, error) {
	for {
		size, err := l.read()
		if size > maxDocument {
			return nil, errTooLarge
		}
		// Files joined with cat have byte-order marks in the middle.
		line := bytes.TrimSpace(bytes.TrimPrefix(l.line, []byte("\ufeff")))
		if len(line) > 0 && (err == nil || errors.Is(err, io.EOF)) {
			return line, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

func (l *lineReader) read() (size int, err error) {
	l.line = l.line[:0]
	l.number++
	for {
		if _, err := l.in.Peek(1); err != nil {
			return size, err
		}
		chunk, _ := l.in.Peek(l.in.Buffered())
		if l.afterCR && chunk[0] == '\n' {
			l.afterCR = false
			_, _ = l.in.Discard(1)
			continue
		}
		text, _, ended := bytes.Cut(chunk, []byte("\n"))
		text, _, l.afterCR = bytes.Cut(text, []byte("\r"))
		size += len(text)
		if size <= maxDocument {
			l.line = append(l.line, text...)
		}
		if ended || l.afterCR {
			_, _ = l.in.Discard(len(text) + 1)
			return size, nil
		}
		_, _ = l.in.Discard(len(text))
	}
}

// values streams top-level values, and the elements of those that are arrays.
func (to splitter) values(text io.Reader, linesBefore int) error {
	in := &lineCounter{from: text, lines: linesBefore}
	decoder := jsontext.NewDecoder(in, jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for {
		in.room = maxDocument
		var value jsontext.Value
		var err error
		switch kind, depth := decoder.PeekKind(), decoder.StackDepth(); {
		case kind == '[', kind == ']' && depth > 0:
			_, err = decoder.ReadToken()
			if err == nil {
				if err := to.boundary(); err != nil {
					return err
				}
				continue
			}
		default:
			value, err = decoder.ReadValue()
		}
		unread := decoder.UnreadBuffer()
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			unread = unread[min(max(syntax.ByteOffset-decoder.InputOffset(), 0), int64(len(unread))):]
		}
		line := in.lines + 1 - bytes.Count(unread, []byte("\n")) - bytes.Count(value, []byte("\n"))
		switch {
		case errors.Is(err, errTooLarge):
			to.broken(line, unreadable(errTooLarge))
			return nil
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			to.broken(line, unreadable(invalidJSON(err)))
			return nil
		}
		if err := to.document(line, value); err != nil {
			return err
		}
	}
}

// lineCounter counts the line ends that pass through it, and fails once it has no room left.
type lineCounter struct {
	from        io.Reader
	lines, room int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	if c.room < 0 {
		return 0, errTooLarge
	}
	// Short reads keep the decoder's unread buffer, which is searched for every value, small.
	n, err := c.from.Read(p[:min(len(p), 1<<14)])
	c.lines += bytes.Count(p[:n], []byte("\n"))
	c.room -= n
	return n, err
}
