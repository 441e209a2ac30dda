package session

import (
	"cmp"
	"encoding/base64"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
)

var update = flag.Bool("update", false, "rewrite the expected commands of the stories")

// A story is a file of lines, then ---- and the commands that they lead to. Its lines are:
//
//	policy YAML
//	[@AGENT] [+] call TOOL ARGUMENTS [-> STATUS [OUTPUT]]   a step; + stays in the last one
//	[@AGENT] usage FIELDS                                   a step with no call
//	[@AGENT] result CALL_ID -> STATUS OUTPUT                 late; calls are c1, c2 and so on
//	[@AGENT] say TEXT                                       a step that begins with these words
//	[@AGENT] turn SOURCE [MESSAGE], compact
//	restore STEP STATE                                      as a release stored it, in base64
//	wait DURATION
//	stop, resume [USD]                                      by an operator
//	lift tool TOOL, lift stop N [USD], pardon TOOL          a resume of a tool, or of the story's Nth stop; a false alarm
//
// "; " joins lines, and a last word such as x6 repeats them. $N is the number of the step,
// $W a word that differs with each step, and $PAGE1 a long output, one of many.
type story struct {
	t      *testing.T
	policy *policy.Policy
	state  State
	clock  int64
	step   int
	calls  int
	said   strings.Builder
	stops  []string // their ids
}

var storyLine = regexp.MustCompile(`^(?:@(\S+) )?(\+ )?(\w+) ?(.*?)(?: -> (\w+) ?(.*))?$`)

func (s *story) play(line string) {
	m := storyLine.FindStringSubmatch(line)
	agent, verb, rest := m[1], m[3], m[4]
	if m[2] == "" && (verb == "call" || verb == "usage" || verb == "say") {
		s.step++
	}
	event := func(format string, args ...any) {
		text := fmt.Sprintf(`{"session_id":"s","agent_id":%q,"step":%d,"call_id":"c%d",`, agent, s.step, s.calls) + fmt.Sprintf(format, args...) + "}"
		e, err := events.Decode([]byte(s.expand(text)))
		must(s.t, err)
		s.note(new(Folder).Fold(s.policy, &s.state, e, s.clock))
		checkRow(s.t, s.state.Encode(nil))
		must(s.t, s.state.Decode(s.state.Encode(nil)))
	}
	var err error
	switch order := (Order{ID: strconv.Itoa(s.step), Tenant: events.Default, SessionID: "s"}); verb {
	case "policy":
		s.policy, err = policy.Parse("policy", rest)
	case "call":
		s.calls++
		tool, arguments, _ := strings.Cut(rest, " ")
		if event(`"type":"tool_call","tool":%q,"arguments":%s`, tool, arguments); m[5] != "" {
			event(`"type":"tool_result","status":%q,"output":%s`, m[5], quoteLines(m[6]))
		}
	case "usage":
		event(`"type":"usage",%s`, rest)
	case "result":
		event(`"type":"tool_result","call_id":%q,"status":%q,"output":%q`, rest, m[5], m[6])
	case "say":
		event(`"type":"text","text":%s`, quoteLines(rest))
	case "compact":
		event(`"type":"compaction"`)
	case "restore":
		var stored string
		_, err = fmt.Sscan(rest, &s.step, &stored)
		must(s.t, err)
		data, _ := base64.StdEncoding.DecodeString(stored)
		checkRow(s.t, data)
		err = s.state.Decode(data)
	case "turn":
		source, message, hasMessage := strings.Cut(rest, " ")
		if hasMessage {
			event(`"type":"turn","source":%q,"output":%s`, source, quoteLines(message))
		} else {
			event(`"type":"turn","source":%q`, source)
		}
	case "wait":
		var pause time.Duration
		pause, err = time.ParseDuration(rest)
		s.clock += pause.Milliseconds()
	case "stop":
		s.note(new(Folder).Stop(s.policy, &s.state, order, s.clock))
	case "resume":
		order.Grant, err = events.ParseMoney(cmp.Or(rest, "0"))
		s.note(new(Folder).Resume(s.policy, &s.state, order, s.clock))
	case "lift":
		order.Only = &Selection{}
		words := append(strings.Fields(rest), "0")
		if n, notNumber := strconv.Atoi(words[1]); notNumber == nil {
			order.Only.Stops = s.stops[n-1 : n]
		} else {
			order.Only.Tool = words[1]
		}
		order.Grant, err = events.ParseMoney(words[2])
		s.note(new(Folder).Resume(s.policy, &s.state, order, s.clock))
	case "pardon":
		order.Only = &Selection{}
		order.Finding = &Finding{Tool: rest}
		s.note(new(Folder).Resume(s.policy, &s.state, order, s.clock))
	default:
		s.t.Fatalf("cannot read %q", line)
	}
	must(s.t, err)
}

// quoteLines makes a JSON string, in which \n is a line feed.
func quoteLines(text string) string { return strconv.Quote(strings.ReplaceAll(text, `\n`, "\n")) }

var pageName = regexp.MustCompile(`\$PAGE\d+`)

func (s *story) expand(text string) string {
	text = strings.ReplaceAll(text, "$N", strconv.Itoa(s.step))
	text = strings.ReplaceAll(text, "$W", word(s.step))
	return pageName.ReplaceAllStringFunc(text, func(name string) string {
		n, _ := strconv.Atoi(name[len("$PAGE"):])
		return strings.ReplaceAll(page(n), "\n", `\n`)
	})
}

// word spells a number in letters, so that no rule takes it for a counter.
func word(n int) string {
	return strings.Map(func(digit rune) rune { return 'a' + digit - '0' }, strconv.Itoa(1000+n))
}

// page is twenty lines that no other page has.
func page(n int) string {
	var text strings.Builder
	for line := range 20 {
		fmt.Fprintf(&text, "this is line %s of the page called %s\n", word(line), word(n))
	}
	return text.String()
}

func (s *story) note(out *Output) {
	if out.Stopped {
		s.stops = append(s.stops, out.Stop.Named(events.Default, "s").ID)
	}
	for _, c := range out.Commands {
		action := string(c.Action)
		if c.Would != "" {
			action = "would " + string(c.Would)
		}
		fmt.Fprintf(&s.said, "step %d %-7s %s", s.step, action, cmp.Or(c.Rule, string(c.Reason)))
		if c.Scope == events.ScopeAgent {
			s.said.WriteString(" @" + c.AgentID)
		}
		if c.Advice != "" {
			s.said.WriteString(", with advice")
		}
		if c.Model != "" {
			s.said.WriteString(", use " + c.Model)
		}
		if c.FinalResponse() {
			s.said.WriteString(", final response")
		}
		s.said.WriteString("\n")
	}
}

func must(t rapid.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStories(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			must(t, err)
			script, want, _ := strings.Cut(string(text), "----\n")
			s := &story{t: t, policy: policy.Default(), clock: time.Date(2026, 11, 12, 9, 0, 0, 0, time.UTC).UnixMilli()}
			for line := range strings.Lines(script) {
				m := regexp.MustCompile(`^(.*?)(?: +x(\d+))?\n$`).FindStringSubmatch(line)
				for times, _ := strconv.Atoi(cmp.Or(m[2], "1")); times > 0 && line[0] != '#'; times-- {
					for part := range strings.SplitSeq(m[1], "; ") {
						s.play(part)
					}
				}
			}
			if *update {
				must(t, os.WriteFile(file, []byte(script+"----\n"+s.said.String()), 0o644))
			} else if s.said.String() != want {
				t.Errorf("got\n%swant\n%s", &s.said, want)
			}
		})
	}
}
