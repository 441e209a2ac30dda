package escrow

import (
	"errors"
	"time"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/versioned"
)

const (
	claimVersion = 3
	// claimKey sets a claim apart from the totals in their topic, which have no key.
	claimKey = "claim"
	// Silence is how long a gateway that holds an allowance may go unheard. It claims far more often.
	Silence = 30 * time.Second
)

// A Claim is a gateway's word on what it holds of a key's credit, and what it would like to hold. It
// replaces the gateway's earlier claims, and is sent until it is answered. A redelivery changes nothing.
//
// Every level leaves out the spend that the gateway had seen in the key's balance when it made the
// claim. All that it spends beyond that must fit in the allowance that answers the claim.
type Claim struct {
	Version int    `json:"version"`
	Gateway string `json:"gateway"`
	// Account is a key. Its Model lists the globs of the model budgets that the claim is also on.
	events.Account
	Seq int64 `json:"seq"`
	// InUse is reserved for requests in flight, or spent and not yet seen. It is held whatever the limit.
	InUse events.Money `json:"in_use_usd,omitzero"`
	// Keep is what the gateway may use of its former allowance until it has the answer.
	Keep events.Money `json:"keep_usd,omitzero"`
	// Least would let one waiting request through, and Need all of them. Want adds what it can do
	// without: longer replies, and a spare for requests to come.
	Least events.Money `json:"least_usd,omitzero"`
	Need  events.Money `json:"need_usd,omitzero"`
	Want  events.Money `json:"want_usd,omitzero"`
	// First is what the request that has waited longest needs, and Waited for how many milliseconds.
	First  events.Money `json:"first_usd,omitzero"`
	Waited int64        `json:"waited,omitzero"`
	// Requests counts those, in flight or waiting, that take what credit they can get.
	Requests int `json:"requests,omitzero"`
	// Unaccounted is what requests that have ended since the last claim may have cost beyond their charges.
	// It passes from the allowance to the key's windows, and no level includes it.
	Unaccounted events.Money `json:"unaccounted_usd,omitzero"`
	// Ended is set by the successor of a gateway that died. InUse is then what the requests that it
	// lost may have cost beyond their estimates.
	Ended bool `json:"ended,omitzero"`
	// Overdrawn says, with Ended, that the gateway had gone beyond its allowance in an outage.
	Overdrawn bool `json:"overdrawn,omitzero"`
}

// Record returns the claim as a record of the totals topic.
func (c Claim) Record() stream.Record {
	c.Version = claimVersion
	return stream.Record{Key: []byte(claimKey), Value: versioned.Encode(c)}
}

// Holder is the name of the claim's allowance in the key's balance.
func (c Claim) Holder() string { return Holder(c.Gateway, c.Model) }

// Home returns the claim's partition, which is that of its tenant's totals.
func (c Claim) Home(partitions int) int { return stream.Home(c.Tenant, partitions) }

// IsClaim reports whether a record of the totals topic is meant as a claim.
func IsClaim(record *stream.Record) bool { return string(record.Key) == claimKey }

// DecodeClaim reads a claim.
func DecodeClaim(data []byte) (*Claim, error) {
	var c Claim
	if err := versioned.Decode("a claim", data, &c, &c.Version, claimVersion); err != nil {
		return nil, err
	}
	if c.Gateway == "" || c.Tenant == "" || c.KeyID == "" || c.Shared {
		return nil, errors.New("a claim must name its gateway, tenant and key")
	}
	if c.Waited < 0 || c.Requests < 0 {
		return nil, errors.New("a claim has a negative figure")
	}
	return &c, nil
}
