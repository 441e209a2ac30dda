package clients_test

import (
	"cmp"
	"fmt"
	"maps"
	"strings"

	"github.com/doomstop/doomstop/test/rig"
)

// run plays an agent that does as its client says, with a model that reads what it is told.
func (p *play) run(line fields) fields {
	do := func(action string, call fields) fields {
		own := fields{"do": action, "on": line.text("on")}
		maps.Copy(own, call)
		return p.do(own)
	}
	var (
		asked, ran, finals, advised int
		models                      []string
		told                        string
	)
	end := "done"
	for number := 1; ; number++ {
		step := do("step", nil)
		if refusal := step.text("refused"); refusal != "" {
			end = refusal
			break
		}
		if advice := step.text("advice"); advice != "" {
			advised++
			told += "advice: " + advice
		}
		if model := step.text("model"); model != "" {
			models = append(models, model)
		}
		do("usage", fields{"reply": fields{"usage": fields{"cost": 0.01}}})
		// A real model takes longer over a step than the processor's warning takes to arrive.
		if number == line.number("warned_at") {
			rig.Eventually(p.t, "the warning", func() bool { return do("state", nil)["observed"] == true })
		}
		if step["final"] == true {
			finals++
			break
		}
		heeded := line.text("heeds") != "" && strings.Contains(told, line.text("heeds"))
		if heeded || asked == cmp.Or(line.number("steps"), 50) {
			break
		}
		asked++
		action, call := p.next(line.text("model"))
		answer := do(action, call)
		told += answer.text("message")
		if answer["ran"] == true {
			ran++
		}
	}
	end = cmp.Or(do("state", nil).text("stopped"), end)
	return fields{"asked": asked, "ran": ran, "finals": finals, "advised": advised, "models": models, "end": end}
}

// next returns what a model does with a step.
func (p *play) next(model string) (action string, call fields) {
	switch model {
	case "failing":
		return "call", fields{"tool": "fetch", "arguments": fields{"n": 0}, "error": "timeout"}
	case "unchanged":
		return "call", fields{"tool": "fetch", "arguments": fields{"n": 0}, "output": "page 0"}
	case "talking":
		return "text", fields{"text": "I am now going to look into this, and will then report what I have found."}
	case "healthy":
		p.pages++
		return "call", fields{"tool": "fetch", "arguments": fields{"n": p.pages}, "output": fmt.Sprint("page ", p.pages)}
	}
	p.t.Fatalf("no such model: %q", model)
	return "", nil
}
