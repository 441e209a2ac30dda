package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/doomstop/doomstop/events/kafka/questions"
	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
	"github.com/doomstop/doomstop/processor/policy/admin"
	"github.com/doomstop/doomstop/processor/words"
)

const (
	// leastRetention outlasts an outage that begins on the eve of a long holiday.
	leastRetention = 7 * 24 * time.Hour
	// lossMemory is for how long a lost topic is mentioned.
	lossMemory = 7 * 24 * time.Hour
	// stuckAfter outlasts the election of a leader.
	stuckAfter = 15 * time.Second
)

func (d *Doctor) topics(ctx context.Context) Finding {
	t := d.Cluster.Topics
	var notYet []string
	if log, err := admin.Load(ctx, d.Cluster, d.Cluster.Log()); err == nil && !log.Upgraded() { // the check of the policy reports an error
		notYet = []string{t.Spend, t.Alerts, t.Traces, t.Questions, t.Answers, t.Keys} // version 1 had none of these
	}
	have, err := topics.Check(ctx, d.Cluster, notYet...)
	if errors.Is(err, stream.ErrNoTopic) {
		return failure(err, "Check --topic-prefix too.")
	} else if err != nil {
		return failure(err, "")
	}
	replicas := have.Replicas[t.SessionChangelog]
	finding := fine("%d topics with the right settings; %s has %s and %s", len(have.Partitions), t.Events,
		words.Plural(have.Partitions[t.Events], "partition"), words.Plural(replicas, "replica"))
	if missing := slices.DeleteFunc(notYet, func(name string) bool { return have.Partitions[name] > 0 }); len(missing) > 0 {
		finding.warn("this release also needs "+strings.Join(missing, ", "),
			"Its first processor creates them if it may. Otherwise run the script from `doomstop topics plan --format shell`.")
	}
	if replicas < 3 {
		finding.warn("", "Losing one broker's disk can lose state. In production, give every topic 3 replicas.")
	}
	return finding
}

// warn adds a line to the detail and to the remedy, where it has one.
func (f *Finding) warn(detail, remedy string) {
	f.Status = Warning
	f.Detail = strings.TrimSpace(f.Detail + "\n" + detail)
	if !strings.Contains(f.Remedy, remedy) {
		f.Remedy = strings.TrimSpace(f.Remedy + "\n" + remedy)
	}
}

// retention looks at the topics whose retention is the operator's to choose.
func (d *Doctor) retention(ctx context.Context) Finding {
	t := d.Cluster.Topics
	risks := map[string]string{
		t.Events:  "a longer outage loses calls and spend, and replay reaches no further back",
		t.Totals:  "a longer outage loses spend",
		t.Control: "a receiver that is down for longer loses alerts, and one that fires for longer leaves the console",
		t.Dead:    "refused alerts cannot be sent again after that",
	}
	names := slices.Sorted(maps.Keys(risks))
	settings, err := d.Cluster.Settings(ctx, names...)
	if err != nil {
		return failure(err, "")
	}
	finding := Finding{Status: OK}
	const remedy = "Set retention.ms to a week or more, and retention.bytes to -1."
	for _, name := range names {
		millis, err := strconv.ParseInt(settings[name]["retention.ms"], 10, 64)
		if err == nil && millis >= 0 && millis < leastRetention.Milliseconds() {
			finding.warn(fmt.Sprintf("%s keeps records for only %s: %s", name, time.Duration(millis)*time.Millisecond, risks[name]), remedy)
		}
		if bytes, err := strconv.ParseInt(settings[name]["retention.bytes"], 10, 64); err == nil && bytes >= 0 {
			finding.warn(fmt.Sprintf("%s keeps only %d bytes of each partition, however new they are", name, bytes), remedy)
		}
	}
	if finding.Status == OK {
		return fine("events, totals, control records and dead letters are kept for a week or more")
	}
	return finding
}

// outputs asks the processors whether the derived topics hold what their state says.
func (d *Doctor) outputs(parent context.Context) Finding {
	if !d.admin.Upgraded() {
		return Finding{Status: Skipped, Detail: "processors of an earlier release cannot be asked"}
	}
	asker := questions.Asker{Cluster: d.Cluster}
	ctx, cancel := context.WithTimeout(parent, d.Patience)
	defer cancel()
	_, unsettled := asker.Settle(ctx) // it waits for any topic that is being filled again
	ctx, cancel = context.WithTimeout(parent, d.Patience)
	defer cancel()
	health, err := asker.Health(ctx)
	if err != nil {
		return failure(err, "Read the processors' logs.")
	}
	var stuck []string
	for _, name := range slices.Sorted(maps.Keys(health.Stuck)) {
		if wait := time.Duration(health.Stuck[name]) * time.Millisecond; unsettled != nil || wait > stuckAfter {
			stuck = append(stuck, fmt.Sprintf("%s has taken no record for %s", name, wait.Round(time.Second)))
		}
	}
	if stuck != nil {
		return failure(errors.New(strings.Join(stuck, "\n")), "The processors' logs have the cause. They keep the records, and send them once it is mended.")
	}
	finding := fine("the topics hold all that the processors have folded")
	if unsettled != nil {
		finding = Finding{}
		finding.warn(unsettled.Error(), "They are catching up, or filling a topic again. Run the doctor again later.")
	}
	d.addLosses(&finding, health)
	if id, err := d.Cluster.TopicID(parent, d.Cluster.Topics.Stops); err == nil && id == stream.NoTopicID {
		finding.warn("the brokers give no topic ids, so a topic that is deleted is not filled again", "Use Kafka 2.8 or later.")
	}
	return finding
}

func (d *Doctor) addLosses(finding *Finding, health questions.Health) {
	for _, loss := range topics.Losses(d.Cluster.Topics) {
		at := time.UnixMilli(health.Lost[loss.Topic])
		if d.Now.Sub(at) > lossMemory {
			continue
		}
		detail := fmt.Sprintf("%s was deleted, and found made anew at %s. ", loss.Topic, at.UTC().Format(time.RFC3339))
		if loss.Gone == "" {
			detail += "Nothing is lost"
		} else {
			detail += "Lost with it: " + loss.Gone
		}
		finding.warn(detail, "Find out who deletes topics. This is shown for a week.")
	}
}
