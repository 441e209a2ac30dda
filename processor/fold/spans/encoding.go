package spans

import "github.com/doomstop/doomstop/state/codec"

// version3 opens the stored form. Version 2 had no mark, and began with a time, which is not negative.
const version3 = -3

// Walk codes the memory. The session's format version covers it.
func (m *Memory) Walk(c *codec.Codec) {
	first := int64(version3)
	c.Ints(&first)
	if first >= 0 {
		m.readVersion2(c, first)
		return
	}
	c.Require(first == version3)
	m.ids.walk(c)
	m.exports.walk(c)
	m.runs.walk(c)
	m.walkCalls(c, (*toolCall).walk)
	for i := range codec.List(c, &m.failures) {
		c.Hashes(&m.failures[i])
	}
}

func (m *Memory) walkCalls(c *codec.Codec, walkTool func(*toolCall, *codec.Codec)) {
	for i := range codec.List(c, &m.models) {
		m.models[i].walk(c)
	}
	for i := range codec.List(c, &m.tools) {
		walkTool(&m.tools[i], c)
	}
}

// readVersion2 keeps the newest of its ids and calls, as many as there is room for now.
func (m *Memory) readVersion2(c *codec.Codec, newest int64) {
	*m = Memory{runs: runs{newest: newest}}
	c.Ints(&m.runs.turnStart)
	c.Hashes(&m.runs.current)
	if m.runs.current != 0 {
		m.runs.known = []knownRun{{name: m.runs.current}}
	}
	var ids []uint64
	for i := range codec.List(c, &ids) {
		c.Hashes(&ids[i])
		m.ids.add(ids[i])
	}
	m.walkCalls(c, (*toolCall).walkVersion2)
	m.forgetOldCalls()
}
