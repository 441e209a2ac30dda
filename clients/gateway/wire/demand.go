package wire

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/provider/profile"
)

// Limits on what a request may ask for, far above any model's.
const (
	MaxOutputTokens = 1_000_000_000
	maxChoices      = 1024
	MaxModels       = 64
)

// A Demand is all that a request says about its price. Unknown is never free: a request has a
// worst case only if a profile gives one for each of its tools and types of content.
type Demand struct {
	// Models has the model and then its fallbacks. It is never empty.
	Models []string
	// Attempts is how many replies may be billed, where a provider bills one that it replaces.
	Attempts int64
	// Cap limits the output of each of the Choices, if the caller has set one.
	// FallbackCap is the largest cap that a fallback has of its own.
	Capped      bool
	Cap         int64
	FallbackCap int64
	Choices     int64
	// Prompts is how many the request holds, each of which may fill the context window.
	Prompts int64
	// Thinking is the budget for it, which any cap must be above.
	Thinking int64
	// Predicted is output that may be billed beyond the cap.
	Predicted int64

	// Tier is the dearest that may serve it, and StatedTier the one that it names.
	Tier       string
	StatedTier string
	Speed      string
	Region     string
	LongCache  bool
	// MaxInputPrice and MaxOutputPrice, for a million tokens, exclude dearer endpoints. They
	// are 0 unless the caller set both.
	MaxInputPrice  events.Money
	MaxOutputPrice events.Money

	// Weight is that of the whole history.
	Weight Weight
	// AgentTools is set if the model is offered a tool that the agent runs.
	AgentTools bool
	// ToolTokens is what the provider adds to the prompt to describe its own types of tool.
	ToolTokens int64
	Hosted     HostedTools

	// Unmeterable names something whose cost no reply would show.
	Unmeterable string
	// Unbounded names something whose cost has no known limit.
	Unbounded string
	// Router is a model's name under which the provider chooses the model.
	Router string
}

func (r *Request) measure() error {
	d := &r.Demand
	d.Attempts = 1
	d.Choices = 1
	d.Prompts = 1
	d.Tier = r.Field("service_tier").Str
	d.Speed = r.Field("speed").Str
	d.Region = r.Field("inference_geo").Str
	if r.Field("model").Str != "" || !r.Field("models").Get("0").Exists() {
		d.Models = []string{r.Field("model").Str}
	}
	r.AddModels(r.Field("models"))
	if r.urlModel != "" {
		d.Models = []string{r.urlModel}
	}
	if err := cmp.Or(r.API.Measure(r), r.readCounts(), d.checkModels()); err != nil {
		return err
	}
	d.StatedTier = d.Tier
	r.measureByProfiles()
	r.measurePriceLimit()
	r.measureTools()
	r.measureContent()
	if r.tools > maxTools {
		return fmt.Errorf("a request may declare at most %d tools", maxTools)
	}

	historyField := r.API.Route().HistoryField
	if historyField != "" && len(r.History) == 0 && r.Continues == "" && !r.StoredPrompt {
		return errors.New(historyField + " must hold at least one message")
	}
	return nil
}

// AddModels reads a list of names, or of objects that each name a model.
func (r *Request) AddModels(list gjson.Result) {
	for _, entry := range list.ForEach {
		if len(r.Demand.Models) > MaxModels {
			return
		}
		r.Demand.Models = append(r.Demand.Models, cmp.Or(entry.Str, entry.Get("model").Str))
	}
}

func (d *Demand) checkModels() error {
	if len(d.Models) > MaxModels {
		return fmt.Errorf("a request may name at most %d models", MaxModels)
	}
	for _, name := range d.Models {
		if len(name) > events.MaxIdentifier {
			return fmt.Errorf("a model's name is %d bytes and the limit is %d", len(name), events.MaxIdentifier)
		}
	}
	return nil
}

func (r *Request) readCounts() error {
	for _, name := range r.API.Route().CapFields {
		if err := r.ReadCap(name, r.Field(name)); err != nil {
			return err
		}
	}
	return r.ReadChoices("n", r.Field("n"))
}

// ReadCap takes in the caller's limit on the output, if it has set one. It refuses -1, and 0
// unless the API gives that a meaning, since some servers read them as "no limit".
func (r *Request) ReadCap(name string, value gjson.Result) error {
	if value.Type == gjson.Null {
		return nil
	}
	least := int64(1)
	if r.API.Route().ZeroCap {
		least = 0
	}
	r.Demand.Capped = true
	r.Demand.Cap = max(r.Demand.Cap, value.Int())
	return checkWholeNumber(name, value, least, MaxOutputTokens)
}

// ReadChoices takes in how many answers the caller wants, if it says.
func (r *Request) ReadChoices(name string, value gjson.Result) error {
	if value.Type == gjson.Null {
		return nil
	}
	r.Demand.Choices = max(r.Demand.Choices, value.Int())
	return checkWholeNumber(name, value, 1, maxChoices)
}

func checkWholeNumber(name string, value gjson.Result, least, most int64) error {
	n := value.Num
	if value.Type != gjson.Number || n < float64(least) || n > float64(most) || n != float64(int64(n)) {
		return fmt.Errorf("%s must be a whole number from %d to %d", name, least, most)
	}
	return nil
}

func (r *Request) measureByProfiles() {
	d := &r.Demand
	for _, name := range d.Models {
		for _, model := range r.known.Models(name) {
			r.apply(model.Effect)
			if model.Router {
				d.Router = name
			}
		}
	}
	for field, value := range r.known.Fields(r.API.Route().Name, r.Field) {
		r.apply(field.Effect)
		if field.ThinkingBudget {
			d.Thinking = min(max(d.Thinking, value.Int()), MaxOutputTokens)
		}
	}
}

func (r *Request) apply(effect profile.Effect) {
	d := &r.Demand
	d.Unmeterable = cmp.Or(d.Unmeterable, effect.Unmeterable)
	d.Unbounded = cmp.Or(d.Unbounded, effect.Unbounded)
	d.Tier = cmp.Or(effect.Tier, d.Tier)
	d.LongCache = d.LongCache || effect.LongCache
	if effect.ExtraReply {
		d.Attempts++
	}
	if effect.Tool != "" {
		r.addToolOfType(effect.Tool, gjson.Result{}, inToolsField)
	}
}

// measurePriceLimit reads the field with which OpenRouter, in any of its APIs, bounds a router.
func (r *Request) measurePriceLimit() {
	limit := r.Field("provider").Get("max_price")
	input, inputErr := events.ParseMoney(limit.Get("prompt").String())
	output, outputErr := events.ParseMoney(limit.Get("completion").String())
	if inputErr == nil && outputErr == nil && input > 0 && output > 0 {
		r.Demand.MaxInputPrice = input
		r.Demand.MaxOutputPrice = output
	}
}

// LacksBound notes the first thing in the request that has no known worst case.
func (r *Request) LacksBound(format string, args ...any) {
	r.effects++
	if r.Demand.Unbounded == "" {
		r.Demand.Unbounded = fmt.Sprintf(format, args...)
	}
}
