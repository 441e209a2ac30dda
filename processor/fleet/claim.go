package fleet

import (
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/stream"
	"github.com/doomstop/doomstop/processor/policy"
)

const (
	// claimKey sets a claim apart from the totals in their topic, which have no key.
	claimKey = "claim"
	// Silence is how long a gateway that holds an allowance may go unheard. It claims far more often.
	Silence = 30 * time.Second
	// shortMillis is how long an account counts as short after a claim did not fit.
	shortMillis = 2000
)

// A Claim is a gateway's word on what it holds of a key's credit, and what it would like to hold. It
// states levels, not changes, and replaces the gateway's earlier claims, so a redelivery changes nothing.
//
// Every level leaves out the spend that the gateway had seen in the key's balance when it made the
// claim. All that it spends beyond that must fit in the allowance that answers the claim.
type Claim struct {
	Version int    `json:"version"`
	Gateway string `json:"gateway"`
	Tenant  string `json:"tenant"`
	KeyID   string `json:"key_id"`
	Seq     int64  `json:"seq"`
	// InUse is reserved for requests in flight, or spent and not yet seen. It is held whatever the limit.
	InUse events.Money `json:"in_use_usd,omitzero"`
	// Keep is what the gateway may use of its former allowance until it has the answer.
	Keep events.Money `json:"keep_usd,omitzero"`
	// Least would let one waiting request through, and Need all of them. Want adds what it can do
	// without: longer replies, and a spare for requests to come.
	Least events.Money `json:"least_usd,omitzero"`
	Need  events.Money `json:"need_usd,omitzero"`
	Want  events.Money `json:"want_usd,omitzero"`
	// Ended is set by the successor of a gateway that died. InUse is then what the requests that it
	// lost may have cost beyond their estimates.
	Ended bool `json:"ended,omitzero"`
}

// Record returns the claim as a record of the totals topic.
func (c Claim) Record() stream.Record {
	c.Version = formatVersion
	return stream.Record{Key: []byte(claimKey), Value: encode(c)}
}

// Home returns the claim's partition, which is that of its tenant's totals.
func (c Claim) Home(partitions int) int { return Subject{Tenant: c.Tenant}.Home(partitions) }

// IsClaim reports whether a record of the totals topic is meant as a claim.
func IsClaim(record *stream.Record) bool { return string(record.Key) == claimKey }

// DecodeClaim reads a claim.
func DecodeClaim(data []byte) (*Claim, error) {
	var c Claim
	if err := decode("a claim", data, &c, &c.Version, formatVersion); err != nil {
		return nil, err
	}
	if c.Gateway == "" || c.Tenant == "" || c.KeyID == "" {
		return nil, errors.New("a claim must name its gateway, tenant and key")
	}
	return &c, nil
}

// An Allowance is the answer to a gateway's latest claim on a key.
type Allowance struct {
	Seq int64 `json:"seq"`
	// Lent is the most that the gateway may put to use. It may have had more InUse already, such as
	// from before the budget was made.
	Lent  events.Money `json:"lent_usd"`
	InUse events.Money `json:"in_use_usd,omitzero"`
	// Heard is the fold's clock at the claim.
	Heard int64 `json:"heard"`
	Ended bool  `json:"ended,omitzero"`
}

// Held is what the allowance keeps from other gateways.
func (a Allowance) Held() events.Money { return max(a.Lent, a.InUse) }

// Life is for how long after its claim the allowance may be used: until midnight, when windows begin.
// A gateway counts this from when it sent the claim, so no two clocks need agree.
func (a Allowance) Life() time.Duration {
	return time.Duration(dayMillis-a.Heard%dayMillis) * time.Millisecond
}

// counts reports whether the allowance counts against the window of a reset that holds the clock. One
// from an earlier window does so until its gateway has had time to claim again, since requests that
// are in flight at midnight are charged to the new window.
func (a Allowance) counts(reset policy.Reset, clock int64) bool {
	if a.Heard/dayMillis == clock/dayMillis || clock < a.Heard+Silence.Milliseconds() {
		return true
	}
	start, _ := reset.Window(time.UnixMilli(clock))
	return a.Heard >= start.UnixMilli()
}

// Escrow is the sum of some allowances.
type Escrow struct {
	Held    events.Money `json:"held_usd"`
	InUse   events.Money `json:"in_use_usd,omitzero"`
	Holders int          `json:"holders"`
}

// Short reports whether some gateway has lately been given less than it needs. The others then
// give back what they are not using.
func (b *Balance) Short() bool { return b.ShortAt != 0 && b.Clock-b.ShortAt < shortMillis }
