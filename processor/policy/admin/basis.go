package admin

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/processor/policy"
	"github.com/doomstop/doomstop/processor/policy/prices"
	"github.com/doomstop/doomstop/state/codec"
)

// maxPricesBytes bounds an unpacked price list.
const maxPricesBytes = 64 << 20

// StoredBasis is a policy.Basis, or a change to one, as the admin log and exports hold it.
// A part that is absent stays as it was.
type StoredBasis struct {
	Rules    int    `json:"rules,omitzero"`
	Defaults string `json:"defaults,omitzero"`
	// Prices is a gzipped price list.
	Prices []byte `json:"prices,omitzero"`
	// BuiltIn names the basis that the writing release is built with, so that it is recorded once.
	BuiltIn string `json:"built_in,omitzero"`
}

// StoreBasis returns the whole of a basis.
func StoreBasis(b policy.Basis) *StoredBasis {
	return &StoredBasis{Rules: b.Rules, Defaults: b.Defaults, Prices: packPrices(b.Prices)}
}

// Over returns the basis that results from this change.
func (s *StoredBasis) Over(b policy.Basis) (policy.Basis, error) {
	if s.Rules > policy.RulesVersion {
		return b, fmt.Errorf("it needs version %d of the rules and this release has version %d: %w", s.Rules, policy.RulesVersion, codec.ErrNewer)
	}
	b.Rules = cmp.Or(s.Rules, b.Rules)
	b.Defaults = cmp.Or(s.Defaults, b.Defaults)
	if s.Prices == nil {
		return b, nil
	}
	var err error
	b.Prices, err = unpackPrices(s.Prices)
	return b, err
}

// BasisID is equal for equal bases.
func BasisID(b policy.Basis) string {
	return events.DeriveID(fmt.Sprint(b.Rules), b.Defaults, b.Prices.Digest)[:16]
}

func packPrices(list *prices.List) []byte {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(list.Encode()) // a Buffer cannot fail
	_ = w.Close()
	return packed.Bytes()
}

func unpackPrices(packed []byte) (*prices.List, error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		return nil, fmt.Errorf("its price list is damaged: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(r, maxPricesBytes))
	if err != nil {
		return nil, fmt.Errorf("its price list is damaged: %w", err)
	}
	// Most installations have the built-in list, and a second copy would take megabytes.
	if builtIn := prices.Default(); bytes.Equal(data, builtIn.Encode()) {
		return builtIn, nil
	}
	return prices.Decode(data)
}
