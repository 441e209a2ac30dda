package stream

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/hashicorp/go-hclog"
	"github.com/segmentio/kafka-go"
)

var (
	// ErrUnreachable means that a broker did not answer.
	ErrUnreachable = errors.New("Kafka is unreachable") //nolint:staticcheck // a proper noun
	// ErrNoTopic means that a broker answered, and knows no such topic.
	ErrNoTopic = errors.New("no such topic; `doomstop run` creates it, and `doomstop topics plan` shows how to by hand")
	// ErrOutOfRange means that an offset lies before the start of its partition or past the end.
	ErrOutOfRange = errors.New("the offset is not in the log")
	// ErrForbidden means that no ACL allows this user what it asked for.
	ErrForbidden = errors.New("not authorized; `doomstop topics plan` lists the ACLs that each role needs")

	errMalformed = errors.New("the broker's answer is malformed")
)

// brokerError is a Kafka error code, without kafka-go's paragraph about it.
type brokerError kafka.Error

func (e brokerError) Unwrap() error { return kafka.Error(e) }

func (e brokerError) Is(target error) bool {
	code := kafka.Error(e)
	return target == ErrForbidden &&
		(code == kafka.TopicAuthorizationFailed || code == kafka.GroupAuthorizationFailed || code == kafka.ClusterAuthorizationFailed)
}

func (e brokerError) Error() string {
	if e.Is(ErrForbidden) {
		return ErrForbidden.Error()
	}
	switch code := kafka.Error(e); code {
	case kafka.MessageSizeTooLarge, kafka.RecordListTooLarge:
		return "the batch is larger than the topic's max.message.bytes"
	default:
		return fmt.Sprintf("Kafka error %d, %s", int(code), code.Title())
	}
}

// check turns an error code from a broker into an error.
func (c *Cluster) check(code int16) error {
	switch code := kafka.Error(code); code {
	case 0:
		return nil
	case kafka.OffsetOutOfRange:
		return ErrOutOfRange
	case kafka.NotLeaderForPartition, kafka.LeaderNotAvailable, kafka.UnknownTopicOrPartition, kafka.KafkaStorageError:
		c.refresh()
	}
	return brokerError(code)
}

// Permanent reports whether trying again cannot help.
func Permanent(err error) bool {
	var code kafka.Error
	if !errors.As(err, &code) {
		return errors.Is(err, ErrOutOfRange)
	}
	switch code {
	case kafka.TopicAuthorizationFailed, kafka.GroupAuthorizationFailed, kafka.ClusterAuthorizationFailed,
		kafka.SASLAuthenticationFailed, kafka.UnsupportedSASLMechanism, kafka.IllegalSASLState,
		kafka.MessageSizeTooLarge, kafka.RecordListTooLarge, kafka.InvalidRecord, kafka.InvalidTimestamp,
		kafka.InvalidTopic, kafka.InvalidConfiguration, kafka.InvalidPartitionNumber, kafka.InvalidReplicationFactor,
		kafka.InvalidSessionTimeout, kafka.InconsistentGroupProtocol, kafka.PolicyViolation, kafka.UnsupportedVersion:
		return true
	}
	return false
}

// Retry calls op until it succeeds, ctx ends, or its error is Permanent or a backoff.Permanent.
// Pauses grow from 50 ms to 2 s. If ctx ends, the error wraps both that and the last failure.
func Retry(ctx context.Context, log hclog.Logger, what string, op func() error) error {
	return retry(ctx, log, what, 0, Permanent, op)
}

// Insist is Retry that gives up after patience.
func (c *Cluster) Insist(ctx context.Context, what string, op func() error) error {
	return retry(ctx, c.log, what, patience, Permanent, op)
}

func retry(ctx context.Context, log hclog.Logger, what string, limit time.Duration, permanent func(error) bool, op func() error) error {
	first := op()
	if first == nil {
		return nil // as it nearly always is, thousands of times a second
	}
	// A leader election is routine, so the log hears of a failure only once it has lasted.
	const quietFor, remindEvery = time.Second, 15 * time.Second
	var (
		last   error
		warnAt time.Time
	)
	pauses := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(50*time.Millisecond), backoff.WithMaxInterval(2*time.Second), backoff.WithMaxElapsedTime(limit))
	err := backoff.RetryNotify(func() error {
		err := first
		first = nil
		if err == nil {
			err = op()
		}
		if err != nil && permanent(err) {
			return backoff.Permanent(err)
		}
		return err
	}, backoff.WithContext(pauses, ctx), func(err error, _ time.Duration) {
		level, now := hclog.Debug, time.Now()
		if last == nil {
			warnAt = now.Add(quietFor)
		} else if now.After(warnAt) {
			level, warnAt = hclog.Warn, now.Add(remindEvery)
		}
		last = err
		orSilent(log).Log(level, "retrying", "what", what, "error", err)
	})
	if last != nil && ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%s: %w (%w)", what, last, ctx.Err())
	}
	return err
}
