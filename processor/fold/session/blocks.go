package session

import (
	"slices"
	"time"

	"github.com/doomstop/doomstop/processor/fold/rules/table"
	"github.com/doomstop/doomstop/state/codec"
)

// CatchStands is how long a block or a warning says something about the present. An agent that is
// still stuck draws another sooner. One that obeyed and ended often tells nobody so.
const CatchStands = 15 * time.Minute

const keepBlocks = 8

// blocks holds the latest block of each agent that has not got past it, oldest first. So what one
// agent is told hides nothing about another.
type blocks []standingBlock

type standingBlock struct {
	catch
	clock int64
}

func (b *blocks) add(c catch, clock int64) {
	b.dropAgent(c.agent)
	table.Push((*[]standingBlock)(b), standingBlock{catch: c, clock: clock}, keepBlocks)
}

func (b *blocks) dropAgent(agent uint64) {
	b.drop(func(c catch) bool { return c.agent == agent })
}

func (b *blocks) drop(match func(catch) bool) {
	*b = slices.DeleteFunc(*b, func(s standingBlock) bool { return match(s.catch) })
}

func (b *blocks) dropOld(clock int64) {
	*b = slices.DeleteFunc(*b, func(s standingBlock) bool { return clock-s.clock >= CatchStands.Milliseconds() })
}

func (b *blocks) walk(c *codec.Codec) {
	for i := range codec.List(c, (*[]standingBlock)(b)) {
		s := &(*b)[i]
		s.verdict.walk(c)
		c.Hashes(&s.agent)
		codec.String(c, &s.tool)
		c.Ints(&s.at, &s.clock)
	}
}
