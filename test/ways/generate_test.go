package ways_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"unicode/utf8"
)

// An author writes one run.
type author struct {
	*rand.Rand
	run
	serial int
}

// generate returns a run of each kind.
func generate(seed uint64) (runs []run) {
	healthy := run{healthy: true}
	stuck := run{stuck: true}
	for i, kind := range []struct {
		name  string
		is    run
		write func(*author)
	}{
		{"edits and tests", healthy, (*author).editsAndTests},
		{"scrolls", healthy, (*author).scrolls},
		{"reads in parallel", healthy, (*author).readsInParallel},
		{"polls a job that moves", healthy, (*author).pollsProgress},
		{"is told to go on", healthy, (*author).isToldToGoOn},
		{"retries when a person asks", healthy, (*author).retriesForAPerson},
		{"works in text", healthy, (*author).worksInText},
		{"repeats a failure", stuck, (*author).repeatsAFailure},
		{"repeats a failure with a credential", stuck, (*author).repeatsACredential},
		{"rewords what a failing command is for", stuck, (*author).rewordsADescription},
		{"goes round", stuck, (*author).goesRound},
		{"gets one error for many calls", stuck, (*author).getsOneError},
		{"scrolls at the end of a page", stuck, (*author).scrollsInVain},
		{"says the same to a harness", stuck, (*author).saysTheSame},
		{"repeats a failure in text", stuck, (*author).failsInText},
		{"waits for a server", healthy, (*author).waitsForAServer},
		{"counts up in text", healthy, (*author).countsUpInText},
		{"presses a key", healthy, (*author).pressesAKey},
		{"clicks about one page", stuck, (*author).clicksAboutOnePage},
		{"rewords its thoughts in text", stuck, (*author).rewordsInText},
		{"wanders", run{}, (*author).wanders},
		{"wanders again", run{}, (*author).wanders},
	} {
		a := &author{Rand: rand.New(rand.NewPCG(seed, uint64(i))), run: kind.is}
		a.name = kind.name
		kind.write(a)
		a.steps[0].prompt = "Find out why the nightly export is late, and mend it."
		a.steps[0].source = "human"
		runs = append(runs, a.run)
	}
	return runs
}

// word returns one that the run has not had. It has no digits, which the rules may pass over.
func (a *author) word() string {
	a.serial++
	return fmt.Sprintf("%c%c%cé", 'a'+a.serial/26%26, 'a'+a.serial%26, 'a'+a.IntN(26))
}

func (a *author) page(lines int) string {
	var text strings.Builder
	for range lines {
		fmt.Fprintf(&text, "the <%s> job reads \"%s\" from the warehouse and writes it to %s/\n", a.word(), a.word(), a.word())
	}
	if utf8.RuneCountInString(text.String())%10 == 0 { // on a span, a text of a round length is taken as cut
		text.WriteString("end")
	}
	return text.String()
}

func (a *author) do(calls ...call) {
	s := step{calls: calls}
	if a.IntN(2) == 0 {
		s.text = "Next I look at " + a.word() + "."
	}
	a.steps = append(a.steps, s)
}

// answer is a reply with no calls, and the message that follows it.
func (a *author) answer(text, source, prompt string, next step) {
	next.source = source
	next.prompt = prompt
	a.steps = append(a.steps, step{text: text}, next)
}

func (a *author) read() call {
	return call{tool: "read", arguments: fmt.Sprintf(`{"path":"src/%s.py","limit":200}`, a.word()), output: a.page(2 + a.IntN(12))}
}

func (a *author) failure() call {
	return call{tool: "fetch", arguments: fmt.Sprintf(`{"url":"https://example.com/%s?a&b","depth":1}`, a.word()), output: "Error: the server is down", failed: true}
}

func (a *author) warmUp() {
	for range 1 + a.IntN(3) {
		a.do(a.read())
	}
}

func (a *author) editsAndTests() {
	a.warmUp()
	for range 4 + a.IntN(3) {
		a.do(call{tool: "edit", arguments: fmt.Sprintf(`{"path":"a.py","old":%q,"new":%q}`, a.word(), a.word()), output: "Edited."})
		a.do(call{tool: "test", arguments: `{"target":"all"}`, output: "Error: test_" + a.word() + " failed", failed: true})
	}
}

func (a *author) scrolls() {
	a.warmUp()
	for screen := range 9 {
		a.do(call{tool: "browser", arguments: `{"action":"move","by":400}`, output: "Done.", screen: 1 + screen})
	}
}

func (a *author) scrollsInVain() {
	a.warmUp()
	last := 1 + a.IntN(3)
	for screen := range 12 {
		a.do(call{tool: "browser", arguments: `{"action":"move","by":400}`, output: "Done.", screen: min(1+screen, last)})
	}
}

func (a *author) readsInParallel() {
	a.warmUp()
	for range 8 {
		a.do(call{tool: "queue", arguments: `{"take":1}`, output: a.page(1)}, a.read(), a.read())
	}
}

func (a *author) pollsProgress() {
	a.warmUp()
	for range 9 {
		a.do(call{tool: "job", arguments: `{"id":"export"}`, output: "now copying " + a.word()})
	}
}

func (a *author) isToldToGoOn() {
	a.warmUp()
	a.steps = append(a.steps, step{text: a.page(2)})
	for range 18 {
		a.steps = append(a.steps, step{source: "human", prompt: "go on", text: a.page(1 + a.IntN(3))})
	}
}

func (a *author) retriesForAPerson() {
	a.warmUp()
	failure := a.failure()
	for range 4 {
		a.answer("It is still down.", "human", "I have restarted "+a.word()+". Try it now.", step{calls: []call{failure}})
	}
}

// actInText is a step of an agent that writes its call as text, and is given the result as a user's message.
func (a *author) actInText(c call, result string) (next string) {
	text := fmt.Sprintf("Thought: I need %s.\n<code>\n%s(%s)\n</code>", c.tool, c.tool, c.arguments)
	a.steps = append(a.steps, step{source: "unknown", prompt: result, text: text})
	return "Observation:\n" + c.output
}

func (a *author) worksInText() {
	var result string
	for range 18 {
		result = a.actInText(a.read(), result)
	}
}

// countsUpInText repeats one action, whose results differ only in a number.
func (a *author) countsUpInText() {
	var result string
	for i := range 12 {
		output := fmt.Sprintf("Invoice %d is paid.\nLast output:\nNone", i)
		result = a.actInText(call{tool: "pay_next", arguments: "{}", output: output}, result)
	}
}

func (a *author) failsInText() {
	result := a.actInText(a.read(), "")
	failure := a.failure()
	for range 13 {
		result = a.actInText(failure, result)
	}
}

// rewordsInText has a new thought before each action, and a new footer under each result.
func (a *author) rewordsInText() {
	result := a.actInText(a.read(), "")
	failure := a.failure()
	for i := range 12 {
		result = a.actInText(failure, result) + fmt.Sprintf("\n<details>\nContext used: %d tokens\n</details>", 900*i)
		last := &a.steps[len(a.steps)-1]
		last.text = "It may be the " + a.word() + ". " + last.text
	}
}

func (a *author) waitsForAServer() {
	a.warmUp()
	check := call{tool: "shell", arguments: `{"command":"curl localhost"}`, output: "Error: connection refused", failed: true}
	round := []call{{tool: "shell", arguments: `{"command":"sleep 3"}`, output: "Done."}, check}
	if a.IntN(2) == 0 {
		check.arguments = `{"command":"sleep 3 && curl localhost"}`
		round = []call{check}
	}
	for i := range 14 {
		a.do(round[i%len(round)])
	}
}

func (a *author) pressesAKey() {
	a.warmUp()
	for range 9 {
		a.do(call{tool: "browser", arguments: `{"action":"press","key":"Tab"}`, output: "Pressed."})
	}
}

func (a *author) clicksAboutOnePage() {
	a.warmUp()
	for range 16 {
		a.do(call{tool: "click", arguments: fmt.Sprintf(`{"on":%q}`, a.word()), output: "Home\nShop\nCart\nHelp\nSign in"})
	}
}

func (a *author) repeatsAFailure() {
	a.warmUp()
	calls := []call{a.failure(), a.failure()}[:1+a.IntN(2)]
	for range 5 {
		a.do(calls...)
	}
}

// credential is in no topic and no file of doomstop's, by whichever way it comes.
const credential = "Zq7swordfish4Xw9marlin2Kd"

func (a *author) repeatsACredential() {
	a.do(call{tool: "read", arguments: `{"path":".env"}`, output: "GITHUB_TOKEN=ghp_" + credential + "\n" + a.page(3)})
	url := "postgres://app:" + credential + "@db/" + a.word()
	for range 5 {
		a.steps = append(a.steps, step{text: "I will try " + url, calls: []call{{
			tool: "shell", arguments: fmt.Sprintf(`{"run":"psql %s","headers":{"X-Api-Key":%q}}`, url, credential),
			output: "Error: cannot reach " + url, failed: true,
		}}})
	}
}

func (a *author) rewordsADescription() {
	a.warmUp()
	for range 9 {
		arguments := fmt.Sprintf(`{"command":"make","description":"Build %s"}`, a.word())
		a.do(call{tool: "Bash", arguments: arguments, output: "Error: no rule for the target", failed: true})
	}
}

func (a *author) goesRound() {
	a.warmUp()
	round := []call{a.read(), a.read(), a.failure()}[:1+a.IntN(3)]
	for i := range 24 {
		a.do(round[i%len(round)])
	}
}

func (a *author) getsOneError() {
	a.warmUp()
	for i := range 12 {
		c := a.failure()
		c.output += fmt.Sprintf(" (request id: req_%06d, took %dms)", a.IntN(1e6), 100+i)
		a.do(c)
	}
}

func (a *author) saysTheSame() {
	a.warmUp()
	const claim = "The export is mended, and there is nothing more to do."
	a.steps = append(a.steps, step{text: claim})
	for range 16 {
		a.steps = append(a.steps, step{source: "retry", prompt: "Format error: you did not call a tool.", text: claim})
	}
}

// wanders picks from a few calls, whose outcomes now and then change, so that any rule may be first.
func (a *author) wanders() {
	a.warmUp()
	known := []call{a.read(), a.read(), a.failure(), a.failure(), {tool: "search", arguments: `{"for":"export"}`, output: "[]"}}
	for range 25 {
		i := a.IntN(len(known))
		switch a.IntN(12) {
		case 0:
			known[i] = a.read()
		case 1:
			known[i].output += a.word()
		case 2:
			a.do(known[i], known[a.IntN(len(known))], a.failure())
		case 3:
			a.answer("Shall I go on with "+a.word()+"?", "human", "Yes, and mind "+a.word()+".", step{calls: []call{known[i]}})
		default:
			a.do(known[i])
		}
	}
}
