// Package ops owns every question that an operator asks and every action that one takes. The
// command line and the server both go through it, so they cannot disagree. It asks the owners of
// the state through Kafka, so any instance answers for the whole fleet.
package ops

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/processor/keys"
	"github.com/doomstop/doomstop/processor/policy/admin"
)

const (
	// writeWait bounds how long an action is retried.
	writeWait = time.Minute
	// answerWait outlasts a failover.
	answerWait = 15 * time.Second
)

// The kinds of error whose words are for the asker. Any other means that Kafka failed.
var (
	ErrInvalid   = errors.New("invalid request")
	ErrNotFound  = errors.New("not found")
	ErrAmbiguous = errors.New("ambiguous")
	// ErrConflict means that what the action was meant for has changed.
	ErrConflict = errors.New("conflict")
	// ErrKeyReused means that an idempotency key belongs to another request.
	ErrKeyReused = errors.New("key reused")
	// ErrUnanswered means that no processor is running, or that one is too far behind.
	ErrUnanswered = errors.New("unanswered")
)

// refusal is an error of one of those kinds, in words that anyone may see.
type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return r.text }
func (r refusal) Unwrap() error { return r.kind }

func refuse(kind error, format string, args ...any) error {
	return refusal{kind: kind, text: fmt.Sprintf(format, args...)}
}

// Service answers for one installation. It is safe for concurrent use.
type Service struct {
	cluster *stream.Cluster
	admin   *admin.Log
	log     hclog.Logger
	// Now is the clock by which budgets reset and sessions expire.
	Now   func() time.Time
	Asker questions.Asker
	// Keyring is read when it is asked about. A server replaces it with the one that it follows.
	Keyring *keys.Ring

	mirrors mirrors
	// makingOnce is held while a key is made for a request that may be a repeat.
	makingOnce sync.Mutex
	// settling is held by one caller of settle at a time, and guards settledAt.
	settling  chan struct{}
	settledAt time.Time // when the latest that succeeded began
	// proposing is held by one caller of Propose at a time.
	proposing chan struct{}
}

// New returns a service that has not touched the network yet.
func New(cluster *stream.Cluster, log *admin.Log, logger hclog.Logger) *Service {
	keyring := new(keys.Ring)
	keyring.Connect(cluster, logger)
	return &Service{
		cluster:  cluster,
		admin:    log,
		log:      logger,
		Now:      time.Now,
		Asker:    questions.Asker{Cluster: cluster},
		Keyring:  keyring,
		settling: make(chan struct{}, 1), proposing: make(chan struct{}, 1),
	}
}

// Actor is who takes an action, and why. Both are recorded with it.
type Actor struct {
	By, Why string
	// Once, if it has a key, makes a repeat of the action change nothing.
	Once admin.Once
}

func (a Actor) check() error {
	if strings.TrimSpace(a.Why) == "" {
		return refuse(ErrInvalid, "why is empty; say why, for whoever reads the record")
	}
	if len(a.Why) > admin.MaxWhy {
		return refuse(ErrInvalid, "why is longer than %d bytes", admin.MaxWhy)
	}
	if keys.HoldsSecret(a.Why + a.By) {
		return refuse(ErrInvalid, "why holds a secret, which must not be recorded; name the key by its id")
	}
	return nil
}

// CatchUp comes before a question. It waits until all that has been published has had its effects on
// budgets, spend and alerts, and reports whether it has.
func (s *Service) CatchUp(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	err := admin.ErrNotUpgraded
	if s.admin.Upgraded() {
		err = s.settle(ctx)
	}
	if err != nil && !errors.Is(err, context.Canceled) {
		s.log.Warn("what is shown may be out of date, and what is recorded applies once a processor has folded it", "cause", err)
	}
	return err == nil
}

// settle lets the callers that are waiting share one round of questions, since each makes every worker flush.
func (s *Service) settle(ctx context.Context) error {
	calledAt := time.Now()
	select {
	case s.settling <- struct{}{}:
		defer func() { <-s.settling }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if s.settledAt.After(calledAt) {
		return nil
	}
	beganAt := time.Now()
	_, err := s.Asker.Settle(ctx)
	if err == nil {
		s.settledAt = beganAt
	}
	return err
}
