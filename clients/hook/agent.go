package hook

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"github.com/tidwall/sjson"

	"github.com/doomstop/doomstop/events/provider"
)

// An Agent is a coding agent: what its hooks are told, what they may answer, and where they are set.
type Agent interface {
	// Name is the word for it on the command line.
	Name() string
	read(input gjson.Result) notice
	// answer returns what to print for a verdict that is not empty.
	answer(n notice, v verdict) *answer
	settings() settings
}

// Agents lists the coding agents.
func Agents() []Agent { return []Agent{claudeCode{}, codex{}, gemini{}} }

// AgentNamed finds an agent by its name.
func AgentNamed(name string) (Agent, error) {
	var names []string
	for _, agent := range Agents() {
		if agent.Name() == name {
			return agent, nil
		}
		names = append(names, agent.Name())
	}
	return nil, fmt.Errorf("%q is not a coding agent that doomstop knows; use one of %s", name, strings.Join(names, ", "))
}

// stage is the point in an agent's work at which a hook runs.
type stage int

const (
	otherStage stage = iota // only the logs are read
	sessionStart
	promptGiven
	subAgentStart
	beforeCall
	afterCall
	afterStep
	compaction
	turnEnd
	sessionEnd
)

// notice is what one run of a hook is told.
type notice struct {
	stage stage
	// event is the agent's own name for the stage, which an answer repeats.
	event            string
	session, agentID string
	// log is the file in which the agent records its work, and otherLogs are its sub-agents'.
	log       string
	otherLogs []string

	// inherits is true for a session that starts with history which it did not pay for.
	inherits bool
	prompt   string
	// automatic is true for a prompt that the agent says no person gave.
	automatic bool
	call      provider.ToolCall
	result    provider.ToolResult
	// resultInLog is true if only the log will tell whether the call failed.
	resultInLog bool
	// runsScripts is true if the model may write a script that makes the calls.
	runsScripts bool
	// compactionsInLog is true if no hook says that a compaction really happens.
	compactionsInLog bool
	// marksSteps is true if the agent has a hook for the end of a step.
	marksSteps bool
}

// verdict is what doomstop has to say. The zero value is no objection.
type verdict struct {
	// refusal is why the call must not run, or the work not go on.
	refusal string
	stop    bool
	advice  string
	// notice is for the person: of the stop, or else that a cap on cost is near.
	notice string
}

// answer has the fields of every agent's answer. None of them can allow a call, because that
// would skip the agent's own permission prompt.
type answer struct {
	Decision   string    `json:"decision,omitzero"`
	Reason     string    `json:"reason,omitzero"`
	Continue   *bool     `json:"continue,omitzero"`
	StopReason string    `json:"stopReason,omitzero"`
	Specific   *specific `json:"hookSpecificOutput,omitzero"`
	// Warning is shown to the user, and not to the model.
	Warning string `json:"systemMessage,omitzero"`
}

type specific struct {
	Event   string `json:"hookEventName"`
	Denial  string `json:"permissionDecision,omitzero"`
	Reason  string `json:"permissionDecisionReason,omitzero"`
	Context string `json:"additionalContext,omitzero"`
}

// ending adds to an answer that the run must end, if the verdict is a stop.
func (a answer) ending(v verdict) *answer {
	if v.stop {
		a.Continue = new(false)
		a.StopReason = v.reasonForPerson()
	}
	return &a
}

// reasonForPerson is for a refusal that the agent shows to its user, and not to the model.
func (v verdict) reasonForPerson() string { return cmp.Or(v.notice, v.refusal) }

func advising(n notice, v verdict) *answer {
	if v.advice == "" {
		return &answer{}
	}
	return &answer{Specific: &specific{Event: n.event, Context: v.advice}}
}

func denying(n notice, v verdict) *answer {
	return &answer{Specific: &specific{Event: n.event, Denial: "deny", Reason: v.refusal}}
}

// commonNotice reads the fields that all the agents name alike.
func commonNotice(input gjson.Result, stages map[string]stage) notice {
	source := input.Get("source").Str
	n := notice{
		event:    input.Get("hook_event_name").Str,
		session:  input.Get("session_id").String(),
		agentID:  input.Get("agent_id").String(),
		log:      input.Get("transcript_path").Str,
		inherits: source == "resume" || source == "fork",
		prompt:   input.Get("prompt").Str,
		call: provider.ToolCall{
			ID:        input.Get("tool_use_id").String(),
			Tool:      input.Get("tool_name").Str,
			Arguments: jsontext.Value(input.Get("tool_input").Raw),
		},
	}
	n.stage = stages[n.event]
	if n.stage == sessionStart && source == "compact" {
		n.stage = compaction
	}
	if subAgentLog := input.Get("agent_transcript_path").Str; subAgentLog != "" {
		n.otherLogs = []string{subAgentLog}
	}
	return n
}

// withoutDescription drops the words in which a model explains a shell command, since it can
// word the same command anew each time.
func withoutDescription(arguments jsontext.Value) jsontext.Value {
	if !gjson.GetBytes(arguments, "command").Exists() {
		return arguments
	}
	shorter, err := sjson.DeleteBytes(arguments, "description")
	if err != nil {
		return arguments
	}
	return shorter
}
