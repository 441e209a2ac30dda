// Package prices owns what model calls cost. A list of prices is data: the admin log records it, so
// that history is always priced as it was. Its entries are those of genai-prices, in the shape of
// that project's feed; see data/genai-prices.LICENSE.
package prices

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/doomstop/doomstop/events"
)

// format is the version of a list's JSON.
const format = 2

// MaxFileBytes bounds a file that Import reads.
const MaxFileBytes = 16 << 20

// List is a price list. It never changes, so goroutines may share one.
type List struct {
	// Digest is equal for equal lists.
	Digest string
	// Date is the day on which its prices were collected, as in 2026-08-21.
	Date string
	// Source says where they came from.
	Source string

	day         time.Time
	conventions *conventions
	providers   []*provider
	encoded     []byte
}

// document is a list as it is stored.
type document struct {
	Format      int          `json:"format"`
	Date        string       `json:"date"`
	Source      string       `json:"source,omitempty"`
	Conventions *conventions `json:"conventions"`
	Providers   []*provider  `json:"providers"`
}

var (
	//go:embed data/genai-prices.json
	builtInPrices []byte
	//go:embed data/conventions.json
	builtInConventions []byte
	//go:embed data/version1.json
	version1Prices []byte

	// Each is decoded when it is first needed, since most commands price nothing.
	defaultList  = sync.OnceValue(func() *List { return must(Import(builtInPrices, time.Time{})) })
	version1List = sync.OnceValue(func() *List { return must(Decode(version1Prices)) })
)

func must(list *List, err error) *List {
	if err != nil {
		panic(err)
	}
	return list
}

// Default returns the list that this release is built with.
func Default() *List { return defaultList() }

// Version1 returns the list that version 1 was built with. Its admin log and exports name none.
func Version1() *List { return version1List() }

// Encode returns the list as JSON, which Decode reads in this release and in every later one.
func (l *List) Encode() []byte { return bytes.Clone(l.encoded) }

// Models returns how many entries the list has.
func (l *List) Models() int {
	n := 0
	for _, p := range l.providers {
		n += len(p.Models)
	}
	return n
}

// Decode reads and checks a list that Encode wrote.
func Decode(data []byte) (*List, error) {
	var d document
	if err := d.read(data); err != nil {
		return nil, err
	}
	return d.list()
}

// Import reads what generate.py writes, or genai-prices' own feed, which is dated today. A file
// that has no conventions gets those of this release.
func Import(data []byte, today time.Time) (*List, error) {
	if len(data) > MaxFileBytes {
		return nil, fmt.Errorf("a price list may have %d MiB", MaxFileBytes>>20)
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data) // PowerShell's > writes UTF-16
	if err != nil {
		return nil, fmt.Errorf("unreadable price list: %w", err)
	}
	data = bytes.TrimSpace(data)
	if bytes.HasPrefix(data, []byte("[")) {
		data = fmt.Appendf(nil, `{"providers":%s}`, data)
	}
	d := document{Format: format, Date: today.UTC().Format(time.DateOnly), Source: "genai-prices"}
	if err := d.read(data); err != nil {
		return nil, err
	}
	if d.Conventions == nil {
		if err := json.Unmarshal(builtInConventions, &d.Conventions); err != nil {
			return nil, err
		}
	}
	return d.list()
}

func (d *document) read(data []byte) error {
	err := json.Unmarshal(data, d)
	if d.Format > format {
		return fmt.Errorf("the price list is in format %d, and this release reads format %d; upgrade doomstop", d.Format, format)
	}
	if err != nil {
		return fmt.Errorf("unreadable price list: %w", err)
	}
	return nil
}

func (d *document) list() (*List, error) {
	if d.Format != format || d.Conventions == nil {
		return nil, fmt.Errorf("this is not a price list in format %d", format)
	}
	day, err := time.Parse(time.DateOnly, d.Date)
	if err != nil {
		return nil, fmt.Errorf("the price list's date must be like 2026-12-21, not %.40q", d.Date)
	}
	if err := d.Conventions.check(); err != nil {
		return nil, fmt.Errorf("the price list's conventions: %w", err)
	}
	for _, p := range d.Providers {
		if err := p.check(); err != nil {
			return nil, err
		}
		for _, peak := range d.Conventions.Peaks {
			peak.narrow(p)
		}
	}
	l := &List{Date: d.Date, Source: d.Source, day: day, conventions: d.Conventions, providers: d.Providers}
	if l.Models() == 0 {
		return nil, errors.New("the price list has no models; make one with processor/policy/prices/generate.py")
	}
	l.encoded, err = json.Marshal(d, json.Deterministic(true))
	l.Digest = events.DeriveID(string(l.encoded))[:16]
	return l, err
}
