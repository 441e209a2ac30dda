package events

import (
	"bytes"
	"crypto/sha256"
	"regexp"
	"slices"
)

// A framework may end each result with its own accounts: the time, the context used, the cost so
// far. Those numbers change at every step and would hide a loop. The numbers of the result itself
// may be the very progress, so only a footer's are masked. These patterns know no framework.
var (
	closingTag = regexp.MustCompile(`</([A-Za-z_][\w:-]*)>$`)
	// resultTag names a block that holds the result itself.
	resultTag = regexp.MustCompile(`(?i)output|result|response|observation|std(out|err)|content|data|page|text|log|progress|status`)
	// footerLine stands in brackets, or names what a framework counts.
	footerLine = regexp.MustCompile(`(?i)^\[[a-z][^\[\]]*\]$|^\([a-z][^()]*\)$|\b(tokens?|context|cost|budget|elapsed|steps|attempts|iterations|turns?|rounds?|messages)\b`)
	numbers    = regexp.MustCompile(`\d[\d.,]*`)
)

const (
	longestFooter     = 32 << 10
	longestFooterLine = 120
	mostFooterLines   = 8
)

// MaskFooter replaces a message's footer, if it has one, with a line that is equal for footers that
// differ only in their numbers. It may write over the message.
func MaskFooter(message []byte) []byte {
	text := bytes.TrimSpace(message)
	start := min(taggedFooter(text), footerLines(text))
	body := bytes.TrimSpace(text[:start])
	onlyALabel := bytes.HasSuffix(body, []byte(":")) && !bytes.Contains(body, []byte("\n"))
	if !numbers.Match(text[start:]) || len(body) == 0 || onlyALabel {
		return message
	}
	sum := sha256.Sum256(numbers.ReplaceAll(text[start:], []byte("#")))
	masked := append(append(message[:0], body...), "\n[footer "...)
	for _, b := range sum[:8] { // in letters, since sketches take digits for details
		masked = append(masked, 'k'+b>>4, 'k'+b&15)
	}
	return append(masked, ']')
}

// taggedFooter returns where a tagged block begins that ends the text, or else the text's length.
func taggedFooter(text []byte) int {
	tag := closingTag.FindSubmatch(text[max(0, len(text)-longestFooterLine):])
	if tag == nil || resultTag.Match(tag[1]) {
		return len(text)
	}
	from := max(0, len(text)-longestFooter)
	at := bytes.LastIndex(text[from:], slices.Concat([]byte("\n<"), tag[1], []byte(">")))
	if at < 0 {
		return len(text)
	}
	return from + at
}

// footerLines returns where the footer's lines begin, or else the text's length.
func footerLines(text []byte) int {
	start := len(text)
	for range mostFooterLines {
		at := bytes.LastIndexByte(text[:start], '\n')
		line := bytes.TrimSpace(text[at+1 : start])
		if at < 0 || len(line) > longestFooterLine || !footerLine.Match(line) {
			break
		}
		start = at
	}
	return start
}
