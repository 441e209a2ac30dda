package doctor

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/doomstop/doomstop/events"
	"github.com/doomstop/doomstop/events/kafka/emitter"
	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	testTool = "doomstop_doctor"
	// mostSteps is how often the test session repeats its call before it gives up on a block.
	mostSteps = 20
)

// A trial talks to the processors as a runtime does.
type trial struct {
	*Doctor
	homes int
	next  int64 // in the control topic
}

// loop asks every partition for an answer, and then repeats a failing call until it is blocked.
func (d *Doctor) loop(ctx context.Context) Finding {
	t, err := d.beginTrial(ctx)
	if err != nil {
		return failure(err, "")
	}
	id := "doctor-" + strings.ToLower(rand.Text()[:10])
	harmless := events.SessionEnd // version 1 knows no ping, and may still be folding
	if d.admin != nil && d.admin.Upgraded() {
		harmless = events.Ping
	}
	for partition := range t.homes {
		ping := &events.Event{Type: harmless, SessionID: sessionIn(id, partition, t.homes), ID: "ping"}
		if _, err := t.ask(ctx, ping); err != nil {
			return failure(fmt.Errorf("partition %d of %s: %w", partition, d.Cluster.Topics.Events, err),
				"Its processor is down, restoring or far behind. Read the processors' logs and doomstop_unanswered_seconds.")
		}
	}
	finding, err := t.repeatCall(ctx, id)
	if err == nil {
		// A new turn shows the session as recovered, and not as stuck.
		err = t.send(ctx, &events.Event{Type: events.Turn, SessionID: id}, &events.Event{Type: events.SessionEnd, SessionID: id})
	}
	if err != nil {
		return failure(err, "Read the processors' logs, and `doomstop tail --dead --no-follow`.")
	}
	return finding
}

func (d *Doctor) beginTrial(ctx context.Context) (t *trial, err error) {
	t = &trial{Doctor: d}
	if t.homes, err = d.Cluster.Partitions(ctx, d.Cluster.Topics.Events); err != nil {
		return nil, err
	}
	_, t.next, err = d.Cluster.Bounds(ctx, d.Cluster.Topics.Control, 0)
	return t, err
}

// sessionIn returns an id whose records go to a partition.
func sessionIn(prefix string, partition, partitions int) string {
	for n := 0; ; n++ {
		if id := fmt.Sprint(prefix, "-", n); stream.Home(id, partitions) == partition {
			return id
		}
	}
}

func (t *trial) repeatCall(ctx context.Context, session string) (Finding, error) {
	for n := 1; n <= mostSteps; n++ {
		id := fmt.Sprint("call-", n)
		// With its usage, the test session lacks nothing that the check of coverage would point out.
		free := &events.Event{Type: events.Usage, SessionID: session, Step: events.StepNumber(n), Cost: new(events.Money(0))}
		if err := t.send(ctx, free); err != nil {
			return Finding{}, err
		}
		began := time.Now()
		answer, err := t.ask(ctx, &events.Event{
			Type: events.ToolCall, SessionID: session, ID: id, Step: events.StepNumber(n), CallID: id, Tool: testTool, Arguments: jsontext.Value("{}"),
		})
		switch {
		case err != nil:
			return Finding{}, fmt.Errorf("call %d of the test session %s: %w", n, session, err)
		case answer.Would != "":
			detail := fmt.Sprintf("a failing call would have got a %s at its attempt %d, but %s is in shadow mode", answer.Would, n, answer.Rule)
			return Finding{Status: Warning, Detail: detail, Remedy: "Nothing is refused until the policy has enforce: true."}, nil
		case answer.Action == events.Block || answer.Action == events.Stop:
			return fine("every partition answers, and a failing call got its %s at attempt %d, in %s (session %s)",
				answer.Action, n, time.Since(began).Round(time.Millisecond), session), nil
		}
		result := &events.Event{Type: events.ToolResult, SessionID: session, CallID: id, Status: events.Failed, Output: jsontext.Value(`"a test failure"`)}
		if err := t.send(ctx, result); err != nil {
			return Finding{}, err
		}
	}
	return failure(fmt.Errorf("a failing call was repeated %d times, and never blocked", mostSteps),
		"The policy has its rules off, or exempts the tool "+testTool+". See `doomstop policy show`."), nil
}

func (t *trial) send(ctx context.Context, all ...*events.Event) error {
	for _, e := range all {
		e.Tenant = t.Tenant
		record, err := emitter.Record(e)
		if err != nil {
			return err
		}
		if _, err := t.Cluster.Append(ctx, t.Cluster.Topics.Events, stream.Home(e.SessionID, t.homes), []stream.Record{record}); err != nil {
			return err
		}
	}
	return nil
}

// ask sends an awaited event, and returns the last command that answers it.
func (t *trial) ask(parent context.Context, e *events.Event) (answer *events.Command, err error) {
	// A deadline would reach the connection, and pass for a broker that does not answer.
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	defer time.AfterFunc(t.Patience, cancel).Stop()
	e.Await = true
	err = t.send(ctx, e)
	var batch stream.Batch
	for err == nil && answer == nil {
		err = t.Cluster.Fetch(ctx, t.Cluster.Topics.Control, 0, t.next, time.Second, &batch)
		for i := 0; err == nil && i < len(batch.Records); i++ {
			control, _ := events.DecodeControl(batch.Records[i].Value) // what cannot be read answers nothing
			if c := control.Command; c != nil && c.SessionID == e.SessionID && c.EventID == e.ID {
				answer = c
			}
		}
		t.next = max(t.next, batch.Next)
	}
	if err != nil && ctx.Err() != nil && parent.Err() == nil {
		return nil, fmt.Errorf("no answer came in %s", t.Patience)
	}
	return answer, err
}
