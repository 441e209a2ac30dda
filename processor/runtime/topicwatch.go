package runtime

import (
	"context"
	"maps"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/time/rate"

	"github.com/doomstop/doomstop/events/kafka/stream"
	"github.com/doomstop/doomstop/events/kafka/topics"
)

// lookEvery is how soon a topic that was deleted is made again.
const lookEvery = time.Second

// topicIDs holds the id of each topic that exists. Nobody changes one.
type topicIDs = map[string]stream.TopicID

// A topicWatch knows which topics the cluster has, and creates the derived ones that go missing. The
// workers see their new ids, and fill them.
type topicWatch struct {
	cluster *stream.Cluster
	log     hclog.Logger
	latest  atomic.Pointer[topicIDs]
	looking chan struct{} // held during a look, so that none overwrites a later one's result
	errors  rate.Sometimes
}

func newTopicWatch(cluster *stream.Cluster, log hclog.Logger) *topicWatch {
	return &topicWatch{cluster: cluster, log: log, looking: make(chan struct{}, 1), errors: rate.Sometimes{Interval: time.Minute}}
}

// ids is valid after the first look.
func (t *topicWatch) ids() topicIDs { return *t.latest.Load() }

// look makes one attempt to bring ids up to date. A topic that this user may not see counts as missing.
func (t *topicWatch) look(ctx context.Context) error {
	select {
	case t.looking <- struct{}{}:
		defer func() { <-t.looking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	ids, err := t.cluster.TopicIDs(ctx, t.cluster.Topics.All()...)
	if ids == nil {
		return err
	}
	t.latest.Store(&ids)
	return nil
}

// run calls changed after each change of the topics, until ctx ends.
func (t *topicWatch) run(ctx context.Context, changed func()) {
	known := t.ids()
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lookEvery):
		}
		if t.look(ctx) != nil {
			continue // whatever needs Kafka says that it is unreachable
		}
		ids := t.ids()
		if !maps.Equal(ids, known) {
			changed()
			t.checkSettings(ctx, ids)
		}
		known = ids
		t.remake(ctx, ids)
	}
}

// checkSettings is for a topic that somebody else has made again.
func (t *topicWatch) checkSettings(ctx context.Context, ids topicIDs) {
	if len(ids) < len(t.cluster.Topics.All()) {
		return
	}
	if _, err := topics.Check(ctx, t.cluster); err != nil && ctx.Err() == nil {
		t.log.Error("a topic was made anew, and the topics do not pass the check that comes with every start", "error", err)
	}
}

func (t *topicWatch) remake(ctx context.Context, ids topicIDs) {
	names := t.cluster.Topics
	if ids[names.Events] == "" || ids[names.Admin] == "" {
		return // the installation is being taken down, or needs an operator
	}
	var missing []string
	for _, loss := range topics.Losses(names) {
		if loss.Remade && ids[loss.Topic] == "" {
			missing = append(missing, loss.Topic)
		}
	}
	if missing == nil {
		return
	}
	if err := topics.Remake(ctx, t.cluster, missing); err == nil {
		t.log.Warn("created topics that had been deleted", "topics", missing)
	} else if ctx.Err() == nil {
		t.errors.Do(func() {
			t.log.Error("topics have been deleted, and are filled again once they exist", "topics", missing, "error", err)
		})
	}
}
