package rules

// Role is what a call is for, where that changes what a repeat of it means. The policy gives it.
type Role string

const (
	NoRole Role = "none"
	// Poll is meant to be repeated while it succeeds, as is asking after a process or pressing Tab.
	Poll Role = "poll"
	// Wait lets time pass, so it may be repeated though it fails, and so may the check that follows it.
	Wait Role = "wait"
	// Browse shows a page, so an output of a few lines is no receipt.
	Browse Role = "browse"
)

// Roles tells the role of the call at hand. That takes a look through its arguments, so it is asked
// only when the answer can matter.
type Roles interface{ Role() Role }

// checksAfterWait is how many steps a round of waiting and checking may have.
const checksAfterWait = 3

// repeatsOnPurpose reports whether the repeat at hand is polling at any pace.
func (w *Watcher) repeatsOnPurpose(s *streak, previousStep int64) bool {
	memory, in := w.memory, &w.input
	if in.role == Wait {
		memory.waitedStep = in.step
	}
	waitedBetween := memory.waitedStep >= min(previousStep, in.step-1) && in.step-previousStep <= checksAfterWait
	asksAfterWork := in.role == Poll || memory.helped
	notKnownToFail := s.succeeded || in.blind
	polls := asksAfterWork && notKnownToFail
	return s.length > 1 && (in.role == Wait || waitedBetween || polls)
}
