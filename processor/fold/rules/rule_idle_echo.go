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

func onlyEchoes(in *input) bool {
	const longest = 400
	return len(in.identity) <= longest && bytes.Contains(in.identity, []byte(`"echo `)) && echoOfWords.Match(in.identity)
}

type idleEchoes struct{ sameSortSteps }

func (e *idleEchoes) see(in *input) Count {
	if onlyEchoes(in) {
		return e.extend(in, in.tool)
	}
	return e.extend(in, 0)
}
