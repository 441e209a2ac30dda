package rules

import (
	"bytes"
	"regexp"
)

// idleEcho counts the steps in a row that only have a shell print a few fixed words. Each output is
// new, and none tells the agent anything: it is talking to itself, often in place of another tool.
var idleEcho = Rule{
	Name:       "idle_echo",
	Rungs:      Rungs{Observe: 8, Block: 12, Stop: 15},
	Cause:      "The last {n} steps only printed your own words back.",
	Remedy:     "Printing what you mean to do does not do it. Call the tool that does, or say that you have none.",
	Evidence:   "{n} steps in a row that only echo a phrase",
	sees:       called | excused,
	starts:     onlyEchoes,
	newCounter: func() counter { return &idleEchoes{} },
}

// echoOfWords matches an argument that is all of such a command. A pipe, a redirection, a variable
// or a number may all be work.
var echoOfWords = regexp.MustCompile(`[:\[,]"echo (?:\\"|')?[\pL.,:!'-]+(?: [\pL.,:!'-]+)+(?:\\")?"[,\]}]`)

func onlyEchoes(m *moment) bool {
	const longest = 400
	return len(m.identity) <= longest && bytes.Contains(m.identity, []byte(`"echo `)) && echoOfWords.Match(m.identity)
}

type idleEchoes struct{ run }

func (e *idleEchoes) see(m *moment) Count {
	if onlyEchoes(m) {
		return e.extend(m, m.tool)
	}
	return e.extend(m, 0)
}
