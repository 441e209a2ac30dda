package events

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// Some agents write their actions as text: a thought, and then something that a program can parse.
// The thought is worded anew at each step, so two replies do the same if the rest is the same.
// These patterns know no framework. Where they leave too much in, replies differ and no loop is seen.
var (
	// actionStart is the first markup: a fence, a tag, a JSON object, a label or a call.
	actionStart = regexp.MustCompile("```" + `|<[A-Za-z_][\w:-]*[ >=]|\{\s*["']|(?i:\baction[ \w]{0,8}:)|(?m:^[\w.]+\()`)
	// labelledThought is a tag or a JSON member whose name says that it is commentary.
	labelledThought = regexp.MustCompile(`(?is)<(think|thought|reason)\w*>.*?</(think|thought|reason)\w*>` +
		`|"\w*(think|thought|reason|memory|goal|evaluation|analysis|plan)\w*"\s*:\s*"(\\.|[^"\\])*"\s*,?`)
	stepNumber = regexp.MustCompile(`(?i)\b(step|attempt|try|retry|iteration)(?:"?: ?| #?)\d+|(?m:^(thought|action|observation) \d+:)`)
	// commandStart begins what is there to be run, where other markup may only end a person's answer.
	commandStart = regexp.MustCompile("(?m)^(```" + `|<code>|(?i:action[ \w]{0,8}:))`)
	comment      = regexp.MustCompile(`(?m)^[ \t]*(#|//) .*\n`)
	waiting      = regexp.MustCompile(`(?i)\b(sleep|wait)`)
)

// longestActing is the size of the longest reply in which an action is looked for.
const longestActing = 8 << 10

// WrittenAction is what the rules need of an action that a reply holds as text. The zero value is none.
type WrittenAction struct {
	// Hash is equal for replies that differ only in their thought and in the number of their step.
	Hash         uint64
	ThoughtBytes int
	Waits        bool
	IsCommand    bool
}

// String is the action as action_digest.
func (a WrittenAction) String() string {
	if a.Hash == 0 {
		return ""
	}
	return fmt.Sprintf("1.%d.%016x.%t.%t", a.ThoughtBytes, a.Hash, a.Waits, a.IsCommand)
}

func findAction(masked []byte) WrittenAction {
	if len(masked) > longestActing {
		return WrittenAction{}
	}
	action := masked
	start := findStart(masked)
	if start >= 0 {
		action = labelledThought.ReplaceAll(masked[start:], nil)
	}
	// With no markup, the reply may still be one sentence under a new number. With only a labelled
	// thought, what is left is words.
	hasMarkup := start >= 0 && findActionStart(action) >= 0
	if !hasMarkup && !hasStepNumber(action) {
		return WrittenAction{}
	}
	command := commandStart.FindIndex(action)
	isCommand := command != nil && command[0] == 0
	if isCommand {
		action = comment.ReplaceAll(action, nil)
	}
	sum := sha256.Sum256(maskStepNumbers(action))
	return WrittenAction{
		Hash:         binary.BigEndian.Uint64(sum[:]),
		ThoughtBytes: len(masked) - len(action),
		Waits:        waiting.Match(action),
		IsCommand:    isCommand,
	}
}

// findStart returns where a reply's action begins, or -1.
func findStart(reply []byte) int {
	start := findActionStart(reply)
	if start < 0 {
		return -1
	}
	thoughtQuotesJSON := reply[start] == '{' && start > 0 && reply[start-1] != '\n'
	if command := commandStart.FindIndex(reply[start:]); thoughtQuotesJSON && command != nil {
		return start + command[0]
	}
	return start
}

func maskStepNumbers(text []byte) []byte { return stepNumber.ReplaceAll(text, []byte("$1$2 #")) }

func parseAction(wire string) WrittenAction {
	var fields [5]string
	known := splitDigest(wire, fields[:])
	thought, err1 := strconv.ParseUint(fields[1], 10, 31)
	hash, err2 := strconv.ParseUint(fields[2], 16, 64)
	waits, err3 := strconv.ParseBool(fields[3])
	isCommand, err4 := strconv.ParseBool(fields[4])
	if !known || errors.Join(err1, err2, err3, err4) != nil {
		return WrittenAction{}
	}
	return WrittenAction{Hash: hash, ThoughtBytes: int(thought), Waits: waits, IsCommand: isCommand}
}

// Action returns the action that a text event holds.
func (o *Outcomes) Action(e *Event) WrittenAction {
	switch {
	case e.ActionDigest != "":
		return parseAction(e.ActionDigest)
	case e.TextDigest != "" || len(e.Text) == 0:
		return WrittenAction{}
	}
	return findAction(o.masked(e.Text))
}
