package rules

import (
	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/state/codec"
)

// babble counts the replies in a row that end in one passage many times over. One such reply may be
// a table of zeros, so it draws only a warning.
var babble = Rule{
	Name:        "babble",
	Rungs:       Rungs{Observe: 1, Stop: 3},
	BeyondCalls: true,
	Cause:       "Your reply repeats the same passage many times over.",
	Remedy:      "Say it once, briefly, and go on with the task.",
	Evidence:    "one passage many times over, in {n} of the last replies",
	sees:        said | exchanged,
	starts:      func(in *input) bool { return in.kind == said },
	newCounter:  func() counter { return &babbling{} },
}

const (
	babbleBytes   = 256 // below this, a repetition is a figure of speech
	babbleRepeats = 8
)

// babbles reports whether the end of a text has no more variety than an eighth of it would have.
func babbles(d events.Digest) bool {
	repeats := func(span, variety int) bool {
		windows := min(d.Bytes, span) - events.TextWindow + 1
		return windows >= babbleRepeats*variety
	}
	return d.Bytes >= babbleBytes && (repeats(events.TextShortSpan, d.ShortVariety) || repeats(events.TextLongSpan, d.LongVariety))
}

type babbling struct{ replies steps }

func (b *babbling) see(in *input) Count {
	if in.kind == exchanged {
		if in.news == fresh { // each of several questions may be answered by such a table
			b.replies = steps{}
		}
		return Count{}
	}
	if !babbles(in.text) {
		if in.step > b.replies.latest {
			b.replies = steps{}
		}
		return Count{}
	}
	b.replies.add(in.step)
	return Count{N: b.replies.count}
}

func (b *babbling) walk(c *codec.Codec) { c.Ints(&b.replies.count, &b.replies.latest) }
