package rules

import "github.com/doomstop/doomstop/events"

// kind says what an input tells of. Each is a bit, so that a rule can list those it sees.
type kind uint16

const (
	called     kind = 1 << iota // a tool call is to be judged
	excused                     // a call that no rule judges: exempt, a second chance or a respelling's try
	refused                     // the call just judged is not to run
	answered                    // a call has its result
	progressed                  // after which every streak has ended
	said                        // the model's words in one step
	turned                      // a turn from another agent or a retry; a fresh one starts every counter again
	compacted                   // the agent has lost its context
	resumed                     // the first step after such a turn or a compaction
	exchanged                   // a reply with no calls was followed by a message, which may be its result
)

// news says what a result told the agent.
type news uint8

const (
	failure      news = iota
	known             // this call has had this outcome before
	stale             // a long output that shows nothing new, whatever the arguments
	foundNothing      // a new call's empty list of findings, which is progress of the weakest kind
	fresh             // new information, or the receipt for a new action
)

// An input is what a counter is shown. Only the fields of its kind mean anything.
type input struct {
	kind kind
	at   int64 // the event's time on the agent's clock, in milliseconds, or 0
	late bool  // its own time was too early to be true
	step int64 // steps are numbered for each agent, and never start again

	// Of a call and of its result.
	round    int64  // its step's number among those with calls that are not exempt
	tool     uint64 // the hash of its name
	call     uint64 // the hash of its tool and identity, or 0 if it had no arguments
	polling  bool   // it is repeated on purpose: by its role, or slowly and alone or with a wait
	expected bool   // more than its pace says that it is meant to be repeated
	exempt   bool

	// Of a call.
	name          string  // its tool's
	identity      []byte  // canonical JSON
	role          Role    // "" unless it can matter
	streak        *streak // nil without arguments
	blind         bool    // no result is expected
	outstanding   bool    // its previous result has not come yet
	changedCourse bool    // the last round was refused, and this call never was
	pausedAt      int64   // when the agent last went on after waiting much longer than usual
	enforcement   Enforcement

	// Of a result. An exchange has news and polling too.
	news          news
	output        uint64
	hadBefore     bool // its call has had this outcome before, be it a success or a failure
	argumentBytes int64
	uncounted     bool // its call was excused
	respelled     bool // its call is one of several spellings
	browsing      bool // its call has that role
	oldProse      bool // it may be a receipt, but has several full lines that were all seen before
	firstResult   bool // the only call so far was taken for progress, since no result had ever come

	// Of progress: the step of the latest, and whether this only regains what a compaction took.
	progressStep int64
	regained     bool

	// Of words.
	text        events.Digest
	withCalls   bool // its step has already made a call
	substantial bool // long enough to be work in itself, and not said before

	// Of a turn.
	source    events.Source
	subAgents int64
}

// secondChanceMillis is how long after a block a call may try again.
const secondChanceMillis = 60_000

// aMinuteSince reports whether a block at this time, if there was one, is old enough for a second chance.
func (in *input) aMinuteSince(blockedAt int64) bool {
	return blockedAt != 0 && in.at-blockedAt >= secondChanceMillis
}

// waitedSince is aMinuteSince, for an agent that chose to wait. A model that is merely slow earns nothing.
func (in *input) waitedSince(blockedAt int64) bool {
	return in.aMinuteSince(blockedAt) && in.pausedAt > blockedAt
}
