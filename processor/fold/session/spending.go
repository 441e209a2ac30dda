package session

import (
	"iter"
	"slices"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/state/codec"
)

const (
	hourMillis = 60 * 60 * 1000
	// keepSpendingBytes holds about 130 lines, which is a week of working hours on two models.
	keepSpendingBytes = 8 << 10
)

// Shares divides what an event added among the models of its parts, and gives the rest to its own.
func (out *Output) Shares(ownModel string) iter.Seq[policy.Share] {
	return func(yield func(policy.Share) bool) {
		rest := policy.Share{Model: ownModel, Cost: out.Spend, Estimated: out.Estimated, Tokens: out.Tokens}
		for _, share := range out.OtherModels {
			share.Cost = min(share.Cost, rest.Cost)
			rest.Cost -= share.Cost
			rest.Tokens = rest.Tokens.Above(share.Tokens)
			if !yield(share) {
				return
			}
		}
		if rest.Cost > 0 || rest.Tokens != (policy.TokenCounts{}) {
			yield(rest)
		}
	}
}

// A SpendLine is a session's part of what one key spent on one model in one hour, with its catches.
type SpendLine struct {
	Hour         int64 // since 1970, on the fold's clock
	KeyID, Model string

	Spent, Estimated        int64 // nano-dollars
	Tokens                  policy.TokenCounts
	Observes, Blocks, Stops int64
}

func (l *SpendLine) walk(c *codec.Codec) {
	c.Ints(&l.Hour)
	codec.String(c, &l.KeyID)
	codec.String(c, &l.Model)
	c.Ints(&l.Spent, &l.Estimated, &l.Observes, &l.Blocks, &l.Stops)
	l.Tokens.Walk(c)
}

func (l *SpendLine) add(more *SpendLine) {
	l.Spent = events.Sum(l.Spent, more.Spent)
	l.Estimated = events.Sum(l.Estimated, more.Estimated)
	l.Tokens = l.Tokens.Plus(more.Tokens)
	l.Observes += more.Observes
	l.Blocks += more.Blocks
	l.Stops += more.Stops
}

// spending holds a session's latest lines, the newest first. An event needs only those of its own
// hour, so they stay as they are stored.
type spending []byte

// next reads the line that begins at an offset, and returns where it ends. It is false at the end.
func (s spending) next(from int, line *SpendLine) (to int, ok bool) {
	c := codec.Reader(s[from:])
	line.walk(c)
	rest, err := c.Rest()
	return len(s) - len(rest), err == nil
}

// find returns where the line with the names and the hour of another lies. If there is none, both are 0.
func (s spending) find(like, found *SpendLine) (from, to int) {
	*found = *like // so that reading the same names allocates nothing
	for ; ; from = to {
		var ok bool
		to, ok = s.next(from, found)
		if !ok || found.Hour != like.Hour {
			return 0, 0
		}
		if found.KeyID == like.KeyID && found.Model == like.Model {
			return from, to
		}
	}
}

// trimmed leaves out the oldest lines that there is no room for.
func (s spending) trimmed() spending {
	if len(s) <= keepSpendingBytes {
		return s
	}
	var line SpendLine
	for from := 0; ; {
		to, ok := s.next(from, &line)
		if !ok || to > keepSpendingBytes {
			return s[:from]
		}
		from = to
	}
}

// noteSpending keeps the session's own part of what the fleet fold counts of the event at hand.
func (f *Folder) noteSpending() {
	for share := range f.out.Shares(f.e.Model) {
		line := SpendLine{KeyID: f.e.KeyID, Model: share.Model, Spent: int64(share.Cost), Tokens: share.Tokens}
		if share.Estimated {
			line.Estimated = line.Spent
		}
		f.addLine(&line)
	}
	catch := SpendLine{KeyID: f.out.KeyID, Model: f.s.models.latest}
	switch f.out.Caught {
	case events.Observe:
		catch.Observes = 1
	case events.Block:
		catch.Blocks = 1
	case events.Stop:
		catch.Stops = 1
	default:
		return
	}
	f.addLine(&catch)
}

func (f *Folder) addLine(line *SpendLine) {
	line.Hour = f.clock / hourMillis
	var known SpendLine
	from, to := f.s.spending.find(line, &known)
	if to > 0 {
		line.add(&known)
	}
	c := codec.Writer(f.spendLine[:0])
	line.walk(c)
	f.spendLine = c.Written()
	f.s.spending = slices.Replace(f.s.spending, from, to, f.spendLine...).trimmed()
}

// Spending yields the session's latest lines. Each is valid until the next.
func (r *Row) Spending() iter.Seq[*SpendLine] {
	return func(yield func(*SpendLine) bool) {
		var line SpendLine
		at, ok := r.state.spending.next(0, &line)
		for ok && yield(&line) {
			at, ok = r.state.spending.next(at, &line)
		}
	}
}
