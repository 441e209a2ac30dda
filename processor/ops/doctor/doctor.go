// Package doctor checks an installation from end to end, and says what to do about each failure.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/words"
)

// Status is how a check came out.
type Status string

const (
	OK      Status = "ok"
	Warning Status = "warning"
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// Finding is the result of one check.
type Finding struct {
	Check  string `json:"check"`
	Status Status `json:"status"`
	Detail string `json:"detail"`
	// Remedy says what to do, unless the Detail does or all is well.
	Remedy string `json:"remedy,omitzero"`
}

func fine(format string, args ...any) Finding {
	return Finding{Status: OK, Detail: fmt.Sprintf(format, args...)}
}

func failure(cause error, remedy string) Finding {
	return Finding{Status: Failed, Detail: cause.Error(), Remedy: remedy}
}

// Doctor examines one installation as one Kafka user.
type Doctor struct {
	Cluster *stream.Cluster
	// Role is what the user is meant to be. Checks that it has no right to are skipped.
	Role topics.Role
	// Tenant owns the test session.
	Tenant string
	// Patience is how long the processors have to answer.
	Patience time.Duration
	Now      time.Time

	admin *admin.Log // once it has been read
}

// A check may need operations on topics. If it is vital, those after it would only repeat its failure.
type check struct {
	name  string
	run   func(context.Context) Finding
	needs map[string]string // an operation, by topic
	vital bool
}

// Examine runs the checks in order, and passes on each finding as it is made.
func (d *Doctor) Examine(ctx context.Context, found func(Finding) error) error {
	t := d.Cluster.Topics
	checks := []check{
		{name: "brokers", run: d.brokers, vital: true},
		{name: "acls", run: d.acls, vital: true},
		{name: "topics", run: d.topics, needs: map[string]string{t.Events: "DescribeConfigs"}, vital: true},
		{name: "retention", run: d.retention, needs: map[string]string{t.Events: "DescribeConfigs"}},
		{name: "policy", run: d.policy, needs: map[string]string{t.Admin: "Read"}, vital: true},
		{name: "prices", run: d.prices, needs: map[string]string{t.Admin: "Read"}},
		{name: "processors", run: d.processors, needs: map[string]string{t.Admin: "Read"}, vital: true},
		{name: "outputs", run: d.outputs, needs: map[string]string{t.Admin: "Read", t.Questions: "Write"}},
		{name: "coverage", run: d.coverage, needs: map[string]string{t.Admin: "Read", t.Spend: "Read"}},
		{name: "loop", run: d.loop, needs: map[string]string{t.Events: "Write", t.Control: "Read"}},
	}
	halted := ""
	for _, c := range checks {
		finding := Finding{Status: Skipped, Detail: halted}
		if !d.may(c.needs) {
			finding.Detail = "the role " + d.Role.Name + " has no right to this"
		} else if halted == "" {
			finding = c.run(ctx)
		}
		finding.Check = c.name
		if finding.Status == Failed && c.vital {
			halted = "mend " + c.name + " first"
		}
		if err := errors.Join(ctx.Err(), found(finding)); err != nil {
			return err
		}
	}
	return nil
}

func (d *Doctor) brokers(ctx context.Context) Finding {
	have, err := d.Cluster.Inventory(ctx, d.Cluster.Topics.Events)
	if err != nil && !errors.Is(err, stream.ErrForbidden) {
		return failure(err, "Check --brokers, and the --tls, --sasl and --oauth flags.")
	}
	return fine("%s, and the login is accepted", words.Plural(have.Brokers, "broker"))
}

func (d *Doctor) policy(ctx context.Context) Finding {
	log, err := admin.Load(ctx, d.Cluster, d.Cluster.Log())
	if err != nil {
		return failure(err, "")
	}
	d.admin = log
	finding := fine("policy %s is in force", log.Latest().Policy.Digest)
	if !log.Upgraded() {
		finding.Status = Warning
		finding.Detail += ", under an earlier release"
		finding.Remedy = "Finish upgrading the processors, or run that release's doomstop."
	}
	return finding
}

// stalePrices is the age at which a price list will have missed some models.
const stalePrices = 90 * 24 * time.Hour

func (d *Doctor) prices(context.Context) Finding {
	list := d.admin.Latest().Policy.Basis.Prices
	finding := fine("the list in force is of %s", list.Date)
	date, err := time.Parse(time.DateOnly, list.Date)
	if err != nil {
		finding.Detail = "the list in force has no date"
	} else {
		finding.Detail += ", " + words.Plural(max(0, int(d.Now.Sub(date).Hours()/24)), "day") + " ago"
	}
	if d.Now.Sub(date) > stalePrices {
		finding.Status = Warning
		finding.Remedy = "Newer models get the fallback price. Update the list with `doomstop prices apply FILE`."
	}
	return finding
}
