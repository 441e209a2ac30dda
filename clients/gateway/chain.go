package gateway

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/doomstop/doomstop/events"
)

// A chain is a run that nothing in its requests names: not a header, and not a call's random id.
// The gateway knows it by each history going on from the one before. Runs of one prompt may have
// the very same histories, but each request moves only one chain on, so they are kept apart.
//
// Every such request starts a chain, and most are never continued. So a chain has a session only
// from its first call or its second request.
type chain struct {
	session string // "" until it has one
	prompt  mark
	place   place
	// requests counts those that have moved it on, and open is set while the last is served.
	requests int
	open     bool
	movedAt  time.Time
	stopped  bool // its last answer was a final turn
}

// A family is the chains of one key whose first prompts begin with the same line, oldest first.
type family struct {
	mu      sync.Mutex
	chains  []*chain
	evicted bool
}

type familyKey struct {
	key  events.Account
	line uint64
}

const (
	maxChains         = 100_000
	maxChainsInFamily = 1024
)

type chains struct {
	families *lru.Cache[familyKey, *family]
	count    atomic.Int64
}

func newChains() *chains {
	c := &chains{}
	c.families, _ = lru.NewWithEvict(maxChains, func(_ familyKey, f *family) { // fails only for a size below 1
		f.mu.Lock()
		defer f.mu.Unlock()
		c.count.Add(-int64(len(f.chains)))
		f.chains = nil
		f.evicted = true
	})
	return c
}

func (c *chains) family(key events.Account, prompt string) *family {
	for c.count.Load() > maxChains {
		c.families.RemoveOldest()
	}
	line, _, _ := strings.Cut(prompt, "\n")
	name := familyKey{key, xxhash.Sum64String(line)}
	fresh := &family{}
	if known, found, _ := c.families.PeekOrAdd(name, fresh); found {
		c.families.Get(name) // marks it as used
		return known
	}
	return fresh
}

// A chainStep is one request's hold on its chain.
type chainStep struct {
	family   *family
	chain    *chain
	requests int // the chain's, with this one
	// from is where the chain stood before.
	from place
}

// joinChain moves on the chain that the request continues, or starts one. It returns the chain's
// session, which it begins if the request is continued or has a call.
func (x *exchange) joinChain(hasCall bool) identity {
	prompt := x.request.FirstPrompt()
	here := x.place()
	f := x.g.chains.family(x.key, prompt)
	f.mu.Lock()
	defer f.mu.Unlock()

	before := len(f.chains)
	c := &chain{prompt: markOf(prompt)}
	continued := false
	if at := x.bestChain(f, &markedText{text: prompt}); at >= 0 {
		c = f.chains[at]
		f.chains = slices.Delete(f.chains, at, at+1)
		continued = c.place.answered || c.place.entries < here.entries
	} else if len(f.chains) == maxChainsInFamily {
		f.chains = slices.Delete(f.chains, 0, 1)
	}
	if !f.evicted {
		f.chains = append(f.chains, c)
		x.g.chains.count.Add(int64(len(f.chains) - before))
	}

	c.requests++
	c.open = true
	c.movedAt = time.Now()
	x.chain = &chainStep{family: f, chain: c, requests: c.requests, from: c.place}
	c.place = here
	if c.session == "" && (continued || hasCall) {
		c.session = x.newSession().session
	}
	return identity{session: c.session}
}

// bestChain returns the index of the chain that the request most likely continues, or -1.
func (x *exchange) bestChain(f *family, prompt *markedText) int {
	best := -1
	bestRank := 0
	for at, c := range slices.Backward(f.chains) {
		relation := x.relationTo(&c.place)
		anotherRunsTwin := relation == resent && !x.mayResend(c)
		if relation == unrelated || anotherRunsTwin || !prompt.begins(c.prompt) {
			continue
		}
		rank := 4 * int(relation)
		if !c.open {
			rank += 2
		}
		if x.holdsReply(&c.place) {
			rank++
		}
		if rank > bestRank {
			best = at
			bestRank = rank
		}
	}
	return best
}

// mayResend reports whether the chain's last request came to nothing, or ended in a stop.
// Otherwise the same history again is that of another run, as a mere prompt is after a while.
func (x *exchange) mayResend(c *chain) bool {
	cameToNothing := !c.open && (!c.place.answered || c.place.justEmpty() || c.stopped)
	return cameToNothing && (x.tail.Start > 0 || time.Since(c.movedAt) < resendWindow)
}

// update changes the chain, unless a later request has moved it on.
func (s *chainStep) update(change func(*chain)) {
	if s == nil {
		return
	}
	s.family.mu.Lock()
	defer s.family.mu.Unlock()
	if s.chain.requests == s.requests {
		change(s.chain)
	}
}

// newSession names a run that no other gateway can know of.
func (x *exchange) newSession() identity {
	id := identity{session: "run-" + newID()[:24]}
	x.g.view.Vouch(x.subjectOf(id))
	return id
}
