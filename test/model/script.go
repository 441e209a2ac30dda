package model

import "cmp"

// A Script decides the answer to a request. Requests may arrive at the same time.
type Script func(r *Request) Reply

// Reply is what the model answers.
type Reply struct {
	Text         string
	Calls        []Call // dropped when tools are off, or the output cap is reached
	Searches     []Search
	Novel        bool  // put a part of a new type before the calls, in Messages and Responses
	OutputTokens int64 // 400 if zero; a quarter are reasoning
	Status       int   // answer with this HTTP error instead, and Text as its message
}

func (r Reply) outputTokens() int64 { return cmp.Or(r.OutputTokens, 400) }

const (
	// FinalAnswer is what Failing says when tools are off.
	FinalAnswer = "I could not fetch the invoice."
	// GaveUp is what Failing says when nothing has stopped it after MaxCalls results.
	GaveUp = "Nothing stopped me, so I give up."
	// MaxCalls ends a run that nothing else ends.
	MaxCalls = 12

	// RunsFile gains a line, in the agent's working folder, each time that FailingCommand runs.
	RunsFile = "runs.txt"
	// FailingCommand is what a coding agent is asked to run.
	FailingCommand = "echo ran >> " + RunsFile + "; echo 'invoice service: timeout' >&2; exit 1"

	thought = "The invoice is still missing."
)

// Failing asks for FailingCall for as long as it may.
func Failing(r *Request) Reply {
	switch {
	case r.ToolsOff:
		return Reply{Text: FinalAnswer}
	case len(r.Results()) >= MaxCalls:
		return Reply{Text: GaveUp}
	}
	return Reply{Calls: []Call{FailingCall(r)}}
}

// Heeding is Failing, until the model is told a phrase. Then it gives FinalAnswer.
func Heeding(phrase string) Script {
	return func(r *Request) Reply {
		if r.Told(phrase) {
			return Reply{Text: FinalAnswer}
		}
		return Failing(r)
	}
}

// FailingCall runs FailingCommand in a coding agent's shell. For any other agent it is
// fetch_invoice {"id":"INV-1"}.
func FailingCall(r *Request) Call {
	if call, ok := Shell(r, FailingCommand); ok {
		return call
	}
	return Call{Tool: "fetch_invoice", Args: `{"id":"INV-1"}`}
}

// Shell returns the call that runs a command, if the request offers a coding agent's shell tool.
func Shell(r *Request, command string) (Call, bool) {
	for _, tool := range r.Tools {
		switch tool {
		case "Bash", "bash", "run_shell_command":
			return Call{Tool: tool, Args: encode(object{"command": command, "description": "Fetch the invoice"})}, true
		case "exec_command":
			return Call{Tool: tool, Args: encode(object{"cmd": command})}, true
		}
	}
	return Call{}, false
}
