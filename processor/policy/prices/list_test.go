package prices

import (
	"bytes"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/doomstop/doomstop/events"
)

func TestAListSurvivesEncoding(t *testing.T) {
	for _, list := range []*List{Default(), Version1()} {
		again, err := Decode(list.Encode())
		if err != nil || again.Digest != list.Digest || again.Date != list.Date || again.Models() != list.Models() {
			t.Errorf("the list of %s: %v", list.Date, err)
		}
	}
}

func TestAFileAsPeopleSaveItIsTheSameList(t *testing.T) {
	saved := "\ufeff\r\n" + string(bytes.ReplaceAll(builtInPrices, []byte("\n"), []byte("\r\n\r\n")))
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(saved)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{saved, wide} {
		list, err := Import([]byte(text), time.Now())
		if err != nil || list.Digest != Default().Digest {
			t.Fatal(err)
		}
	}
}

const feed = `[{"id":"acme","name":"Acme","api_pattern":"https://api\\.acme\\.test","model_match":{"starts_with":"Road"},"extractors":[],"models":[
	{"id":"runner","name":"Runner","match":{"and":[{"regex":"^road(?!kill)"},{"ends_with":"runner"}]},"prices":[
		{"prices":{"input_mtok":1,"audio_hours":9}},
		{"constraint":{"start_time":"23:00:00Z","end_time":"01:00:00Z"},"prices":{"input_mtok":{"base":2,"tiers":[{"start":20,"price":4},{"start":10,"price":3}]}}}]}]}]`

func TestTheFeedOfGenaiPricesIsRead(t *testing.T) {
	today := time.Date(2027, 1, 2, 12, 0, 0, 0, time.UTC)
	for _, text := range []string{feed, `{"units":{},"providers":` + feed + `}`} {
		list, err := Import([]byte(text), today)
		if err != nil || list.Date != "2027-01-02" {
			t.Fatal(list, err)
		}
		book := NewBook(list, nil, Price{})
		for _, c := range []struct {
			hour   time.Duration
			tokens int64
			want   events.Money
		}{{0, 30, 30_000}, {11, 10, 20_000}, {12, 11, 33_000}, {12, 21, 84_000}, {13, 21, 21_000}} {
			call := Call{Model: "acme/Roadrunner[1m]", Time: today.Add(c.hour * time.Hour)}
			if got, guess := book.Cost(call, &events.Event{InputTokens: c.tokens}); got != c.want || guess {
				t.Errorf("%+v: %d", c, got)
			}
		}
		if book.Source("", "roadkill-runner") != FromFallback || book.ProviderAt("https://api.acme.test/v1") != "acme" {
			t.Error("a name or a URL was matched wrongly")
		}
	}
}

func TestABadListIsRefusedWithTheCause(t *testing.T) {
	model := func(fields string) string { return `[{"id":"p","models":[{"id":"m",` + fields + `}]}]` }
	for text, want := range map[string]string{
		``:                                       "unreadable",
		`prices: {}`:                             "unreadable",
		`{"gpt-5":{"input":1}}`:                  "has no models",
		`[null]`:                                 "has no id",
		`[{"id":"p","models":[null]}]`:           "no id",
		`{"format":3,"providers":"new"}`:         "upgrade doomstop",
		`{"date":"1/2/2027"}`:                    "like 2026-12-21",
		`{"conventions":{"spellings":[{}]}}`:     "needs a pattern",
		`{"conventions":{"weekday_peaks":[{}]}}`: "a weekday peak needs",
		`{"conventions":{"weekday_peaks":[{"start_times":["01:00:00"],"start_date":"1/2/2027"}]}}`: "1/2/2027",
		model(`"prices":{"input_mtok":-1}`):                          "must not be negative",
		model(`"prices":{"input_mtok":1e99}`):                        "at most",
		model(`"prices":{"input_mtok":{}}`):                          "needs a base",
		model(`"match":{"like":"m"}`):                                `model "m" of "p": a match needs`,
		model(`"match":{"or":[null]}`):                               "a match needs",
		model(`"match":{"regex":"("}`):                               "missing closing",
		model(`"prices":[{"constraint":{"weekday":1},"prices":{}}]`): "a constraint needs",
		model(`"price_variants":[{"prices":{}}]`):                    "needs when",
		strings.Repeat(" ", MaxFileBytes+1):                          "16 MiB",
	} {
		if _, err := Import([]byte(text), time.Now()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: %v, want %q", text, err, want)
		}
	}
}

func TestABookKeepsABoundedNumberOfNames(t *testing.T) {
	book := NewBook(Version1(), nil, Price{})
	for i := range maxKnown + 10 {
		book.Source("", strconv.Itoa(i))
	}
	if len(book.known) > maxKnown {
		t.Errorf("it keeps %d", len(book.known))
	}
}

func BenchmarkImport(b *testing.B) {
	for b.Loop() {
		must(Import(builtInPrices, time.Time{}))
	}
}

func BenchmarkUnknownName(b *testing.B) {
	book := NewBook(Default(), nil, Price{})
	for b.Loop() {
		book.lookUp("", "acme/unheard-of-1.5")
	}
}

// A list that is taken can be stored, and prices anything.
func FuzzImport(f *testing.F) {
	f.Add([]byte(feed), "roadrunner")
	f.Add([]byte(`{"conventions":{},"providers":[{"id":"p","fallback_model_providers":["p"],"models":[{"id":"m","prices":{"output_mtok":1},
		"price_variants":[{"when":{"speed":"fast"},"constraint":{"start_date":"2026-01-01"},"prices":{"input_mtok":0}}]}]}]}`), "m")
	f.Fuzz(func(t *testing.T, data []byte, model string) {
		list, err := Import(data, Version1().day)
		if err != nil {
			return
		}
		again, err := Decode(list.Encode())
		if err != nil || again.Digest != list.Digest {
			t.Fatalf("%s: %v", list.Encode(), err)
		}
		book := NewBook(list, nil, Price{})
		call := Call{Provider: "p", Model: model}
		used := &events.Event{InputTokens: events.MaxTokens, OutputTokens: 5, WebSearches: 1, Speed: "fast"}
		cost, _ := book.Cost(call, used)
		ceiling := book.Ceiling(Request{Provider: "p", Model: model, Speed: "fast", InputTokens: used.InputTokens})
		if cost < 0 || cost > ceiling.Cost(used.InputTokens, 5, 1) || len(book.Quote(call).Rates) == 0 {
			t.Fatalf("%s, at %+v", cost, ceiling)
		}
	})
}
