// Package topics owns what doomstop needs of a cluster: its topics with their settings, the ACLs of
// each role, and the checks that an existing cluster keeps the guarantees.
package topics

import (
	"cmp"
	"strconv"
	"time"

	"github.com/doomstop/doomstop/events/kafka/stream"
)

const (
	// DefaultPartitions is the partition count of a new Events topic.
	DefaultPartitions = 12
	// TotalsPartitions is the partition count of a new Totals topic.
	TotalsPartitions = 4
)

// Layout sizes new topics.
type Layout struct {
	Partitions  int // of Events. 0: as the existing topics, or else DefaultPartitions
	Replication int // 0: 3, or the number of brokers if that is less
}

// Topic is how one topic is created.
type Topic struct {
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
func Plan(t stream.Topics, layout Layout) []Topic {
	partitions := cmp.Or(layout.Partitions, DefaultPartitions)
	replication := cmp.Or(layout.Replication, 3)
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	var (
		appendTime = Setting{Name: "message.timestamp.type", Value: "LogAppendTime", Otherwise: "a producer's wrong clock would expire sessions and move budget windows"}
		whole      = Setting{Name: "cleanup.policy", Value: "delete", Otherwise: "compaction would remove records that are still needed"}
		compact    = Setting{Name: "cleanup.policy", Value: "compact", Otherwise: "retention would remove values that are still in force"}
		month      = Setting{Name: "retention.ms", Value: millis(30 * 24 * time.Hour)}
		hour       = Setting{Name: "retention.ms", Value: millis(time.Hour)}
		twoDays    = Setting{Name: "retention.ms", Value: millis(48 * time.Hour)}
		anyAge     = Setting{Name: "retention.ms", Value: "-1", Otherwise: "retention would remove the only copy of live state"}
		anySize    = Setting{Name: "retention.bytes", Value: "-1", Otherwise: anyAge.Otherwise}
		roll       = Setting{Name: "segment.ms", Value: millis(10 * time.Minute)}
		// Only a closed segment is compacted, and each command and gateway that starts reads them all.
		small = Setting{Name: "segment.bytes", Value: strconv.Itoa(50 << 20)}
		// A former owner's late write must not be compacted over the value that replaced it.
		lag = Setting{Name: "min.compaction.lag.ms", Value: millis(30 * time.Minute)}
	)
	inSync := Setting{Name: "min.insync.replicas", Value: "1"}
	if replication >= 3 {
		inSync = Setting{Name: inSync.Name, Value: "2", AtLeast: true, Otherwise: "an acknowledged write could die with one broker"}
	}
	topic := func(name, holds string, partitions int, settings ...Setting) Topic {
		return Topic{Name: name, Holds: holds, Partitions: partitions, Replication: replication, Settings: append(settings,
			Setting{Name: "max.message.bytes", Value: strconv.Itoa(stream.MaxBatchBytes), AtLeast: true, Otherwise: "the largest records would be refused"},
			inSync,
			Setting{Name: "unclean.leader.election.enable", Value: "false", Otherwise: "a failover could drop acknowledged records"},
		)}
	}
	return []Topic{
		topic(t.Events, "what agents did, keyed by session", partitions, whole, month, appendTime),
		topic(t.Totals, "running totals for the fleet fold", TotalsPartitions, whole, month, appendTime),
		topic(t.SessionChangelog, "checkpoints of the session fold", partitions, whole, anyAge, anySize),
		topic(t.FleetChangelog, "checkpoints of the fleet fold", TotalsPartitions, whole, anyAge, anySize),
		topic(t.Questions, "what operators and gateways ask the processors", 1, whole, hour, roll),
		topic(t.Answers, "the processors' answers", 1, whole, hour, roll),
		topic(t.Control, "commands and alerts", 1, whole, month),
		topic(t.Admin, "policies and operator actions", 1, whole, anyAge, anySize, appendTime),
		topic(t.Stops, "the latest budget stop or resume of each key", 1, compact, lag),
		topic(t.Balances, "the spend of each key and tenant", 1, compact, roll, small),
		topic(t.Spend, "the spend of each key, by model and day", 1, compact, roll, lag),
		topic(t.Alerts, "the latest figures of each firing alert", 1, compact, roll, lag),
		topic(t.Traces, "the session of each trace", 1, whole, twoDays, appendTime),
		topic(t.Dead, "unreadable records and refused alerts", 1, whole, month),
		topic(t.Keys, "the digest and the rights of each key", 1, compact),
	}
}
