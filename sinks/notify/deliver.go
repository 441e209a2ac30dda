package notify

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/sinks"
)

// deliver returns nil once the alert at offset has been accepted, or is in the dead-letter topic.
func (c *sender) deliver(ctx context.Context, offset int64) error {
	return c.cluster.Read(ctx, c.cluster.Topics.Control, 0, offset, offset+1, func(record *stream.Record) error {
		control, err := events.DecodeControl(record.Value)
		if err != nil || control.Alert == nil {
			return c.obeyResend(ctx, record)
		}
		// The route is checked again in case the topic was recreated, and the offset is another record's.
		if !c.takes(control.Alert.Tenant, control.Alert.Severity) {
			return nil
		}
		alert := c.Console.link(control.Alert)
		err = c.retry(ctx, "cannot deliver an alert", func() error { return c.attempt(ctx, alert) })
		if err == nil {
			c.delivered.Inc()
			return nil
		}
		if ctx.Err() != nil {
			return err
		}
		c.refused.Inc()
		c.log.Error("an alert goes to the dead-letter topic; once the receiver is mended, run `doomstop alerts resend "+c.Name+"`",
			"alert", alert.ID, "error", err)
		return c.deadLetter(ctx, record, err)
	})
}

var errGone = errors.New("it has answered 410 Gone, and is sent nothing more")

// attempt tries once, and marks an answer that is not worth another try.
func (c *sender) attempt(ctx context.Context, alert *events.Alert) error {
	if c.gone {
		return backoff.Permanent(errGone)
	}
	err := c.Receiver.Deliver(ctx, alert)
	answer, answered := errors.AsType[*StatusError](err)
	refused := answered && answer.Refusal()
	// Alerts that queued up behind a failing one have had their wait already.
	age := time.Since(alert.Time)
	failingFor := min(age, c.failing.lasted(answered))
	refusingFor := min(age, c.refusing.lasted(refused))
	if !answered {
		return err
	}
	c.gone = answer.Status == http.StatusGone
	giveUp := refused
	if p, ok := c.Receiver.(Persistent); ok && !c.gone {
		mayRefuse, mayFail := p.Patience()
		giveUp = refusingFor >= mayRefuse || failingFor >= mayFail
	}
	if giveUp {
		return backoff.Permanent(err)
	}
	return err
}

// A streak is a run of attempts that all ended in the same way.
type streak struct{ began time.Time }

// lasted notes whether an attempt has ended in that way too, and returns the streak's length.
func (s *streak) lasted(goesOn bool) time.Duration {
	if !goesOn {
		s.began = time.Time{}
		return 0
	}
	if s.began.IsZero() {
		s.began = time.Now()
	}
	return time.Since(s.began)
}

func (c *sender) deadLetter(ctx context.Context, record *stream.Record, refusal error) error {
	letter := sinks.DeadLetter(c.cluster.Topics.Control, 0, record, fmt.Errorf("%s: %w", refusedBy(c.Name), refusal))
	return c.cluster.Publish(ctx, c.cluster.Topics.Dead, 0, []stream.Record{letter})
}

// retry calls op until it succeeds, fails for good, or ctx ends.
func (c *sender) retry(ctx context.Context, failure string, op func() error) error {
	pauses := &obedient{BackOff: backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(250*time.Millisecond), backoff.WithMaxInterval(30*time.Second), backoff.WithMaxElapsedTime(0))}
	return backoff.RetryNotify(func() error {
		err := op()
		pauses.asked = 0
		if answer, answered := errors.AsType[*StatusError](err); answered {
			pauses.asked = answer.RetryAfter
		}
		return err
	}, backoff.WithContext(pauses, ctx), func(err error, pause time.Duration) {
		c.retried.Inc()
		c.log.Warn(failure, "error", err, "retry_in", pause.Round(time.Millisecond))
	})
}

// obedient pauses for at least as long as the receiver asked.
type obedient struct {
	backoff.BackOff
	asked time.Duration
}

func (o *obedient) NextBackOff() time.Duration { return max(o.BackOff.NextBackOff(), o.asked) }
