package stream

import (
	"cmp"
	"strconv"
	"time"
)

const (
	// DefaultPrefix begins the name of every topic and group.
	DefaultPrefix = "doomstop"
	// DefaultPartitions is the partition count of a new Events topic.
	DefaultPartitions = 12
	// TotalsPartitions is the partition count of a new Totals topic.
	TotalsPartitions = 4
	// MaxBatchBytes is every topic's max.message.bytes: a 1 MiB event with room to spare.
	MaxBatchBytes = 2 << 20
)

// Topics names the topics and consumer groups of one installation.
type Topics struct {
	Events, Totals                   string
	SessionChangelog, FleetChangelog string
	Control, Admin                   string
	Stops, Balances                  string
	Dead                             string
	SessionGroup, FleetGroup         string

	receiverGroups string
}

// Names returns the names under prefix, or under DefaultPrefix if it is empty.
func Names(prefix string) Topics {
	p := cmp.Or(prefix, DefaultPrefix) + "."
	return Topics{
		Events: p + "events", Totals: p + "totals",
		SessionChangelog: p + "session-changelog", FleetChangelog: p + "fleet-changelog",
		Control: p + "control", Admin: p + "admin",
		Stops: p + "stops", Balances: p + "balances",
		Dead:         p + "dead",
		SessionGroup: p + "sessions", FleetGroup: p + "fleet",
		receiverGroups: p + "receiver.",
	}
}

// ReceiverGroup names the group that keeps an alert receiver's position in Control.
func (t Topics) ReceiverGroup(name string) string { return t.receiverGroups + name }

// All returns the names of the topics.
func (t Topics) All() []string {
	return []string{t.Events, t.Totals, t.SessionChangelog, t.FleetChangelog, t.Control, t.Admin, t.Stops, t.Balances, t.Dead}
}

// Layout sizes new topics.
type Layout struct {
	Partitions  int // of Events. 0: as the existing topics, or else DefaultPartitions
	Replication int // 0: 3, or the number of brokers if that is less
}

// TopicPlan is how one topic is created.
type TopicPlan struct {
	Name        string    `json:"name"`
	Holds       string    `json:"holds"`
	Partitions  int       `json:"partitions"`
	Replication int       `json:"replication"`
	Settings    []Setting `json:"settings"`
}

// Setting is one topic configuration entry.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Otherwise is what goes wrong with another value, or with a lower one if AtLeast.
	// Where it is empty, the value is the operator's to choose.
	Otherwise string `json:"otherwise,omitempty"`
	AtLeast   bool   `json:"at_least,omitzero"`
}

// Plan returns every topic with its settings.
func (t Topics) Plan(layout Layout) []TopicPlan {
	partitions, replication := cmp.Or(layout.Partitions, DefaultPartitions), cmp.Or(layout.Replication, 3)
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	var (
		appendTime = Setting{Name: "message.timestamp.type", Value: "LogAppendTime", Otherwise: "a producer's wrong clock would expire sessions and move budget windows"}
		whole      = Setting{Name: "cleanup.policy", Value: "delete", Otherwise: "compaction would remove records that are still needed"}
		compact    = Setting{Name: "cleanup.policy", Value: "compact", Otherwise: "retention would remove values that are still in force"}
		month      = Setting{Name: "retention.ms", Value: millis(30 * 24 * time.Hour)}
		anyAge     = Setting{Name: "retention.ms", Value: "-1", Otherwise: "retention would remove the only copy of live state"}
		anySize    = Setting{Name: "retention.bytes", Value: "-1", Otherwise: anyAge.Otherwise}
		roll       = Setting{Name: "segment.ms", Value: millis(10 * time.Minute)}
		// A former owner's late write must not be compacted over the value that replaced it.
		lag = Setting{Name: "min.compaction.lag.ms", Value: millis(30 * time.Minute)}
	)
	inSync := Setting{Name: "min.insync.replicas", Value: "1"}
	if replication >= 3 {
		inSync = Setting{Name: inSync.Name, Value: "2", AtLeast: true, Otherwise: "an acknowledged write could die with one broker"}
	}
	topic := func(name, holds string, partitions int, settings ...Setting) TopicPlan {
		return TopicPlan{Name: name, Holds: holds, Partitions: partitions, Replication: replication, Settings: append(settings,
			Setting{Name: "max.message.bytes", Value: strconv.Itoa(MaxBatchBytes), AtLeast: true, Otherwise: "the largest records would be refused"},
			inSync,
			Setting{Name: "unclean.leader.election.enable", Value: "false", Otherwise: "a failover could drop acknowledged records"},
		)}
	}
	return []TopicPlan{
		topic(t.Events, "what agents did, keyed by session", partitions, whole, month, appendTime),
		topic(t.Totals, "running totals for the fleet fold", TotalsPartitions, whole, month, appendTime),
		topic(t.SessionChangelog, "checkpoints of the session fold", partitions, whole, anyAge, anySize),
		topic(t.FleetChangelog, "checkpoints of the fleet fold", TotalsPartitions, whole, anyAge, anySize),
		topic(t.Control, "commands and alerts", 1, whole, month),
		topic(t.Admin, "policies and operator actions", 1, whole, anyAge, anySize, appendTime),
		topic(t.Stops, "the latest budget stop or resume of each key", 1, compact, lag),
		topic(t.Balances, "the spend of each key and tenant", 1, compact, roll),
		topic(t.Dead, "unreadable records and refused alerts", 1, whole, month),
	}
}
