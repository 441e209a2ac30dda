package clients_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/doomstop/doomstop/events/provider"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/test/rig"
)

// sendReplies records unequal replies of models whose rates change with the length of the prompt.
func (p *play) sendReplies(line fields) {
	random := rand.New(rand.NewPCG(1, 1))
	settings := policy.Default().For("")
	sessions := line.number("sessions")
	for i := range sessions {
		p.do(fields{"do": "session", "as": fmt.Sprint(i)})
	}
	near, _ := line["near"].([]any)
	within := line.number("within")
	for i := range line.number("count") {
		length, _ := near[random.IntN(len(near))].(float64)
		reply := newReply(random, int(length)-within+random.IntN(2*within+1))
		reply["id"] = fmt.Sprint("r", i)
		p.do(fields{"do": "usage", "on": fmt.Sprint(i % sessions), "reply": reply})

		text, err := json.Marshal(reply)
		rig.Must(p.t, err)
		used, _ := provider.Read(text)
		p.apart += settings.ChargeAt(&used, time.Now()).Cost
	}
}

// newReply spreads a prompt over its provider's counts, so that the largest of them does not tell its length.
func newReply(random *rand.Rand, prompt int) fields {
	read := 190_000 + random.IntN(500)
	fresh := 1 + random.IntN(900)
	output := 1 + random.IntN(4000)
	switch random.IntN(4) {
	case 0:
		return fields{"model": "claude-sonnet-4-5", "usage": fields{"input_tokens": fresh, "output_tokens": output,
			"cache_read_input_tokens": read, "cache_creation_input_tokens": prompt - read - fresh}}
	case 1:
		return fields{"model": "gemini-2.5-pro", "usageMetadata": fields{"promptTokenCount": prompt - fresh,
			"toolUsePromptTokenCount": fresh, "cachedContentTokenCount": read, "candidatesTokenCount": output}}
	case 2:
		return fields{"model": "gpt-5.4", "usage": fields{"input_tokens": prompt, "output_tokens": output,
			"total_tokens": prompt + output, "input_tokens_details": fields{"cached_tokens": read}}}
	}
	// Its higher rate begins at 200,000 tokens, and not after.
	return fields{"model": "grok-4.3", "usage": fields{"prompt_tokens": prompt, "completion_tokens": output}}
}
