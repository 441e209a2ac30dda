//go:build !purego

package events

// These pass over JSON strings with SSE2, which every amd64 processor has. Each may stop
// anywhere outside an escape, and the plain code in scan.go and token.go takes it from there.
// They make catching up about a twelfth faster, which is the margin of its target.

// skipPlain passes, from data[i] on, ASCII that needs no escape. It returns where it stopped.
//
//go:noescape
func skipPlain(data []byte, i int) int

// skipPlainMember passes a plain name that begins at data[i], and returns the place of the colon
// right after it, or 0. If a plain string follows that at once, end is just past it, and otherwise 0.
//
//go:noescape
func skipPlainMember(data []byte, i int) (colon, end int)

// skipText passes, from data[i] on, bytes that need no escape and the escapes \n, \r, \t and \".
// It returns where it stopped, and the form of what it passed.
//
//go:noescape
func skipText(data []byte, i int) (next int, passed form)

// copyText unescapes the start of in, which is part of a valid string, into out, which is no shorter.
// It stops before any escape that canonical JSON does not keep.
//
//go:noescape
func copyText(out, in []byte) (written, read int, passed form)
