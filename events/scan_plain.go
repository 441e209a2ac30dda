//go:build !amd64 || purego

package events

// Without vector instructions these pass nothing, and leave all the work to the plain code.

func skipPlain(_ []byte, i int) int { return i }

func skipPlainMember([]byte, int) (colon, end int) { return 0, 0 }

func skipText(_ []byte, i int) (next int, passed form) { return i, 0 }

func copyText(_, _ []byte) (written, read int, passed form) { return 0, 0, 0 }
