package transcript

import (
	"cmp"
	"iter"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/doomstop/doomstop/events"
)

// openHands gathers the events of OpenHands, which keeps a session as a list in one file, as a
// file for each event, or as the history in the record of an evaluation.
type openHands struct {
	// folder is the session's, if its events have a file each.
	folder string
	events []string
	// stats are the session's metrics, where a file of its own has them.
	stats string
	first Item
	name  string
}

func (o *openHands) recognises(d document) bool {
	return isOpenHandsEvent(d) || d.get("stats").Get("usage_to_metrics").Exists() || openHandsHistory(d).Exists()
}

func isOpenHandsEvent(d document) bool {
	if !slices.Contains([]string{"agent", "user", "environment", "hook"}, d.word("source")) {
		return false
	}
	kind := d.word("kind")
	ofSDK := strings.HasSuffix(kind, "Event") || strings.HasPrefix(kind, "Condensation") || strings.HasSuffix(kind, "Observation")
	return ofSDK || d.word("action") != "" && d.has("args") || d.word("observation") != "" && d.has("content", "extras")
}

// openHandsHistory finds a list of events. Old evaluations have them in pairs.
func openHandsHistory(d document) gjson.Result {
	history := d.get("history", "events", "items")
	if isOpenHandsEvent(documentOf(history.Get("0"))) || isOpenHandsEvent(documentOf(history.Get("0.0"))) {
		return history
	}
	return gjson.Result{}
}

func (o *openHands) read(r *Reader, d document) error {
	if history := openHandsHistory(d); history.Exists() {
		r.item.Label = Label{Success: cmp.Or(d.flag("success"), documentOf(d.get("report")).flag("resolved"))}
		model := cmp.Or(wordOf(d.get("metadata").Get("llm_config.model")), wordOf(d.get("metadata").Get("llm.model")))
		return playOpenHands(r, d.word("session_id", "conversation_id"), model, flattened(history), entriesOf(d.get("metrics")))
	}

	isEvent := isOpenHandsEvent(d)
	folder := filepath.Dir(r.file.name)
	switch base := filepath.Base(folder); {
	case !isEvent:
	case (base == "events" || base == "event_cache") && startsAsNumbered(filepath.Base(r.file.name)):
		folder = filepath.Dir(folder)
	default:
		folder = ""
	}
	if folder != o.folder {
		if err := r.reportRefusal(o.endInput(r)); err != nil {
			return err
		}
	}
	if o.name == "" {
		*o = openHands{folder: folder, first: Item{Imported: true, File: r.file.name, Line: r.item.Line}}
		if absolute, err := filepath.Abs(folder); folder != "" && err == nil {
			o.name = fitID(filepath.Base(absolute))
		} else {
			o.name = r.file.nextName()
		}
	}
	switch {
	case !isEvent:
		o.stats = d.get("stats").Raw
	case d.word("key") == "stats":
		o.stats = d.get("value").Raw
	default:
		o.events = append(o.events, d.root.Raw)
	}
	return nil
}

// startsAsNumbered is true of the names that OpenHands gives to the files of events.
func startsAsNumbered(name string) bool {
	return strings.IndexAny(strings.TrimPrefix(name, "event-"), "0123456789") == 0
}

func flattened(history gjson.Result) iter.Seq[gjson.Result] {
	return func(yield func(gjson.Result) bool) {
		for pair := range entriesOf(history) {
			if !pair.IsArray() && !yield(pair) {
				return
			}
			if pair.IsArray() && (!yield(pair.Get("0")) || !yield(pair.Get("1"))) {
				return
			}
		}
	}
}

func (o *openHands) endFile(r *Reader) error {
	if o.folder != "" {
		return nil
	}
	return o.endInput(r)
}

func (o *openHands) endInput(r *Reader) error {
	session := *o
	*o = openHands{}
	if len(session.events) == 0 {
		return nil
	}
	// The session may end at another's first file, and its faults must name its own.
	item, name := r.item, r.file.name
	defer func() { r.item, r.file.name = item, name }()
	r.item = session.first
	r.file.name = session.first.File
	metrics := func(yield func(gjson.Result) bool) {
		gjson.Get(session.stats, "usage_to_metrics").ForEach(func(_, ofModel gjson.Result) bool { return yield(ofModel) })
	}
	return r.reportRefusal(playOpenHands(r, session.name, "", parsed(session.events), metrics))
}

// playOpenHands delivers a session. It has metrics for each model that it was set up with.
func playOpenHands(r *Reader, session, model string, history, metrics iter.Seq[gjson.Result]) error {
	c := conversation{session: session, finished: true, labelled: true, cost: new(events.Money)}
	byResponse := map[string]string{}
	for raw := range metrics {
		figures := documentOf(raw)
		cost, err := moneyOf("accumulated_cost", figures.get("accumulated_cost"))
		if err != nil {
			return err
		}
		*c.cost += *cmp.Or(cost, new(events.Money))
		model = cmp.Or(model, figures.word("model_name"), wordOf(figures.get("costs").Get("0.model")))
		if total := usageOf(figures.get("accumulated_token_usage"), model); total != nil {
			c.total = cmp.Or(c.total, &events.Event{Model: total.Model})
			addTokens(c.total, *total, 1)
		}
		for usage := range entriesOf(figures.get("token_usages")) {
			if id := usage.Get("response_id").Str; id != "" {
				byResponse[id] = usage.Raw
			}
		}
	}
	c.each = func(visit func(*entry) error) error {
		reading := openHandsReading{model: model, byResponse: byResponse}
		return reading.each(history, visit)
	}
	return c.play(r)
}
